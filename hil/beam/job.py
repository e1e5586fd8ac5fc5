"""What the [beam] and [beam_calibrate] tables share: the codebook and the detector."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from hil.beam.codebook import Codebook, steered_codebook
from hil.beam.detectors.create import create_detector
from hil.beam.detectors.settings import DetectorSettings
from hil.beam.predictor.model import BeamModel
from hil.beam.predictor.response import BeamResponse, drawn_response, measured_response
from hil.bench.bench import Bench
from hil.campaign.job import Job
from hil.campaign.patterns import load_patterns
from hil.errors import InputError
from hil.files.settings import InputPath, Place, Settings
from hil.files.units import Degrees, Hertz, Metres
from hil.rf.codebooks import FAR_M

MAX_LOOP_BEAMS = 1024

Angle = Annotated[Degrees, Field(ge=-90, le=90)]


class CodebookSettings(Settings):
    patterns: InputPath | None = None  # in place of beams steered from the bench's geometry
    azimuth: tuple[Angle, Angle] = (-60.0, 60.0)
    elevation: tuple[Angle, Angle] = (0.0, 0.0)
    azimuths: int = Field(64, ge=2)
    elevations: int = Field(1, ge=1)
    distance: Metres = Field(FAR_M, gt=0)
    frequency: Hertz | None = None  # the middle of the receiver's sweep by default

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.patterns:
            if extra := self.model_fields_set - {"patterns", "elevations"}:
                raise ValueError(f"{min(extra)} is for steered beams, not for a pattern file")
        elif self.azimuths * self.elevations > MAX_LOOP_BEAMS:
            raise ValueError(f"azimuths times elevations is past the limit of {MAX_LOOP_BEAMS}")
        elif self.azimuth[0] == self.azimuth[1]:
            raise ValueError("azimuth needs two different angles, such as [-60, 60]")
        elif (self.elevation[0] == self.elevation[1]) != (self.elevations == 1):
            raise ValueError("give a range of elevation and elevations above 1, or neither")
        return self

    def build(self, bench: Bench, place: Place) -> Codebook:
        if self.patterns is None:
            shape = self.elevations, self.azimuths
            angles = self.azimuth, self.elevation
            return steered_codebook(bench.model, *self._lit(bench), *angles, shape, self.distance)
        patterns = load_patterns(self.patterns, bench.model)
        if not 2 <= len(patterns) <= MAX_LOOP_BEAMS or len(patterns) % self.elevations:
            raise place.error(
                f"the file has {len(patterns)} patterns. A codebook has 2 to {MAX_LOOP_BEAMS}, "
                "and the same number for each of its elevations."
            )
        return Codebook(patterns, (self.elevations, len(patterns) // self.elevations))

    def response(self, codebook: Codebook, bench: Bench, model: BeamModel | None) -> BeamResponse:
        if self.patterns is None:
            return drawn_response(codebook, bench.model, *self._lit(bench))
        if model and model.sweep_powers.shape[1] == len(codebook):
            return measured_response(codebook.shape, model.sweep_places, model.sweep_powers)
        return measured_response(codebook.shape, np.zeros((0, 2)), np.zeros((0, len(codebook))))

    def _lit(self, bench: Bench) -> tuple[float, tuple[float, float, float]]:
        frequency_hz = self.frequency or (None if bench.has_receiver else bench.model.frequency_hz)
        frequency_hz = frequency_hz or float(bench.receiver.frequencies_hz.mean())
        return frequency_hz, bench.file.need_position("tx", "a steered codebook")


class BeamJob(Job):
    codebook: CodebookSettings = CodebookSettings()
    detector: DetectorSettings = DetectorSettings()
    users: int = Field(1, ge=1, le=16)

    def check_bench(self, bench: Bench, place: Place) -> None:
        if not bench.cameras:
            raise place.error("this job watches its users, so the bench needs a [camera].")
        if self.users > 1 and (
            bench.receiver.sample_rate_hz or len(bench.receiver.frequencies_hz) < self.users
        ):
            raise place.within("users").error(
                "users are told apart by frequency, so the receiver must sweep a point for each."
            )
        try:
            create_detector(self.detector, 0, bench.file.tables.limits.patience).close()
        except InputError as error:
            raise place.within("detector").error(str(error)) from None
