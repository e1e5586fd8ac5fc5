"""Points in blocks: the board steps through a stored table and triggers the receiver itself."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from hil.bench.bench import Bench
from hil.campaign.engine import Engine, checked_trace
from hil.campaign.points import Point
from hil.campaign.stale_traces import FrozenReceiver

LEAST_COMPARED = 8  # values, from which two passes show their noise


def disagreeing(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Where two passes through a table differ by more than noise and drift would make them."""
    # A pass may have slipped by a place, so the noise is what remains at the best alignment.
    apart = abs(one - np.array([other, np.roll(other, 1), np.roll(other, -1)]))
    noise = np.sort(apart)[:, len(one) // 2].min()
    return apart[0] > 5 * noise + 0.01 * abs(one)


def stepping_size(bench: Bench) -> int:
    """How many points the board and the receiver can step through unaided."""
    if len(bench.surfaces) > 1 or len(bench.receivers) > 1:
        raise bench.file.place.error("stepping needs a bench of one surface and one receiver.")
    return bench.check_stepping()


class Stepper:
    def __init__(self, engine: Engine) -> None:
        self.size = stepping_size(engine.bench)
        self._engine, self._recovery = engine, engine.recovery
        self._surface: Any = engine.bench.surface
        self._receiver: Any = engine.bench.receiver
        # The latest pass: its table, its values, and the scene that it saw.
        self._table, self._values, self._scene = b"", np.zeros(0, np.complex64), -1

    def points(self, patterns: np.ndarray) -> Iterator[Point]:
        """Like `Engine.points`. A block counts only whole."""
        for start in range(0, len(patterns), self.size):
            block = patterns[start : start + self.size]
            enough = len(block) >= LEAST_COMPARED
            yield from self._agreed(block) if enough else self._engine.points(zip(block))

    def _agreed(self, patterns: np.ndarray) -> Iterator[Point]:
        """A stray pulse just before a true one takes its place, which only another pass shows."""
        self._engine.checkpoint()
        current = (self._table, self._scene) == (patterns.tobytes(), self._engine.scene)
        earlier = self._values if current else self.one_pass(patterns)[1]
        times_s, values = self.one_pass(patterns)
        passes: Any = zip(earlier, values, strict=True)
        if (doubtful := np.any([disagreeing(*both) for both in passes], axis=0)).any():
            self._engine.event(
                "fault",
                f"{self._receiver.name}: two passes differ in {doubtful.sum()} of "
                f"{len(patterns)} values; measured again. If it recurs, check the trigger cable.",
            )
            values = np.where(doubtful, self.one_pass(patterns)[1], values)
        return zip(times_s.tolist(), map(list, values.T[..., None]), strict=True)

    def one_pass(
        self, patterns: np.ndarray, transmit: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """The times, and (readings, count) values, of one pass through a table."""
        return self._recovery.persist(self._pass, patterns, transmit)

    def _pass(self, patterns: np.ndarray, transmit: bool) -> tuple[np.ndarray, np.ndarray]:
        engine, surface, receiver, count = (
            self._engine,
            self._surface,
            self._receiver,
            len(patterns),
        )
        engine.boards_used_elsewhere()
        self._recovery.in_use = surface
        surface.load_table(patterns)
        if transmit:
            engine.switch_on()
        self._recovery.in_use = receiver
        # With a trigger to spare, it ends early after a pulse too many, and never after too few.
        receiver.arm(count + 1)
        started_s = engine.bench.clock.now()
        self._trigger(partial(surface.step_table, receiver.trigger_interval_s))
        times_s = np.linspace(started_s, engine.bench.clock.now(), count, endpoint=False)
        receiver.confirm_waiting()
        self._trigger(surface.pulse)
        shape = len(engine.readings), count + 1
        values = checked_trace(receiver.name, np.atleast_2d(receiver.collect()), shape)[:, :count]
        table = patterns.tobytes()
        if np.array_equal(values, self._values) and table != self._table:
            raise FrozenReceiver(receiver, "it gave the last block again.")
        self._table, self._values, self._scene = table, values, engine.scene
        engine.confirm_rf()
        return times_s, values

    def _trigger(self, send_pulses: Callable[[], None]) -> None:
        recovery = self._recovery
        recovery.in_use = self._surface
        recovery.owing.append(self._receiver)  # it awaits the rest of its triggers
        send_pulses()
        recovery.in_use = recovery.owing.pop()
