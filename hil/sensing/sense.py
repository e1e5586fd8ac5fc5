"""The [sense] job: measure the empty room, then each view of the object, and reconstruct it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Discriminator, Field, Tag

from hil.bench.bench import Bench
from hil.campaign.grids import Angles, listed
from hil.campaign.job import Job, Plan
from hil.campaign.patterns import load_patterns
from hil.campaign.session import Session
from hil.campaign.store.runfile import Run
from hil.completion.model import NAMED, load_model
from hil.errors import InputError
from hil.files.settings import InputPath, Place
from hil.files.units import Metres, Position
from hil.rf.drift import REFERENCE, interleave
from hil.rf.scattering import Layout
from hil.rf.voxels import Region
from hil.sensing import limits
from hil.sensing.cable_delay import CableDelay, Delay, estimate_delay
from hil.sensing.inputs import SETUP, run_measurement
from hil.sensing.link_budget import visibility
from hil.sensing.locate import locate, scan_beams
from hil.sensing.measurement import SAME_ANGLE_DEG, Measurement
from hil.sensing.passes import BEAM, PATTERN, Passes
from hil.sensing.preview import Preview
from hil.sensing.reconstruct import reconstruct
from hil.sensing.solve import VOXEL_MODEL, Solver, choose_method, find_solver
from hil.sensing.wideband.solver import Imager, image_wideband

MAX_PATTERNS, MAX_VIEWS = 100_000, 360
REFERENCE_EVERY = 20  # points
UPRIGHT = 0.999  # the least cosine between the turntable's axis and the surface's +y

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
    Discriminator(lambda given: "str" if given in (*NAMED, "none") else "[file]"),
]


@dataclass(frozen=True, eq=False)
class _Turntable:
    axis: str
    positions: list[float]
    sign: float  # -1 where the axis counts about -y


class Sense(Job):
    roi_center: Position
    roi_size: Annotated[tuple[Length, Length, Length], _THRICE]
    grid: Annotated[tuple[Count, Count, Count], _THRICE] | None = None
    patterns: Patterns = 200  # so many at random, or a pattern file
    seed: int = Field(0, ge=0)
    angles: Angles | None = None  # of the turntable that the object stands on
    locate: bool = False  # search the region for the object, and image only a box around it
    method: str = "auto"
    model: Completion = "one-pass"
    cable_delay: Delay | None = None
    reference_every: int | None = Field(None, ge=1)
    prompt: str = "Place the object in the region, then step away."

    def prepare(self, bench: Bench, place: Place) -> Plan:
        model, reading = bench.model, next(iter(bench.readings.values()))
        frequencies_hz = reading.frequencies_hz
        if reading.phase == "none" or bench.receiver.sample_rate_hz is not None:
            raise place.error(
                "sensing needs one complex value at each frequency. Use a network analyser, or "
                'a receiver with measure = "tone" and locked = true.'
            )
        if self.locate and not np.ptp(frequencies_hz):
            raise place.within("locate").error("echo delays need a sweep of several frequencies.")
        method = choose_method(self.method, frequencies_hz)
        solver, wideband = find_solver(method, place.within("method")), method not in VOXEL_MODEL
        turntable = self._turntable(bench, place.within("angles"), wideband)
        views = len(turntable.positions) if turntable else 1
        if isinstance(self.patterns, int):
            patterns = model.random_patterns(self.patterns, np.random.default_rng(self.seed))
        else:
            patterns = load_patterns(self.patterns, model)
        tx_m, rx_m = (np.array(bench.file.need_position(end, "sensing")) for end in ("tx", "rx"))
        layout = Layout(
            model.positions_m, tx_m, rx_m, Region(self.roi_center, self.roi_size, (1, 1, 1))
        )
        try:
            model.check_band(frequencies_hz)
            limits.check_geometry(layout)
            layout = self._gridded(layout, frequencies_hz)
            if wideband and (problem := limits.aliasing(layout, frequencies_hz)):
                raise InputError(problem)
            held_bytes = 8 * (1 + views) * patterns.size * len(frequencies_hz)
            limits.check_request(layout, frequencies_hz, len(patterns), wideband, held_bytes)
            if wideband:
                some = patterns[: limits.SWITCHING_PATTERNS]
                limits.check_switching(
                    layout, model.reflection(some, frequencies_hz.mean())[..., 0]
                )
        except InputError as error:
            raise place.error(str(error)) from None
        if self.model != "none":
            load_model(self.model, wideband=wideband)
        facts: dict[str, Any] = {"patterns": len(patterns), "views": views}
        facts |= {"grid": layout.region.grid, **limits.resolution(layout, frequencies_hz)}
        if self._known_delay(bench) is None:
            facts["cable_delay"] = "not calibrated; it will be estimated from the empty room"
        survey = partial(visibility, bench, layout)
        patterns, tags = self._sequence(bench, layout, patterns)
        return Plan(
            partial(self._run, layout, patterns, tags, turntable, solver),
            (1 + views) * len(patterns),
            other_time_s=_turning_s(bench, turntable),
            other_bytes=16 * layout.region.count,
            facts=facts,
            survey=survey,
        )

    def _turntable(self, bench: Bench, place: Place, wideband: bool) -> _Turntable | None:
        if self.angles is None:
            return None
        if self.locate or not wideband:
            raise place.error(
                "a turntable needs a sweep of several frequencies, and a region centred on its "
                "axis in place of locate."
            )
        # A bench's only positioner is the turntable, unless it says that it carries something else.
        told = {e.name: e.keys.carries for e in bench.file.layout.with_role("positioner")}
        under = [name for name in bench.axes if "object" in told.get(name, ())]
        if not under and len(bench.axes) == 1 and not any(told.values()):
            under = list(bench.axes)
        if len(under) != 1:
            raise place.error('angles need exactly one [positioner] with carries = "object".')
        (axis,), upward = under, 1.0
        if mount := bench.mounts.get(axis):
            upward = mount.direction @ next(iter(bench.poses.values())).rotation[:, 1]
        if mount and (mount.pivot_m is None or abs(upward) < UPRIGHT):
            raise place.error(f"{axis} must turn about the surface's upright, +y.")
        positions = [float(angle) for angle in listed(self.angles)]
        if len(positions) > MAX_VIEWS or (np.diff(np.sort(positions)) <= SAME_ANGLE_DEG).any():
            raise place.error(
                f"give up to {MAX_VIEWS} angles, over {SAME_ANGLE_DEG} degrees apart."
            )
        for position in positions:
            bench.check_position(axis, position)
        return _Turntable(axis, positions, float(np.sign(upward)))

    def _gridded(self, layout: Layout, frequencies_hz: np.ndarray) -> Layout:
        wideband = choose_method(self.method, frequencies_hz) not in VOXEL_MODEL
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
        drifting = bench.receiver.phase == "drifting"
        every = self.reference_every or (1 if drifting else REFERENCE_EVERY)
        patterns, is_reference = interleave(patterns, reference, every)
        all_tags = np.full(len(patterns), REFERENCE, "U12")
        all_tags[~is_reference] = tags
        return patterns, all_tags

    def _known_delay(self, bench: Bench) -> CableDelay | None:
        if self.cable_delay is not None:
            return CableDelay(self.cable_delay, "the campaign file")
        if bench.calibration and bench.calibration.cable_delay_s:
            return CableDelay(bench.calibration.cable_delay_s, "the calibration")
        if not np.ptp(bench.receiver.frequencies_hz):
            return CableDelay(0.0, "nothing, since at one frequency it is part of the gain")
        return None

    def _run(
        self,
        layout: Layout,
        patterns: np.ndarray,
        tags: np.ndarray,
        turntable: _Turntable | None,
        solver: Solver,
        session: Session,
    ) -> None:
        bench, frequencies_hz = session.bench, session.bench.receiver.frequencies_hz
        count, moves = len(patterns), _moves(session, turntable)
        moves[0]()
        empty = np.array(list(session.stream(patterns, tags.tolist())))
        angles_deg = [turntable.sign * at for at in turntable.positions] if turntable else None
        placed = np.zeros((len(moves) * count, empty.shape[1]), empty.dtype)
        passes = Passes(bench.model, frequencies_hz, patterns, tags, empty, placed, angles_deg)
        delay = self._known_delay(bench) or estimate_delay(passes, layout)
        setup: dict[str, Any] = {"pass_points": count, "tx": layout.tx_m, "rx": layout.rx_m}
        setup |= {"cable_delay_s": delay.seconds, "cable_delay_from": delay.source}
        setup |= {"cable_delay_is": delay.certainty, "angles_deg": angles_deg}
        setup |= {"method": self.method, "model": self.model}
        session.save(SETUP, setup | layout.region.describe())

        def so_far(points: int, layout: Layout, tag: str = PATTERN) -> Measurement:
            some = replace(passes, placed=placed[:points])
            return some.measurement(layout, delay.seconds, delay.certainty, tag)

        session.prompt(self.prompt, "place")
        first = int(np.argmax(tags == PATTERN)) if self.locate else 0
        if self.locate:
            placed[:first] = list(session.stream(patterns[:first], tags[:first].tolist()))
            found = locate(so_far(first, layout, BEAM))
            layout = self._gridded(replace(layout, region=found or layout.region), frequencies_hz)
            session.save(SETUP, setup | layout.region.describe() | {"located": found is not None})
        imager = Imager() if solver is image_wideband else None
        with Preview(session, imager, self.model, len(moves)) as preview:
            for view, move in enumerate(moves):
                if view:
                    preview.view_finished(partial(so_far, view * count, layout))
                    move()
                traces = session.stream(patterns[first:], tags[first:].tolist())
                for index, trace in enumerate(traces, view * count + first):
                    placed[index] = trace
                    preview.offer(partial(so_far, index + 1, layout), index + 1 - first)
            session.rf_off()  # the rest is arithmetic
        shape = reconstruct(so_far(len(placed), layout), self.method, self.model, imager or solver)
        session.save("shape", shape.summary, shape.arrays)
        session.publish("sense.result", shape.summary, shape.arrays)

    @staticmethod
    def measurement(run: Run) -> dict[str, np.ndarray]:
        measurement, patterns = run_measurement(run)
        return {"states": patterns, **measurement.arrays()}


def _moves(session: Session, turntable: _Turntable | None) -> list[Callable[[], object]]:
    """What comes before each view."""
    if turntable is None:
        return [lambda: None]
    return [partial(session.move, position, turntable.axis) for position in turntable.positions]


def _turning_s(bench: Bench, turntable: _Turntable | None) -> float:
    if turntable is None:
        return 0.0
    travel_deg = abs(np.diff(turntable.positions, prepend=0)).sum()
    return float(travel_deg / bench.axes[turntable.axis].speed_deg_s)
