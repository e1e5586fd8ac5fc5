"""The sections of any run's report. A long run is thinned, so that the page stays small."""

import html
from collections import Counter
from datetime import timedelta
from typing import Any

import numpy as np
import plotly.graph_objects as go

from hil.campaign.store.runfile import Run
from hil.exchange.points import blocks
from hil.rf.drift import REFERENCE
from hil.ui.report import plots
from hil.ui.report.page import Picture, Section, Table

_MAX_MARKERS = 4000
_MAX_TRACES = 24
_MAX_TRACE_VALUES = 1000
_MAX_EVENTS = 200
_MAX_STILLS = 4
_BREAKS = ("fault", "pause", "resume")


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, 1e-30))


def _spread(count: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, min(count, most)).astype(int))


def overview(run: Run) -> Section:
    events, total, stand_in = run.events, run.header["total"], run.header["stand_in"]
    facts = {
        "Job": run.job,
        "Status": run.status,
        "Points": f"{len(run):,}"
        + (f" of {total:,}" if total and run.status != "finished" else ""),
        "Faults": str(Counter(event["kind"] for event in events)["fault"]),
        "Data": f"from a {stand_in['kind']}" if stand_in else "from the bench's devices",
    }
    if len(run) > 1 and (span_s := run.time_s[-1] - run.time_s[0]) > 0:
        facts["Duration"] = (
            f"{span_s:.3g} s" if span_s < 60 else str(timedelta(seconds=int(span_s)))
        )
        facts["Rate"] = f"{(len(run) - 1) / span_s:,.1f} points/s"
    rows = [(e["point"], f"{e['time_s']:.1f}", e["kind"], e["text"]) for e in events[:_MAX_EVENTS]]
    caption = "Events" if len(rows) == len(events) else f"First {len(rows)} of {len(events)} events"
    tables = [Table(("Point", "Time (s)", "Kind", "What happened"), rows, caption)] if rows else []
    return Section("Run", run.cause, facts, tables=tables)


def measurements(run: Run) -> list[Section]:
    if not len(run):
        return []
    power = [(np.abs(block) ** 2).mean(axis=1) for _, block in blocks(run.response)]
    level, unit = _decibels(np.concatenate(power)), plots.LEVEL_UNITS.get(run.header["unit"], "dB")
    best = int(level.argmax())
    title = f"Strongest pattern (point {best}), from the front"
    pattern = plots.pattern_map(title, run.states[best], run.model.state_count)
    figures = [_levels(run, level, unit), pattern]
    if run.response.shape[1] > 1:
        figures.append(_traces(run, best, unit))
    if len(np.unique(run.angle_deg)) > 1:
        figures.append(_against_angle(run, level, unit))
        figures += _pattern_against_angle(run, level, unit)
    if (run.tag == REFERENCE).sum() > 1:
        figures.append(_drift(run))
    facts = {
        "Strongest": f"{level[best]:.1f} {unit}, point {best}",
        "Median": f"{np.median(level):.1f} {unit}",
        "Weakest": f"{level.min():.1f} {unit}, point {level.argmin()}",
    }
    stills = [name for name in run.image_names if name.startswith("camera")]
    pictures = [Picture(run.image(stills[i]), stills[i]) for i in _spread(len(stills), _MAX_STILLS)]
    text = "A point's level is its mean power over the trace."
    return [Section("Measurements", text, facts, figures, pictures)]


def _levels(run: Run, level: np.ndarray, unit: str) -> go.Figure:
    thinned = "" if len(run) <= _MAX_MARKERS else f" ({_MAX_MARKERS:,} of them, and the extremes)"
    figure = plots.figure(f"Level of each point{thinned}", "Point", f"Level ({unit})")
    shown = np.union1d(_spread(len(run), _MAX_MARKERS), [level.argmin(), level.argmax()])
    for tag in dict.fromkeys(run.tag[shown]):
        rows = shown[run.tag[shown] == tag]
        figure.add_scatter(
            x=rows, y=level[rows], mode="markers", marker_size=4, name=html.escape(tag)
        )
    if breaks := [event for event in run.events if event["kind"] in _BREAKS]:
        breaks = [breaks[index] for index in _spread(len(breaks), _MAX_EVENTS)]
        figure.add_scatter(
            x=[event["point"] for event in breaks],
            y=[level.min()] * len(breaks),
            hovertext=[html.escape(event["text"]) for event in breaks],
            mode="markers",
            marker={"symbol": "line-ns-open", "size": 14, "color": "#d1242f"},
            name="fault or break",
        )
    return figure


