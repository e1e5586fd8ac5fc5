"""Switch sources off over new connections: for when whoever held them is dead, stopped or busy."""

import threading
from collections.abc import Iterable, Mapping
from contextlib import closing, nullcontext
from typing import Any

from hil.bench.file import BenchFile
from hil.bench.lock import locked
from hil.bench.retry import connect
from hil.bench.slots import Slot, slots
from hil.devices import Source
from hil.errors import DeviceError, HilError
from hil.files.secrets import redact

BY_HAND = "RF MAY STILL BE ON. Switch it off by hand."


def stands_in(file: BenchFile) -> bool:
    return file.tables.simulation is not None or file.tables.replay is not None


def real_slots(file: BenchFile) -> list[Slot]:
    return [] if stands_in(file) else slots(file)


def is_remote(slot: Slot) -> bool:
    return "remote" in slot.table


def radios(slots: Iterable[Slot]) -> list[Slot]:
    """Those that may transmit."""
    return [slot for slot in slots if slot.role in ("source", "receiver")]


def unswitched(devices: Mapping[str, Any]) -> str | None:
    """Why RF may be on although every source among these open devices is off."""
    for name, device in devices.items():
        # Whatever measures S-parameters transmits.
        if getattr(device, "unit", None) == "1" and not isinstance(device, Source):
            return f"{name} has no command for RF off."
    if not any(isinstance(device, Source) for device in devices.values()):
        return "No device of this bench switches a transmitter."
    return None


def switch_off(
    slots: Iterable[Slot], patience_s: float | None = None, lock: bool = True
) -> dict[str, Any]:
    """By name, each radio's closed device, or the error that may have left it on.

    All are tried at once, so that a silent one delays no other; with no patience, only once.
    """
    outcomes: dict[str, Any] = {}

    def reach(slot: Slot) -> None:
        name = slot.context.name
        outcomes[name] = DeviceError(f"{name}: its driver failed.")
        try:
            outcomes[name] = _reached(slot, patience_s, lock)
        except HilError as error:
            outcomes[name] = error

    threads = [threading.Thread(target=reach, args=(slot,)) for slot in radios(slots)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return outcomes


def _reached(slot: Slot, patience_s: float | None, lock: bool) -> Any:
    device = slot.create()
    # Whether a remote receiver transmits is known only once it is open.
    if hasattr(device, "set_rf") or is_remote(slot):
        claim = locked(slot.context.name, slot.table, briefly=True) if lock else nullcontext()
        with claim, closing(device):
            if patience_s is None:
                device.open()
            else:
                connect(device, slot.context.clock, patience_s)
    return device


def confirm_off(outcomes: Mapping[str, Any]) -> None:
    if errors := [redact(str(each)) for each in outcomes.values() if isinstance(each, HilError)]:
        raise DeviceError("\n".join([*errors, BY_HAND]))
