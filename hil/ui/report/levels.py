"""One number for each point of a reading, and how to print it."""

import html
from dataclasses import dataclass

import numpy as np

from hil.campaign.schema import Field
from hil.campaign.store.runfile import Run
from hil.exchange.points import blocks
from hil.rf.decibels import LEVEL_UNITS, amplitude_db, power_db

_MAX_VALUES = 1000  # of a trace


@dataclass(frozen=True)
class Levels:
    field: Field
    values: np.ndarray  # a trace's mean power in decibels, or a scalar as it was read
    unit: str

    @classmethod
    def of(cls, run: Run, field: Field) -> "Levels":
        if not field.dimensions:
            return cls(field, run[field.name], field.unit)
        power = [(np.abs(block) ** 2).mean(axis=1) for _, block in blocks(run.file[field.name])]
        return cls(field, power_db(np.concatenate(power)), LEVEL_UNITS.get(field.unit, "dB"))

    @property
    def axis_title(self) -> str:
        return f"{'Level' if self.field.dimensions else 'Reading'} ({html.escape(self.unit)})"

    def trace(self, run: Run, row: int) -> tuple[str, np.ndarray, np.ndarray]:
        """The title of its horizontal axis, and x and y."""
        reading, shown = (
            run.schema.described[self.field.of],
            spread(self.field.shape[0], _MAX_VALUES),
        )
        level_db = amplitude_db(run[self.field.name][row][shown])
        if rate_hz := reading["sample_rate_hz"]:
            return "Time (ms)", shown / rate_hz * 1e3, level_db
        return "Frequency (GHz)", np.take(reading["frequencies_hz"], shown) / 1e9, level_db

    def text(self, value: float) -> str:
        return f"{value:{'.1f' if self.unit.startswith('dB') else '.4g'}} {self.unit}"


def spread(count: int, most: int) -> np.ndarray:
    """At most so many of `count` indices, evenly."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).astype(int))
