"""The keys with which every network analyser's table gives its sweep."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from hil.files.settings import Settings
from hil.files.units import RadioHertz

MAX_POINTS = 100_001

MAX_PARAMETERS = 16  # all of four ports


def _parameters(given: Any) -> tuple[str, ...]:
    listed = given if isinstance(given, list | tuple) else [given]
    names = tuple(str(name).strip().upper() for name in listed)
    if not names or not all(re.fullmatch("S[1-9][1-9]", name) for name in names):
        raise ValueError('name a parameter, as in "S21", or list several, as in ["S21", "S11"]')
    if len(set(names)) < len(names) or len(names) > MAX_PARAMETERS:
        raise ValueError(f"list each parameter once, and at most {MAX_PARAMETERS}")
    return names


def source_ports(parameters: Iterable[str]) -> set[int]:
    return {int(parameter[2]) for parameter in parameters}


class SweepSettings(Settings):
    start: RadioHertz | None = None
    stop: RadioHertz | None = None
    points: int | None = Field(None, ge=1, le=MAX_POINTS)
    frequency: RadioHertz | None = None  # one point, instead of the three above
    parameter: Annotated[tuple[str, ...], BeforeValidator(_parameters)] = ("S21",)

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

    @property
    def described_parameter(self) -> str | list[str]:
        return list(self.parameter) if len(self.parameter) > 1 else self.parameter[0]


def as_fetched(rows: list[np.ndarray]) -> np.ndarray:
    """A row for each parameter, where there are several."""
    return np.array(rows) if len(rows) > 1 else rows[0]


def mean_if_single(trace: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
    """Some analysers cannot sweep fewer than two points, even at one frequency."""
    return trace if trace.shape[-1] == len(frequencies_hz) else trace.mean(-1, keepdims=True)
