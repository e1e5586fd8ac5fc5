"""The [sweep] job: a list of patterns, crossed with prompts, positions, powers and repeats."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from hil.bench.bench import Bench
from hil.campaign.grids import Angles, AxisGrid, listed
from hil.campaign.job import Plan, Stepping
from hil.campaign.pattern_keys import PatternKeys
from hil.campaign.patterns import PatternSource, load_patterns
from hil.campaign.points import resting_pattern
from hil.campaign.schema import LABELS
from hil.campaign.session import Session
from hil.campaign.stepping import LEAST_PERIOD, stepping_size
from hil.files.settings import InputPath, Place
from hil.files.units import Dbm
from hil.rf.drift import REFERENCE, interleave

MAX_POINTS = 100_000_000
_STILL_BYTES = 150_000


class Sweep(PatternKeys):
    prompts: Annotated[list[str], BeforeValidator(listed), Field(min_length=1)] = [""]
    angles: Angles | None = None
    axes: dict[str, Any] | None = None  # checked against the bench, which knows their units
    powers: Annotated[list[Dbm], BeforeValidator(listed), Field(min_length=1)] | None = None
    repeats: int = Field(1, ge=1)
    reference_every: int | None = Field(None, ge=1)
    reference: InputPath | None = None  # one pattern; all state 0 by default
    stills: bool = False
    stepped: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.reference and not self.reference_every:
            raise ValueError("a reference pattern needs reference_every")
        if self.stills and self.stepped:
            raise ValueError("a stepped sweep does not stop for stills")
        return self

    def prepare(self, bench: Bench, place: Place) -> Plan:
        source, grid = self.source(bench, place), AxisGrid.of(bench, place, self.angles, self.axes)
        reference = resting_pattern(source.model)[None]
        if self.reference:
            reference = load_patterns(self.reference, source.model, self.states_from)
            if len(reference) != 1:
                raise place.within("reference").error("the file must hold exactly one pattern.")
        each_pass = self._each_pass(source)
        passes = len(self.prompts) * grid.size * len(self.powers or [0]) * self.repeats
        points = each_pass * passes
        if points > MAX_POINTS:
            raise place.error(f"{points:,} points is past the limit of {MAX_POINTS:,}.")
        self._check_devices(bench, place)
        stills = points * len(bench.cameras) * self.stills
        stills_s = sum(points / camera.frame_rate_hz for camera in bench.cameras) * self.stills
        return Plan(
            partial(self._run, self.surface_name(bench, place), source, reference[0], grid),
            points,
            other_time_s=grid.travel_s(bench, len(self.prompts)) + stills_s,
            other_bytes=stills * _STILL_BYTES,
            stepping=self._stepping(bench, each_pass, passes) if self.stepped else None,
            facts={"patterns": source.count, "passes": passes},
        )

    def _each_pass(self, source: PatternSource) -> int:
        every = self.reference_every
        return source.count + (-(-source.count // every) + 1 if every else 0)

    def _check_devices(self, bench: Bench, place: Place) -> None:
        for power_dbm in self.powers or ():
            bench.check_power(power_dbm)
        for prompt in self.prompts:
            bench.check_prompt(prompt)
        if self.stills and not bench.cameras:
            raise place.within("stills").error("the bench has no [camera].")

    def _stepping(self, bench: Bench, each_pass: int, passes: int) -> Stepping:
        """The engine steps once more through a new table, and after a move, power or prompt."""
        if each_pass > (size := stepping_size(bench)):
            return Stepping(size, uploads=1, passes=2)
        return Stepping(each_pass, uploads=1 / passes, passes=1 + 1 / self.repeats)

    def _run(
        self,
        surface: str,
        source: PatternSource,
        reference: np.ndarray,
        grid: AxisGrid,
        session: Session,
    ) -> None:
        source = replace(source, make=lru_cache(1)(source.make))  # a short list is made once
        powers: list[Any] = self.powers or [None]
        together = 1  # repeats in one request, so that the board can step on from one to the next
        if self.stepped and LEAST_PERIOD <= self._each_pass(source) <= stepping_size(session.bench):
            together = max(source.block_size // source.count, 1)
        for number, prompt in enumerate(self.prompts):
            if prompt.strip():
                session.prompt(prompt)
            for _ in grid.visit(session):
                for power_dbm in powers:
                    if power_dbm is not None:
                        session.set_power(power_dbm)
                    for first in range(0, self.repeats, together):
                        repeats = range(first, min(first + together, self.repeats))
                        common = {"pass_number": number, "repeat": first, "label": prompt}
                        self._one_pass(surface, source, reference, common, repeats, session)

    def _one_pass(
        self,
        surface: str,
        source: PatternSource,
        reference: np.ndarray,
        common: dict[str, Any],
        repeats: range,
        session: Session,
    ) -> None:
        for start, patterns in source.blocks():
            stop, tags = start + len(patterns), ["point"] * len(patterns)
            labels = {"beam": np.arange(start, stop), **source.labels(start, stop)}
            if every := self.reference_every:
                mix = partial(interleave, every=every, start=start, total=source.count)
                patterns, is_reference = mix(patterns, reference)
                labels = {
                    name: mix(each, np.array(LABELS[name]))[0] for name, each in labels.items()
                }
                tags = np.where(is_reference, REFERENCE, "point").tolist()
            if len(repeats) > 1:
                labels = {name: np.tile(each, len(repeats)) for name, each in labels.items()}
                labels["repeat"] = np.repeat(repeats, len(patterns))
                patterns, tags = np.concatenate([patterns] * len(repeats)), tags * len(repeats)
            if self.stills:
                # One at a time, so that the still shows this pattern and not the next.
                for row, pattern in enumerate(patterns):
                    own = {name: each[row] for name, each in labels.items()}
                    session.measure({surface: pattern}, tags[row], labels=common | own)
                    session.save_stills()
            else:
                for _ in session.stream({surface: patterns}, tags, self.stepped, common | labels):
                    pass
