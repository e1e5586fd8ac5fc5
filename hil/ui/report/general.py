"""The sections of any run's report. A long run is thinned, so that the page stays small."""

import html
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from typing import Any

import numpy as np
import plotly.graph_objects as go

from hil.campaign.store.runfile import Run
from hil.files.jsontext import to_json
from hil.rf.drift import REFERENCE
from hil.ui.report import plots
from hil.ui.report.curves import Sweeps, drift
from hil.ui.report.levels import Levels, spread
from hil.ui.report.page import Picture, Section, Table
from hil.ui.verdicts import Verdict, counted, typed_name, with_standing

_MAX_MARKERS = 4000
_MAX_TRACES = 24
_MAX_EVENTS = 200
_MAX_STILLS = 4
_BREAKS = ("fault", "pause", "resume")
_MAX_NOTES, _NOTE_CHARACTERS = 50, 200
_JOBS_NOTES = ("beam", "beam_calibrate")  # jobs whose own sections draw their notes


def overview(run: Run, verdict: Verdict | None) -> Section:
    if verdict is None:
        held = len(run.held_point) if "held_point" in run.names else 0
        verdict = Verdict(
            f"The run measured nothing, and held {counted(held, 'pattern')}.",
            next=f"To take the record elsewhere: hil export {typed_name(run)} run.npz (or .mat)",
        )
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
    if note := run.header.get("note"):
        facts["Note"] = note
    if "held_point" in run.names:
        facts["Patterns held"] = f"{len(run.held_point):,}"
    return Section("Summary", facts=facts, verdict=with_standing(run, verdict))


def measurements(run: Run, after_job: bool) -> list[Section]:
    """A section for each reading. `after_job` if a job's own figures stand above them."""
    if not len(run):
        return []
    sweeps, cameras = (
        Sweeps(run),
        [n for n, role in run.header["roles"].items() if role == "camera"],
    )
    stills = [name for name in run.image_names if name.rpartition("-")[0] in cameras]
    pictures = [Picture(run.image(stills[i]), stills[i]) for i in spread(len(stills), _MAX_STILLS)]
    first, *others = [
        _reading(run, Levels.of(run, field), sweeps, after_job) for field in run.schema.readings
    ]
    return [replace(first, pictures=pictures), *others]


def _reading(run: Run, levels: Levels, sweeps: Sweeps, after_job: bool) -> Section:
    field, is_reference = levels.field, run.tag == REFERENCE
    rows = np.arange(len(run)) if is_reference.all() else np.flatnonzero(~is_reference)
    best, worst = rows[levels.values[rows].argmax()], rows[levels.values[rows].argmin()]
    figures = [*sweeps.figures(levels), _levels(run, levels)]
    for surface in run.schema.surfaces:
        name = f" of {surface.of}" if len(run.models) > 1 else ""
        title = f"Strongest pattern{name}, from the front"
        pattern = run[surface.name][best]
        figures.append(plots.pattern_map(title, pattern, run.models[surface.of].state_count))
    text = "Each point is shown as it was read."
    if field.dimensions:
        text = "A point's level is its mean power over the trace, noise included."
        figures += [_traces(run, levels, best)] if field.shape[0] > 1 else []
        if field.shape[0] > 1 and after_job:
            text += " The job's own figures are worked out otherwise, so they may differ."
    if is_reference.any() and not is_reference.all():
        text += " The figures leave the references out."
    if is_reference.sum() > 1:
        if figure := drift(run, levels):
            figures.append(figure)
        else:
            text += (
                " Drift is not shown, because the reference was never measured again at the same "
                "position. To see it, end the list of positions with its first."
            )
    facts = {
        "Strongest": f"{levels.text(levels.values[best])}, point {best}",
        "Median": levels.text(float(np.median(levels.values[rows]))),
        "Weakest": f"{levels.text(levels.values[worst])}, point {worst}",
    }
    several = len(run.schema.readings) > 1
    title = f"Measurements: {field.of}" if several else "Measurements"
    found = (
        f"The strongest of {counted(len(rows), 'point')}{f' of {field.of}' * several} reads "
        f"{levels.text(levels.values[best])}, against a median of {facts['Median']}. "
        f"It is {sweeps.describe(best)}."
    )
    next_step = f"To take the data elsewhere: hil export {typed_name(run)} run.npz (or .mat, .csv)"
    if len(sweeps.moved) == 1 and field.dimensions:
        next_step = f"For each beam's figures: hil characterise {typed_name(run)} --out figures"
    return Section(title, text, facts, figures, verdict=Verdict(found, next=next_step))


