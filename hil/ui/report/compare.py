"""The page and the table of `hil compare`."""

import html

import numpy as np
import plotly.graph_objects as go

from hil.studies.tuning.compare import CONFIDENCE, Comparison, interval
from hil.tuning.spectrum import spread
from hil.ui.report.page import COLOURS, Section, Table, render
from hil.ui.report.plots import figure

_MOST_STEPS = 1000


def page(comparison: Comparison) -> str:
    summary, unit = comparison.summary(), f" ({comparison.unit})" if comparison.unit else ""
    first = comparison.methods[0]

    def text(values: dict[str, float] | None) -> str:
        return "{mean:+.2f} ({low:+.2f} to {high:+.2f})".format(**values) if values else ""

    rows = [
        [
            name,
            text(m["over_all_off"]),
            text(m["against_first"]),
            f"{m['measurements']:.0f}",
            m["rounds_in_noise"],
        ]
        for name, m in summary["methods"].items()
    ]
    header = [
        "Method",
        f"Over all off{unit}",
        f"Against {first}{unit}",
        "Measurements",
        "Rounds in noise",
    ]
    where = (
        "simulated rooms, the same for each method"
        if comparison.simulated
        else "rounds on the bench"
    )
    about = (
        f"Means over {summary['rounds']} {where}, with {CONFIDENCE:.0%} intervals. "
        "Higher is better. "
        "Each result is a fresh measurement of the method's pattern, so it can lie below the best "
        "that the search itself read. Where an interval holds 0, no difference is shown."
    )
    figures = [_progress(comparison, unit), _results(comparison, unit)]
    section = Section("Methods", about, figures=figures, tables=[Table(header, rows)])
    return render("Comparison", ", ".join(comparison.methods), [section])


def _progress(comparison: Comparison, unit: str) -> go.Figure:
    plot = figure("Best so far", "Measurement", f"Against the round's best result{unit}")
    steps = spread(np.arange(comparison.best_so_far.shape[2]), _MOST_STEPS)
    short = comparison.best_so_far[..., steps] - comparison.final.max(axis=0)[:, None]
    for n, (name, curves) in enumerate(zip(comparison.methods, short, strict=True)):
        (mean, low, high), colour = interval(curves), COLOURS[n % len(COLOURS)]
        band = {"fill": "toself", "fillcolor": colour, "opacity": 0.18, "hoverinfo": "skip"}
        x, y = np.r_[steps, steps[::-1]] + 1, np.r_[low, high[::-1]]
        plot.add_scatter(x=x, y=y, mode="none", showlegend=False, legendgroup=str(n), **band)
        line = {"mode": "lines", "line_color": colour, "legendgroup": str(n)}
        plot.add_scatter(x=steps + 1, y=mean, name=html.escape(name), **line)
    return plot


def _results(comparison: Comparison, unit: str) -> go.Figure:
    plot = figure("Each round's result, and the mean", "", f"Against the round's best result{unit}")
    for n, short in enumerate(comparison.final - comparison.final.max(axis=0)):
        (mean, _, high), colour = interval(short), COLOURS[n % len(COLOURS)]
        x = n - 0.15 + np.linspace(-0.08, 0.08, len(short))
        plot.add_scatter(x=x, y=short, mode="markers", marker={"color": colour, "opacity": 0.45})
        bar = {"array": [high - mean], "color": colour}
        plot.add_scatter(x=[n + 0.1], y=[mean], marker={"color": colour, "size": 10}, error_y=bar)
    names = list(map(html.escape, comparison.methods))
    plot.update_xaxes(tickvals=list(range(len(names))), ticktext=names, zeroline=False)
    return plot.update_layout(showlegend=False)


def table(comparison: Comparison) -> str:
    """Methods are numbered as in the runs' names, so that no typed text reaches a spreadsheet."""
    c = comparison
    rows = [
        f"{r},{n},{c.final[n, r]:.4f},{c.start[n, r]:.4f},"
        f"{c.measurements[n, r]},{c.above_noise[n, r]:d}"
        for r, n in np.ndindex(c.final.T.shape)
    ]
    return "\n".join(["round,method,score,all_off,measurements,above_noise", *rows, ""])
