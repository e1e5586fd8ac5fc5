"""The page that `hil sense paper` writes."""

import itertools
from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from hil.studies.design.intervals import Estimate
from hil.studies.design.paper import (
    BAND_DESIGNS,
    BAND_MARKS,
    BAND_SNRS_DB,
    BASELINE,
    DESIGNS,
    PAPER_GRID,
    SCHEME_PATTERNS,
    SCHEMES,
    Figure,
    band_name,
)
from hil.studies.design.trials import METASKETCH, NO_SURFACE, PROPOSED
from hil.ui.report.page import COLOURS, Section, Table, render
from hil.ui.report.sense import shape_figure

PUBLISHED = {METASKETCH: 0.5673, NO_SURFACE: 0.6554}
LABELS = {"predictor": "predictor (the paper's)"}
COLOUR = dict(zip(("graded", "correlation", "predictor", "beams", "random"), COLOURS, strict=False))
COLOUR |= dict(zip(SCHEMES, COLOURS, strict=False))
ERROR = "Wrong voxels for each occupied one"

Curves = dict[str, list[Estimate]]


def page(figure: Figure) -> str:
    subtitle = f"Simulated, on {figure.source}. Bars and brackets are 95% intervals over objects."
    sections = [_schemes(figure), _example(figure), _designs(figure), _sizes(figure), _band(figure)]
    return render("Amodal sensing: the paper's Figure 4", subtitle, sections)


def _plot(title: str, x: Sequence[int], x_title: str, y_title: str, curves: Curves) -> go.Figure:
    traces = []
    for index, (name, curve) in enumerate(curves.items()):
        value, low, high = np.array(curve).T
        bars = {"array": high - value, "arrayminus": value - low, "thickness": 1, "width": 2}
        traces.append(
            go.Scatter(
                # A little apart, so that the bars do not cover one another.
                x=np.multiply(x, 1 + 0.012 * (index - (len(curves) - 1) / 2)),
                y=value,
                error_y=bars,
                name=LABELS.get(name, name),
                line_color=COLOUR[name],
                hoverinfo="y+name",
            )
        )
    layout = {
        "title": title,
        "xaxis": {"title": x_title, "type": "log", "tickvals": list(x)},
        "yaxis": {"title": y_title, "rangemode": "tozero"},
        "legend": {"orientation": "h", "y": -0.22},
        "height": 420,
    }
    return go.Figure(traces, layout)


def _table(x: Sequence[int], x_title: str, curves: Curves, caption: str) -> Table:
    rows = [[count, *map(str, row)] for count, *row in zip(x, *curves.values(), strict=True)]
    return Table([x_title, *(LABELS.get(name, name) for name in curves)], rows, caption)


def _comparison(columns: dict[str, dict[str, Estimate]], caption: str) -> Table:
    measures = next(iter(columns.values()))
    rows = [[m.capitalize(), *(str(column[m]) for column in columns.values())] for m in measures]
    return Table(["", *(LABELS.get(name, name) for name in columns)], rows, caption)


def _schemes(figure: Figure) -> Section:
    scope = figure.scope
    curves = {name: figure.curve(scope.scheme(name)) for name in SCHEMES}
    facts = {
        f"Below {name} at {PAPER_GRID}³ (paper: {PUBLISHED[name]:.1%})": (
            f"{lower:.0%} ({low:.0%} to {high:.0%})"
        )
        for name, (lower, low, high) in ((n, figure.error_lower_than(n)) for n in PUBLISHED)
    }
    return Section(
        "(a) Error against resolution",
        f"{figure.marks(scope.scheme(PROPOSED)).shape[1]} objects and {SCHEME_PATTERNS} patterns. "
        "MetaSketch finds the visible part and ignores occlusion. GAMP-Vision has no surface and "
        "a fifth of the object hidden; our completion model stands in for its vision network. "
        "An empty answer scores 1.",
        facts,
        [_plot("The three schemes", scope.grids, "Voxels a side", ERROR, curves)],
        tables=[_table(scope.grids, "Voxels a side", curves, "Error")],
    )


def _example(figure: Figure) -> Section:
    at = figure.scope.grids.index(PAPER_GRID)
    settings = [figure.scope.scheme(name)[at] for name in SCHEMES]
    errors, region = figure.marks(settings), settings[0].layout.region
    index = int(np.argsort(errors[0])[errors.shape[1] // 2])
    truth = figure.results[settings[0]]["occupied"][index]
    views = [shape_figure(region, truth, truth, "Truth").update_layout(showlegend=False)]
    for setting, error in zip(settings, errors[:, index], strict=True):
        visible, answer = (figure.results[setting][name][index] for name in ("visible", "answer"))
        views.append(shape_figure(region, visible, answer, f"{setting.scheme}: error {error:.2f}"))
    kind = figure.categories[index] or "object"
    text = f"The {kind} on which the proposed scheme has its median error."
    return Section("(b) An example", text, figures=views)


def _designs(figure: Figure) -> Section:
    scope, training = figure.scope, figure.training
    errors, overlaps = (
        {name: figure.curve(scope.design(name), mark) for name in DESIGNS}
        for mark in ("error", "visible_iou")
    )
    side = scope.sides[-1]
    compared = {name: figure.compare_design(name) for name in DESIGNS if name != BASELINE}
    return Section(
        "(c) Error against the number of patterns",
        f"{len(figure.categories)} objects, {side} × {side} elements. The predictor learned from "
        f"{training['settings']} settings and other objects. On held-out regions it errs by "
        f"{training['held_out_rms']:.2f} rms, and a constant by {training['constant_rms']:.2f}.",
        figures=[
            _plot("The complete shape", scope.counts, "Patterns", ERROR, errors),
            _plot("The visible part", scope.counts, "Patterns", "IoU", overlaps),
        ],
        tables=[
            _table(scope.counts, "Patterns", errors, "Error"),
            _comparison(compared, "Error beside correlation minimisation's"),
        ],
    )


def _sizes(figure: Figure) -> Section:
    scope, plots = figure.scope, []
    for side in scope.sides[:-1]:
        counts = [setting.patterns for setting in scope.design(BASELINE, side)]
        curves = {name: figure.curve(scope.design(name, side)) for name in DESIGNS}
        plots.append(_plot(f"{side} × {side} elements", counts, "Patterns", ERROR, curves))
    return Section("(c) Smaller surfaces", "The first half of the objects.", figures=plots)


def _band(figure: Figure) -> Section:
    scope, plots, tables, compared = figure.scope, [], [], {}
    for snr_db, mark in itertools.product(BAND_SNRS_DB, BAND_MARKS):
        title = f"{'Error' if mark == 'error' else 'F-score'}, {band_name(snr_db)}"
        y_title = ERROR if mark == "error" else "F-score of the visible surface"
        curves = {name: figure.curve(scope.band(name, snr_db), mark) for name in BAND_DESIGNS}
        plots.append(_plot(title, scope.band_counts, "Patterns", y_title, curves))
        tables.append(_table(scope.band_counts, "Patterns", curves, title))
        compared[title] = figure.compare_beams(snr_db, mark)
    return Section(
        "Beyond the paper: rough objects off the grid",
        "16 frequencies over 2.7 to 3.3 GHz. The SNR is that of one value under a random pattern, "
        "and each design has the same noise.",
        figures=plots,
        tables=[_comparison(compared, "Beams beside correlation minimisation"), *tables],
    )
