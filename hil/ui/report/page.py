"""The parts that a report is made of, and the one template that turns them into a page."""

import base64
import html
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jinja2
import numpy as np
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from hil.ui.verdicts import Verdict

COLOURS = ["#1f6feb", "#e8710a", "#1a9b6c", "#b5359b", "#6e7781", "#c9a400"]
_MORE_COLOURS = ["#0b3d91", "#d1242f", "#5bc0de", "#7a4b12", "#8cc63f", "#111111"]


@dataclass(frozen=True)
class Picture:
    image: np.ndarray  # BGR
    caption: str = ""


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """All text is escaped. Text inside a figure goes through `html.escape` if a user typed it."""

    title: str
    text: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)  # headline figures, shown as tiles
    figures: Sequence[go.Figure] = ()
    pictures: Sequence[Picture] = ()
    tables: Sequence[Table] = ()
    listings: Mapping[str, str] = field(default_factory=dict)  # folded, preformatted
    verdict: Verdict | None = None  # a run's report opens with the first that its job gives


def _caption(figure: go.Figure) -> str:
    """A title goes above its plot as text, which wraps on a phone."""
    title = (figure.layout.title.text or "").replace("<br>", ", ")
    return html.unescape(re.sub("<[^>]*>", "", title))


def _figure_html(figure: go.Figure) -> str:
    figure = go.Figure(figure)  # a copy, so that the caller keeps its title
    figure.update_layout(
        title_text="",
        template="plotly_white",
        colorway=COLOURS + _MORE_COLOURS,
        font={"family": "system-ui, sans-serif", "size": 13},
        height=figure.layout.height or 380,
        margin={"l": 60, "r": 20, "t": 30, "b": 50},
    )
    if figure.layout.legend.y is None:  # beside the plot, it would leave no room on a phone
        figure.update_layout(legend={"orientation": "h", "yref": "container", "y": 0, "x": 0})
    # Named one by one, since the default set has a button that uploads the figure.
    buttons = ["toImage", "resetViews"]
    options = {"displaylogo": False, "responsive": True, "modeBarButtons": [buttons]}
    return figure.to_html(full_html=False, include_plotlyjs=False, config=options)


def _jpeg(image: np.ndarray) -> str:
    import cv2

    return base64.b64encode(cv2.imencode(".jpg", image)[1].tobytes()).decode()


def render(title: str, subtitle: str, sections: Sequence[Section]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("hil.ui.report", "."), autoescape=True
    )
    templates.filters.update(figure=_figure_html, caption=_caption, jpeg=_jpeg)
    return templates.get_template("page.html").render(
        title=title, subtitle=subtitle, sections=sections, plotly=get_plotlyjs()
    )
