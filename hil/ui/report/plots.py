"""Plots that several reports draw."""

from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

_STATE_COLOURS = ["rgb(213, 227, 245)", "rgb(11, 61, 145)"]
_STEPPED_STATES = 16  # more get a smooth scale


def figure(title: str, x_title: str, y_title: str) -> go.Figure:
    return go.Figure(layout={"title": title, "xaxis_title": x_title, "yaxis_title": y_title})


def surface_map(title: str, values: np.ndarray, bar: dict[str, Any], **style: Any) -> go.Figure:
    """A (rows, columns) value for each element, seen from the front. `style` is the heatmap's."""
    plot = figure(title, "Column", "Row")
    plot.add_heatmap(z=values, xgap=1, ygap=1, colorbar=bar | {"thickness": 12}, **style)
    plain: dict[str, Any] = {"constrain": "domain", "showgrid": False, "zeroline": False}
    plain |= {"dtick": 1} if max(values.shape) <= 8 else {}
    return plot.update_xaxes(**plain).update_yaxes(autorange="reversed", scaleanchor="x", **plain)


def pattern_map(title: str, pattern: np.ndarray, state_count: int) -> go.Figure:
    """Two polarisations lie side by side."""
    if pattern.ndim == 3:
        gap = np.full((pattern.shape[1], 1), np.nan)
        pattern, title = (
            np.hstack([pattern[0], gap, pattern[1]]),
            f"{title}<br><sup>each polarisation</sup>",
        )
    top = state_count - 1
    bar = {"title": "State", "dtick": 1 + top // 8}
    if state_count > _STEPPED_STATES:
        return surface_map(title, pattern, bar, zmin=0, zmax=top, colorscale=_STATE_COLOURS)
    colours = sample_colorscale(_STATE_COLOURS, state_count)
    steps = [((n + end) / state_count, colours[n]) for n in range(state_count) for end in (0, 1)]
    return surface_map(title, pattern, bar, zmin=-0.5, zmax=top + 0.5, colorscale=steps)
