"""The [sweep] job: a list of patterns, crossed with prompts, angles, powers and repeats."""

import math
from dataclasses import replace
from functools import lru_cache, partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from hil.bench.bench import Bench
from hil.campaign.job import Job, Plan, Stepping
from hil.campaign.patterns import PatternSource, from_file, load_patterns
from hil.campaign.session import Session
from hil.files.settings import InputPath, Place, Settings
from hil.files.units import Dbm, Degrees, Metres, Position, RadioHertz
from hil.rf import codebooks
from hil.rf.drift import REFERENCE, interleave
from hil.rf.propagation import direction

MAX_POINTS = 100_000_000
_MAX_STEPS = 100_000
_STILL_BYTES = 150_000


class Span(Settings):
    start: Degrees
    stop: Degrees
    step: Degrees


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _spelt_out(given: Any) -> Any:
    if not isinstance(given, dict):
        return _listed(given)
    span = Span.model_validate(given)
    if not span.step or (steps := abs((span.stop - span.start) / span.step)) > _MAX_STEPS:
        raise ValueError(f"step must lead from start to stop in at most {_MAX_STEPS} steps")
    step = math.copysign(span.step, span.stop - span.start)
    return [span.start + step * count for count in range(int(steps + 1e-9) + 1)]


Angles = Annotated[list[Degrees], BeforeValidator(_spelt_out), Field(min_length=1)]


class Steering(Settings):
    azimuth: Angles
    elevation: Angles = [0.0]
    distance: Metres = Field(codebooks.FAR_M, gt=0)

    def targets_m(self, start: int, stop: int) -> np.ndarray:
        elevation, azimuth = np.divmod(np.arange(start, stop), len(self.azimuth))
        angles = np.take(self.azimuth, azimuth), np.take(self.elevation, elevation)
        return self.distance * direction(*angles)


