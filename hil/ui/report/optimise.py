"""The report of an [optimise] run."""

import html
from dataclasses import replace

import numpy as np
import plotly.graph_objects as go

from hil.campaign.store.runfile import Result, Run
from hil.files.pattern_codec import Codec
from hil.rf.decibels import FLOOR_DB, power_db, power_of
from hil.ui.report.page import Section, Table
from hil.ui.report.plots import figure, pattern_map
from hil.ui.verdicts import is_level, optimisation, optimised_text, optimised_unit

_LUCKY_DB = 3.0  # by which a null's deepest reading may pass its check without comment


def sections(run: Run) -> list[Section]:
    if (result := run.result("optimise")) is None:
        return [Section("Optimisation", "No pattern is chosen yet.", verdict=optimisation(run))]
    summary, arrays = result
    unit = optimised_unit(run)
    levels_db = power_db(arrays["powers"])
    facts = {"Final check": optimised_text(summary["level_db"], unit)}
    if summary["change_db"] is not None and is_level(unit):
        facts[f"Against {summary['start']}"] = f"{summary['change_db']:+.1f} dB"
    facts[summary["start"].capitalize()] = optimised_text(summary["start_db"], unit)
    facts["Measurements"] = f"{summary['measurements']} of {run.header['settings']['budget']}"
    figures, listings = [_progress(result, unit)], {}
    for name in summary.get("surfaces", [None]):
        model, of = run.models[name] if name else run.model, f" {name}" if name else " the board"
        pattern = arrays[f"pattern_{name}" if name else "pattern"]
        figures.append(pattern_map(f"Left on{of}, from the front", pattern, model.state_count))
        (written,) = Codec(model.pattern_shape, model.state_count).to_hex(pattern[None])
        listings[f"The pattern on{of}, as a row of a pattern file"] = written
    rows = [
        [name, f"{summary['start_readings'][name]:.4g}", f"{value:.4g}", summary["units"][name]]
        for name, value in summary.get("readings", {}).items()
    ]
    tables = [Table(["Reading", "All off", "Final check", "Unit"], rows)] if len(rows) > 1 else []
    text = _story(run, result, levels_db, unit)
    found = Section("Optimisation", text, facts, figures, tables=tables, listings=listings)
    found = replace(found, verdict=optimisation(run))
    return [found, *([_kept(run, kept, unit)] if (kept := run.result("keep")) else [])]


def _shown(levels_db: np.ndarray, unit: str) -> np.ndarray:
    return levels_db if is_level(unit) else np.where(levels_db > FLOOR_DB, power_of(levels_db), 0)


def _story(run: Run, result: Result, levels_db: np.ndarray, unit: str) -> str:
    summary, settings = result.summary, run.header["settings"]
    null, band = (
        summary["goal"] == "null",
        " to ".join(f"{hz / 1e9:.6g}" for hz in summary["frequencies_hz"]),
    )
    text = f'The method was "{summary["method"]}"'
    if settings.get("null"):
        text += f", aiming to keep {', '.join(settings['null'])} {settings['depth']:g} dB below it"
    text += "."
    if summary.get("stopped_at_budget"):
        text += " It was stopped at its budget, and the best that it had measured was taken."
    if "wavefronts" in summary and not summary.get("rich_scattering"):
        text += (
            f" Wavefronts ({summary['wavefronts']}) explain {summary['explained']:.1%} of the link."
        )
    if null and levels_db.min() < levels_db[-1] - _LUCKY_DB:
        text += (
            f" The search once read {optimised_text(levels_db.min(), unit)}, where noise happened "
            "to cancel what was left. The final check repeats that pattern, so quote that."
        )
    if len(run.frequencies) > 1:
        text += (
            f" These figures hold at {band} GHz alone. Those under Measurements are means over the "
            f"whole sweep{', most of which a null does not reach' if null else ''}."
        )
    return text


def _progress(result: Result, unit: str) -> go.Figure:
    summary, arrays = result
    levels = _shown(power_db(arrays["powers"]), unit)
    scores = arrays.get("scores", -levels if summary["goal"] == "null" else levels)
    steps = np.arange(len(levels))
    best = np.maximum.accumulate(np.where(scores >= np.maximum.accumulate(scores), steps, 0))
    plot = figure("The search", "Measurement", f"Level ({html.escape(unit)})")
    if len(names := list(summary.get("readings", ()))) > 1:
        for name, each in zip(names, arrays["levels_db"].T, strict=True):
            y = _shown(each, summary["units"][name])
            plot.add_scatter(x0=1, y=y, mode="markers", marker_size=5, name=html.escape(name))
    else:
        plot.add_scatter(x0=1, y=levels, mode="markers", marker_size=5, name="measured")
    plot.add_scatter(x0=1, y=levels[best], line_shape="hv", mode="lines", name="best so far")
    ring = {"symbol": "circle-open", "size": 13, "line_width": 2}
    return plot.add_scatter(
        x=[len(levels)], y=levels[-1:], mode="markers", marker=ring, name="check"
    )


def _kept(run: Run, kept: Result, unit: str) -> Section:
    summary, arrays = kept
    facts = {
        "Median": optimised_text(summary["median_db"], unit),
        "Lowest": optimised_text(summary["lowest_db"], unit),
        "Probes": f"{summary['probes']:,}, beside {summary['readings']:,} readings",
        "New searches": str(summary["searches"]),
    }
    plot = figure("The pattern that was held", "Time (minutes)", f"Level ({html.escape(unit)})")
    levels = _shown(power_db(arrays["powers"]), unit)
    plot.add_scatter(x=run.time_s[arrays["points"]] / 60, y=levels, mode="lines")
    return Section("Keeping the link", "Each reading is from before any adjustment.", facts, [plot])
