"""Serve a bench's emulators to other programs."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import tomli_w

from hil.bench.file import BenchFile
from hil.files.plugins import is_reference, portable
from hil.files.settings import FileOrDict, fold_keys
from hil.sim.simulation import Simulation

_ADDRESS_KEYS = ("port", "resource", "address", "source")
_FILE_KEYS = ("profile", "source", "calibration")


@dataclass(frozen=True)
class Served:
    simulation: Simulation
    addresses: dict[str, str]  # by device name
    bench_text: str  # a bench file that takes these emulators for real devices


@contextmanager
def emulated(bench: FileOrDict) -> Iterator[Served]:
    """Works on any bench file, with or without a [simulation] table."""
    file = BenchFile.load(bench)
    with closing(Simulation(file, "wire")) as simulation:
        tables: dict[str, list[dict[str, Any]]] = defaultdict(list)
        addresses = {}
        for slot, entry in zip(simulation.attach(), file.layout.entries, strict=True):
            address = next(
                (str(slot.table[k]) for k in _ADDRESS_KEYS if k in slot.table), "memory:"
            )
            if any(str(value).startswith("memory:") for value in (address, *slot.table.values())):
                raise slot.context.place.error("this device has no wire to serve it on.")
            addresses[slot.context.name] = address
            written = fold_keys(getattr(file.tables, slot.role)[len(tables[slot.role])])
            # The driver never saw the bench's own keys, and sees a tile's position in its own way.
            own = {key: v for key, v in written.items() if entry.table.get(key) != v}
            table = {key: v for key, v in (slot.table | own).items() if key != "emulator"}
            tables[slot.role].append({key: _absolute(key, v, file) for key, v in table.items()})
        rest = file.tables.model_dump(include={"geometry", "limits"}, exclude_none=True)
        if file.tables.calibration:
            rest["calibration"] = str(file.tables.calibration.resolve())
        devices = {role: found[0] if len(found) == 1 else found for role, found in tables.items()}
        yield Served(simulation, addresses, tomli_w.dumps(devices | rest))


def _absolute(key: str, value: Any, file: BenchFile) -> Any:
    """The new bench file may lie in another folder."""
    if isinstance(value, str) and is_reference(value):
        return portable(value, file.place)
    names_file = key in _FILE_KEYS and file.place.resolve(str(value)).is_file()
    return str(file.place.resolve(value).resolve()) if names_file else value
