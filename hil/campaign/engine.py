"""The one way a point is measured: acknowledge, settle, trigger, wait, read.

A trace counts only once every board has answered again after it. A board that restarted during the
sweep, and so showed another pattern, cannot answer without giving itself away.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from math import isfinite
from typing import Any, TypeVar

import numpy as np

from hil.bench.bench import Bench
from hil.bench.rf_off import unswitched
from hil.campaign.points import Patterns, Point, Values
from hil.campaign.recovery import Recovery
from hil.campaign.stale_traces import FrozenReceiver, StaleTraces
from hil.control import Control
from hil.devices import GuardedSource, OverlappingReceiver, PanelDevice, PreloadingSurface
from hil.errors import DeviceFault, Stopped

T = TypeVar("T")
_LONGEST_DWELL_S = 10.0


def checked_trace(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    trace = np.asarray(values, np.complex64)
    # SCPI writes NaN as 9.91e37, whose square overflows.
    if trace.shape != shape or not isfinite(np.vdot(trace, trace).real):
        raise DeviceFault(f"{name}: the trace is incomplete or invalid.")
    return trace


def preloads(surface: Any) -> bool:
    return isinstance(surface, PreloadingSurface) and surface.preloads


def acquiring_order(receivers: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The receivers to begin together; then all, those that measure meanwhile coming last."""
    together = [r for r in receivers if isinstance(r, OverlappingReceiver) and len(receivers) > 1]
    return together, sorted(receivers, key=lambda receiver: receiver in together)


