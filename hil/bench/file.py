"""The bench file. Each device's own keys are checked by its driver."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from hil.bench.layout import ROLES, BenchLayout, Table
from hil.files.settings import (
    FileOrDict,
    InputPath,
    Place,
    Settings,
    fold_keys,
    parse_toml,
    validate,
)
from hil.files.units import Dbm, Position, Seconds
from hil.rf.pose import Pose

Tables = Annotated[list[Table], BeforeValidator(lambda v: [v] if isinstance(v, dict) else v)]


class Geometry(Settings):
    tx: Position | None = None
    rx: Position | None = None


class Limits(Settings):
    max_power: Dbm | None = None
    patience: Seconds = Field(30.0, le=86_400)  # with faults at one point, before the run stops


class BenchTables(Settings):
    surface: Tables = Field([], max_length=64)
    receiver: Tables = Field([], max_length=16)
    source: Tables = Field([], max_length=16)
    camera: Tables = Field([], max_length=16)
    positioner: Tables = Field([], max_length=16)
    geometry: Geometry = Geometry()  # in the room's frame
    limits: Limits = Limits()
    calibration: InputPath | None = None  # of the first surface
    simulation: Table | None = None
    replay: Table | None = None


@dataclass(frozen=True)
class BenchFile:
    tables: BenchTables
    place: Place

    @classmethod
    def parse(cls, text: str, path: Path) -> "BenchFile":
        return cls.read(Place(path, text))

    @classmethod
    def load(cls, given: FileOrDict) -> "BenchFile":
        return cls.read(Place.of(given, "bench"))

    @classmethod
    def read(cls, place: Place) -> "BenchFile":
        found = parse_toml(place)
        for name, table in found.items():
            if name != "surface" and isinstance(table, dict) and "calibration" in table:
                raise place.within(name, "calibration").error("move this above the first table.")
        tables = validate(BenchTables, found, place)
        if tables.simulation is not None and tables.replay is not None:
            raise place.error("a bench is simulated or replayed, not both. Remove one table.")
        return cls(tables, place)

    @cached_property
    def layout(self) -> BenchLayout:
        return BenchLayout({role: getattr(self.tables, role) for role in ROLES}, self.place)

    def impatient(self) -> "BenchFile":
        """For when the operator is watching, and would rather hear of a fault than wait."""
        limits = self.tables.limits.model_copy(update={"patience": 0.0})
        return replace(self, tables=self.tables.model_copy(update={"limits": limits}))

    def simulated_with(self, keys: Table) -> "BenchFile":
        """With these keys in its [simulation] table, and in the text that a run keeps of it."""
        tables = parse_toml(self.place)
        tables["simulation"] = _merged(tables.get("simulation", {}), keys)
        changed = Place.of(tables, "bench")
        objects = self.place.objects | changed.objects
        return self.read(replace(changed, path=self.place.path, objects=objects))

    def antennas_m(self, receiver: str | None = None) -> list[Position]:
        """In the room, those of a receiver that are known. [geometry]'s rx is the first's."""
        own = {entry.name: entry.keys.position for entry in self.layout.with_role("receiver")}
        first = next(iter(own), receiver)
        usual = self.tables.geometry.rx if receiver in (None, first) else None
        return own.get(receiver or first or "") or ([usual] if usual else [])

    def geometry_in(self, pose: Pose, receiver: str | None = None) -> Geometry:
        ends = {"tx": self.tables.geometry.tx, "rx": next(iter(self.antennas_m(receiver)), None)}
        return Geometry(**{end: pose.to_surface(at).tolist() for end, at in ends.items() if at})

    def need_position(
        self, name: str, purpose: str, surface: str | None = None, receiver: str | None = None
    ) -> Position:
        """Of "tx" or "rx", in a surface's own frame. By default the first of each is meant."""
        poses = self.layout.poses
        pose = poses.get(surface or next(iter(poses), ""), Pose())
        position: Position | None = getattr(self.geometry_in(pose, receiver), name)
        if position is None:
            key, table = ("position", receiver) if receiver and name == "rx" else (name, "geometry")
            raise self.place.error(
                f"{purpose} needs the position of the {name} antenna. "
                f"Add {key} = [x, y, z], in metres, under [{table}]."
            )
        return position


def _merged(table: Table, changes: Table) -> Table:
    table = fold_keys(table)
    for key, value in fold_keys(changes).items():
        inner = key in ("scene", "faults") and isinstance(value, dict)
        table[key] = _merged(table.get(key, {}), value) if inner else value
    return table
