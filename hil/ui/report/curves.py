"""A reading against what the run varied: axes, steering angles and time."""

import html

import numpy as np
import plotly.graph_objects as go

from hil.campaign.store.conditions import axes_of, beams_of, conditions_of, groups_of
from hil.campaign.store.runfile import Run
from hil.rf.decibels import amplitude_db
from hil.rf.drift import REFERENCE
from hil.ui.report import plots
from hil.ui.report.levels import Levels, spread

_MAX_CURVES = 12
_MAX_PASSES = 6
_MAX_MAP_ROWS = 200
_MAX_MAP_CELLS = 250_000
_MAX_REFERENCES = 1000
_DRIFT_COVERS = 0.5  # of a pass's time, at least, or its references say nothing about the pass


class Sweeps:
    """The rows tagged "point", at the highest power, by pass, position and beam."""

    def __init__(self, run: Run) -> None:
        self.run, self.axes = run, axes_of(run)
        rows = np.flatnonzero(run.tag == "point")
        power_dbm = np.nan_to_num(run.power_dbm[rows])
        self.rows = rows[power_dbm > power_dbm.max(initial=-np.inf) - 0.05]
        self.conditions = conditions_of(run, self.rows)
        self.moved = [name for name in self.axes if len(np.unique(self.conditions[name])) > 1]
        steered = "beam" in run.names and np.isfinite(run.beam_azimuth_deg[self.rows]).all()
        self.steered = steered and len(self.rows) > 1
        self.beams = beams_of(run, self.rows) if self.moved or self.steered else self.rows

    def figures(self, levels: Levels) -> list[go.Figure]:
        passes = np.unique(self.conditions["pass_number"])
        figures = []
        for number in passes[spread(len(passes), _MAX_PASSES)]:
            chosen = self.conditions["pass_number"] == number
            name = self.pass_name(number) if len(passes) > 1 else ""
            if len(self.moved) > 1:
                figures += self._map(levels, chosen, name)
            elif self.moved:
                figures += self._against_axis(levels, chosen, name)
        if self.steered and not self.moved:
            figures += self._against_steering(levels)
        return figures

    def pass_name(self, number: int) -> str:
        row = self.rows[(self.conditions["pass_number"] == number).argmax()]
        words = self.run.label[row] if "label" in self.run.names else ""
        return f"pass {number + 1}" + (f": {html.escape(words[:40])}" if words else "")

    def beam_name(self, beam: int) -> str:
        if not self.steered:
            return f"pattern {beam}"
        row = self.rows[(self.beams == beam).argmax()]
        azimuth, elevation = self.run.beam_azimuth_deg[row], self.run.beam_elevation_deg[row]
        return f"beam {beam}: {azimuth:g}°" + (f", {elevation:g}° up" if abs(elevation) > 0 else "")

    def describe(self, row: int) -> str:
        """Which point this is, in plain text."""
        conditions = conditions_of(self.run, np.array([row]))
        words = [f"point {row}"]
        if (self.moved or self.steered) and (found := self.rows == row).any():
            words.append(self.beam_name(self.beams[found.argmax()]))
        for name in self.moved:
            unit = self.axes[name].replace("degree", "degrees")
            words.append(f"at {name} {conditions[name][0]:g} {unit}")
        if self.conditions["pass_number"].any():
            words.append(f"in pass {conditions['pass_number'][0] + 1}")
        return ", ".join(words)

    def axis_title(self, name: str) -> str:
        return f"{name} ({self.axes[name].replace('degree', 'degrees')})"

    def table(
        self, levels: Levels, chosen: np.ndarray, down: np.ndarray, across: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct values of each key, and the mean level in each cell."""
        (rows, row), (columns, column) = (
            np.unique(key[chosen], return_inverse=True) for key in (down, across)
        )
        if len(rows) * len(columns) > max(_MAX_MAP_CELLS, 4 * chosen.sum()):
            return rows[:0], columns, np.zeros((0, len(columns)))  # no grid, but scattered points
        cells, shape = row * len(columns) + column, (len(rows), len(columns))
        sums = np.bincount(cells, levels.values[self.rows[chosen]], np.prod(shape))
        counts = np.bincount(cells, minlength=np.prod(shape))
        return rows, columns, (sums / np.where(counts, counts, np.nan)).reshape(shape)

    def _against_axis(self, levels: Levels, chosen: np.ndarray, name: str) -> list[go.Figure]:
        (axis,), suffix = self.moved, f"<br><sup>{name}</sup>" if name else ""
        beams, positions, table = self.table(levels, chosen, self.beams, self.conditions[axis])
        if not len(beams):
            return []
        shown = spread(len(beams), _MAX_CURVES)
        which = "Each" if len(shown) == len(beams) else f"{len(shown)} of {len(beams)}:"
        title = f"{which} pattern against {axis}{suffix}"
        curves = plots.figure(title, self.axis_title(axis), levels.axis_title)
        for row in shown:
            curves.add_scatter(x=positions, y=table[row], name=self.beam_name(beams[row]))
        curves.update_layout(showlegend=True)
        if len(beams) <= _MAX_CURVES:
            return [curves]
        shown = spread(len(beams), _MAX_MAP_ROWS)
        every = plots.figure(f"All patterns against {axis}{suffix}", self.axis_title(axis), "")
        names = [self.beam_name(beam) for beam in beams[shown]]
        return [curves, _heatmap(every, positions, names, table[shown], levels)]

    def _map(self, levels: Levels, chosen: np.ndarray, name: str) -> list[go.Figure]:
        """Over the first two axes that moved, the best of whatever else was varied."""
        x, y = (self.conditions[axis][chosen] for axis in self.moved[:2])
        (xs, column), (ys, row) = (np.unique(key, return_inverse=True) for key in (x, y))
        if len(xs) * len(ys) > _MAX_MAP_CELLS:
            return []
        best = np.full((len(ys), len(xs)), np.nan)
        np.fmax.at(best, (row, column), levels.values[self.rows[chosen]])
        title = "The strongest point at each position" + (f"<br><sup>{name}</sup>" if name else "")
        figure = plots.figure(title, *map(self.axis_title, self.moved[:2]))
        return [_heatmap(figure, xs, ys, best, levels)]

    def _against_steering(self, levels: Levels) -> list[go.Figure]:
        azimuths, elevations = (
            self.run[f"beam_{a}_deg"][self.rows] for a in ("azimuth", "elevation")
        )
        passes = self.conditions["pass_number"]
        groups = groups_of(passes, elevations)
        numbers, across, table = self.table(levels, np.ones(len(groups), bool), groups, azimuths)
        title = "Against the angle to which the beam was steered"
        figure = plots.figure(title, "Azimuth (degrees)", levels.axis_title)
        for group in spread(len(numbers), _MAX_CURVES):
            row = (groups == group).argmax()
            words = [self.pass_name(passes[row])] if np.ptp(passes) else []
            words += [f"{elevations[row]:g}° up"] if np.ptp(elevations) > 0 else []
            figure.add_scatter(x=across, y=table[group], name=", ".join(words))
        return [figure]


def _heatmap(figure: go.Figure, x: object, y: object, z: np.ndarray, levels: Levels) -> go.Figure:
    bar = {"title": html.escape(levels.unit), "thickness": 12}
    return figure.add_heatmap(x=x, y=y, z=z, colorscale="Viridis", colorbar=bar)


def drift(run: Run, levels: Levels) -> go.Figure | None:
    """References compare only under the same conditions. None if those span too little time."""
    field, rows = levels.field, np.flatnonzero(run.tag == REFERENCE)
    conditions = conditions_of(run, np.arange(len(run)))
    if field.unit == "1":  # a ratio, whatever the power
        del conditions["power_dbm"]
    passes, settings = conditions["pass_number"], groups_of(*conditions.values())[rows]
    figure = plots.figure("Drift of the reference pattern", "Time (s)", "Change")
    numbers = np.unique(passes[rows])
    for number in numbers[spread(len(numbers), _MAX_PASSES)]:
        mine = passes[rows] == number
        first, last = np.full(settings.max() + 1, np.inf), np.full(settings.max() + 1, -np.inf)
        np.minimum.at(first, settings[mine], run.time_s[rows[mine]])
        np.maximum.at(last, settings[mine], run.time_s[rows[mine]])
        longest = int((last - first).argmax())
        if not (last - first)[longest] > _DRIFT_COVERS * np.ptp(run.time_s[passes == number]):
            continue
        shown = rows[settings == longest]
        shown = shown[spread(len(shown), _MAX_REFERENCES)]
        suffix = f", pass {number + 1}" if len(numbers) > 1 else ""
        for name, change in _changes(run, levels, shown).items():
            figure.add_scatter(x=run.time_s[shown], y=change, name=name + suffix, showlegend=True)
    return figure if figure.data else None


def _changes(run: Run, levels: Levels, rows: np.ndarray) -> dict[str, np.ndarray]:
    if run.schema.described[levels.field.of]["phase"] == "none":
        unit = "dB" if levels.unit.startswith("dB") else html.escape(levels.unit)
        return {f"level ({unit})": levels.values[rows] - levels.values[rows[0]]}
    traces = run[levels.field.name][rows]
    ratio = traces @ traces[0].conj() / (np.vdot(traces[0], traces[0]).real or 1)
    phase_deg = np.degrees(np.unwrap(np.angle(ratio)))
    return {"level (dB)": amplitude_db(ratio), "phase (degrees)": phase_deg}
