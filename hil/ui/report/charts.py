"""A chart, described once: for a report's page, and as a vector file for a paper."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go

from hil.ui.report import plots

COLOURS = [
    "#1f6feb", "#e8710a", "#1a9b6c", "#b5359b", "#6e7781", "#c9a400",
    "#d1242f", "#17becf", "#8c564b", "#0b3d91", "#7cb342", "#000000",
]  # fmt: skip
_COLUMN_INCHES = 3.5, 2.7  # one column of an IEEE paper


class Line(NamedTuple):
    name: str  # "" keeps it out of the legend
    x: np.ndarray
    y: np.ndarray
    colour: int
    style: str = "solid"  # or "dash", or "dots" for points alone


class Heatmap(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray  # (y, x)
    title: str


@dataclass(frozen=True)
class Chart:
    name: str  # of its files
    title: str
    x_title: str
    y_title: str
    lines: Sequence[Line] = ()
    heatmap: Heatmap | None = None
    limits: tuple[float, float] | None = None  # of the levels
    shaded: tuple[float, float] | None = None  # a span of x
    polar: bool = False  # x is in degrees

    @property
    def _sector_deg(self) -> tuple[float, float]:
        return min(line.x.min() for line in self.lines), max(line.x.max() for line in self.lines)

    def figure(self) -> go.Figure:
        figure = plots.figure(*map(html.escape, (self.title, self.x_title, self.y_title)))
        low, high = self.limits or (None, None)
        for name, x, y, colour, style in self.lines:
            look = {
                "name": html.escape(name),
                "showlegend": bool(name),
                "legendgroup": str(colour),
                "mode": "markers" if style == "dots" else "lines",
                "marker": {"size": 4, "color": COLOURS[colour % len(COLOURS)]},
                "line": {"color": COLOURS[colour % len(COLOURS)], "width": 1.8},
            }
            if style == "dash":
                look["line"] = {"color": COLOURS[colour % len(COLOURS)], "width": 1, "dash": "dot"}
            if self.polar:
                figure.add_scatterpolar(theta=x, r=np.clip(y, low, None), **look)
            else:
                figure.add_scatter(x=x, y=y, **look)
        if self.heatmap:
            x, y, z, title = self.heatmap
            bar = {"title": title, "thickness": 12}
            figure.add_heatmap(
                x=x, y=y, z=z, zmin=low, zmax=high, colorscale="Viridis", colorbar=bar
            )
        elif self.polar:
            first, last = self._sector_deg
            angular = {"rotation": 90 + (first + last) / 2, "direction": "clockwise"}
            sector = [90 - (last - first) / 2, 90 + (last - first) / 2]
            ticks = np.arange(np.ceil(first / 15) * 15, last + 1, 15)
            angular |= {"tickvals": ticks, "ticktext": [f"{tick:g}°" for tick in ticks]}
            radial = {"range": self.limits, "angle": sector[0], "dtick": 10}
            figure.update_polars(sector=sector, angularaxis=angular, radialaxis=radial)
        else:
            figure.update_yaxes(range=self.limits)
        if self.shaded:
            figure.add_vrect(*self.shaded, fillcolor=COLOURS[2], opacity=0.15, line_width=0)
        return figure

    def save(self, path: Path) -> None:
        """As PDF or SVG, by the suffix. It has no title, since a paper gives it a caption."""
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        # Publishers refuse Type 3 fonts, and a beam's name is text even if it holds a $.
        with rc_context({"font.size": 8, "pdf.fonttype": 42, "text.parse_math": False}):
            figure = Figure(figsize=_COLUMN_INCHES, layout="constrained")
            axes = figure.add_subplot(projection="polar" if self.polar else None)
            low, high = self.limits or (None, None)
            for name, x, y, colour, style in self.lines:
                axes.plot(
                    *((np.radians(x), np.clip(y, low, None)) if self.polar else (x, y)),
                    {"solid": "-", "dash": ":", "dots": "."}[style],
                    color=COLOURS[colour % len(COLOURS)],
                    label=name or None,
                    linewidth=1.0 if style == "solid" else 0.7,
                    markersize=2,
                )
            if self.heatmap:
                mesh = axes.pcolormesh(*self.heatmap[:3], vmin=low, vmax=high, rasterized=True)
                figure.colorbar(mesh, label=self.heatmap.title)
            else:
                axes.set_ylim(low, high)
                axes.grid(linewidth=0.3)
            if self.polar:
                first, last = self._sector_deg
                axes.set(theta_direction=-1, theta_offset=np.radians(90 + (first + last) / 2))
                axes.set_xlim(*np.radians([first, last]))
                ticks = np.arange(*axes.get_ylim()[::-1], -10)
                unit = self.y_title.partition("(")[2].rstrip(")")
                texts = [f"{tick:g}\n{unit}" if tick == high else f"{tick:g}" for tick in ticks]
                axes.set_yticks(ticks, [text.replace("-", "−") for text in texts], fontsize=6)
            else:
                axes.set(xlabel=self.x_title, ylabel=self.y_title)
                axes.margins(x=0)
            if self.shaded:
                axes.axvspan(*self.shaded, color=COLOURS[2], alpha=0.15, linewidth=0)
            if names := [line.name for line in self.lines if line.name]:
                columns = max(1, min(6, 56 // (max(map(len, names)) + 6)))
                figure.legend(
                    loc="outside upper center",
                    ncols=columns,
                    frameon=False,
                    fontsize=7,
                    handlelength=1.2,
                    columnspacing=1,
                )
            figure.savefig(path, dpi=300, bbox_inches="tight")
