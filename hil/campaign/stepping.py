"""Points in blocks: the board steps through a stored table and triggers the receiver itself."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hil.bench.bench import Bench
from hil.campaign.engine import Engine, checked_trace
from hil.campaign.points import Point
from hil.campaign.stale_traces import FrozenReceiver
from hil.devices import UnattendedStepper
from hil.errors import DeviceFault

LEAST_COMPARED = 8  # values, from which two passes show their noise
LEAST_PERIOD = 64  # entries of a table that is worth arming for, when a longer one is on offer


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


def _table_length(patterns: np.ndarray, most: int) -> int:
    """Patterns that come round again need only one turn in the board's table."""
    rows = patterns.reshape(len(patterns), -1)
    recurring = (rows[LEAST_PERIOD : most + 1] == rows[0]).all(axis=1)
    periods = (LEAST_PERIOD + np.flatnonzero(recurring)[:4]).tolist()
    return next((p for p in periods if np.array_equal(rows[p:], rows[:-p])), most)


class _Started(NamedTuple):
    """A pass that the board is stepping through."""

    at_s: float
    scene: int
    owing: list[Any]


class Stepper:
    def __init__(self, engine: Engine) -> None:
        self.size = stepping_size(engine.bench)
        self._engine, self._recovery = engine, engine.recovery
        self._surface: Any = engine.bench.surface
        self._receiver: Any = engine.bench.receiver
        # The latest pass: its table, its values, and the scene that it saw.
        self._table, self._values, self._scene = b"", np.zeros(0, np.complex64), -1

    def points(self, patterns: np.ndarray, measured: Callable[[], None]) -> Iterator[Point]:
        """Like `Engine.points`. A block counts only whole, and `measured` is called before it.

        Where the next block has the same table, the board steps on while this one is recorded.
        """
        size, ahead = _table_length(patterns, self.size), None
        for start in range(0, len(patterns), size):
            block, following = np.split(patterns[start : start + 2 * size], [size])
            if len(block) < LEAST_COMPARED:
                for point in self._engine.points(zip(block)):
                    measured()
                    yield point
                continue
            points = self._agreed(block, ahead)
            measured()
            ahead = None
            if isinstance(self._surface, UnattendedStepper) and np.array_equal(block, following):
                ahead = self._recovery.persist(self._start, block, True)
            yield from points

    def _agreed(self, patterns: np.ndarray, ahead: _Started | None) -> Iterator[Point]:
        """A stray pulse just before a true one takes its place, which only another pass shows."""
        self._engine.checkpoint()
        current = (self._table, self._scene) == (patterns.tobytes(), self._engine.scene)
        earlier = self._values if current else self.one_pass(patterns)[1]
        # Whoever used the devices meanwhile found them owing, and so has reopened them.
        usable = ahead is not None and ahead.owing is self._recovery.owing and ahead.owing
        if usable:
            self._recovery.owing = []
        times_s, values = self._recovery.persist(self._pass, patterns, True, [ahead] * bool(usable))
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
        return self._recovery.persist(self._pass, patterns, transmit, [])

    def _start(self, patterns: np.ndarray, transmit: bool) -> _Started:
        engine, recovery, surface = self._engine, self._recovery, self._surface
        engine.boards_used_elsewhere()
        recovery.in_use = surface
        surface.load_table(patterns)
        if transmit:
            engine.switch_on()
        recovery.in_use = self._receiver
        # With a trigger to spare, it ends early after a pulse too many, and never after too few.
        self._receiver.arm(len(patterns) + 1)
        started = _Started(engine.bench.clock.now(), engine.scene, [self._receiver, surface])
        recovery.in_use, recovery.owing = surface, started.owing
        start = (
            surface.start_table if isinstance(surface, UnattendedStepper) else surface.step_table
        )
        start(self._receiver.trigger_interval_s)
        return started

    def _pass(
        self, patterns: np.ndarray, transmit: bool, ahead: list[_Started]
    ) -> tuple[np.ndarray, np.ndarray]:
        """A pass that is under way is taken out of `ahead`, so that a second try starts afresh."""
        engine, recovery, receiver = self._engine, self._recovery, self._receiver
        surface, count = self._surface, len(patterns)
        started = ahead.pop() if ahead else self._start(patterns, transmit)
        recovery.in_use, recovery.owing = surface, [receiver]  # which awaits its last trigger
        if isinstance(surface, UnattendedStepper):
            surface.await_table()
        longest_s = count * (receiver.trigger_interval_s + surface.entry_time_s)
        ended_s = min(engine.bench.clock.now(), started.at_s + 1.5 * longest_s)
        times_s = np.linspace(started.at_s, ended_s, count, endpoint=False)
        recovery.in_use = receiver
        receiver.confirm_waiting()
        recovery.in_use = surface
        surface.pulse()
        recovery.in_use = recovery.owing.pop()
        if started.scene != engine.scene:
            raise DeviceFault(f"{receiver.name}: RF went off during a block; measured again.")
        shape = len(engine.readings), count + 1
        values = checked_trace(receiver.name, np.atleast_2d(receiver.collect()), shape)[:, :count]
        table = patterns.tobytes()
        if np.array_equal(values, self._values) and table != self._table:
            raise FrozenReceiver(receiver, "it gave the last block again.")
        self._table, self._values, self._scene = table, values, engine.scene
        engine.confirm_rf()
        return times_s, values
