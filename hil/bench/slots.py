"""A bench file's devices as a flat list, and the stand-ins that can take their place."""

from dataclasses import dataclass
from typing import Any, Protocol

from hil.bench.file import BenchFile
from hil.bench.layout import Table
from hil.clock import Clock, RealClock
from hil.devices import Context
from hil.files.plugins import find_plugin, installed, is_reference


@dataclass(frozen=True)
class Slot:
    role: str
    table: Table  # the driver's keys
    context: Context

    @property
    def driver(self) -> str:
        """Its plug-in: "module:object", "role.profile", or the role's own for other profiles."""
        profile = str(self.table.get("profile"))
        if is_reference(profile):
            return profile
        name = f"{self.role}.{profile.lower()}"
        return name if name in installed("drivers") else self.role

    def create(self) -> Any:
        place = self.context.place.within("profile")
        if "remote" in self.table:
            return find_plugin("drivers", "remote", place)(self.role, self.table, self.context)
        return find_plugin("drivers", self.driver, place)(dict(self.table), self.context)


class StandIn(Protocol):
    """Replaces the hardware. Built as `StandIn(bench_file)` from the table of the same name."""

    clock: Clock

    def operator(self, text: str, action: str) -> None:
        """Do what a prompt asks."""

    def create_devices(self) -> dict[str, Any]:
        """Unopened, by name. One with no table in the file gives its `role`, and its `pose`."""

    def describe(self) -> dict[str, Any]:
        """Whatever must be unchanged for a run to resume."""

    def close(self) -> None: ...


def slots(
    file: BenchFile, clock: Clock | None = None, in_memory: dict[str, Any] | None = None
) -> list[Slot]:
    return [
        Slot(
            entry.role,
            entry.table,
            Context(
                name=entry.name,
                place=entry.place,
                clock=clock or RealClock(),
                in_memory={} if in_memory is None else in_memory,
                max_power_dbm=file.tables.limits.max_power,
                patience_s=file.tables.limits.patience,
            ),
        )
        for entry in file.layout.entries
    ]
