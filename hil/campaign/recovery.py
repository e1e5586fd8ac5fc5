"""Survive faults: reopen the device that failed, put it back as it was, and try again."""

from collections.abc import Callable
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
        self.in_use: Any = None
        # Devices that still owe a reply, which they would give to the next request.
        self.owing: list[Any] = []

    def using(self, device: Any) -> None:
        self.in_use = device

    def persist(self, attempt: Callable[[], T]) -> T:
        # Something is still owed only if an error broke off the last exchange.
        broken, self.owing = self.owing, []
        suspension = self._suspension

        def repair_and_attempt() -> T:
            try:
                with suspension:
                    while broken:
                        self._reopen(broken[-1])
                        broken.pop()
                    suspension.confirm_rf()
                    if suspension.has_paused():
                        self._on_woken()
                    result = attempt()
                    suspension.confirm_rf()
                    return result
            except DeviceFault as fault:
                self._on_fault(fault)
                blamed = self._sources if isinstance(fault, RfCut) else [self.in_use]
                broken.extend(device for device in (*blamed, *self.owing) if device not in broken)
                self.owing.clear()
                if self._control.stopped:
                    raise Stopped("Stopped by the operator.") from None
                raise

        return retry(repair_and_attempt, self._clock, self._patience_s)

    def _reopen(self, device: Any) -> None:
        self.in_use = device
        before = matching_part(device.describe())
        device.close()
        device.open()
        self._on_reopened(device)
        if (after := matching_part(device.describe())) != before:
            raise DeviceError(f"{device.name} came back different: {after}, where it was {before}.")
