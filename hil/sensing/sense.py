"""The [sense] job: measure the empty room, then the object, and reconstruct its shape."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Discriminator, Field, Tag

from hil.bench.bench import Bench
from hil.campaign.job import Job, Plan
from hil.campaign.patterns import load_patterns
from hil.campaign.session import Session
from hil.campaign.store.runfile import Run
from hil.completion.model import load_model
from hil.errors import InputError
from hil.files.settings import InputPath, Place
from hil.files.units import Metres, Position, Seconds
from hil.rf.drift import REFERENCE, interleave
from hil.rf.scattering import Layout
from hil.rf.voxels import Region
from hil.sensing import limits
from hil.sensing.inputs import SETUP, run_measurement
from hil.sensing.locate import locate, scan_beams
from hil.sensing.measurement import Measurement
from hil.sensing.passes import BEAM, PATTERN, Passes, cable_delay
from hil.sensing.preview import Preview
from hil.sensing.reconstruct import reconstruct
from hil.sensing.solve import choose_method

MAX_PATTERNS = 100_000
FIRST_PREVIEW = 8

_THRICE = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given] * 3)

Length = Annotated[Metres, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
# The branch is chosen by the value's type, so that an error speaks of that branch alone.
Patterns = Annotated[
    Annotated[int, Field(ge=1, le=MAX_PATTERNS), Tag("int")] | Annotated[InputPath, Tag("[file]")],
    Discriminator(lambda given: "int" if isinstance(given, int | float) else "[file]"),
]
Completion = Annotated[
    Annotated[str, Tag("str")] | Annotated[InputPath, Tag("[file]")],
    Discriminator(lambda given: "str" if given in ("one-pass", "diffusion", "none") else "[file]"),
]


class Sense(Job):
    roi_center: Position
    roi_size: Annotated[tuple[Length, Length, Length], _THRICE]
    grid: Annotated[tuple[Count, Count, Count], _THRICE] | None = None
    patterns: Patterns = 200  # so many at random, or a pattern file
    seed: int = Field(0, ge=0)
    locate: bool = False  # search the region for the object, and image only a box around it
    method: Literal["auto", "voxel", "wideband"] = "auto"
    model: Completion = "one-pass"
    cable_delay: Seconds | None = None
    reference_every: int | None = Field(None, ge=1)
    prompt: str = "Place the object in the region, then step away."

    def prepare(self, bench: Bench, place: Place) -> Plan:
        model, receiver = bench.model, bench.receiver
        frequencies_hz = receiver.frequencies_hz
        if receiver.phase == "none" or receiver.sample_rate_hz is not None:
            raise place.error(
                "sensing needs one complex value at each frequency. Use a network analyser, or "
                'a receiver with measure = "tone" and locked = true.'
            )
        if self.locate and not np.ptp(frequencies_hz):
            raise place.within("locate").error("echo delays need a sweep of several frequencies.")
        if isinstance(self.patterns, int):
            patterns = model.random_patterns(self.patterns, np.random.default_rng(self.seed))
        else:
            patterns = load_patterns(self.patterns, model)
        tx_m, rx_m = (np.array(bench.file.need_position(end, "sensing")) for end in ("tx", "rx"))
        layout = Layout(
            model.positions_m, tx_m, rx_m, Region(self.roi_center, self.roi_size, (1, 1, 1))
        )
        wideband = choose_method(self.method, frequencies_hz) == "wideband"
        try:
            limits.check_geometry(layout)
            layout = self._gridded(layout, frequencies_hz)
            if wideband and (problem := limits.aliasing(layout, frequencies_hz)):
                raise InputError(problem)
            held_bytes = 16 * patterns.size * len(frequencies_hz)
            limits.check_request(layout, frequencies_hz, len(patterns), wideband, held_bytes)
            if wideband:
                limits.check_switching(layout, patterns.reshape(len(patterns), -1))
        except InputError as error:
            raise place.error(str(error)) from None
        if self.model != "none":
            load_model(self.model, wideband=wideband)
        facts: dict[str, Any] = {"patterns": len(patterns), "grid": layout.region.grid}
        facts |= limits.resolution(layout, frequencies_hz)
        patterns, tags = self._sequence(bench, layout, patterns)
        if self._known_delay(bench) is None:
            facts["cable_delay"] = "not calibrated; it will be estimated from the empty room"
        run = partial(self._run, layout, patterns, tags)
        return Plan(run, 2 * len(patterns), other_bytes=16 * layout.region.count, facts=facts)

    def _gridded(self, layout: Layout, frequencies_hz: np.ndarray) -> Layout:
        wideband = choose_method(self.method, frequencies_hz) == "wideband"
        grid = self.grid or limits.natural_grid(layout, frequencies_hz, wideband)
        return replace(layout, region=layout.region.with_grid(grid))

    def _sequence(
        self, bench: Bench, layout: Layout, patterns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """One pass's patterns and their tags: any beam scan first, and references throughout."""
        tags = np.full(len(patterns), PATTERN, "U12")
        reference = patterns[0]
        if self.locate:
            beams = scan_beams(bench.model, layout, float(bench.receiver.frequencies_hz.mean()))
            patterns, tags = np.concatenate([beams, patterns]), np.append([BEAM] * len(beams), tags)
        every = self.reference_every or (1 if bench.receiver.phase == "drifting" else 20)
        patterns, is_reference = interleave(patterns, reference, every)
        all_tags = np.full(len(patterns), REFERENCE, "U12")
        all_tags[~is_reference] = tags
        return patterns, all_tags

    def _known_delay(self, bench: Bench) -> tuple[float, str] | None:
        if self.cable_delay is not None:
            return self.cable_delay, "the campaign file"
        if bench.calibration and bench.calibration.cable_delay_s:
            return bench.calibration.cable_delay_s, "the calibration"
        if not np.ptp(bench.receiver.frequencies_hz):
            return 0.0, "nothing, since at one frequency it is part of the gain"
        return None

    def _run(
        self, layout: Layout, patterns: np.ndarray, tags: np.ndarray, session: Session
    ) -> None:
        bench, frequencies_hz = session.bench, session.bench.receiver.frequencies_hz
        empty = np.array(list(session.stream(patterns, tags.tolist())))
        passes = Passes(bench.model, frequencies_hz, patterns, tags, empty, np.zeros_like(empty))
        delay_s, source = self._known_delay(bench) or cable_delay(passes, layout)
        setup: dict[str, Any] = {"pass_points": len(patterns), "tx": layout.tx_m, "rx": layout.rx_m}
        setup |= {"cable_delay_s": delay_s, "cable_delay_from": source, "method": self.method}
        setup |= {"model": self.model}
        session.save(SETUP, setup | layout.region.describe())

        def so_far(count: int, layout: Layout, tag: str = PATTERN) -> Measurement:
            return replace(passes, placed=passes.placed[:count]).measurement(layout, delay_s, tag)

        session.prompt(self.prompt, "place")
        first = int(np.argmax(tags == PATTERN)) if self.locate else 0
        if self.locate:
            passes.placed[:first] = list(session.stream(patterns[:first], tags[:first].tolist()))
            found = locate(so_far(first, layout, BEAM))
            layout = self._gridded(replace(layout, region=found or layout.region), frequencies_hz)
            session.save(SETUP, setup | layout.region.describe() | {"located": found is not None})
        with Preview(session) as preview:
            traces = session.stream(patterns[first:], tags[first:].tolist())
            for index, trace in enumerate(traces, first):
                passes.placed[index] = trace
                if index >= first + FIRST_PREVIEW and not session.replaying:
                    preview.offer(partial(so_far, index + 1, layout))
        session.rf_off()  # the rest is arithmetic
        shape = reconstruct(so_far(len(patterns), layout), self.method, self.model)
        session.save("shape", shape.summary, shape.arrays)
        session.publish("sense.result", shape.summary, shape.arrays)

    @staticmethod
    def measurement(run: Run) -> dict[str, np.ndarray]:
        measurement, patterns = run_measurement(run)
        return {"states": patterns, **measurement.arrays()}
