"""The [characterise] job: each beam at each stop, the references, and the figures."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from hil.bench.bench import Bench
from hil.bench.readings import Reading
from hil.campaign.grids import Angles, AxisGrid
from hil.campaign.job import Plan
from hil.campaign.pattern_keys import PatternKeys
from hil.campaign.points import resting_pattern
from hil.campaign.schema import LABELS
from hil.campaign.session import Session
from hil.campaign.store.runfile import open_run
from hil.errors import InputError
from hil.files.settings import Place, suggest
from hil.rf.decibels import amplitude_db
from hil.tuning.characterise import adaptive
from hil.tuning.characterise.analysis import characterise_run, column_of, gated
from hil.tuning.characterise.cuts import LEAST_STOPS
from hil.tuning.characterise.from_run import NOTHING, PLATE, STATE, STEERED, UNIFORM, beam_names
from hil.tuning.characterise.gate import obstacle
from hil.tuning.characterise.scan import Scan, ScanAxis, amplitudes_of, check_size
from hil.tuning.characterise.states import uniform_patterns

_LIVE_BEAMS = 16
_PROMPTS = {
    PLATE: "Replace {} with a metal plate of the same size.",
    NOTHING: "Remove the plate, and remove {}.",
}


class Characterise(PatternKeys):
    angles: Angles | None = None
    axes: dict[str, Any] | None = None  # one or two, as a sweep's
    reading: str | None = None  # the first by default
    gate: bool | None = None  # where the sweep allows, by default
    plate: bool = False
    adapt: bool = False

    def prepare(self, bench: Bench, place: Place) -> Plan:
        source, grid = self.source(bench, place), AxisGrid.of(bench, place, self.angles, self.axes)
        reading, surface = self._reading(bench, place), self.surface_name(bench, place)
        self._check_grid(grid, bench, place)
        try:
            check_size(grid.size, source.count, len(reading.frequencies_hz))
            column = column_of(reading.frequencies_hz, self.frequency)
        except InputError as error:
            raise place.error(str(error)) from None
        coherent = reading.phase == "coherent" and not (reading.scalar or reading.sample_rate_hz)
        if self.gate and (why_not := obstacle(reading.frequencies_hz, coherent, column)):
            raise place.within("gate").error(f"{why_not}.")
        named = "the surface" + f" {surface}" * (len(bench.surfaces) > 1)
        prompts = {tag: text.format(named) for tag, text in _PROMPTS.items() if self.plate}
        for text in prompts.values():
            bench.check_prompt(text)
        states = uniform_patterns(source.model)
        if not (self.plate and coherent) or source.model.first_problem(states):
            states = states[:0]
        patterns, tags = source.make(0, source.count), ["point"] * source.count
        labels = {"beam": np.arange(source.count), **source.labels(0, source.count)}
        # A uniform surface shows the mirror direction, and tells a lone beam from the leakage.
        gating = self.gate is not False and not obstacle(reading.frequencies_hz, coherent, column)
        if len(states) or (gating and (patterns == patterns[0]).all()):
            patterns = np.concatenate([patterns, resting_pattern(source.model)[None]])
            labels = {key: np.array([*own, LABELS[key]]) for key, own in labels.items()}
            tags.append(UNIFORM)
        visits = partial(
            _Visits,
            surface,
            reading,
            column,
            coherent,
            list(grid.positions),
            patterns,
            tags,
            labels,
        )
        stops = int(grid.size * adaptive.SHARE) if self.adapt else grid.size
        return Plan(
            lambda session: self._run(visits(session), grid, states, prompts),
            stops * (len(patterns) + len(prompts)) + len(states),
            other_time_s=grid.travel_s(bench, 1 + len(prompts) + self.adapt),
            facts={"beams": source.count, "stops": stops},
        )

    def _reading(self, bench: Bench, place: Place) -> Reading:
        known = {name.casefold(): reading for name, reading in bench.readings.items()}
        name = self.reading or next(iter(known), None) or bench.receiver.name
        if name.casefold() not in known:
            raise place.within("reading").error(f"no such reading. {suggest(name, bench.readings)}")
        return known[name.casefold()]

    def _check_grid(self, grid: AxisGrid, bench: Bench, place: Place) -> None:
        counts = [
            len(set(positions)) for positions in grid.positions.values() if len(positions) > 1
        ]
        if len(counts) > 2 or (max(counts, default=0) < LEAST_STOPS and not self.plate):
            raise place.error(
                f"give `angles`, or one or two `axes`, with {LEAST_STOPS} stops or more."
            )
        turns = all(getattr(bench.axes[name], "unit", None) != "m" for name in grid.positions)
        if self.adapt and not (
            len(grid.positions) == 1 and turns and grid.size >= adaptive.LEAST_GRID
        ):
            raise place.within("adapt").error(
                f"it chooses among {adaptive.LEAST_GRID} or more angles of one axis."
            )

    def _run(
        self, visits: "_Visits", grid: AxisGrid, states: np.ndarray, prompts: dict[str, str]
    ) -> None:
        session = visits.session

        def measure(angles_deg: np.ndarray) -> tuple[Scan, int]:
            visits.beams_at([(angle_deg,) for angle_deg in angles_deg.tolist()])
            scan = gated(visits.scan(), self.frequency, self.gate)[0]
            beams = visits.tags.count("point")
            scan = replace(scan, values=scan.values[:, :beams], names=scan.names[:beams])
            return scan, column_of(scan.frequencies_hz, self.frequency)

        if self.adapt:
            adaptive.adaptive_stops(np.unique(list(grid.positions.values())), measure)
        else:
            visits.beams_at(list(product(*grid.positions.values())))
        if len(states):
            visits.move(self._mirror_stop(visits))
            session.measure({visits.surface: states}, STATE)
        for tag, text in prompts.items():
            session.prompt(text)
            stops = sorted(visits.traces)
            for stop in stops[:: -1 if tag == PLATE else 1]:
                visits.move(stop)
                session.measure({visits.surface: visits.patterns[-1]}, tag)
        session.rf_off()
        with open_run(session.path) as run:
            session.save("characterise", characterise_run(run).summary())

    def _mirror_stop(self, visits: "_Visits") -> tuple[float, ...]:
        """Where a uniform surface stands out most from the leakage."""
        scan = gated(visits.scan(), self.frequency, self.gate)[0]
        values = scan.values[..., column_of(scan.frequencies_hz, self.frequency)]
        background = np.median(values.real) + 1j * np.median(values.imag)
        return sorted(visits.traces)[int(abs(values[:, -1] - background).argmax())]


@dataclass
class _Visits:
    """The stops so far, and what was read at each."""

    surface: str
    reading: Reading
    column: int  # of the frequency that the cuts are for
    coherent: bool
    axes: list[str]
    patterns: np.ndarray
    tags: list[str]
    labels: dict[str, np.ndarray]
    session: Session
    traces: dict[tuple[float, ...], np.ndarray] = field(default_factory=dict)
    _at: dict[str, float] = field(default_factory=dict)

    def move(self, stop: tuple[float, ...]) -> None:
        for name, position in zip(self.axes, stop, strict=True):
            if self._at.get(name) != position:
                self.session.move(position, name)
                self._at[name] = position

    def beams_at(self, stops: list[tuple[float, ...]]) -> None:
        for stop in stops:
            self.move(stop)
            read = self.session.read({self.surface: self.patterns}, self.tags, labels=self.labels)
            self.traces[stop], self._frequencies_hz = amplitudes_of(
                self.reading, read[self.reading.name]
            )
            if len(stop) == 1:
                self._publish()

    def _publish(self) -> None:
        column, stops = min(self.column, len(self._frequencies_hz) - 1), sorted(self.traces)
        heard = [
            self.traces[stop][: min(self.tags.count("point"), _LIVE_BEAMS), column]
            for stop in stops
        ]
        arrays = {"angles_deg": np.ravel(stops), "levels_db": amplitude_db(np.transpose(heard))}
        unit = "m" if getattr(self.session.bench.axes[self.axes[0]], "unit", None) == "m" else "deg"
        body = {"names": self.names[:_LIVE_BEAMS], "axis": self.axes[0], "unit": unit}
        self.session.publish("characterise.patterns", body, arrays)

    @property
    def names(self) -> list[str]:
        count = self.tags.count("point")
        unknown = np.full(count, np.nan)
        angles = (self.labels.get(key, unknown)[:count] for key in STEERED)
        return beam_names(np.arange(count), np.column_stack(list(angles)))

    def scan(self) -> Scan:
        """Of every pattern, the uniform one last."""
        stops = sorted(self.traces)
        values = np.array([self.traces[stop] for stop in stops])
        moved = [n for n in range(len(self.axes)) if len({stop[n] for stop in stops}) > 1]
        axes = [ScanAxis(self.axes[n]) for n in moved]
        positions = np.array(stops)[:, moved]
        return Scan(axes, positions, values, self._frequencies_hz, self.tags, self.coherent)
