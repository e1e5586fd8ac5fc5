"""The page and the table of `hil compare`, for a [beam] campaign."""

import html

import numpy as np
import plotly.graph_objects as go

from hil.studies.tuning.compare import CONFIDENCE
from hil.studies.vision.compare_predictors import MEASURES, PredictorComparison
from hil.ui.report.page import COLOURS, Section, Table, render
from hil.ui.report.plots import figure


def page(comparison: PredictorComparison) -> str:
    summary, sections = comparison.summary(), []
    header = ["Predictor", "Mean", f"Against {comparison.methods[0]}"]
    for key, values in comparison.measures.items():
        rows = [
            [name, _text(method[key], ""), _text(method[f"{key}_against_first"], "+")]
            for name, method in summary["methods"].items()
        ]
        plot = _rounds(comparison.methods, values)
        sections.append(Section(MEASURES[key], figures=[plot], tables=[Table(header, rows)]))
    where = "simulated hours, the same for each" if comparison.simulated else "rounds on the bench"
    about = (
        f"Means over {summary['rounds']} {where}, with {CONFIDENCE:.0%} intervals. "
        "Where an interval holds 0, no difference is shown."
    )
    return render("Beam predictors", about, sections)


def _text(values: dict[str, float] | None, sign: str) -> str:
    numbers = [f"{value:{sign}.2f}" for value in (values or {}).values()]
    return "{} ({} to {})".format(*numbers) if numbers else ""


def _rounds(names: list[str], values: np.ndarray) -> go.Figure:
    plot = figure("Each round", "Round", "")
    for n, (name, each) in enumerate(zip(names, values, strict=True)):
        colour = COLOURS[n % len(COLOURS)]
        plot.add_scatter(y=each, name=html.escape(name), mode="lines+markers", line_color=colour)
    return plot.update_xaxes(dtick=1 + values.shape[1] // 20)


def table(comparison: PredictorComparison) -> str:
    """Methods are numbered as in the runs' names, so that no typed text reaches a spreadsheet."""
    values = np.stack(list(comparison.measures.values())).T  # (rounds, methods, measures)
    rows = [
        ",".join([f"{r},{n}", *(f"{value:.4f}" for value in values[r, n])])
        for r, n in np.ndindex(values.shape[:2])
    ]
    return "\n".join([",".join(["round,method", *comparison.measures]), *rows, ""])
