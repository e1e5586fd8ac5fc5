"""Catch a receiver that ignores a trigger, says nothing, and gives its old trace again.

Noise makes every fresh trace differ from the one before. A noiseless model or a coarse reading may
repeat itself honestly, so a repeat is put to the test before it is called a fault.
"""

from collections.abc import Callable

import numpy as np

from hil.bench.bench import Bench
from hil.devices import RecordedReceiver, RememberingReceiver
from hil.errors import DeviceFault

Point = tuple[float, np.ndarray]
_PROBES = 4  # unlike patterns, of which a live receiver tells at least one from the point's
LEAST_COMPARED = 8  # values, from which two passes show their noise


def disagreeing(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Where two passes through a table differ by more than noise and drift would make them."""
    # A pass may have slipped by a place, so the noise is what remains at the best alignment.
    apart = abs(one - np.array([other, np.roll(other, 1), np.roll(other, -1)]))
    noise = np.sort(apart)[:, len(one) // 2].min()
    return apart[0] > 5 * noise + 0.01 * abs(one)


class FrozenReceiver(DeviceFault):
    pass


class Freshness:
    def __init__(self, bench: Bench, event: Callable[[str, str], None]) -> None:
        self._bench, self._event = bench, event
        self.memory_known = False
        self._trace = b""  # that the receiver holds
        self._pattern: np.ndarray | None = None  # that gave it, if nothing else has changed since
        self._contrast: np.ndarray | None = None  # the latest pattern that gave another
        self._has_varied = False
        self._recorded = isinstance(bench.devices.get("receiver"), RecordedReceiver)
        self._block = b"", np.zeros(0, np.complex64)  # the last stepped table, and its values
        self._block_is_current = False

    def scene_changed(self) -> None:
        """The power, the angle or the room: the same pattern now owes a new trace."""
        self._pattern = self._contrast = None
        self._block_is_current = False

    def learn_memory(self) -> None:
        """At the start and after a fault, the receiver may hold a trace that was never read."""
        if not self.memory_known:
            receiver = self._bench.receiver
            if isinstance(receiver, RememberingReceiver) and (held := receiver.peek()) is not None:
                self._remember(np.asarray(held, np.complex64), None)
            self.memory_known = True

    def fresh(
        self, point: Point, pattern: np.ndarray, measure: Callable[[np.ndarray], Point]
    ) -> Point:
        """The point as it is, or measured again if its trace may be an old one."""
        if self._repeats(point) and not self._recorded and (pattern != self._pattern).any():
            point = self._retake(pattern, measure)
        self._remember(point[1], pattern)
        return point

    def check_block(self, patterns: np.ndarray, values: np.ndarray) -> None:
        """The same for a stepped block, where nothing honest repeats for another table."""
        table = patterns.tobytes()
        if np.array_equal(values, self._block[1]) and table != self._block[0]:
            raise FrozenReceiver(f"{self._bench.receiver.name}: it gave the last block again.")
        self._block, self._block_is_current, self.memory_known = (table, values), True, False

    def last_pass(self, patterns: np.ndarray) -> np.ndarray | None:
        """The last block's values, if it had these patterns and nothing has changed since."""
        table, values = self._block
        return values if self._block_is_current and table == patterns.tobytes() else None

    def _repeats(self, point: Point) -> bool:
        return point[1].tobytes() == self._trace

    def _remember(self, trace: np.ndarray, pattern: np.ndarray | None) -> None:
        if (data := trace.tobytes()) != self._trace:
            self._has_varied |= bool(self._trace)
            if self._pattern is not None:
                self._contrast = self._pattern
        self._trace, self._pattern = data, pattern

    def _retake(self, pattern: np.ndarray, measure: Callable[[np.ndarray], Point]) -> Point:
        name, stale = self._bench.receiver.name, self._trace
        point = measure(pattern)
        if self._repeats(point):
            point = self._after_another(pattern, measure)
        if point[1].tobytes() != stale:
            self._event("fault", f"{name}: stale trace; measured again.")
        return point

    def _after_another(self, pattern: np.ndarray, measure: Callable[[np.ndarray], Point]) -> Point:
        """A trace is fresh if it differs from that of another pattern, taken just before."""
        probes = list(self._bench.surface.model.random_patterns(_PROBES, np.random.default_rng(0)))
        if self._contrast is not None:
            probes[0] = self._contrast
        for probe in probes:
            self._remember(measure(probe)[1], probe)
            if not self._repeats(point := measure(pattern)):
                return point
        advice = "Check that it sweeps and is in range."
        if not self._has_varied:
            advice += " Its first trace is suspect too, so start a new run."
        raise FrozenReceiver(
            f"{self._bench.receiver.name}: frozen; it gives exactly the same trace for unlike "
            f"patterns. {advice}"
        )
