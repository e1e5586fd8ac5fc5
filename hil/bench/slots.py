"""A bench file's devices as a flat list, and the stand-ins that can take their place."""

from dataclasses import dataclass
from typing import Any, Protocol

from hil.bench.file import BenchFile, Table
from hil.bench.plugins import create_device
from hil.clock import Clock, RealClock
from hil.devices import Context


@dataclass(frozen=True)
class Slot:
    role: str
    table: Table
    context: Context

    def create(self) -> Any:
        return create_device(self.role, self.table, self.context)


class StandIn(Protocol):
    """Replaces the hardware. Built as `StandIn(bench_file)` from the table of the same name."""

    clock: Clock

    def operator(self, text: str, action: str) -> None:
        """Do what a prompt asks."""

    def create_devices(self) -> dict[str, Any]:
        """Unopened devices, by slot name."""

    def describe(self) -> dict[str, Any]:
        """Whatever must be unchanged for a run to resume."""

    def close(self) -> None: ...


def slots(
    file: BenchFile, clock: Clock | None = None, in_memory: dict[str, Any] | None = None
) -> list[Slot]:
    """Named for their role; where there are several, "camera0", "camera1" and so on."""
    found = []
    for role in ("source", "receiver", "surface", "positioner", "camera"):
        given = getattr(file.tables, role)
        tables = given if isinstance(given, list) else [] if given is None else [given]
        for index, table in enumerate(tables):
            lone = len(tables) == 1
            context = Context(
                name=role if lone else f"{role}{index}",
                place=file.place.within(role) if lone else file.place.within(role, index),
                clock=clock or RealClock(),
                in_memory={} if in_memory is None else in_memory,
                max_power_dbm=file.tables.limits.max_power,
                patience_s=file.tables.limits.patience,
            )
            found.append(Slot(role, table, context))
    return found
