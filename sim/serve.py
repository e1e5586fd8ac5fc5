"""Serve a bench's emulators to other programs."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from hil.bench.file import BenchFile
from hil.sim.simulation import Simulation

_ADDRESS_KEYS = ("port", "resource", "address", "source")


@dataclass(frozen=True)
class Served:
    simulation: Simulation
    addresses: dict[str, str]  # by device name
    bench_text: str  # a bench file that takes these emulators for real devices


@contextmanager
def emulated(bench: str | os.PathLike[str]) -> Iterator[Served]:
    """Works on any bench file, with or without a [simulation] table."""
    file = BenchFile.load(Path(bench))
    with closing(Simulation(file, "wire")) as simulation:
        tables: dict[str, list[dict[str, Any]]] = defaultdict(list)
        addresses = {}
        for slot in simulation.attach():
            address = next(
                (str(slot.table[k]) for k in _ADDRESS_KEYS if k in slot.table), "memory:"
            )
            if any(str(value).startswith("memory:") for value in (address, *slot.table.values())):
                raise slot.context.place.error("this device has no wire to serve it on.")
            addresses[slot.context.name] = address
            # The new bench file may lie in another folder.
            tables[slot.role].append(
                {key: _absolute(key, value, file) for key, value in slot.table.items()}
            )
        rest = file.tables.model_dump(include={"geometry", "limits"}, exclude_none=True)
        if file.tables.calibration:
            rest["calibration"] = str(file.tables.calibration.resolve())
        devices = {role: found[0] if len(found) == 1 else found for role, found in tables.items()}
        yield Served(simulation, addresses, tomli_w.dumps(devices | rest))


def _absolute(key: str, value: Any, file: BenchFile) -> Any:
    names_file = key in ("profile", "source") and file.place.resolve(str(value)).is_file()
    return str(file.place.resolve(value).resolve()) if names_file else value