def _traces(run: Run, best: int, unit: str) -> go.Figure:
    values = _spread(run.response.shape[1], _MAX_TRACE_VALUES)
    rate_hz = run.header["sample_rate_hz"]
    x = values / rate_hz * 1e3 if rate_hz else run.frequencies[values] / 1e9
    rows = [row for row in _spread(len(run), _MAX_TRACES) if row != best]
    x_title = "Time (ms)" if rate_hz else "Frequency (GHz)"
    figure = plots.figure(f"The strongest trace and {len(rows)} others", x_title, f"Level ({unit})")
    for row in (*rows, best):
        line = (
            {"width": 2.5, "color": "#1f6feb"} if row == best else {"width": 1, "color": "#b6bfc9"}
        )
        y = _decibels(np.abs(run.response[row][values]) ** 2)
        figure.add_scatter(x=x, y=y, mode="lines", line=line, name=f"point {row}", showlegend=False)
    return figure


def _against_angle(run: Run, level: np.ndarray, unit: str) -> go.Figure:
    angles, which = np.unique(run.angle_deg.round(2), return_inverse=True)
    figure = plots.figure("Level against turntable angle", "Angle (degrees)", f"Level ({unit})")
    for name, pick, start in (("strongest", np.maximum, -np.inf), ("weakest", np.minimum, np.inf)):
        extreme = np.full(len(angles), start)
        pick.at(extreme, which, level)
        figure.add_scatter(x=angles, y=extreme, mode="lines+markers", name=name)
    return figure


def _pattern_against_angle(run: Run, level: np.ndarray, unit: str) -> list[go.Figure]:
    """Each pattern's radiation diagram, from the first pass at each angle of a sweep."""
    rows = np.flatnonzero(run.tag == "point")
    turns = np.flatnonzero(np.abs(np.diff(run.angle_deg[rows])) > 0.01) + 1
    if run.job != "sweep" or not len(turns):
        return []
    stops = [stop for stop in np.split(rows, turns) if len(stop) >= turns[0]][:_MAX_TRACE_VALUES]
    shown = _spread(int(turns[0]), 200)
    figure = plots.figure(
        "Each pattern against turntable angle", "Angle (degrees)", "Place in the list"
    )
    by_angle = {float(run.angle_deg[stop[0]].round(2)): level[stop[shown]] for stop in stops}
    angles = sorted(by_angle)
    levels, bar = np.transpose([by_angle[a] for a in angles]), {"title": unit, "thickness": 12}
    return [figure.add_heatmap(x=angles, y=shown, z=levels, colorscale="Viridis", colorbar=bar)]


def _drift(run: Run) -> go.Figure:
    rows = np.flatnonzero(run.tag == REFERENCE)
    rows = rows[_spread(len(rows), _MAX_TRACE_VALUES)]
    traces = np.abs(run.response[rows]) if run.header["phase"] == "none" else run.response[rows]
    # Each is compared with the first one at its own angle and power.
    setting = np.nan_to_num(np.column_stack([run.angle_deg[rows].round(1), run.power_dbm[rows]]))
    _, firsts, which = np.unique(setting, axis=0, return_index=True, return_inverse=True)
    first = traces[firsts[which]]
    ratio = (traces * first.conj()).sum(axis=1) / (np.abs(first) ** 2).sum(axis=1)
    figure = plots.figure("Drift of the reference pattern", "Time (s)", "Change")
    figure.add_scatter(x=run.time_s[rows], y=_decibels(np.abs(ratio) ** 2), name="level (dB)")
    if run.header["phase"] != "none":
        figure.add_scatter(x=run.time_s[rows], y=np.angle(ratio, deg=True), name="phase (degrees)")
    return figure


def _settings(settings: dict[str, Any]) -> str:
    shown = {k: f"{v:.10g}" if isinstance(v, float) else v for k, v in settings.items()}
    return ", ".join(f"{key} = {value}" for key, value in shown.items() if value is not None)


def bench(run: Run) -> Section:
    rows = [
        (name, device["identity"], _settings(device["settings"]))
        for name, device in run.header["devices"].items()
    ]
    listings = {"Bench file": run.bench_text, "Campaign file": run.campaign_text}
    table = Table(("Device", "Identity", "Settings as read back"), rows)
    return Section("Bench", tables=[table], listings={k: v for k, v in listings.items() if v})
