"""Two runs on one page: what differs between their benches, and their readings overlaid."""

import html
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import plotly.graph_objects as go

from hil.campaign.header import comparable
from hil.campaign.store.conditions import axes_of, conditions_of
from hil.campaign.store.journal import run_path
from hil.campaign.store.runfile import Run, open_run
from hil.errors import InputError
from hil.files.output import new_file
from hil.ui.report import plots
from hil.ui.report.levels import Levels, spread
from hil.ui.report.page import Section, Table, render
from hil.ui.verdicts import Verdict, with_standing

_MAX_MARKERS = 4000
_BLOCK = 1000  # points


def write_comparison(
    first: str | os.PathLike[str],
    second: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Write one page about two runs, by default FIRST-SECOND.html beside the first."""
    paths = run_path(first), run_path(second)
    path = Path(out or paths[0].with_name(f"{paths[0].stem}-{paths[1].stem}.html"))
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report's name ends in .html.")
    with open_run(first) as a, open_run(second) as b, new_file(path, overwrite) as scratch:
        overlays = _overlays(a, b)
        sections = [_differences(a, b, overlays), *(replace(s, verdict=None) for s in overlays)]
        subtitle = f"A is {a.path}. B is {b.path}."
        scratch.write_text(render("Two runs", subtitle, sections), encoding="utf-8")
    return path


def _flat(nested: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        name = f"{prefix} {key}".strip()
        flat |= _flat(value, name) if isinstance(value, Mapping) else {name: value}
    return flat


def _cell(value: Any) -> str:
    if isinstance(value, list) and len(value) > 6:
        return f"{len(value)} values, from {_cell(value[0])} to {_cell(value[-1])}"
    return "none" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


def _unlike(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    keys = [key for key in {**a, **b} if a.get(key) != b.get(key)]
    return [(key, _cell(a.get(key)), _cell(b.get(key))) for key in keys]


def _sentence(what: str, rows: list[tuple[str, str, str]]) -> str:
    if not rows:
        return f"The {what} are the same, as far as the runs record."
    more = ", and more" if len(rows) > 8 else ""
    return f"The {what} differ in: {', '.join(row[0] for row in rows[:8])}{more}."


def _differences(a: Run, b: Run, overlays: list[Section]) -> Section:
    benches = _unlike(
        *(
            _flat(comparable(run.header | {"frequencies_hz": _listed(run.frequencies)}), "")
            for run in (a, b)
        )
    )
    jobs = _unlike(*({"job": run.job} | _flat(run.header["settings"], "") for run in (a, b)))
    # Where one is simulated, or is another job, every key of that differs and hides the rest.
    if any(row[0] == "the stand-in" for row in benches):
        benches = [row for row in benches if not row[0].startswith("stand-in ")]
    jobs = jobs[:1] if a.job != b.job else jobs
    results = [_flat(run.summaries | {"pairing": {}}, "") for run in (a, b)]  # that is in `about`
    about = [
        ("Started", *(run.header["started"] for run in (a, b))),
        ("Note", *(run.header.get("note") or "none" for run in (a, b))),
        ("Points", *(f"{len(run):,}" for run in (a, b))),
    ]
    parts: dict[str, list[Any]] = {
        "What differs between the benches": benches,
        "What differs between the campaigns": jobs,
        "Results that differ": _unlike(*results) if a.job == b.job else [],
        "The runs": about,
    }
    tables = [Table(("", "A", "B"), rows, caption) for caption, rows in parts.items() if rows]
    found = [section.verdict.found for section in overlays if section.verdict]
    found += [_sentence("benches", benches), _sentence("campaigns", jobs)]
    one, other = (with_standing(run, Verdict("")) for run in (a, b))
    trust = f"Both: {one.trust}" if one.trust == other.trust else f"A: {one.trust} B: {other.trust}"
    next_step = "If the benches differ in more than you meant, put that right before you compare."
    if not benches:
        next_step = "Look for what no run records, such as a cable, an antenna or the room."
    verdict = Verdict(
        " ".join(found), trust, next_step, one.needs_attention or other.needs_attention
    )
    return Section("What differs", tables=tables, verdict=verdict)


def _listed(frequencies_hz: np.ndarray) -> list[float]:
    return frequencies_hz[np.isfinite(frequencies_hz)].tolist()


def _rows_by_request(run: Run) -> dict[tuple[Any, ...], int]:
    """Each row, by its patterns, tag, pass and position, and how often those had come before."""
    conditions = conditions_of(run, np.arange(len(run)))
    keys = [run.tag, *(np.nan_to_num(conditions[name]) for name in ("pass_number", *axes_of(run)))]
    rows, seen = {}, Counter[tuple[Any, ...]]()
    for start in range(0, len(run), _BLOCK):
        span = slice(start, start + _BLOCK)
        patterns = [[hash(p.tobytes()) for p in run[f.name][span]] for f in run.schema.surfaces]
        for row, key in enumerate(zip(*patterns, *(k[span].tolist() for k in keys), strict=True)):
            rows[(*key, seen[key])] = start + row
            seen[key] += 1
    return rows


def _overlays(a: Run, b: Run) -> list[Section]:
    if not (len(a) and len(b)):
        return []
    in_a, in_b = _rows_by_request(a), _rows_by_request(b)
    pairs = np.array([(row, in_b[key]) for key, row in in_a.items() if key in in_b], int)
    others = {field.of: field for field in b.schema.readings}
    readings = [(field, others[field.of]) for field in a.schema.readings if field.of in others]
    return [
        _overlay({"A": (a, Levels.of(a, one)), "B": (b, Levels.of(b, other))}, pairs)
        for one, other in readings or [(a.schema.readings[0], b.schema.readings[0])]
    ]


def _overlay(runs: dict[str, tuple[Run, Levels]], pairs: np.ndarray) -> Section:
    (_, a), (_, b) = runs.values()
    title = f"Measurements: {a.field.of}"
    if a.unit != b.unit:
        return Section(title, f"A is in {a.unit} and B in {b.unit}, so they are not overlaid.")
    points = plots.figure("Level of each point", "Point", a.axis_title)
    facts = {}
    for name, (_, levels) in runs.items():
        shown = np.union1d(spread(len(levels.values), _MAX_MARKERS), [levels.values.argmax()])
        points.add_scatter(
            x=shown, y=levels.values[shown], mode="markers", marker_size=4, name=name
        )
        facts[f"Strongest in {name}"] = levels.text(levels.values.max())
    figures = [points, *_traces(runs, pairs), *_against_axis(runs)]
    if not len(pairs):
        return Section(title, "The runs have no pattern and position in common.", facts, figures)
    change = b.values[pairs[:, 1]] - a.values[pairs[:, 0]]
    unit = "dB" if a.unit.startswith("dB") else a.unit
    facts["B less A, median"] = f"{np.median(change):+z.3g} {unit}"
    facts["Largest change"] = f"{change[abs(change).argmax()]:+.3g} {unit}"
    shown = spread(len(pairs), _MAX_MARKERS)
    changes = plots.figure(
        "B less A, point by point", "Point of A", html.escape(f"Change ({unit})")
    )
    changes.add_scatter(x=pairs[shown, 0], y=change[shown], mode="markers", marker_size=4)
    text = f"Points with the same pattern, position and pass in both runs: {len(pairs):,}."
    found = f"For {a.field.of}, B less A is a median {facts['B less A, median']}."
    return Section(title, text, facts, [*figures, changes], verdict=Verdict(found))


def _traces(runs: dict[str, tuple[Run, Levels]], pairs: np.ndarray) -> list[go.Figure]:
    levels = [each for _, each in runs.values()]
    rates = {
        bool(run.schema.described[each.field.of]["sample_rate_hz"]) for run, each in runs.values()
    }
    if len(rates) > 1 or min(np.prod(each.field.shape) for each in levels) < 2:
        return []
    title, rows = "The strongest trace of each", [each.values.argmax() for each in levels]
    if len(pairs):
        title = "A's strongest common point, in each run"
        rows = pairs[levels[0].values[pairs[:, 0]].argmax()]
    figure = plots.figure(title, "", levels[0].axis_title)
    for (name, (run, each)), row in zip(runs.items(), rows, strict=True):
        x_title, x, y = each.trace(run, int(row))
        figure.add_scatter(x=x, y=y, mode="lines", name=f"{name}, point {row}")
        figure.update_xaxes(title=x_title)
    return [figure]


def _against_axis(runs: dict[str, tuple[Run, Levels]]) -> list[go.Figure]:
    first, second = (axes_of(run) for run, _ in runs.values())
    figures = []
    for axis in (name for name in first if first[name] == second.get(name)):
        title = f"The strongest pattern at each {axis}"
        unit = first[axis].replace("degree", "degrees")
        figure = plots.figure(title, f"{axis} ({unit})", runs["A"][1].axis_title)
        for name, (run, levels) in runs.items():
            rows = np.flatnonzero(run.tag == "point")
            positions, which = np.unique(conditions_of(run, rows)[axis], return_inverse=True)
            best = np.full(len(positions), -np.inf)
            np.maximum.at(best, which, levels.values[rows])
            if len(positions) > 1:
                figure.add_scatter(x=positions, y=best, name=name, showlegend=True)
        figures += [figure] if figure.data else []
    return figures
