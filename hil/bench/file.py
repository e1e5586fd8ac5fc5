"""The bench file. Each device's own keys are checked by its driver."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from hil.files.settings import MAX_TOML_BYTES, InputPath, Place, Settings, parse_toml, validate
from hil.files.text import read_text
from hil.files.units import Dbm, Position, Seconds

Table = dict[str, Any]
Tables = Annotated[list[Table], BeforeValidator(lambda v: [v] if isinstance(v, dict) else v)]


class Geometry(Settings):
    tx: Position | None = None
    rx: Position | None = None


class Limits(Settings):
    max_power: Dbm | None = None
    patience: Seconds = Field(30.0, le=86_400)  # with faults at one point, before the run stops


class BenchTables(Settings):
    surface: Tables = Field([], max_length=64)
    receiver: Table | None = None
    source: Table | None = None
    camera: Tables = Field([], max_length=16)
    positioner: Table | None = None
    geometry: Geometry = Geometry()
    limits: Limits = Limits()
    calibration: InputPath | None = None
    simulation: Table | None = None
    replay: Table | None = None


@dataclass(frozen=True)
class BenchFile:
    tables: BenchTables
    place: Place

    @classmethod
    def parse(cls, text: str, path: Path) -> "BenchFile":
        place = Place(path, text)
        found = parse_toml(place)
        for name, table in found.items():
            if isinstance(table, dict) and "calibration" in table:
                raise place.within(name, "calibration").error("move this above the first table.")
        tables = validate(BenchTables, found, place)
        if tables.simulation is not None and tables.replay is not None:
            raise place.error("a bench is simulated or replayed, not both. Remove one table.")
        return cls(tables, place)

    @classmethod
    def load(cls, path: Path) -> "BenchFile":
        return cls.parse(read_text(path, MAX_TOML_BYTES), path)

    def impatient(self) -> "BenchFile":
        """For when the operator is watching, and would rather hear of a fault than wait."""
        limits = self.tables.limits.model_copy(update={"patience": 0.0})
        return replace(self, tables=self.tables.model_copy(update={"limits": limits}))

    def need_position(self, name: str, purpose: str) -> tuple[float, float, float]:
        position: tuple[float, float, float] | None = getattr(self.tables.geometry, name)
        if position is None:
            raise self.place.error(
                f"{purpose} needs the position of the {name} antenna. "
                f"Add {name} = [x, y, z], in metres, under [geometry]."
            )
        return position
