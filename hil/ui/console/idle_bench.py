"""The bench between runs, as its file is now. The console keeps no device open."""

import threading
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from hil.bench.bench import Bench
from hil.bench.file import BenchFile, Geometry
from hil.bench.lock import locked
from hil.bench.rf_off import radios, real_slots, stands_in, unswitched
from hil.bench.slots import Slot, slots
from hil.errors import DeviceError, HilError, InputError
from hil.files.secrets import redact
from hil.files.settings import MAX_TOML_BYTES
from hil.files.text import read_text
from hil.files.units import RadioHertz
from hil.net.registry import addresses_of
from hil.ui.console.surface_view import SurfaceView

_hertz = TypeAdapter(RadioHertz).validate_python


def _surfaces_only(file: BenchFile, name: str | None = None) -> Bench:
    """All of them, or the one with this name and no calibration."""
    alone: dict[str, Any] = {role: [] for role in ("receiver", "source", "positioner", "camera")}
    if name is not None:
        boards = zip(file.tables.surface, file.layout.with_role("surface"), strict=True)
        alone["surface"] = [table for table, entry in boards if entry.whole == name]
        alone["calibration"] = None
    if stands_in(file):  # the plainest world will do
        alone |= {"simulation": {}, "replay": None, "geometry": Geometry()}
    return Bench(replace(file, tables=file.tables.model_copy(update=alone)))


def views_of(file: BenchFile, frequency_hz: float | None) -> dict[str, SurfaceView]:
    """Of each surface, by name. Opens nothing."""
    models, poses = _surfaces_only(file.impatient()).models, file.layout.poses
    return {
        name: SurfaceView(name, model, frequency_hz, file.geometry_in(poses[name]).tx)
        for name, model in models.items()
    }


def middle_hz(frequencies_hz: Any) -> float | None:
    """What a sweep's codebooks are worked out for."""
    known = np.asarray(frequencies_hz, float)
    return float(known.mean()) if known.size and np.isfinite(known).all() else None


def _written_hz(file: BenchFile) -> float | None:
    for entry in (*file.layout.with_role("receiver")[:1], *file.layout.with_role("source")):
        for keys in (("frequency",), ("start", "stop")):
            with suppress(KeyError, ValidationError):
                return middle_hz([_hertz(entry.table[key]) for key in keys])
    return None


class IdleBench:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.revision = 0  # counts the changes to the file
        self.problem: str | None = None  # with the file as it is now
        self.frequency_hz: float | None = None  # as written there, or as a receiver gave it
        self._seen: tuple[str | None, str | None] = None, None
        self._refreshing = threading.Lock()
        # The latest file that could reach the radios: a slip in an editor must not disable RF OFF.
        self.reachable: BenchFile
        self.now()

    def refresh(self) -> None:
        with self._refreshing:
            text = problem = None
            try:
                text = read_text(self.path, MAX_TOML_BYTES)
                if self._seen == (text, None):
                    return
                if not text.strip():  # as for a moment whenever an editor saves
                    raise InputError(f"{self.path} is empty.")
                file = BenchFile.parse(text, self.path).impatient()  # the operator is watching
                # Finds typos, and loads the drivers that the RF-off button will need in a hurry.
                for slot in radios(found := real_slots(file)):
                    slot.create()
                self.reachable = file
                for slot in found:
                    slot.create()
            except (HilError, OSError) as error:
                problem = redact(str(error))
            if self._seen != (text, problem):
                self._seen, self.problem = (text, problem), problem
                self.frequency_hz = None if problem else _written_hz(self.reachable)
                self.revision += 1

    def now(self) -> BenchFile:
        """The file as it is at this moment, or its error."""
        self.refresh()
        if self.problem:
            raise InputError(self.problem)
        return self.reachable

    @property
    def simulated(self) -> bool:
        return stands_in(self.reachable)

    @property
    def radios(self) -> list[Slot]:
        return radios(real_slots(self.reachable))

    def shares_devices(self, bench: str, addresses: frozenset[str]) -> bool:
        ours = addresses_of(real_slots(self.reachable))
        return bench == str(self.path) or bool(addresses & ours)

    def names(self) -> dict[str, str]:
        """Each device's profile or address."""
        tables = {entry.name: entry.table for entry in self.reachable.layout.entries}
        return {
            name: redact(str(table.get("profile", table.get("remote", table.get("source", "")))))
            for name, table in tables.items()
        }

    def views(self) -> dict[str, SurfaceView]:
        return views_of(self.now(), self.frequency_hz)

    def learn_frequency(self) -> None:
        """Ask the first receiver, where the file leaves the frequency to it."""
        file = self.now()
        slot = next((slot for slot in slots(file) if slot.role == "receiver"), None)
        if self.frequency_hz or slot is None:
            return
        if self.simulated:
            self.check()
            return
        with locked(slot.context.name, slot.table, briefly=True), closing(slot.create()) as device:
            device.open()
            self.frequency_hz = middle_hz(device.frequencies_hz)

    def hold(self, surface: str, pattern: np.ndarray) -> None:
        with _surfaces_only(self.now(), surface) as bench:
            bench.surface.send(pattern)
            bench.surface.wait()

    def check(self) -> tuple[dict[str, str | DeviceError], str | None]:
        """Open every device, which also switches RF off.

        Returns each one's identity or error, and why RF may be on even so.
        """
        with closing(Bench(self.now())) as bench:
            failures = bench.open_each()
            if bench.has_receiver and bench.receiver.name not in failures:
                self.frequency_hz = middle_hz(bench.receiver.frequencies_hz) or self.frequency_hz
            found = {
                name: failures.get(name) or device.describe()["identity"]
                for name, device in bench.devices.items()
            }
            return found, unswitched(bench.devices)
