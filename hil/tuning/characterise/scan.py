"""What is analysed: each beam's trace at each stop of one or two axes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from hil.bench.readings import Reading
from hil.errors import InputError

MAX_VALUES = 50_000_000  # stops times beams times frequencies
MAX_BEAMS = 4096


class ScanAxis(NamedTuple):
    name: str
    unit: str = "deg"  # or "m"


@dataclass(frozen=True)
class Scan:
    axes: list[ScanAxis]
    stops: np.ndarray  # (S, axes) positions
    values: np.ndarray  # (S, beams, F) amplitudes; NaN where not measured
    frequencies_hz: np.ndarray  # (F,); NaN if it is not known
    names: list[str]  # of the beams
    coherent: bool = False  # whether phases can be compared between traces
    level_unit: str = "dB"
    plate: np.ndarray | None = None  # (S, F), with a metal plate in the surface's place
    nothing: np.ndarray | None = None  # (S, F), with neither
    uniform: np.ndarray | None = None  # (S, F), all in one state: one more pattern to gate by
    aims: np.ndarray | None = None  # (beams, axes) where each should peak; NaN if not known
    mirrors: np.ndarray | None = None  # (beams, axes) and where its mirror lobe would
    # Uniform patterns at one stop: its row, their codes, and (codes, F) traces.
    states: tuple[int, np.ndarray, np.ndarray] | None = None
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if len(self.axes) > 2:
            names = ", ".join(axis.name for axis in self.axes)
            raise InputError(f"A scan has one or two axes, but {names} all move.")
        if not np.isfinite(self.values).any():
            raise InputError("The scan holds no measurement.")

    def at(self, columns: np.ndarray) -> "Scan":
        """At those of its frequencies."""
        return self.mapped(lambda traces: traces[..., columns], self.frequencies_hz[columns])

    def mapped(
        self, change: Callable[[np.ndarray], np.ndarray], frequencies_hz: np.ndarray
    ) -> "Scan":
        """With `change` made to every trace, the references' too."""
        plate, nothing = (None if r is None else change(r) for r in (self.plate, self.nothing))
        return replace(
            self,
            values=change(self.values),
            frequencies_hz=frequencies_hz,
            plate=plate,
            nothing=nothing,
            uniform=None,
            states=self.states and (*self.states[:2], change(self.states[2])),
        )

    def less_nothing(self) -> "Scan":
        """With what the room gives by itself taken off. That needs phases."""
        if self.nothing is None or not self.coherent:
            return self
        room = self.nothing
        return replace(
            self,
            values=self.values - room[:, None],
            plate=None if self.plate is None else self.plate - room,
            nothing=None,
            uniform=None if self.uniform is None else self.uniform - room,
            states=self.states and (*self.states[:2], self.states[2] - room[self.states[0]]),
        )


def check_size(stops: int, beams: int, frequencies: int) -> None:
    if beams > MAX_BEAMS or stops * beams * frequencies > MAX_VALUES:
        raise InputError(
            f"{stops:,} stops, {beams:,} beams and {frequencies:,} frequencies are past the limit "
            f"of {MAX_BEAMS:,} beams or {MAX_VALUES:,} values."
        )


def amplitudes_of(reading: Reading, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(K, F) amplitudes and their frequencies. Samples in time give one amplitude, their rms."""
    if reading.sample_rate_hz:
        rms = np.sqrt((abs(values) ** 2).mean(axis=-1, keepdims=True))
        return rms, reading.frequencies_hz[:1]
    return reading.amplitude(values), reading.frequencies_hz
