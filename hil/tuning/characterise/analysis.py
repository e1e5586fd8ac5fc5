"""From a scan to the figures of every beam."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hil.campaign.store.runfile import Run, open_run
from hil.errors import InputError
from hil.files.arrays import SUFFIXES as ARRAY_SUFFIXES
from hil.rf.decibels import amplitude_db
from hil.rf.propagation import LIGHT_M_S
from hil.tuning.characterise.beams import BeamCut, Figures
from hil.tuning.characterise.from_run import Predictor, scan_of_run
from hil.tuning.characterise.from_table import scan_of_arrays, scan_of_table
from hil.tuning.characterise.gate import Gate, find_gate, obstacle
from hil.tuning.characterise.scan import Scan, ScanAxis
from hil.tuning.characterise.states import plate_is_seen, reflections

_MOST_FREQUENCIES = 41  # on which bandwidth and squint are worked out
_RESOLVED_CELLS = 4  # of delay, within which a gate cannot part an echo from the surface's path
_STOPS_IN_LOBE = 2  # within half power, under which a lobe's figures are guesses


@dataclass(frozen=True)
class Characterisation:
    scan: Scan  # gated, and less the empty room
    column: int  # of the frequency that the cuts are for
    gate: Gate | None
    cuts: list[list[BeamCut | None]]  # by beam and axis
    predicted: Scan | None  # at the level of the measurement
    beams: list[dict[str, Any]]
    states: tuple[np.ndarray, np.ndarray, np.ndarray] | None  # codes, frequencies, reflections
    notes: list[str]
    stand_in: str | None = None  # a simulation or replay that gave the data

    @property
    def levels_db(self) -> np.ndarray:
        """(stops, beams)."""
        return np.asarray(amplitude_db(self.scan.values[..., self.column]))

    def summary(self) -> dict[str, Any]:
        return _rounded(
            {
                "frequency_hz": self.scan.frequencies_hz[self.column],
                "axes": [axis.name for axis in self.scan.axes],
                "stops": len(self.scan.stops),
                "level_unit": self.scan.level_unit,
                "gate_ns": self.gate and [1e9 * delay_s for delay_s in self.gate.span_s],
                "beams": self.beams,
                "notes": self.notes,
            }
        )


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    if isinstance(value, float | np.floating):
        return round(float(value), 4) + 0.0 if math.isfinite(value) else None
    return value


def column_of(frequencies_hz: np.ndarray, frequency_hz: float | None) -> int:
    """The nearest to a frequency, or to the middle."""
    if not np.isfinite(frequencies_hz).all():
        return 0
    low_hz, high_hz = frequencies_hz.min(), frequencies_hz.max()
    frequency_hz = frequency_hz or (low_hz + high_hz) / 2
    if not 0.99 * low_hz <= frequency_hz <= 1.01 * high_hz:
        raise InputError(
            f"{frequency_hz / 1e9:g} GHz is not measured: the traces run from {low_hz / 1e9:g} to "
            f"{high_hz / 1e9:g} GHz."
        )
    return int(abs(frequencies_hz - frequency_hz).argmin())


def gated(
    scan: Scan, frequency_hz: float | None, wanted: bool | None
) -> tuple[Scan, Gate | None, str | None]:
    """`wanted` is None to gate where the sweep allows. Also gives the gate, or what prevents it."""
    why_not = obstacle(
        scan.frequencies_hz, scan.coherent, column_of(scan.frequencies_hz, frequency_hz)
    )
    if wanted and why_not:
        raise InputError(f"The traces cannot be gated: {why_not}.")
    if why_not or wanted is False:
        return scan, None, why_not or "gating is off"
    gate = find_gate(scan)
    return gate.apply(scan), gate, None


def analyse(
    scan: Scan,
    frequency_hz: float | None = None,
    gate: bool | None = None,
    predictor: Predictor | None = None,
) -> Characterisation:
    """The figures of each beam at a frequency, by default the middle of the sweep.

    Args:
        gate: Whether to gate in time. By default it does where the sweep allows.
        predictor: Gives the model's cuts and the plate's, for some frequencies.
    """
    notes = list(scan.notes)
    column = column_of(scan.frequencies_hz, frequency_hz)
    frequency_hz = scan.frequencies_hz[column]
    if not plate_is_seen(scan, column):
        notes.append("The plate reads like the empty room, so nothing is given against it.")
        scan = replace(scan, plate=None, states=None)
    raw = scan.less_nothing()
    scan, found, why_not = gated(raw, frequency_hz, gate)
    if found:
        notes.append(
            f"An echo whose path is within {_RESOLVED_CELLS * found.cell_s * LIGHT_M_S:.2g} m "
            "of the surface's may stay in the figures. A wider sweep parts them."
        )
        if found.near:
            notes.append(
                "An arrival close to the surface's has another pattern, so it was subtracted as an "
                "echo. If it is part of your surface, switch the gate off."
            )
    else:
        notes.append(f"Echoes stay in the figures and are not in their uncertainties: {why_not}.")
    states = None
    if raw.states:
        if isinstance(mirrored := reflections(raw, column), str):
            notes.append(f"The states are not given: {mirrored}.")
        else:
            states = raw.states[1], raw.frequencies_hz, mirrored
    column = column_of(scan.frequencies_hz, frequency_hz)
    step = len(scan.frequencies_hz) // _MOST_FREQUENCIES + 1
    few = np.arange(column % step, len(scan.frequencies_hz), step)
    scan, column = scan.at(few), column // step
    rival = found.rival().apply(raw).at(few) if found else None
    predicted = _predicted(scan, column, predictor)
    cuts = [
        [BeamCut.of(scan, beam, axis, column) for axis in range(len(scan.axes))]
        for beam in range(len(scan.names))
    ]
    beams = [_beam(scan, beam, column, own, rival, predicted) for beam, own in enumerate(cuts)]
    _compare(beams, scan, column, predicted)
    notes += _cautions(beams, cuts, scan.axes)
    return Characterisation(scan, column, found, cuts, predicted, beams, states, notes)


def _predicted(scan: Scan, column: int, predictor: Predictor | None) -> Scan | None:
    if predictor is None or not np.isfinite(scan.frequencies_hz).all():
        return None
    values, plate = predictor(scan.frequencies_hz)
    peaks = [np.fmax.reduce(abs(each[..., column])) for each in (scan.values, values)]
    if not (peaks[1] > 0).all():  # an antenna is behind the surface throughout
        return None
    scale = np.nanmedian(peaks[0] / peaks[1])
    plate_or_none = None if scan.plate is None else scale * plate
    return replace(scan, values=scale * values, plate=plate_or_none, coherent=True, nothing=None)


def _beam(
    scan: Scan,
    beam: int,
    column: int,
    cuts: list[BeamCut | None],
    rival: Scan | None,
    predicted: Scan | None,
) -> dict[str, Any]:
    """The first axis's figures stand at the top, and the second's under its name."""
    along: list[dict[str, Any]] = []
    for axis, cut in enumerate(cuts):
        along.append({})
        if cut:
            other = BeamCut.of(rival, beam, axis, column) if rival else None
            figures, errors = cut.measured(other, len(scan.names))
            model = predicted and BeamCut.of(predicted, beam, axis, column)
            expected = model.figures(model.main_lobe()) if model else None
            along[-1] = figures | {"uncertainty": errors, "predicted": expected}
    if not along or not along[0]:
        along[:1] = [_strongest(scan, beam, column)]
    second = {scan.axes[1].name: along[1]} if len(along) > 1 and along[1] else {}
    if second and "uncertainty" in along[0]:  # the top lies between the stops of both axes
        missed_db = along[1]["peak_db"] - np.nanmax(amplitude_db(scan.values[:, beam, column]))
        along[0]["peak_db"] += max(missed_db, 0)
    return {"beam": beam, "name": scan.names[beam], **along[0], **second}


def _strongest(scan: Scan, beam: int, column: int) -> Figures:
    """Where the stops are too few for a cut."""
    levels_db = amplitude_db(scan.values[:, beam, column])
    stop = int(np.nan_to_num(levels_db, nan=-np.inf).argmax())
    figures = {"peak_db": levels_db[stop]}
    if scan.plate is not None:
        figures["gain_over_plate_db"] = levels_db[stop] - amplitude_db(scan.plate[stop, column])
    return figures


def _compare(beams: list[dict[str, Any]], scan: Scan, column: int, predicted: Scan | None) -> None:
    """Add the figures that set a beam against the strongest one, and against the plate's peak."""
    for each, source in ((beams, scan), ([b.get("predicted") for b in beams], predicted)):
        if source is None or not (known := [figures for figures in each if figures]):
            continue
        best = max(known, key=lambda figures: np.nan_to_num(figures["peak_db"], nan=-np.inf))
        tops_db = {"scan_loss_db": best["peak_db"]}
        if source.plate is not None:
            tops_db["below_plate_peak_db"] = np.nanmax(amplitude_db(source.plate[:, column]))
            if cut := BeamCut.of_plate(source, 0, column):
                tops_db["below_plate_peak_db"] = cut.figures(cut.main_lobe())["peak_db"]
        for figures in known:
            figures |= {key: top_db - figures["peak_db"] for key, top_db in tops_db.items()}
            if errors := figures.get("uncertainty"):
                best_db = best.get("uncertainty", errors)["peak_db"]
                errors |= dict.fromkeys(tops_db, math.hypot(errors["peak_db"], best_db))


