"""Try again after a device fault, for a bounded time."""

from collections.abc import Callable
from typing import TypeVar

from hil.clock import Clock
from hil.devices import Device
from hil.errors import DeviceError, DeviceFault

T = TypeVar("T")
MIN_TRIES = 3  # even if each takes longer than the patience, as a slow sweep does
MAX_PAUSE_S = 2.0
RF_OFF_PATIENCE_S = 10.0


def retry(attempt: Callable[..., T], clock: Clock, patience_s: float, *arguments: object) -> T:
    began_s, tries = clock.now(), 0
    while True:
        try:
            return attempt(*arguments)
        except DeviceFault as fault:
            tries += 1
            if tries >= MIN_TRIES and clock.now() - began_s >= patience_s:
                raise DeviceError(f"{fault} Gave up after {tries} tries.") from None
            clock.sleep(min(0.1 * (tries - 1) ** 2, MAX_PAUSE_S))


def connect(device: Device, clock: Clock, patience_s: float) -> None:
    """Open a device over a new connection, which also switches its RF off."""

    def afresh() -> None:
        device.close()
        device.open()

    retry(afresh, clock, patience_s)
