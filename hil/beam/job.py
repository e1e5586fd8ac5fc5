"""What the [beam] and [beam_calibrate] tables share: the codebook and the detector."""

from collections.abc import Collection
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from hil.beam.codebook import Codebook, steered_codebook
from hil.beam.detectors.create import create_detector
from hil.beam.detectors.settings import DetectorSettings
from hil.beam.predictor.model import BeamModel
from hil.beam.predictor.response import BeamResponse, drawn_response, measured_response
from hil.beam.probing.radio import BeamLink
from hil.bench.bench import Bench
from hil.campaign.job import Job
from hil.campaign.patterns import load_patterns
from hil.errors import InputError
from hil.files.settings import InputPath, Place, Settings, suggest
from hil.files.units import Degrees, Hertz, Metres
from hil.rf.codebooks import FAR_M

MAX_LOOP_BEAMS = 1024

Angle = Annotated[Degrees, Field(ge=-90, le=90)]


class CodebookSettings(Settings):
    patterns: InputPath | None = None  # in place of beams steered from the bench's geometry
    states_from: int | None = Field(None, ge=0, le=1)
    azimuth: tuple[Angle, Angle] = (-60.0, 60.0)
    elevation: tuple[Angle, Angle] = (0.0, 0.0)
    azimuths: int = Field(64, ge=2)
    elevations: int = Field(1, ge=1)
    distance: Metres = Field(FAR_M, gt=0)
    frequency: Hertz | None = None  # the middle of the receiver's sweep by default

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.patterns:
            if extra := self.model_fields_set - {"patterns", "states_from", "elevations"}:
                raise ValueError(f"{min(extra)} is for steered beams, not for a pattern file")
        elif self.azimuths * self.elevations > MAX_LOOP_BEAMS:
            raise ValueError(f"azimuths times elevations is past the limit of {MAX_LOOP_BEAMS}")
        elif self.azimuth[0] == self.azimuth[1]:
            raise ValueError("azimuth needs two different angles, such as [-60, 60]")
        elif (self.elevation[0] == self.elevation[1]) != (self.elevations == 1):
            raise ValueError("give a range of elevation and elevations above 1, or neither")
        return self

    def build(self, bench: Bench, link: BeamLink, place: Place) -> Codebook:
        surface = bench.models[link.surface]
        if self.patterns is None:
            shape = self.elevations, self.azimuths
            angles = self.azimuth, self.elevation
            return steered_codebook(surface, *self._lit(bench, link), *angles, shape, self.distance)
        patterns = load_patterns(self.patterns, surface, self.states_from)
        if not 2 <= len(patterns) <= MAX_LOOP_BEAMS or len(patterns) % self.elevations:
            raise place.error(
                f"the file has {len(patterns)} patterns. A codebook has 2 to {MAX_LOOP_BEAMS}, "
                "and the same number for each of its elevations."
            )
        return Codebook(patterns, (self.elevations, len(patterns) // self.elevations))

    def response(
        self, codebook: Codebook, bench: Bench, link: BeamLink, model: BeamModel | None
    ) -> BeamResponse:
        if self.patterns is None:
            return drawn_response(codebook, bench.models[link.surface], *self._lit(bench, link))
        if model and model.sweep_powers.shape[1] == len(codebook):
            return measured_response(codebook.shape, model.sweep_places, model.sweep_powers)
        return measured_response(codebook.shape, np.zeros((0, 2)), np.zeros((0, len(codebook))))

    def _lit(self, bench: Bench, link: BeamLink) -> tuple[float, tuple[float, float, float]]:
        middles_hz = (float(reading.frequencies_hz.mean()) for reading in link.readings)
        heard_hz = next(filter(np.isfinite, middles_hz), None)  # a modem may not say
        frequency_hz = self.frequency or heard_hz or bench.models[link.surface].frequency_hz
        if frequency_hz is None:
            raise InputError("Give the codebook's `frequency`: no receiver or profile states one.")
        return frequency_hz, bench.file.need_position("tx", "a steered codebook", link.surface)


class BeamJob(Job):
    codebook: CodebookSettings = CodebookSettings()
    detector: DetectorSettings = DetectorSettings()
    users: int = Field(1, ge=1, le=16)
    surface: str | None = None  # the first by default
    readings: list[str] | None = Field(None, min_length=1, max_length=16)  # likewise
    stills: bool = False  # each camera's picture with each sweep or frame, so that the run replays

    def link(self, bench: Bench, place: Place) -> BeamLink:
        def named(key: str, name: str, known: Collection[str]) -> str:
            if found := [each for each in known if each.casefold() == name.casefold()]:
                return found[0]
            raise place.within(key).error(f'the bench has no "{name}". {suggest(name, known)}')

        surface = named("surface", self.surface or next(iter(bench.surfaces)), bench.surfaces)
        names = [named("readings", name, bench.readings) for name in self.readings or ()]
        readings = [bench.readings[name] for name in names or [*bench.readings][:1]]
        if len(readings) > 1:
            if len(set(names)) < len(names) or self.users not in (1, len(names)):
                raise place.within("readings").error("name a different reading for each user.")
            return BeamLink(surface, readings, len(readings))
        if self.users > 1 and not any(
            not reading.sample_rate_hz and len(reading.frequencies_hz) >= self.users
            for reading in readings
        ):
            raise place.within("users").error(
                "give each user a receiver in `readings`, or sweep a frequency point for each."
            )
        return BeamLink(surface, readings, self.users)

    def check_cameras(self, bench: Bench, place: Place) -> None:
        if not bench.cameras:
            raise place.error("this job watches its users, so the bench needs a [camera].")
        try:
            create_detector(self.detector, 0, bench.file.tables.limits.patience).close()
        except InputError as error:
            raise place.within("detector").error(str(error)) from None
