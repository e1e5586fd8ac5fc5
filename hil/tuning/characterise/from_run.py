"""The scan in a run: of [characterise], of a sweep, or imported."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hil.bench.readings import Reading
from hil.campaign.schema import Field
from hil.campaign.store.runfile import Run
from hil.errors import InputError
from hil.files.settings import suggest
from hil.rf.decibels import LEVEL_UNITS
from hil.tuning.characterise.prediction import AntennaRange
from hil.tuning.characterise.scan import Scan, ScanAxis, amplitudes_of, check_size

PLATE, NOTHING, UNIFORM, STATE = "plate", "nothing", "uniform", "state"  # tags
STEERED = "beam_azimuth_deg", "beam_elevation_deg"  # labels
_SAME_DEG = 0.05  # angles that were only read back count as one stop within this
_BLOCK_ROWS = 4096
Predictor = Callable[
    [np.ndarray], tuple[np.ndarray, np.ndarray]
]  # frequencies -> `AntennaRange.cuts`


def scan_of_run(
    run: Run,
    reading: str | None = None,
    plate_pass: int | None = None,
    nothing_pass: int | None = None,
) -> tuple[Scan, Predictor | None]:
    """A sweep's passes, numbered from 0, may serve as the references. Repeats are averaged."""
    field, described = _reading(run, reading)
    passes, labels = _passes(run)
    tags = np.where(run.tag == "reference", "", run.tag).astype("U12")
    for number, tag in ((plate_pass, PLATE), (nothing_pass, NOTHING)):
        if number is not None and number not in passes:
            raise InputError(f"{run.path} has passes 0 to {passes.max(initial=0)}, not {number}.")
        tags[(passes == number) & (tags == "point")] = tag
    if not len(points := np.flatnonzero(tags == "point")):
        raise InputError(f"{run.path} holds no point of a sweep.")
    axes, resting, stops, stop_of = _stops(run, points)
    surface = _surface(run)
    states = run[surface.own_name]
    beam_of, firsts = _beams(run, states, points, passes)
    frequencies_hz = described.frequencies_hz[: 1 if described.sample_rate_hz else None]
    check_size(len(stops), len(firsts), len(frequencies_hz))
    coherent = described.phase == "coherent" and not (described.scalar or described.sample_rate_hz)

    def means(rows: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
        """(count, F): of the field where phases compare, and otherwise of the power."""
        total = np.zeros((count, len(frequencies_hz)), np.complex64 if coherent else np.float32)
        for start in range(0, len(run), _BLOCK_ROWS):
            some = slice(*np.searchsorted(rows, [start, start + _BLOCK_ROWS]))
            if len(rows[some]):
                stored = run[field][start : start + _BLOCK_ROWS][rows[some] - start]
                traces = amplitudes_of(
                    described, stored if not described.scalar else stored.ravel()
                )[0]
                np.add.at(total, cells[some], traces if coherent else abs(traces) ** 2)
        counts = np.bincount(cells, minlength=count)[:, None].astype(np.float32)
        total = np.where(counts > 0, total / np.maximum(counts, 1), np.nan)
        return total if coherent else np.sqrt(total)

    def reference(tag: str) -> np.ndarray | None:
        rows = np.flatnonzero((tags == tag) & (stop_of >= 0))
        return means(rows, stop_of[rows], len(stops)) if len(rows) else None

    values = means(points, stop_of[points] * len(firsts) + beam_of, len(stops) * len(firsts))
    steered_deg = np.column_stack([_column(run, label, np.nan)[firsts] for label in STEERED])
    scan = Scan(
        axes,
        stops,
        values.reshape(len(stops), len(firsts), -1),
        frequencies_hz,
        _names(run, firsts, steered_deg, labels),
        coherent,
        described.unit
        if described.unit.startswith("dB")
        else LEVEL_UNITS.get(described.unit, "dB"),
        reference(PLATE),
        reference(NOTHING),
        reference(UNIFORM),
    )
    if len(rows := np.flatnonzero(tags == STATE)) and scan.plate is not None:
        codes = states[rows].reshape(len(rows), -1)[:, 0]
        traces = means(rows, np.arange(len(rows)), len(rows))
        scan = replace(scan, states=(int(stop_of[rows[0]]), codes, traces))
    rig = AntennaRange.of(run.header, surface.of, described.receiver, resting)
    if rig is None or not axes:
        return scan, None
    names = [axis.name for axis in axes]
    aims, mirrors = rig.aims(names, stops, steered_deg)
    patterns = np.array([states[row] for row in firsts])
    predictor = partial(rig.cuts, run.models[surface.of], patterns, names, stops)
    return replace(scan, aims=aims, mirrors=mirrors), predictor


def _column(run: Run, name: str, otherwise: object) -> np.ndarray:
    return run[name] if name in run.names else np.full(len(run), otherwise)


def _reading(run: Run, name: str | None) -> tuple[str, Reading]:
    fields = {field.of.casefold(): field for field in run.schema.readings}
    name = name or run.header["settings"].get("reading") or next(iter(fields), "")
    if (field := fields.get(name.casefold())) is None:
        raise InputError(f'{run.path} has no reading "{name}". {suggest(name, fields)}')
    about = run.schema.described[field.of]
    frequencies_hz = np.array(about["frequencies_hz"], float)
    return field.name, Reading(
        field.of,
        about["receiver"],
        about["unit"],
        frequencies_hz,
        about["sample_rate_hz"],
        about["phase"],
        about["scalar"],
    )


def _surface(run: Run) -> Field:
    name = run.header["settings"].get("surface") or ""
    fields = run.schema.surfaces
    return next((field for field in fields if field.of.casefold() == name.casefold()), fields[0])


def _passes(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Each point's pass and its prompt. A file of format 1 has them only in its events."""
    if "pass_number" in run.names:
        return run.pass_number, run.label
    passes, labels = np.zeros(len(run), int), np.full(len(run), "", object)
    for event in run.events:
        start = event["point"]
        if event["kind"] == "prompt" and start < len(run) and event["text"] != labels[start]:
            passes[start:] += start > 0
            labels[start:] = event["text"]
    return passes, labels


def _stops(
    run: Run, points: np.ndarray
) -> tuple[list[ScanAxis], dict[str, float], np.ndarray, np.ndarray]:
    """The axes that moved, where the others stood, the stops, and each row's stop or -1."""
    read = run.schema.of_role("position")
    commanded = {field.of: run[field.name] for field in run.schema.of_role("commanded")}
    axes, resting, columns, exact = [], {}, [], []
    for field in read:
        positions = commanded.get(field.of, np.round(run[field.name] / _SAME_DEG) * _SAME_DEG)
        if np.ptp(positions[points]) > 0:
            axes.append(ScanAxis(field.of or "angle", "m" if field.unit == "m" else "deg"))
            columns.append(positions)
            exact.append(run[field.name])
        elif np.isfinite(positions[points[0]]):
            resting[field.of] = float(positions[points[0]])
    if not axes:
        return axes, resting, np.zeros((1, 0)), np.zeros(len(run), int)
    everywhere, which = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
    used = np.unique(which[points])
    stop_of = np.where(np.isin(which, used), np.searchsorted(used, which), -1)
    stops = everywhere[used].astype(float)
    if len(axes) == 1:  # two axes keep to their grid, so that cuts can be taken along either
        reached = np.bincount(stop_of[points], exact[0][points]) / np.bincount(stop_of[points])
        stops = reached[:, None] if (np.diff(reached) > 0).all() else stops
    return axes, resting, stops, stop_of


def _beams(
    run: Run, states: np.ndarray, points: np.ndarray, passes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's beam, and each beam's first row. Another pass or power is another beam."""
    numbers = _column(run, "beam", -1)[points]
    if (numbers < 0).any():  # then equal patterns are one beam
        seen: dict[bytes, int] = {}
        starts = range(0, len(run), _BLOCK_ROWS)
        patterns = (pattern for start in starts for pattern in states[start : start + _BLOCK_ROWS])
        numbers = np.array([seen.setdefault(p.tobytes(), len(seen)) for p in patterns])[points]
    keys = np.column_stack([passes[points], np.nan_to_num(run.power_dbm[points]), numbers])
    _, firsts, beam_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return beam_of, points[firsts]


def beam_names(numbers: np.ndarray, steered_deg: np.ndarray) -> list[str]:
    """By the (beams, 2) angles that they were steered to, or else by their numbers."""
    tilted = np.nan_to_num(steered_deg[:, 1]).any()
    return [
        f"{azimuth:.4g}°" + f", {elevation:.4g}° up" * bool(tilted)
        if np.isfinite(azimuth)
        else f"pattern {number if number >= 0 else beam}"
        for beam, (number, (azimuth, elevation)) in enumerate(
            zip(numbers, steered_deg, strict=True)
        )
    ]


def _names(run: Run, firsts: np.ndarray, steered_deg: np.ndarray, labels: np.ndarray) -> list[str]:
    plain, names = beam_names(_column(run, "beam", -1)[firsts], steered_deg), []
    for row, name in zip(firsts, plain, strict=True):
        parts = [name]
        if len(set(labels[firsts])) > 1:
            parts.append(labels[row] or "first pass")
        if np.ptp(run.power_dbm[firsts]) > 0:
            parts.append(f"{run.power_dbm[row]:g} dBm")
        names.append(", ".join(parts))
    return names