def _levels(run: Run, levels: Levels) -> go.Figure:
    level = levels.values
    thinned = "" if len(run) <= _MAX_MARKERS else f" ({_MAX_MARKERS:,} of them, and the extremes)"
    figure = plots.figure(f"Level of each point{thinned}", "Point", levels.axis_title)
    shown = np.union1d(spread(len(run), _MAX_MARKERS), [level.argmin(), level.argmax()])
    for tag in dict.fromkeys(run.tag[shown]):
        rows = shown[run.tag[shown] == tag]
        figure.add_scatter(
            x=rows, y=level[rows], mode="markers", marker_size=4, name=html.escape(tag)
        )
    if breaks := [event for event in run.events if event["kind"] in _BREAKS]:
        breaks = [breaks[index] for index in spread(len(breaks), _MAX_EVENTS)]
        figure.add_scatter(
            x=[event["point"] for event in breaks],
            y=[level.min()] * len(breaks),
            hovertext=[html.escape(event["text"]) for event in breaks],
            mode="markers",
            marker={"symbol": "line-ns-open", "size": 14, "color": "#d1242f"},
            name="fault or break",
        )
    return figure


def _traces(run: Run, levels: Levels, best: int) -> go.Figure:
    rows = [row for row in spread(len(run), _MAX_TRACES) if row != best]
    rows = [row for row in rows if run.tag[row] != REFERENCE]
    figure = plots.figure(f"The strongest trace and {len(rows)} others", "", levels.axis_title)
    for row in (*rows, best):
        line = (
            {"width": 2.5, "color": "#1f6feb"} if row == best else {"width": 1, "color": "#b6bfc9"}
        )
        x_title, x, y = levels.trace(run, row)
        figure.add_scatter(x=x, y=y, mode="lines", line=line, name=f"point {row}", showlegend=False)
    return figure.update_xaxes(title=x_title)


def _settings(settings: dict[str, Any]) -> str:
    shown = {k: f"{v:.10g}" if isinstance(v, float) else v for k, v in settings.items()}
    return ", ".join(f"{key} = {value}" for key, value in shown.items() if value is not None)


def _events(events: list[dict[str, Any]]) -> list[Table]:
    rows = [(e["point"], f"{e['time_s']:.1f}", e["kind"], e["text"]) for e in events[:_MAX_EVENTS]]
    caption = "Events" if len(rows) == len(events) else f"First {len(rows)} of {len(events)} events"
    return [Table(("Point", "Time (s)", "Kind", "What happened"), rows, caption)] if rows else []


def _notes(run: Run) -> list[Table]:
    """What a script or another program wrote down."""
    tables = []
    for kind, all_of_them in run.file.get("about/notes", {}).items():
        texts = (to_json(note).decode() for note in islice(run.notes(kind), _MAX_NOTES))
        rows = [[text[:_NOTE_CHARACTERS] + "…" * (len(text) > _NOTE_CHARACTERS)] for text in texts]
        some = f": the first {len(rows)} of {len(all_of_them):,}" * (len(rows) < len(all_of_them))
        tables.append(Table([f'Notes of the kind "{kind}"{some}'], rows))
    return [] if run.job in _JOBS_NOTES else tables


def bench(run: Run) -> Section:
    rows = [
        (
            name,
            device["identity"].replace(",", ", ").replace("  ", " "),
            _settings(device["settings"]),
        )
        for name, device in run.header["devices"].items()
    ]
    listings = {"Bench file": run.bench_text, "Campaign file": run.campaign_text}
    table = Table(("Device", "Identity", "Settings as read back"), rows)
    tables = [*_events(run.events), *_notes(run), table]
    return Section(
        "Record and bench", tables=tables, listings={k: v for k, v in listings.items() if v}
    )