def _cautions(
    beams: list[dict[str, Any]], cuts: list[list[BeamCut | None]], axes: list[ScanAxis]
) -> list[str]:
    found: dict[str, list[str]] = {}
    for beam, own in zip(beams, cuts, strict=True):
        for along, cut in zip(
            [beam, *(beam.get(axis.name) for axis in axes[1:])], own, strict=False
        ):
            if not (along and cut):
                continue
            keys = ("peak", "beamwidth", "pointing_error")
            peak, width, error = (along[f"{key}_{cut.unit}"] for key in keys)
            sparse = (
                width > 0 and (abs(cut.cut.positions - peak) <= width / 2).sum() < _STOPS_IN_LOBE
            )
            twinned = math.isfinite(peak + cut.main_lobe()[1])
            for caution, holds in {
                "No lobe stands out from the noise in": math.isnan(peak),
                "The scan ends within the main lobe of": math.isnan(width) and not math.isnan(peak),
                "The stops are too far apart for the main lobe of": sparse,
                "The strongest lobe is not the one aimed at in": abs(error) > width,
                "A mirror lobe is the strongest, and is left out of the side lobes, in": twinned,
            }.items():
                if holds and beam["name"] not in found.setdefault(caution, []):
                    found[caution].append(beam["name"])
    return [
        f"{caution} {'; '.join(names[:6])}{f' and {len(names) - 6} more' * (len(names) > 6)}."
        for caution, names in found.items()
    ]


