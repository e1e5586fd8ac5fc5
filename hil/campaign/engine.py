"""The one way a point is measured: acknowledge, settle, trigger, wait, read.

A trace counts only once the board has answered again after it. A board that restarted during the
sweep, and so showed another pattern, cannot answer without giving itself away.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np

from hil.bench.bench import Bench
from hil.bench.retry import retry
from hil.campaign.stale_traces import LEAST_COMPARED, Freshness, FrozenReceiver, disagreeing
from hil.control import Control
from hil.devices import GuardedSource, PanelDevice
from hil.errors import DeviceError, DeviceFault, Stopped

T = TypeVar("T")


def matching_part(description: dict[str, Any]) -> dict[str, Any]:
    """What must stay the same for a device's points to belong to one run."""
    return {"identity": description["identity"], **description["settings"]}


class Engine:
    """Drives the devices and survives their faults. `Session` adds the record."""

    def __init__(self, bench: Bench, control: Control, event: Callable[[str, str], None]) -> None:
        self.bench = bench
        self.control = control
        self._event = event
        self._surface = bench.surface
        self._source = bench.source
        self._guarded = bench.source if isinstance(bench.source, GuardedSource) else None
        self._rf_on = False
        self._power_dbm: float | None = None  # where the job has changed it
        self._in_use: Any = None  # the device to reopen if a fault comes now
        self._owed_ack = False
        self._ahead: np.ndarray | None = None  # the next point's pattern, already on the board
        self._freshness = Freshness(bench, event)
        self.on_frozen: Callable[[], None] = lambda: None  # before the receiver is reopened

    def traces(self, patterns: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        """(bench time, trace) for each checked pattern."""
        queue: Iterator[Any] = chain(patterns, [None])
        for pattern, following in pairwise(queue):
            self.checkpoint()
            yield self.persist(partial(self._point, pattern, following))

    def _point(self, pattern: np.ndarray, following: np.ndarray | None) -> tuple[float, np.ndarray]:
        self._in_use = self.bench.receiver
        self._freshness.learn_memory()
        point = self._exchange(pattern, following)
        again = partial(self._exchange, following=following)
        try:
            return self._freshness.fresh(point, pattern, again)
        except FrozenReceiver:
            self.on_frozen()
            self._in_use = self.bench.receiver
            raise

    def _exchange(
        self, pattern: np.ndarray, following: np.ndarray | None
    ) -> tuple[float, np.ndarray]:
        surface, receiver = self._surface, self.bench.receiver
        if pattern is not self._ahead:
            self._latch(pattern)
        self._ahead = None
        self._switch_on()
        self._in_use = receiver
        time_s = self.bench.clock.now()
        receiver.acquire()
        if following is not None:
            # The board switches while the finished trace is read out.
            self._in_use = surface
            surface.send(following)
            self._owed_ack = True
            self._in_use = receiver
        trace = self._checked(receiver.fetch(), len(receiver.frequencies_hz))
        self._in_use, self._owed_ack = surface, False
        if following is None:
            surface.confirm()
        else:
            surface.wait()
        self._confirm_rf()
        self._ahead = following
        return time_s, trace

    def _confirm_rf(self) -> None:
        if self._guarded is not None:
            self._in_use = self._guarded
            self._guarded.confirm_rf()

    def _checked(self, values: np.ndarray, count: int) -> np.ndarray:
        trace = np.asarray(values, np.complex64)
        # NaN fails the comparison too. SCPI writes NaN as 9.91e37.
        if trace.shape != (count,) or not np.abs(trace).max() < 1e30:
            raise DeviceFault(f"{self.bench.receiver.name}: the trace is incomplete or invalid.")
        return trace

    def stepped_traces(self, patterns: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        """Like `traces`, with the board triggering the receiver. A block counts only whole."""
        size = self.bench.check_stepping()
        for start in range(0, len(patterns), size):
            block = patterns[start : start + size]
            yield from self._agreed(block) if len(block) >= LEAST_COMPARED else self.traces(block)

    def _agreed(self, patterns: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        """A stray pulse just before a true one takes its place, which only another pass shows."""
        self.checkpoint()
        step = partial(self.persist, partial(self._block, patterns))
        if (earlier := self._freshness.last_pass(patterns)) is None:
            earlier = step()[1]
        times_s, values = step()
        if (doubtful := disagreeing(earlier, values)).any():
            self._event(
                "fault",
                f"{self.bench.receiver.name}: two passes differ in {doubtful.sum()} of "
                f"{len(values)} values; measured again. If it recurs, check the trigger cable.",
            )
            values = np.where(doubtful, step()[1], values)
        return zip(times_s.tolist(), values[:, None], strict=True)

    def rehearse_block(self, patterns: np.ndarray) -> None:
        """One pass through a table, without switching RF on."""
        self.persist(partial(self._block, patterns, transmit=False))

    def _block(self, patterns: np.ndarray, transmit: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The times and values of one pass through a table."""
        surface: Any = self._surface
        receiver: Any = self.bench.receiver
        count = len(patterns)
        self._in_use, self._ahead = surface, None
        surface.load_table(patterns)
        if transmit:
            self._switch_on()
        self._in_use = receiver
        # With a trigger to spare, it ends early after a pulse too many, and never after too few.
        receiver.arm(count + 1)
        started_s = self.bench.clock.now()
        self._trigger(partial(surface.step_table, receiver.trigger_interval_s))
        times_s = np.linspace(started_s, self.bench.clock.now(), count, endpoint=False)
        receiver.confirm_waiting()
        self._trigger(surface.pulse)
        values = self._checked(receiver.collect(), count + 1)[:count]
        self._freshness.check_block(patterns, values)
        self._confirm_rf()
        return times_s, values

    def _trigger(self, send_pulses: Callable[[], None]) -> None:
        self._in_use = self._surface
        try:
            send_pulses()
        except DeviceFault:
            self._reopen(self.bench.receiver)  # it still awaits the rest of its triggers
            self._in_use = self._surface
            raise
        self._in_use = self.bench.receiver

    def changed_setting(self, device: PanelDevice) -> str | None:
        def ask() -> str | None:
            self._in_use = device
            return device.changed_setting()

        return self.persist(ask)

    def hold(self, pattern: np.ndarray) -> None:
        self.checkpoint()
        self.persist(partial(self._latch, pattern))

    def _latch(self, pattern: np.ndarray) -> None:
        self._in_use, self._ahead = self._surface, None
        self._surface.send(pattern)
        self._surface.wait()

    def use(self, device: Any, action: Callable[[], T]) -> T:
        """Run `action`, reopening `device` and trying again after a fault."""

        def attempt() -> T:
            self._in_use = device
            return action()

        self.checkpoint()
        self._freshness.scene_changed()
        return self.persist(attempt)

    def set_power(self, power_dbm: float) -> None:
        assert self._source is not None
        self.use(self._source, partial(self._source.set_power, power_dbm))
        self._power_dbm = power_dbm

    def _switch_on(self) -> None:
        if not self._rf_on and self._source is not None:
            self._in_use = self._source
            self.control.rf_on = True
            self._source.set_rf(True)
            self._rf_on = True

    def switch_off(self) -> None:
        self._ahead = None
        self._freshness.scene_changed()  # the room may change meanwhile
        self._rf_on = False
        self.bench.rf_off()
        self.control.rf_on = False
        if self._source is not None and self._power_dbm is not None:
            # Switching off may have taken a new connection, which restores the bench's own level.
            self.persist(self._restore_power)

    def _restore_power(self) -> None:
        if self._source is not None and self._power_dbm is not None:
            self._in_use = self._source
            self._source.set_power(self._power_dbm)

    def checkpoint(self) -> None:
        """Obey a pause or stop."""
        paused = self.control.paused and not self.control.stopped
        if paused:
            self.switch_off()
            self._event("pause", "Paused, with RF off.")
            self.control.wait_while_paused()
        if self.control.stopped:
            raise Stopped("Stopped by the operator.")
        if paused:
            self._event("continue", "Carrying on after the pause.")

    def persist(self, attempt: Callable[[], T]) -> T:
        broken: list[Any] = []

        def repair_and_attempt() -> T:
            try:
                while broken:
                    self._reopen(broken[-1])
                    broken.pop()
                return attempt()
            except DeviceFault as fault:
                self._event("fault", str(fault))
                # A board that still owes an acknowledgement would give it for the wrong pattern.
                suspects = [self._in_use, *[self._surface] * self._owed_ack]
                broken.extend(device for device in suspects if device not in broken)
                self._owed_ack = self._freshness.memory_known = False
                if self.control.stopped:
                    raise Stopped("Stopped by the operator.") from None
                raise

        return retry(repair_and_attempt, self.bench.clock, self.bench.file.tables.limits.patience)

    def _reopen(self, device: Any) -> None:
        self._in_use, self._ahead = device, None
        before = matching_part(device.describe())
        device.close()
        if device is self._source:
            self._rf_on = False
        device.open()
        if device is self._source:
            self._restore_power()
        if (after := matching_part(device.describe())) != before:
            raise DeviceError(f"{device.name} came back different: {after}, where it was {before}.")
