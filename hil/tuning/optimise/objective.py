"""What a search is after: one score for each point, from the readings that count."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from hil.bench.bench import Bench
from hil.bench.readings import is_decibels
from hil.files.plugins import find_plugin, is_reference
from hil.files.settings import Place, Settings, suggest
from hil.files.units import Decibels, Hertz
from hil.rf.decibels import LEVEL_UNITS, power_db, power_of
from hil.tuning.spectrum import Spectrum

_GIVE_A_TARGET = 'give either frequency = "5.53 GHz" or band = ["5.5 GHz", "5.6 GHz"]'


class ObjectiveKeys(Settings):
    """Those of [optimise] that a search also takes when it is called from Python."""

    frequency: Hertz | None = None
    band: tuple[Hertz, Hertz] | None = None
    goal: Literal["max", "null"] = "max"
    readings: list[str] = []
    combine: str | None = None  # "min", "sum" or "module:function"
    null: list[str] = []  # readings to keep `depth` below the others
    depth: Decibels = Field(30.0, ge=0, le=100)
    surface: list[str] = []  # every one, where none is named
    seed: int = Field(0, ge=0)

    @field_validator("readings", "null", "surface", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.frequency is not None and self.band is not None:
            raise ValueError(_GIVE_A_TARGET)
        if self.goal == "null" and (self.null or self.combine not in (None, "sum")):
            raise ValueError(
                'goal = "null" weakens one reading, or the "sum" of several. To serve one and '
                "weaken another, give `readings` and `null` without it"
            )
        return self


class Objective:
    """Levels are in dB, with the served readings first and then those to null."""

    def __init__(self, keys: ObjectiveKeys, bench: Bench, place: Place) -> None:
        self.keys = keys
        for name in set(keys.surface) - bench.models.keys():
            raise place.within("surface").error(
                f'the bench has no surface "{name}". {suggest(name, bench.models)}'
            )
        self.models = {name: bench.models[name] for name in keys.surface or bench.models}
        asked_hz = sorted(keys.band or ([keys.frequency] if keys.frequency is not None else []))
        designed_hz = next(iter(self.models.values())).frequency_hz
        carrier_hz = float(np.mean(asked_hz)) if asked_hz else designed_hz

        def spectra(key: str, names: list[str]) -> list[Spectrum]:
            return [Spectrum.named(bench, name, carrier_hz, place.within(key)) for name in names]

        others = [name for name in bench.readings if name not in keys.null]
        served = keys.readings or others or [bench.receiver.name]
        self.served = len(served) if keys.combine else 1
        self.spectra = spectra("readings", served)[: self.served] + spectra("null", keys.null)
        self.names = [spectrum.reading.name for spectrum in self.spectra]
        if len(set(self.names)) < len(self.names):
            raise place.error("a reading is named twice, in `readings` or `null`.")
        # For each reading, the numbers of its measured frequencies that count.
        self.targets = [_target(each, asked_hz, keys, place) for each in self.spectra]
        self._function = _function(keys.combine, place.within("combine"))
        self.is_level = self._function is None  # the score is a level in dB, or minus one
        self.units = [_level_unit(spectrum) for spectrum in self.spectra]
        units = set(self.units)
        if len(units) > 1 and (self.is_level or keys.null):
            raise place.within("readings").error(
                f"readings in {' and '.join(sorted(units))} cannot be compared. Weigh them in a "
                'function of your own, as combine = "mine:score".'
            )

    @property
    def frequencies_hz(self) -> list[float]:
        """The frequency that counts in the first reading, or the ends of its band."""
        return np.unique(self.spectra[0].frequencies_hz[self.targets[0][[0, -1]]]).tolist()

    @property
    def reads_true_levels(self) -> bool:
        """Whether every reading is a field or a power, and none is rounded."""
        return not any(
            each.reading.step or (_is_linear(each) and not each.reading.unit.endswith("W"))
            for each in self.spectra
        )

    def values(self, read: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """(K, F) amplitudes of each reading."""
        return [spectrum.values(read[spectrum.reading.name]) for spectrum in self.spectra]

    def levels_db(self, values: list[np.ndarray]) -> np.ndarray:
        """(K, readings): the mean power over the frequencies that count."""
        pairs = zip(values, self.targets, strict=True)
        return power_db(np.transpose([np.mean(abs(v[:, t]) ** 2, 1, float) for v, t in pairs]))

    def as_read(self, levels_db: np.ndarray) -> dict[str, float]:
        """One point's levels by name: a scalar in its own unit, and a trace in dB."""
        return {
            spectrum.reading.name: round(float(power_of(db) if _is_linear(spectrum) else db), 5)
            for spectrum, db in zip(self.spectra, levels_db, strict=True)
        }

    def served_db(self, levels_db: np.ndarray) -> np.ndarray:
        """(...,) from (..., readings). A user's function has no level, so it is the weakest's."""
        served = levels_db[..., : self.served]
        if self.keys.combine == "sum":
            return power_db(power_of(served).sum(axis=-1))
        return served.min(axis=-1)

    def score(self, levels_db: np.ndarray) -> np.ndarray:
        """(...,) from (..., readings). Higher is better."""
        score = level_db = self.served_db(levels_db)
        if self._function:
            rows = levels_db.reshape(-1, len(self.spectra))
            score = np.reshape([self._function(self.as_read(row)) for row in rows], level_db.shape)
        if self.keys.null:
            loudest_db = levels_db[..., self.served :].max(axis=-1)
            score = score - np.maximum(loudest_db + self.keys.depth - level_db, 0)
        return -score if self.keys.goal == "null" else score