def characterise_run(
    run: Run, frequency_hz: float | None = None, gate: bool | None = None, **choices: Any
) -> Characterisation:
    """As its campaign asked, unless told otherwise. `choices` are those of `scan_of_run`."""
    settings = run.header["settings"]
    scan, predictor = scan_of_run(run, **choices)
    if run.status in ("stopped", "failed"):
        scan = replace(scan, notes=["The run did not finish, so lobes may be missing."])
    gate = settings.get("gate") if gate is None else gate
    found = analyse(scan, frequency_hz or settings.get("frequency"), gate, predictor)
    return replace(found, stand_in=(run.header["stand_in"] or {}).get("kind"))


def characterise_file(
    source: str | os.PathLike[str],
    frequency_hz: float | None = None,
    gate: bool | None = None,
    *,
    array: str | None = None,
    dimensions: list[str] | None = None,
    **choices: Any,
) -> Characterisation:
    """Analyse a run file, a text table, or one array of a .npz or .mat file.

    Args:
        frequency_hz: Of the cuts. By default the campaign's, or the middle of the sweep.
        gate: Whether to gate in time. By default it does where the sweep allows.
        array: The name of the measurements in an array file.
        dimensions: What each of that array's axes is, as `scan_of_arrays` describes.
        choices: For a run file: `reading`, `plate_pass` and `nothing_pass`.
    """
    path, choices = Path(source), {k: v for k, v in choices.items() if v is not None}
    is_arrays, is_run = (
        path.suffix.lower() in ARRAY_SUFFIXES,
        path.suffix.lower() in (".h5", ".hdf5", ".journal"),
    )
    if is_arrays != bool(array) or is_arrays != bool(dimensions):
        raise InputError(
            f"{path}: --array and --dimensions go together, with an .npz or .mat file."
        )
    if is_run:
        with open_run(path) as run:
            return characterise_run(run, frequency_hz, gate, **choices)
    if choices:
        raise InputError(f"{path}: {min(choices)} is for a run file.")
    scan = scan_of_arrays(path, array, dimensions) if array and dimensions else scan_of_table(path)
    return analyse(scan, frequency_hz, gate)
