"""The keys with which every network analyser's table gives its sweep."""

from typing import Annotated, Self

import numpy as np
from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from hil.files.settings import Settings
from hil.files.units import RadioHertz

MAX_POINTS = 100_001

Parameter = Annotated[
    str, StringConstraints(pattern=r"^S[1-9][1-9]$"), BeforeValidator(lambda v: str(v).upper())
]


class SweepSettings(Settings):
    start: RadioHertz | None = None
    stop: RadioHertz | None = None
    points: int | None = Field(None, ge=1, le=MAX_POINTS)
    frequency: RadioHertz | None = None  # one point, instead of the three above
    parameter: Parameter = "S21"

    @model_validator(mode="after")
    def _one_sweep(self) -> Self:
        if self.frequency and (self.start or self.stop or (self.points or 1) > 1):
            raise ValueError("give frequency for one point, or start, stop and points; not both")
        if self.start and self.stop and self.start > self.stop:
            raise ValueError("start is above stop. Swap them")
        if self.points == 1 and not self.frequency and not self.single_hz:
            raise ValueError('for one point give frequency instead, as in frequency = "5.5 GHz"')
        return self

    @property
    def single_hz(self) -> float | None:
        """The frequency, where there is only one."""
        if self.points == 1 and self.stop in (None, self.start):
            return self.frequency or self.start
        return self.frequency


def mean_if_single(trace: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
    """Some analysers cannot sweep fewer than two points, even at one frequency."""
    return trace if len(trace) == len(frequencies_hz) else trace.mean(keepdims=True)
