"""The report of a [calibrate] run."""

from dataclasses import replace

import numpy as np
import plotly.graph_objects as go

from hil.campaign.store.runfile import Result, Run
from hil.rf.decibels import LEVEL_UNITS, amplitude_db
from hil.ui import verdicts
from hil.ui.report.page import COLOURS, Section, Table
from hil.ui.report.plots import figure, surface_map


def sections(run: Run) -> list[Section]:
    fit, verdict = run.result("fit"), run.result("verdict")
    fitted = [_fit(fit, LEVEL_UNITS.get(run.header["unit"], "dB"))] if fit else []
    if not (fit and verdict):
        text = f"The {'checks have' if fit else 'fit has'} yet to be made."
        return [Section("Calibration", text, verdict=verdicts.calibration(run)), *fitted]
    found = _findings(verdict, run.need_result("calibration"), fit)
    found = replace(found, verdict=verdicts.calibration(run))
    return [found, _maps(run.need_result("maps")), *fitted]


def _findings(verdict: Result, calibration: Result, fit: Result) -> Section:
    summary, bounds_s = calibration.summary, fit.summary["extra_settling_s"]
    delay_s = summary["cable_delay_s"]
    settling = "unknown" if bounds_s is None else "none"
    if bounds_s and bounds_s[1]:
        settling = f"{1e3 * bounds_s[0]:.3g} to {1e3 * bounds_s[1]:.3g} ms"
    facts = {
        "Broken elements": str(summary["broken_elements"]),
        "Cable delay": "unknown" if delay_s is None else f"{1e9 * delay_s:.2f} ns",
        "Settling beyond the driver's wait": settling,
        "Explained by wavefronts": f"{summary['explained_by_wavefronts']:.1%}",
    }
    if terms := summary.get("neighbours"):
        sizes = (f"{np.hypot(*terms[axis]):.2f}" for axis in "xy")
        facts["Neighbour term, across and up"] = " and ".join(sizes)
    rows = [[sentence] for sentence in verdict.summary["not_checked"]]
    tables = [Table(["Not checked"], rows)] if rows else []
    text = (
        "With a calibration, codebooks, [optimise], beam selection and sensing use the order, the "
        "broken elements and the states that were measured. The antennas may move. Calibrate "
        "again after a repair, or a change of profile or mounting."
    )
    return Section("Calibration", text, facts, tables=tables)


def _maps(maps: Result) -> Section:
    field, expected, broken = (maps.arrays[name] for name in ("field", "expected", "broken"))
    level_db = amplitude_db(field / abs(field).max())
    ratio = np.where(broken > 0, np.nan, field / (expected + 1e-30))
    degrees, decibels = {"title": "°"}, {"title": "dB"}
    cyclic = {"zmin": -180, "zmax": 180, "colorscale": "Phase"}
    plots = [
        surface_map("Amplitude", level_db, decibels, zmin=-20, zmax=0, colorscale="Viridis"),
        surface_map("Phase", np.angle(field, deg=True), degrees, **cyclic),
    ]
    if expected.any():
        even = {"zmid": 0, "colorscale": "RdBu_r"}
        gain_db, phase_deg = amplitude_db(ratio), np.angle(ratio, deg=True)
        plots += [
            surface_map("Amplitude against the wavefronts", gain_db, decibels, **even),
            surface_map("Phase against the wavefronts", phase_deg, degrees, **even),
        ]
    rows, columns = np.nonzero(broken)
    cross = {"symbol": "x-thin", "size": 7, "line": {"width": 2, "color": "red"}}
    for plot in plots:
        plot.add_scatter(x=columns, y=rows, mode="markers", marker=cross, showlegend=False)
        plot.update_xaxes(range=[-0.5, field.shape[1] - 0.5])
        plot.update_yaxes(range=[field.shape[0] - 0.5, -0.5], autorange=False)
    text = (
        f"What each element adds to the link at {maps.arrays['frequency_hz'] / 1e9:.6g} GHz, "
        "where the profile places it, from the front. Crosses mark broken elements."
    )
    return Section("Over the surface", text, figures=plots)


def _fit(fit: Result, unit: str) -> Section:
    summary, arrays = fit
    facts = {
        "Error on held-out patterns": f"{summary['error_db']:.1f} dB",
        "Between repeats of one": f"{summary['repeat_error_db']:.1f} dB",
        "Median error in level": f"{summary['median_level_error_db']:.2f} dB",
        "Drift removed": f"{summary['drift_db']:.2f} dB, {summary['drift_deg']:.1f}°",
    }
    measured_db, predicted_db = arrays["levels_db"]
    ends = [measured_db.min(), measured_db.max()]
    agreement = figure("Held-out patterns", f"Measured ({unit})", f"Predicted ({unit})")
    agreement.add_scatter(x=ends, y=ends, mode="lines", line={"color": COLOURS[4], "width": 1})
    agreement.add_scatter(x=measured_db, y=predicted_db, mode="markers", marker_color=COLOURS[0])
    text = (
        f"The errors are against the part of the signal that patterns change, on "
        f"{summary['held_out']} patterns that were not fitted. Where the first is well above the "
        "second, the room moved, or the elements interact beyond the neighbour term."
    )
    return Section("Fit", text, facts, [agreement.update_layout(showlegend=False), _settling(fit)])


def _settling(fit: Result) -> go.Figure:
    plot = figure("After a switch", "Time after the driver's wait (ms)", "Share of the step left")
    times_ms = 1e3 * fit.arrays["settling_s"]
    # A logarithmic axis has no place for the very first point.
    times_ms = np.maximum(times_ms, times_ms[times_ms > 0].min(initial=1.0) / 2)
    plot.add_scatter(x=times_ms, y=fit.arrays["settling_remaining"], mode="markers", marker_size=4)
    return plot.update_xaxes(type="log", dtick=1).update_yaxes(range=[-0.3, 1.3])
