"""The charts of a characterisation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hil.rf.decibels import amplitude_db, power_db
from hil.tuning.characterise.analysis import Characterisation
from hil.tuning.characterise.beams import BeamCut
from hil.tuning.characterise.gate import Gate
from hil.tuning.characterise.scan import ScanAxis
from hil.ui.report.charts import COLOURS, Chart, Heatmap, Line

_RANGE_DB = 40.0
_MAPPED_BEAMS = 4
_PLATE = len(COLOURS) - 1  # black; the beams have the other colours


def charts(found: Characterisation) -> Iterator[Chart]:
    scan, levels_db = found.scan, found.levels_db
    level = f"Level ({scan.level_unit})"
    tops_db = [np.nanmax(levels_db)]
    if scan.plate is not None:
        tops_db.append(np.nanmax(amplitude_db(scan.plate[:, found.column])))
    top_db = 5 * np.ceil(max(tops_db) / 5)
    limits = max(top_db - _RANGE_DB, 5 * np.floor(np.nanmin(levels_db) / 5 - 0.01)), top_db
    for number, axis in enumerate(scan.axes):
        if lines := list(_cuts(found, number)):
            title = f"Cuts along {axis.name}" + ", with the model dotted" * bool(found.predicted)
            cuts = Chart(f"cuts-{number + 1}", title, _titled(axis), level, lines, limits=limits)
            yield cuts
            if axis.unit == "deg":
                solid, title = [n for n in lines if n.style == "solid"], f"Cuts along {axis.name}"
                yield replace(
                    cuts, name=f"polar-{number + 1}", title=title, lines=solid, polar=True
                )
    if len(scan.axes) == 2:
        yield from _maps(found, level, limits)
    elif scan.axes and len(scan.names) > _PLATE:
        heatmap = Heatmap(scan.stops[:, 0], np.arange(len(scan.names)), levels_db.T, level)
        yield Chart("beams", "Every beam", _titled(scan.axes[0]), "Beam", (), heatmap, limits)
    if len(scan.frequencies_hz) > 2:
        yield _band(found, level)
    if found.gate:
        yield _gate(found.gate)
    if found.states:
        yield from _states(*found.states, found.scan.frequencies_hz[found.column])


def _titled(axis: ScanAxis) -> str:
    return f"{axis.name.capitalize()} ({'°' if axis.unit == 'deg' else axis.unit})"


def shown_beams(found: Characterisation, most: int = _PLATE) -> list[int]:
    """All, or else the best at each of some evenly spread stops."""
    if (count := len(found.scan.names)) <= most:
        return list(range(count))
    levels_db = found.levels_db[np.isfinite(found.levels_db).any(axis=1)]
    stops = np.linspace(0, len(levels_db) - 1, most + 2).round().astype(int)[1:-1]
    return list(dict.fromkeys(np.nanargmax(levels_db[stops], axis=1).tolist()))


def _cuts(found: Characterisation, axis: int) -> Iterator[Line]:
    scan, column = found.scan, found.column
    for colour, beam in enumerate(shown_beams(found)):
        if cut := found.cuts[beam][axis]:
            yield Line(scan.names[beam], cut.cut.fine, cut.levels_db(), colour)
            if len(stops := cut.cut.positions) <= 100:
                yield Line("", stops, amplitude_db(cut.cut.values[:, column]), colour, "dots")
            if model := found.predicted and BeamCut.of(found.predicted, beam, axis, column):
                yield Line("", model.cut.fine, model.levels_db(), colour, "dash")
    if plate := BeamCut.of_plate(scan, axis, column):
        yield Line("plate", plate.cut.fine, plate.levels_db(), _PLATE)


def _maps(found: Characterisation, level: str, limits: tuple[float, float]) -> Iterator[Chart]:
    scan, levels_db = found.scan, found.levels_db
    (x, across), (y, up) = (np.unique(each, return_inverse=True) for each in scan.stops.T)
    maps = [(f"map-{n}", scan.names[n], levels_db[:, n]) for n in shown_beams(found, _MAPPED_BEAMS)]
    best = ("coverage", "The best beam at each place", np.fmax.reduce(levels_db, axis=1))
    for name, title, own_db in [best] * (len(scan.names) > 1) + maps:
        grid_db = np.full((len(y), len(x)), np.nan)
        grid_db[up, across] = own_db
        heatmap = Heatmap(x, y, grid_db, level)
        yield Chart(name, title, _titled(scan.axes[0]), _titled(scan.axes[1]), (), heatmap, limits)


def _band(found: Characterisation, level: str) -> Chart:
    scan, lines = found.scan, []
    for colour, beam in enumerate(shown_beams(found)):
        stop = int(np.nan_to_num(found.levels_db[:, beam], nan=-np.inf).argmax())
        own_db = amplitude_db(scan.values[stop, beam])
        lines.append(Line(scan.names[beam], scan.frequencies_hz / 1e9, own_db, colour))
    return Chart("band", "Each beam at its strongest stop", "Frequency (GHz)", level, lines)


def _gate(gate: Gate) -> Chart:
    top_db, delays_ns = power_db(gate.everything.max()), 1e9 * gate.delays_s
    near = abs(gate.delays_s - gate.delay_s) < 50 * gate.cell_s
    profiles = {"All that arrives": gate.everything, "What the surface changes": gate.changing}
    lines = [
        Line(name, delays_ns[near], power_db(profile[near]) - top_db, colour)
        for (name, profile), colour in zip(profiles.items(), (4, 0), strict=True)
    ]
    start_s, stop_s = gate.span_s
    titles = "The time gate, shaded", "Delay (ns)", "Mean power (dB)"
    return Chart("gate", *titles, lines, limits=(-70, 3), shaded=(1e9 * start_s, 1e9 * stop_s))


def _states(
    codes: np.ndarray, frequencies_hz: np.ndarray, values: np.ndarray, frequency_hz: float
) -> Iterator[Chart]:
    phases_deg = np.degrees(np.unwrap(np.angle(values)))
    quantities = {
        "gain": ("Reflection (dB)", amplitude_db(values)),
        "phase": ("Phase (°)", phases_deg),
    }
    column = int(abs(frequencies_hz - frequency_hz).argmin())
    for name, (title, each) in quantities.items():
        rows = range(0, len(codes), len(codes) // _PLATE + 1)
        lines = [
            Line(f"state {codes[n]}", frequencies_hz / 1e9, each[n], k) for k, n in enumerate(rows)
        ]
        yield Chart(
            f"state-{name}", "Each state against the plate", "Frequency (GHz)", title, lines
        )
        if len(rows) < len(codes):
            curve = np.unwrap(each[:, column], period=360) if name == "phase" else each[:, column]
            at = f"At {frequency_hz / 1e9:g} GHz"
            yield Chart(f"code-{name}", at, "Code", title, [Line("", codes, curve, 0)])
