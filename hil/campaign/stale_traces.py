"""Catch a receiver that ignores a trigger, says nothing, and gives its old trace again.

Noise makes every fresh trace differ from the one before. A noiseless model may repeat itself
honestly, so a repeat is put to the test before it is called a fault. A single level, which may be
in whole decibels or nil outside a beam, repeats all the time; only the pairing checks judge that.
"""

from collections.abc import Callable, Sequence

import numpy as np

from hil.bench.bench import Bench
from hil.bench.readings import Reading
from hil.campaign.points import Patterns, Point, Values, same_patterns
from hil.devices import Receiver, RecordedReceiver, RememberingReceiver
from hil.errors import DeviceFault

Measure = Callable[[Patterns], Point]
_PROBES = 4  # unlike patterns, of which a live receiver tells at least one from the point's


class FrozenReceiver(DeviceFault):
    def __init__(self, receiver: Receiver, cause: str) -> None:
        super().__init__(f"{receiver.name}: {cause}")
        self.receiver = receiver


def _may_repeat(receiver: Receiver, reading: Reading) -> bool:
    one_level = len(reading.frequencies_hz) == 1 and reading.phase == "none"
    coarse = reading.scalar or (one_level and not isinstance(receiver, RememberingReceiver))
    return coarse or isinstance(receiver, RecordedReceiver)


class StaleTraces:
    def __init__(
        self, bench: Bench, readings: Sequence[Reading], event: Callable[[str, str], None]
    ) -> None:
        self._models, self._event = bench.models, event
        first = {r.receiver: number for number, r in reversed(list(enumerate(readings)))}
        # By the number of its first reading.
        self._watched = {
            number: bench.receivers[name]
            for name, number in first.items()
            if not _may_repeat(bench.receivers[name], readings[number])
        }
        self._held = dict.fromkeys(self._watched, b"")  # the trace in each one's memory
        self.memory_known = False
        self._patterns: Patterns | None = None  # that gave those, if nothing has changed since
        self._contrast: Patterns | None = None  # the latest that gave others
        self._varied: set[int] = set()

    def scene_changed(self) -> None:
        """The power, an axis or the room: the same pattern now owes a new trace."""
        self._patterns = self._contrast = None

    def learn_memory(self, using: Callable[[Receiver], None]) -> None:
        """At the start and after a fault, a receiver may hold a trace that was never read."""
        for number, receiver in self._watched.items():
            if isinstance(receiver, RememberingReceiver):
                using(receiver)
                if (held := receiver.peek()) is not None:
                    self._held[number] = np.atleast_2d(held)[0].astype(np.complex64).tobytes()
                    self._patterns = None
        self.memory_known = True

    def suspects(self, values: Values, patterns: Patterns) -> list[int]:
        """The readings that may be old ones."""
        before, repeated = self._patterns, self.remember(values, patterns)
        return [] if repeated and same_patterns(patterns, before) else repeated

    def retake(self, suspects: list[int], patterns: Patterns, measure: Measure) -> Point:
        stale = {number: self._held[number] for number in suspects}
        if self.remember((point := measure(patterns))[1], patterns):
            point = self._after_another(patterns, measure)
        for number, trace in stale.items():
            if self._held[number] != trace:
                self._event("fault", f"{self._watched[number].name}: stale trace; measured again.")
        return point

    def remember(self, values: Values, patterns: Patterns) -> list[int]:
        """Returns the readings that are exactly as they were."""
        repeated = []
        for number, held in self._held.items():
            if (trace := values[number].tobytes()) == held:
                repeated.append(number)
            else:
                self._held[number] = trace
                if held:
                    self._varied.add(number)
        if not repeated and self._patterns is not None:
            self._contrast = self._patterns
        self._patterns, self.memory_known = patterns, True
        return repeated

    def _after_another(self, patterns: Patterns, measure: Measure) -> Point:
        """A trace is fresh if it differs from that of another pattern, taken just before."""
        rng = np.random.default_rng(0)
        drawn = [model.random_patterns(_PROBES, rng) for model in self._models.values()]
        probes = list(zip(*drawn, strict=True))
        if self._contrast is not None:
            probes[0] = self._contrast
        for probe in probes:
            self.remember(measure(probe)[1], probe)
            if not (repeated := self.remember((point := measure(patterns))[1], patterns)):
                return point
        advice = "Check that it sweeps and is in range."
        if repeated[0] not in self._varied:
            advice += " Its first trace is suspect too, so start a new run."
        raise FrozenReceiver(
            self._watched[repeated[0]],
            f"frozen; it gives exactly the same trace for unlike patterns. {advice}",
        )
