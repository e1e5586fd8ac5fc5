"""The keys by which a campaign says which patterns to show, and on which surface."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from hil.bench.bench import Bench
from hil.campaign.grids import Angles
from hil.campaign.job import Job
from hil.campaign.patterns import PatternSource, from_file
from hil.files.settings import InputPath, Place, Settings, suggest
from hil.files.units import Metres, Position, RadioHertz
from hil.rf import codebooks
from hil.rf.propagation import direction
from hil.rf.surface import SurfaceModel


class Steering(Settings):
    azimuth: Angles
    elevation: Angles = [0.0]
    distance: Metres = Field(codebooks.FAR_M, gt=0)

    def angles_deg(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        elevation, azimuth = np.divmod(np.arange(start, stop), len(self.azimuth))
        return np.take(self.azimuth, azimuth), np.take(self.elevation, elevation)

    def targets_m(self, start: int, stop: int) -> np.ndarray:
        return self.distance * direction(*self.angles_deg(start, stop))


def _beam_labels(azimuth_deg: np.ndarray, elevation_deg: np.ndarray) -> dict[str, Any]:
    return {"beam_azimuth_deg": azimuth_deg, "beam_elevation_deg": elevation_deg}


class PatternKeys(Job):
    surface: str | None = None  # where the bench has several
    patterns: InputPath | None = None
    states_from: int | None = Field(None, ge=0, le=1)  # in the pattern files
    random: int | None = Field(None, ge=1)
    hadamard: bool = False
    steering: Steering | None = None
    focusing: list[Position] | None = Field(None, min_length=1)
    frequency: RadioHertz | None = None  # for codebooks; the sweep's middle by default
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = ("patterns", "random", "hadamard", "steering", "focusing")
        if sum(bool(getattr(self, name)) for name in sources) != 1:
            raise ValueError(f"give exactly one of {', '.join(sources)}")
        if self.steering and np.abs([*self.steering.azimuth, *self.steering.elevation]).max() > 90:
            raise ValueError("steering angles run from -90 to 90 degrees")
        return self

    def surface_name(self, bench: Bench, place: Place) -> str:
        known = {name.casefold(): name for name in bench.surfaces}
        if (given := self.surface or next(iter(bench.surfaces))).casefold() not in known:
            raise place.within("surface").error(
                f"no such surface. {suggest(given, bench.surfaces)}"
            )
        return known[given.casefold()]

    def frequency_hz(self, bench: Bench, model: SurfaceModel, place: Place) -> float:
        swept_hz = bench.receiver.frequencies_hz if bench.has_receiver else np.full(1, np.nan)
        # A modem may not say where it listens.
        for reading in bench.readings.values():
            swept_hz = swept_hz if np.isfinite(swept_hz).all() else reading.frequencies_hz
        if not np.isfinite(swept_hz).all():
            if (frequency_hz := self.frequency or model.frequency_hz) is None:
                raise place.error("give the `frequency` that the patterns are for.")
            return frequency_hz
        frequency_hz = self.frequency or float(swept_hz.mean())
        if not swept_hz.min() / 2 < frequency_hz < swept_hz.max() * 2:
            raise place.within("frequency").error("it is far from all that the receiver measures.")
        return frequency_hz

    def source(self, bench: Bench, place: Place) -> PatternSource:
        name = self.surface_name(bench, place)
        model = bench.models[name]
        if self.patterns:
            return from_file(self.patterns, model, self.states_from)
        if self.random:

            def draw(start: int, stop: int) -> np.ndarray:
                rng = np.random.default_rng([self.seed, start])
                return model.random_patterns(stop - start, rng)

            return PatternSource(model, self.random, draw)
        frequency_hz = self.frequency_hz(bench, model, place)
        if self.hadamard:
            source = PatternSource(
                model,
                codebooks.hadamard_size(model),
                lambda start, stop: codebooks.hadamard(model, frequency_hz, np.arange(start, stop)),
            )
            if problem := source.first_problem():
                raise place.within("hadamard").error(f"pattern {problem[0]}: {problem[1]}.")
            return source
        feed_m = bench.file.need_position("tx", "a codebook", name)
        focus = partial(codebooks.focusing, model, frequency_hz, feed_m)
        if steering := self.steering:
            count = len(steering.azimuth) * len(steering.elevation)
            source = PatternSource(model, count, lambda *span: focus(steering.targets_m(*span)))
            return replace(source, labels=lambda *span: _beam_labels(*steering.angles_deg(*span)))
        targets = np.asarray(bench.poses[name].to_surface(np.array(self.focusing)))
        if (targets[:, 2] <= 0).any():
            raise place.within("focusing").error("a focus must be in front of the surface.")
        x, y, z = targets.T
        angles_deg = np.degrees([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))])
        return PatternSource(
            model,
            len(targets),
            lambda start, stop: focus(targets[start:stop]),
            lambda start, stop: _beam_labels(*angles_deg[:, start:stop]),
        )