class Engine:
    """Drives the devices and survives their faults. `Session` adds the record."""

    def __init__(self, bench: Bench, control: Control, event: Callable[[str, str], None]) -> None:
        self.bench, self.control, self.event = bench, control, event
        control.unswitched = unswitched(bench.devices)
        self.readings = list(bench.readings.values())
        self.recovery = Recovery(bench, control, self._faulted, self._reopened, self._woken)
        self.stale = StaleTraces(bench, self.readings, event)
        self.settling_s = 0.0  # beyond the drivers' own wait
        self.check_sweeps = 0  # that were not points
        self.scene = 0  # counts the changes of power, position and room
        # Checks the front panels, before a pause or a reopening would hide a change.
        self.vouch: Callable[[], None] = lambda: None
        self._surfaces: list[Any] = list(bench.surfaces.values())
        self._preloading = [
            (number, surface) for number, surface in enumerate(self._surfaces) if preloads(surface)
        ]
        self._receivers = [
            (receiver, [r for r in self.readings if r.receiver == name])
            for name, receiver in bench.receivers.items()
        ]
        self._together, self._in_turn = acquiring_order(list(bench.receivers.values()))
        self._sources = bench.sources
        self._guarded = [source for source in self._sources if isinstance(source, GuardedSource)]
        self._silent = list(self._sources)  # whose RF is not known to be on
        self._power_dbm: float | None = None  # of the first source, where the job has changed it
        self._shown: Sequence[np.ndarray | None] = [None] * len(self._surfaces)
        self._held: tuple[Sequence[np.ndarray | None], float] = (), 0.0  # and since when
        self._ahead: Patterns | None = None  # the next point's, already on the boards
        self._after: Patterns | None = None  # and those of the point after it

    def points(self, patterns: Iterable[Patterns]) -> Iterator[Point]:
        """One for each of the checked patterns, while the boards work up to two ahead."""
        queue: Iterator[Any] = chain(patterns, [None, None])
        control, current, following = self.control, next(queue), next(queue)
        for after in queue:
            if control.paused or control.stopped:
                self.checkpoint()
            yield self.recovery.persist(self._point, current, following, after)
            current, following = following, after

    def _point(
        self, patterns: Patterns, following: Patterns | None, after: Patterns | None
    ) -> Point:
        if not self.stale.memory_known:
            self.stale.learn_memory(self.recovery.using)
        point = self._exchange(patterns, following, after)
        if not (suspects := self.stale.suspects(point[1], patterns)):
            return point
        try:
            measure = partial(self._exchange, following=following, after=after)
            return self.stale.retake(suspects, patterns, measure)
        except FrozenReceiver as frozen:
            self.vouch()
            self.recovery.in_use = frozen.receiver
            raise

    def _exchange(
        self, patterns: Patterns, following: Patterns | None = None, after: Patterns | None = None
    ) -> Point:
        recovery = self.recovery
        if patterns is not self._ahead:
            self._send(patterns)
            self._await_boards(following, self.settling_s)
        self._ahead = None
        if self._silent:
            self.switch_on()
        time_s = self.bench.clock.now()
        for receiver in self._together:
            recovery.in_use = receiver
            receiver.begin()
            recovery.owing.append(receiver)
        for each in self._in_turn:
            recovery.in_use = each
            each.acquire()
        recovery.owing.clear()
        if following is not None:
            self._send(following)  # the boards switch while the finished traces are read out
        values = self._fetch()
        if following is None:
            for surface in self._surfaces:
                recovery.in_use = surface
                surface.confirm()
        else:
            self._await_boards(after, self.settling_s)
        if self._guarded:
            self.confirm_rf()
        self._ahead, self._after = following, after
        return time_s, values

    def _send(self, patterns: Sequence[np.ndarray | None]) -> None:
        recovery, self._ahead = self.recovery, None
        for number, pattern in enumerate(patterns):
            if pattern is not None:
                recovery.in_use = surface = self._surfaces[number]
                surface.send(pattern)
                recovery.owing.append(surface)
        self._shown = patterns

    def _await_boards(self, upcoming: Patterns | None, settling_s: float) -> None:
        recovery = self.recovery
        if upcoming is not None:
            for number, board in self._preloading:
                recovery.in_use = board
                board.preload(upcoming[number])
        while recovery.owing:
            recovery.in_use = recovery.owing.pop(0)
            recovery.in_use.wait()
        if settling_s:
            self.bench.clock.sleep(settling_s)

    def _fetch(self) -> Values:
        values: Values = []
        for receiver, readings in self._receivers:
            self.recovery.in_use = receiver
            fetched, count = receiver.fetch(), len(readings[0].frequencies_hz)
            if len(readings) > 1:
                values.extend(checked_trace(receiver.name, fetched, (len(readings), count)))
            elif readings[0].scalar:
                checked_trace(receiver.name, fetched, (1,))
                values.append(np.real(fetched).astype(float)[0])
            else:
                values.append(checked_trace(receiver.name, fetched, (count,)))
        return values

    def check_sweep(
        self,
        patterns: Patterns,
        wait_s: float | None = None,
        before: tuple[Patterns, float] | None = None,
    ) -> Values:
        """A sweep that is no point, begun as soon as `wait_s` after the boards allow.

        `before` is shown first, for so many seconds.
        """

        def attempt() -> Values:
            self.switch_on()
            if before:
                self._latch(*before)
            self._send(patterns)
            self._await_boards(following, self.settling_s if wait_s is None else wait_s)
            self._ahead = patterns
            values = self._exchange(patterns, following, after)[1]
            self.stale.remember(values, patterns)
            return values

        self.checkpoint()
        self.check_sweeps += 1
        # Between two points it leads straight on to the next, as a point does.
        plain = wait_s is None and before is None
        following, after = (self._ahead, self._after) if plain else (None, None)
        return self.recovery.persist(attempt)

    @contextmanager
    def pattern_kept(self) -> Iterator[None]:
        """Put back what the boards show now, and the RF as it is now."""
        shown, silent = self._shown, bool(self._silent)
        yield
        self.hold(shown)
        if silent:
            self.switch_off()

    @contextmanager
    def dwell_kept(self) -> Iterator[None]:
        """A script that holds a pattern and waits before it measures gets that wait again."""
        held, since_s = self._held
        dwell_s = min(self.bench.clock.now() - since_s, _LONGEST_DWELL_S)
        waited = held is self._shown
        yield
        if waited and held is not self._shown:
            self.hold(held)
            self.bench.clock.sleep(dwell_s)

    def hold(self, patterns: Sequence[np.ndarray | None]) -> None:
        """A surface that is given None is left alone."""
        self.checkpoint()
        shown = [
            old if new is None else new for new, old in zip(patterns, self._shown, strict=True)
        ]
        self.recovery.persist(self._latch, patterns, self.settling_s)
        self._shown, self._held = shown, (shown, self.bench.clock.now())

    def _latch(self, patterns: Sequence[np.ndarray | None], settling_s: float) -> None:
        self._send(patterns)
        self._await_boards(None, settling_s)

    def boards_used_elsewhere(self) -> None:
        self._ahead, self.stale.memory_known = None, False

    def changed_setting(self, device: PanelDevice) -> str | None:
        return self.ask(device, device.changed_setting)

    def ask(self, device: Any, action: Callable[[], T]) -> T:
        """Run `action`, reopening `device` and trying again after a fault."""

        def attempt() -> T:
            self.recovery.in_use = device
            return action()

        return self.recovery.persist(attempt)

    def change(self, device: Any, action: Callable[[], T]) -> T:
        """Like `ask`, for an action after which the same pattern gives another trace."""
        self.checkpoint()
        self._scene_changed()
        return self.ask(device, action)

    def set_power(self, power_dbm: float) -> None:
        self.change(self._sources[0], partial(self._sources[0].set_power, power_dbm))
        self._power_dbm = power_dbm

    def switch_on(self) -> None:
        while self._silent:
            self.recovery.in_use = self._silent[0]
            self.control.rf_on = True
            self._silent[0].set_rf(True)
            del self._silent[0]

    def confirm_rf(self) -> None:
        for source in self._guarded:
            self.recovery.in_use = source
            source.confirm_rf()

    def switch_off(self) -> None:
        self._ahead, self._silent = None, list(self._sources)
        self._scene_changed()  # the room may change meanwhile
        self.bench.rf_off()
        self.control.rf_on = False
        if self._power_dbm is not None:
            # Switching off may have taken a new connection, which restores the bench's own level.
            source = self._sources[0]
            self.ask(source, partial(source.set_power, self._power_dbm))

    def _scene_changed(self) -> None:
        self.scene += 1
        self.stale.scene_changed()

    def checkpoint(self) -> None:
        """Obey a pause or stop."""
        paused = self.control.paused and not self.control.stopped
        if paused:
            self.vouch()
            self.switch_off()
            self.event("pause", "Paused, with RF off.")
            self.control.wait_while_paused()
        if self.control.stopped:
            raise Stopped("Stopped by the operator.")
        if paused:
            self.event("continue", "Carrying on after the pause.")

    def _woken(self) -> None:
        self.switch_off()
        self.event("continue", "Carrying on after Ctrl-Z, which switched RF off.")

    def _faulted(self, fault: DeviceFault) -> None:
        self.event("fault", str(fault))
        self.boards_used_elsewhere()

    def _reopened(self, device: Any) -> None:
        if device in self._sources:
            if device not in self._silent:
                self._silent.append(device)
            if device is self._sources[0] and self._power_dbm is not None:
                device.set_power(self._power_dbm)