def _is_linear(spectrum: Spectrum) -> bool:
    return spectrum.reading.scalar and not is_decibels(spectrum.reading.unit)


def _level_unit(spectrum: Spectrum) -> str:
    unit = spectrum.reading.unit
    return LEVEL_UNITS.get(unit, unit)


def _function(name: str | None, place: Place) -> Callable[[dict[str, float]], float] | None:
    if name in (None, "min", "sum"):
        return None
    assert name is not None
    if not is_reference(name) and name not in place.objects:
        raise place.error(f'"{name}" is none of "min", "sum" and "module:function".')
    function = find_plugin("optimisers", name, place)

    def checked(readings: dict[str, float]) -> float:
        score = function(readings)
        if not isinstance(score, int | float | np.number) or np.isnan(score):
            raise place.error(f"{name} must return a number. For {readings} it gave {score!r}.")
        return min(max(float(score), -1e30), 1e30)

    return checked


def _target(
    spectrum: Spectrum, asked_hz: list[float], keys: ObjectiveKeys, place: Place
) -> np.ndarray:
    swept_hz, slack_hz = spectrum.frequencies_hz, spectrum.slack_hz
    if len(swept_hz) == 1 and (not asked_hz or spectrum.reading.scalar):
        return np.zeros(1, int)
    if not asked_hz:
        raise place.error(f"{_GIVE_A_TARGET}.")
    if asked_hz[0] < swept_hz[0] - slack_hz or asked_hz[-1] > swept_hz[-1] + slack_hz:
        asked, swept = (
            " to ".join(f"{hz / 1e9:.9g}" for hz in sorted({ends[0], ends[-1]}))
            for ends in (asked_hz, swept_hz)
        )
        raise place.within("band" if keys.band else "frequency").error(
            f"{asked} GHz is outside what the receiver measures, {swept} GHz. "
            "Change this, or the bench's [receiver]."
        )
    inside = (swept_hz >= asked_hz[0] - slack_hz) & (swept_hz <= asked_hz[-1] + slack_hz)
    inside[abs(swept_hz - np.mean(asked_hz)).argmin()] = True
    return np.flatnonzero(inside)
