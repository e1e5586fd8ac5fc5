"""Survive faults: reopen the device that failed, put it back as it was, and try again."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from hil.bench.bench import Bench
from hil.bench.retry import retry
from hil.bench.suspension import RfCut
from hil.control import Control
from hil.errors import DeviceError, DeviceFault, Stopped

T = TypeVar("T")


def matching_part(description: dict[str, Any]) -> dict[str, Any]:
    """What must stay the same for a device's points to belong to one run."""
    return {"identity": description["identity"], **description["settings"]}


class Recovery:
    """Whoever talks to a device first says so in `in_use`, so that a fault is laid at its door."""

    def __init__(
        self,
        bench: Bench,
        control: Control,
        on_fault: Callable[[DeviceFault], None],
        on_reopened: Callable[[Any], None],
        on_woken: Callable[[], None],
    ) -> None:
        self._clock, self._patience_s = bench.clock, bench.file.tables.limits.patience
        self._control, self._on_fault, self._on_reopened = control, on_fault, on_reopened
        self._sources, self._suspension, self._on_woken = bench.sources, bench.suspension, on_woken
        self._broken: list[Any] = []
        self._before: dict[str, dict[str, Any]] = {}  # until the device has come back the same
        self.in_use: Any = None
        # Devices that still owe a reply, which they would give to the next request.
        self.owing: list[Any] = []

    def using(self, device: Any) -> None:
        self.in_use = device

    def persist(self, action: Callable[..., T], *arguments: Any) -> T:
        if self.owing:  # an error broke off the last exchange
            self._blame([])
        return retry(self._attempt, self._clock, self._patience_s, action, arguments)

    def _attempt(self, action: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        suspension = self._suspension
        try:
            with suspension:
                while self._broken:
                    self._reopen(self._broken[-1])
                    self._broken.pop()
                suspension.confirm_rf()
                if suspension.has_paused():
                    self._on_woken()
                result = action(*arguments)
                suspension.confirm_rf()
                return result
        except DeviceFault as fault:
            self._on_fault(fault)
            self._blame(self._sources if isinstance(fault, RfCut) else [self.in_use])
            if self._control.stopped:
                raise Stopped("Stopped by the operator.") from None
            raise

    def _blame(self, devices: Sequence[Any]) -> None:
        self._broken.extend(d for d in (*devices, *self.owing) if d not in self._broken)
        self.owing.clear()

    def _reopen(self, device: Any) -> None:
        self.in_use = device
        before = self._before.setdefault(device.name, matching_part(device.describe()))
        device.close()
        device.open()
        self._on_reopened(device)
        if (after := matching_part(device.describe())) != before:
            raise DeviceError(f"{device.name} came back different: {after}, where it was {before}.")
        del self._before[device.name]
