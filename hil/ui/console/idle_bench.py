"""The bench between runs. The console keeps no device open, and never turns RF on itself."""

from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hil.bench.bench import Bench
from hil.bench.file import BenchFile, Geometry
from hil.bench.lock import locked
from hil.bench.slots import Slot, slots
from hil.campaign.engine import Engine
from hil.control import Control
from hil.devices import Source
from hil.errors import DeviceError, InputError
from hil.files.secrets import redact
from hil.files.settings import fold_keys
from hil.net.remote import RemoteDevice
from hil.ui.console.surface_view import SurfaceView

_ADDRESS_KEYS = ("port", "usb_serial", "resource", "remote")


def _load(path: Path) -> BenchFile:
    """The operator is watching, so a node that is away is not waited for."""
    return BenchFile.load(path).impatient()


def _stands_in(file: BenchFile) -> bool:
    return file.tables.simulation is not None or file.tables.replay is not None


def _addresses(file: BenchFile) -> set[str]:
    tables = [] if _stands_in(file) else [fold_keys(slot.table) for slot in slots(file)]
    return {str(table[key]).lower() for table in tables for key in _ADDRESS_KEYS if key in table}


def _surface_only(file: BenchFile) -> Bench:
    alone: dict[str, Any] = {"receiver": [], "source": [], "positioner": [], "camera": []}
    if _stands_in(file):  # the plainest world will do
        alone |= {"simulation": {}, "replay": None, "geometry": Geometry()}
    return Bench(replace(file, tables=file.tables.model_copy(update=alone)))


class IdleBench:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._file = _load(path)
        # Finds typos now, and loads the drivers that the RF-off button will need in a hurry.
        for slot in [] if _stands_in(self._file) else slots(self._file):
            slot.create()
        with suppress(DeviceError):  # a node that is not up yet
            self.view()

    @property
    def file(self) -> BenchFile:
        """As it is now, or as it last made sense: a slip in an editor must not disable RF off."""
        with suppress(InputError, OSError):
            self._file = _load(self.path)
        return self._file

    @property
    def simulated(self) -> bool:
        return _stands_in(self._file)

    def shares_devices_with(self, other: Path) -> bool:
        try:
            return other == self.path or bool(
                _addresses(self.file) & _addresses(BenchFile.load(other))
            )
        except (InputError, OSError, ValueError):
            return False

    def names(self) -> dict[str, str]:
        """Each device's profile or address."""
        tables = {slot.context.name: slot.table for slot in slots(self.file)}
        return {
            name: redact(str(table.get("profile", table.get("remote", table.get("source", "")))))
            for name, table in tables.items()
        }

    def view(self, frequency_hz: float | None = None, path: Path | None = None) -> SurfaceView:
        """Of this bench's surface, or of the one in another bench file. Opens nothing."""
        file = self.file if path is None or path == self.path else _load(path)
        feed_m = file.need_position("tx", "a preview") if file.tables.geometry.tx else None
        return SurfaceView(_surface_only(file).model, frequency_hz, feed_m)

    def hold(self, pattern: np.ndarray) -> None:
        with _surface_only(self.file) as bench:
            Engine(bench, Control(), _give_up).hold(pattern)

    def check(self) -> dict[str, dict[str, str]]:
        """Open every device, which also switches RF off."""
        with closing(Bench(self.file)) as bench:
            failures = bench.open_each()
            return {
                name: {"state": "failed", "detail": redact(str(failures[name]))}
                if name in failures
                else {"state": "ok", "detail": device.describe()["identity"]}
                for name, device in bench.devices.items()
            }

    def switch_off(self) -> None:
        """Reach whatever can transmit, even if the rest of the bench is unplugged."""
        file, failures = self.file, []
        for slot in [] if _stands_in(file) else slots(file):
            try:
                _switch_off(slot)
            except DeviceError as error:
                failures.append(str(error))
        if failures:
            raise DeviceError("\n".join(failures))


def _switch_off(slot: Slot) -> None:
    device: Any = slot.create() if slot.role in ("source", "receiver") else None
    # Whether a remote receiver transmits is known only once it is open.
    if hasattr(device, "set_rf") or isinstance(device, RemoteDevice):
        with locked(slot.context.name, slot.table, briefly=True), closing(device):
            device.open()
            if isinstance(device, Source):
                device.set_rf(False)


def _give_up(kind: str, text: str) -> None:
    """The operator is watching, and would rather hear of a fault than wait for retries."""
    raise DeviceError(text)
