"""The [states] table of a profile: what each code of an element reflects."""

from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from hil.files.settings import Settings
from hil.files.tables import TextTable, read_table
from hil.files.units import Decibels, Degrees
from hil.rf.elements import StateTable

MAX_LISTED_BITS = 8
MAX_GAIN_DB = 60
# Beyond this step between two measured codes, the way round that the phase took is in doubt.
MAX_STEP_DEG = 150.0


def _flattened(given: Any) -> Any:
    nested = isinstance(given, list) and all(isinstance(row, list) for row in given)
    return [value for row in given for value in row] if nested else given


class StateSettings(Settings):
    # For each state, the outputs of one element in the order they are sent; 1 conducts.
    diodes: list[Annotated[str, Field(pattern="^[01]{1,16}$")]] | None = None
    phases: list[Degrees] | None = None
    gains: list[Annotated[Decibels, Field(ge=-200, le=MAX_GAIN_DB)]] | None = None
    table: str | None = None  # each state's measured reflection against frequency
    max_diodes_on: int | None = Field(default=None, ge=0)
    curve: str | None = None  # the measured reflection at some of the codes
    volts: tuple[float, float] | None = None  # at code 0 and at the highest, for a curve in volts
    # Added to each element's code as it is sent, row by row.
    offsets: (
        Annotated[list[Annotated[int, Field(ge=-65535, le=65535)]], BeforeValidator(_flattened)]
        | None
    ) = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if bool(self.table) + bool(self.curve) + bool(self.phases or self.gains) > 1:
            raise ValueError("give a table, or a curve, or phases and gains. Remove the others")
        if self.diodes and (self.curve or self.offsets):
            raise ValueError("a curve or offsets are for codes sent as numbers. Remove diodes")
        if self.volts and (not self.curve or self.volts[0] == self.volts[1]):
            raise ValueError("volts needs a curve, and two different voltages")
        return self


def diodes_of(settings: StateSettings, bits: int) -> list[str] | None:
    """Each state's outputs; None where the codes are too many to list, or are a curve's."""
    if settings.curve or bits > MAX_LISTED_BITS:
        if settings.diodes or settings.max_diodes_on is not None or settings.table:
            raise ValueError(
                f"diodes, max_diodes_on and table need {MAX_LISTED_BITS} bits at most, and no curve"
            )
        return None
    diodes = settings.diodes or [f"{state:0{bits}b}" for state in range(2**bits)]
    if not 2 ** (bits - 1) < len(diodes) <= 2**bits:
        raise ValueError(f"diodes lists {len(diodes)} states, but bits = {bits} means {2**bits}")
    if len(set(diodes)) < len(diodes) or len(set(map(len, diodes))) > 1:
        raise ValueError("the entries of diodes must differ, and be equally long")
    return diodes


def read_states(settings: StateSettings, count: int, measured: Path | None) -> StateTable:
    if measured is None:
        return _typed(settings, count)
    return _curve(measured, count, settings.volts) if settings.curve else _table(measured, count)


def _reflections(gains_db: np.ndarray, phases_deg: np.ndarray, source: object) -> np.ndarray:
    if gains_db.max() > MAX_GAIN_DB:
        raise ValueError(f"{source} has a gain of {gains_db.max():g} dB. Check its columns")
    if 1 < np.ptp(phases_deg) <= 4 * np.pi and np.ptp(gains_db) < 6:
        raise ValueError(f"the phases in {source} look like radians. Give them in degrees")
    if gains_db.min() > 0 and gains_db.max() <= 1:
        raise ValueError(f"the gains in {source} look like magnitudes. Give them in dB")
    return 10 ** (gains_db / 20) * np.exp(1j * np.radians(phases_deg))


def _typed(settings: StateSettings, count: int) -> StateTable:
    phases, gains = settings.phases, settings.gains
    if phases is None and gains is None:
        return StateTable.ideal(count)
    if any(given is not None and len(given) != count for given in (phases, gains)):
        raise ValueError(f"phases and gains need a value for each of the {count} states")
    values = _reflections(np.array(gains or 0.0), np.array(phases or 0.0), "this table")
    if phases is None:
        values = values * np.exp(-2j * np.pi * np.arange(count) / count)
    return StateTable(np.zeros(1), values[:, None])


def _frequencies_hz(table: TextTable) -> np.ndarray:
    if not table.rows:
        raise ValueError(f"{table.path} has no rows")
    frequencies_hz = table.numbers("mhz") * 1e6
    if frequencies_hz.min() <= 0:
        raise table.error(int(frequencies_hz.argmin()), "mhz", "must be above 0.")
    return frequencies_hz


def _table(path: Path, count: int) -> StateTable:
    columns = [f"{quantity}_{state}" for state in range(count) for quantity in ("db", "deg")]
    table = read_table(path, ["mhz", *columns])
    if f"deg_{count}" in table.names:
        raise ValueError(f"{path} has more than the profile's {count} states. Check bits")
    frequencies_hz = _frequencies_hz(table)
    order = np.argsort(frequencies_hz)
    if not np.diff(frequencies_hz[order]).all():
        raise ValueError(f"{path} needs one row for each frequency")
    numbers = np.array([table.numbers(name)[order] for name in columns])
    return StateTable(frequencies_hz[order], _reflections(numbers[::2], numbers[1::2], path))


def _curve(path: Path, count: int, volts: tuple[float, float] | None) -> StateTable:
    name = "volts" if volts else "code"
    table = read_table(path, [name, "db", "deg"])
    codes = table.numbers(name)
    if volts:
        codes = np.round((codes - volts[0]) / (volts[1] - volts[0]) * (count - 1))
    if (bad := codes != codes.clip(0, count - 1).round()).any():
        low, high = volts or (0, count - 1)
        kind = "a voltage" if volts else "a whole number"
        raise table.error(int(bad.argmax()), name, f"must be {kind} from {low:g} to {high:g}.")
    knots, row = np.unique(codes.astype(int), return_inverse=True)
    if len(knots) < 2 or knots[0]:
        raise ValueError(f"{path} must start at code 0, which a board starts in, and go on from it")
    measured_hz = _frequencies_hz(table) if "mhz" in table.names else np.zeros(len(codes))
    frequencies_hz, column = np.unique(measured_hz, return_inverse=True)
    size = len(knots), len(frequencies_hz)
    if not len(codes) == size[0] * size[1] == len(np.unique(row * size[1] + column)):
        raise ValueError(f"{path} needs one row for each {name} at each frequency")
    values = np.zeros(size, complex)
    values[row, column] = _reflections(table.numbers("db"), table.numbers("deg"), path)
    phases_deg = np.zeros(size)
    phases_deg[row, column] = table.numbers("deg")
    # Phases that span no more than a turn may be wrapped. Others show the way that they took.
    steps_deg = np.diff(phases_deg, axis=0)
    steps_deg = np.where(np.ptp(phases_deg, axis=0) > 360, steps_deg, (steps_deg + 180) % 360 - 180)
    if (steep := (abs(steps_deg).max(axis=1) > MAX_STEP_DEG) & (np.diff(knots) > 1)).any():
        low, high = knots[steep.argmax() :][:2]
        raise ValueError(
            f"in {path}, the phase moves by more than {MAX_STEP_DEG:g} degrees from code {low} to "
            f"{high}. Add a row between them"
        )
    return StateTable(frequencies_hz, values, knots)