class Sweep(Job):
    patterns: InputPath | None = None
    states_from: int | None = Field(None, ge=0, le=1)  # in the pattern files
    random: int | None = Field(None, ge=1)
    hadamard: bool = False
    steering: Steering | None = None
    focusing: list[Position] | None = Field(None, min_length=1)
    frequency: RadioHertz | None = None  # for codebooks; the sweep's middle by default
    seed: int = Field(0, ge=0)
    prompts: Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)] = [""]
    angles: Angles | None = None
    powers: Annotated[list[Dbm], BeforeValidator(_listed), Field(min_length=1)] | None = None
    repeats: int = Field(1, ge=1)
    reference_every: int | None = Field(None, ge=1)
    reference: InputPath | None = None  # one pattern; all state 0 by default
    stills: bool = False
    stepped: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        sources = ("patterns", "random", "hadamard", "steering", "focusing")
        if sum(bool(getattr(self, name)) for name in sources) != 1:
            raise ValueError(f"give exactly one of {', '.join(sources)}")
        if any(z <= 0 for _, _, z in self.focusing or ()):
            raise ValueError("a focus must be in front of the surface, at z above 0")
        if self.steering and np.abs([*self.steering.azimuth, *self.steering.elevation]).max() > 90:
            raise ValueError("steering angles run from -90 to 90 degrees")
        if self.reference and not self.reference_every:
            raise ValueError("a reference pattern needs reference_every")
        if self.stills and self.stepped:
            raise ValueError("a stepped sweep does not stop for stills")
        return self

    def prepare(self, bench: Bench, place: Place) -> Plan:
        source = self._source(bench, place)
        reference = np.zeros((1, *bench.model.shape), np.uint8)
        if self.reference:
            reference = load_patterns(self.reference, bench.model, self.states_from)
            if len(reference) != 1:
                raise place.within("reference").error("the file must hold exactly one pattern.")
        each_pass = source.count
        if self.reference_every:
            each_pass += -(-source.count // self.reference_every) + 1
        passes = (
            len(self.prompts) * len(self.angles or [0]) * len(self.powers or [0]) * self.repeats
        )
        points = each_pass * passes
        if points > MAX_POINTS:
            raise place.error(f"{points:,} points is past the limit of {MAX_POINTS:,}.")
        self._check_devices(bench, place)
        stills = points * len(bench.cameras) * self.stills
        stills_s = sum(points / camera.frame_rate_hz for camera in bench.cameras) * self.stills
        return Plan(
            partial(self._run, source, reference[0]),
            points,
            other_time_s=self._turning_s(bench) + stills_s,
            other_bytes=stills * _STILL_BYTES,
            stepping=self._stepping(bench, each_pass, passes) if self.stepped else None,
            facts={"patterns": source.count, "passes": passes},
        )

    def _source(self, bench: Bench, place: Place) -> PatternSource:
        model = bench.model
        if self.patterns:
            return from_file(self.patterns, model, self.states_from)
        if self.random:

            def draw(start: int, stop: int) -> np.ndarray:
                rng = np.random.default_rng([self.seed, start])
                return model.random_patterns(stop - start, rng)

            return PatternSource(model, self.random, draw)
        swept_hz = bench.receiver.frequencies_hz
        frequency_hz = self.frequency or float(swept_hz.mean())
        if not swept_hz.min() / 2 < frequency_hz < swept_hz.max() * 2:
            raise place.within("frequency").error("it is far from all that the receiver measures.")
        if self.hadamard:
            source = PatternSource(
                model,
                codebooks.hadamard_size(model),
                lambda start, stop: codebooks.hadamard(model, frequency_hz, np.arange(start, stop)),
            )
            if problem := source.first_problem():
                raise place.within("hadamard").error(f"pattern {problem[0]}: {problem[1]}.")
            return source
        feed_m = bench.file.need_position("tx", "a codebook")
        focus = partial(codebooks.focusing, model, frequency_hz, feed_m)
        if steering := self.steering:
            count = len(steering.azimuth) * len(steering.elevation)
            return PatternSource(model, count, lambda *span: focus(steering.targets_m(*span)))
        targets = np.array(self.focusing)
        return PatternSource(model, len(targets), lambda start, stop: focus(targets[start:stop]))

    def _check_devices(self, bench: Bench, place: Place) -> None:
        for power_dbm in self.powers or ():
            bench.check_power(power_dbm)
        for angle_deg in self.angles or ():
            bench.check_angle(angle_deg)
        for prompt in self.prompts:
            bench.check_prompt(prompt)
        if self.stills and not bench.cameras:
            raise place.within("stills").error("the bench has no [camera].")

    def _stepping(self, bench: Bench, each_pass: int, passes: int) -> Stepping:
        """The engine steps once more through a new table, and after a move, power or prompt."""
        if each_pass > (size := bench.check_stepping()):
            return Stepping(size, uploads=1, passes=2)
        return Stepping(each_pass, uploads=1 / passes, passes=1 + 1 / self.repeats)

    def _turning_s(self, bench: Bench) -> float:
        if not self.angles or bench.positioner is None:
            return 0.0
        travel_deg = np.abs(np.diff([0.0, *self.angles * len(self.prompts)])).sum()
        return float(travel_deg / bench.positioner.speed_deg_s)

    def _run(self, source: PatternSource, reference: np.ndarray, session: Session) -> None:
        source = replace(source, make=lru_cache(1)(source.make))  # a short list is made once
        angles: list[Any] = self.angles or [None]
        powers: list[Any] = self.powers or [None]
        for prompt in self.prompts:
            if prompt.strip():
                session.prompt(prompt)
            for angle_deg in angles:
                if angle_deg is not None:
                    session.move(angle_deg)
                for power_dbm in powers:
                    if power_dbm is not None:
                        session.set_power(power_dbm)
                    for _ in range(self.repeats):
                        self._one_pass(source, reference, session)

    def _one_pass(self, source: PatternSource, reference: np.ndarray, session: Session) -> None:
        for start, patterns in source.blocks():
            is_reference = np.zeros(len(patterns), bool)
            if every := self.reference_every:
                patterns, is_reference = interleave(patterns, reference, every, start, source.count)
            tags = np.where(is_reference, REFERENCE, "point").tolist()
            if self.stills:
                # One at a time, so that the still shows this pattern and not the next.
                for pattern, tag in zip(patterns, tags, strict=True):
                    session.measure(pattern, tag)
                    session.save_stills()
            else:
                for _ in session.stream(patterns, tags, self.stepped):
                    pass
