"""Measurements from a run file, or from another program's .npz or .mat."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hil.campaign.store.runfile import Run, open_run
from hil.errors import InputError
from hil.files.arrays import read_arrays
from hil.rf.scattering import Layout
from hil.rf.voxels import Region, triple
from hil.sensing.cable_delay import estimate_delay
from hil.sensing.measurement import CERTAINTIES, Measurement
from hil.sensing.passes import PATTERN, Passes

SETUP = "setup"
ARRAY_SUFFIXES = (".npz", ".mat", ".npy")  # anything else is taken for a run
GUESSES = ("the strongest", "nothing, since the empty")  # how a version 1 run says that it guessed
OPTIONAL = ("angle_deg", "delay_doubt")
KEYS = (
    "frequencies",
    "response",
    "reflection",
    "elements",
    "tx",
    "rx",
    "roi_center",
    "roi_size",
    "grid",
)


def read_measurement(path: Path | str) -> Measurement:
    """From a run file, or an .npz or .mat of arrays."""
    return read_with_choices(Path(path))[0]


def read_with_choices(
    path: Path, cable_delay_s: float | None = None
) -> tuple[Measurement, dict[str, str]]:
    """Also the `method` and `model` that a run's campaign chose. Other files choose nothing."""
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        with open_run(path) as run:
            measurement, setup = run_measurement(run, cable_delay_s)[0], run.summaries[SETUP]
            return measurement, {name: setup[name] for name in ("method", "model")}
    if cable_delay_s is not None:
        raise InputError(f"{path} has had its cable delay removed. Only a run file takes another.")
    arrays = read_arrays(path)
    try:
        return from_arrays(arrays), {}
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def run_measurement(run: Run, cable_delay_s: float | None = None) -> tuple[Measurement, np.ndarray]:
    """Of the patterns that have been measured both without and with the object; and those."""
    if run.job != "sense":
        raise InputError(f"{run.path}: this is a {run.job} run. Sensing needs a [sense] campaign.")
    setup = run.summaries.get(SETUP, {})
    count = setup.get("pass_points", len(run))
    rows = count + np.flatnonzero(run.tag[count:] == PATTERN)
    if not len(rows):
        raise InputError(f"{run.path}: the object has not been measured yet. Run hil resume.")
    traces = run.response[:count], run.response[count:]
    passes = Passes(
        run.model,
        run.frequencies,
        run.states[:count],
        run.tag[:count],
        *traces,
        setup.get("angles_deg"),
    )
    layout = Layout(
        run.model.positions_m, np.array(setup["tx"]), np.array(setup["rx"]), region_of(setup)
    )
    delay_s, certainty = setup["cable_delay_s"], setup.get("cable_delay_is", "known")
    if cable_delay_s is not None:
        delay_s, certainty = cable_delay_s, "known"
    elif "cable_delay_is" not in setup and setup["cable_delay_from"].startswith(GUESSES):
        delay_s, _, certainty = estimate_delay(passes, layout)
    measurement = passes.measurement(layout, delay_s, certainty)
    return measurement, run.states[rows[: len(measurement.response)]]


def region_of(described: Mapping[str, Any]) -> Region:
    center_m, size_m = triple(described["roi_center"]), triple(described["roi_size"])
    return Region(center_m, size_m, (1, 1, 1)).with_grid(described["grid"])


def from_arrays(arrays: dict[str, np.ndarray]) -> Measurement:
    """Accepts what MATLAB makes of the documented shapes: columns, doubles, no trailing ones."""
    if missing := [key for key in KEYS if key not in arrays]:
        raise InputError(f"{', '.join(missing)} is missing. A measurement holds {', '.join(KEYS)}.")
    for key in (*KEYS, *filter(arrays.__contains__, OPTIONAL)):
        if not arrays[key].size or not np.isfinite(arrays[key]).all():
            raise InputError(f"{key} is empty, or holds NaN or infinity.")
        if key not in ("response", "reflection") and np.iscomplex(arrays[key]).any():
            raise InputError(f"{key} must be real.")
    if not np.iscomplexobj(arrays["response"]) and arrays["response"].any():
        raise InputError("response is real. Sensing needs complex values, with their phase.")
    frequencies_hz = arrays["frequencies"].real.astype(float).ravel()
    if frequencies_hz.min() < 1e6:
        raise InputError(f"frequencies are in hertz, and {frequencies_hz.min():g} is too low.")
    elements_m = np.array(_oriented("elements", arrays["elements"].real, "M", 3), float)
    response = np.array(
        _oriented("response", arrays["response"], "K", len(frequencies_hz)), complex
    )
    reflection = _reflection(
        arrays["reflection"], len(response), len(elements_m), len(frequencies_hz)
    )
    tx_m, rx_m, center_m = (_vector(key, arrays[key], (3,)) for key in ("tx", "rx", "roi_center"))
    size_m, grid = (_vector(key, arrays[key], (1, 3)) for key in ("roi_size", "grid"))
    if size_m.min() <= 0:
        raise InputError(f"roi_size must be above zero, not {size_m.tolist()}.")
    if grid.min() < 1 or grid.max() > 1e6 or (grid != np.round(grid)).any():
        raise InputError(f"grid holds whole numbers of voxels, not {grid.tolist()}.")
    region = region_of({"roi_center": center_m, "roi_size": size_m, "grid": grid})
    layout, angle_deg = Layout(elements_m, tx_m, rx_m, region), None
    if "angle_deg" in arrays:
        angle_deg = arrays["angle_deg"].real.astype(float).ravel()
        if len(angle_deg) != len(response):
            raise InputError(
                f"angle_deg holds {len(angle_deg)} angles, and needs one for each of the "
                f"{len(response)} rows of response."
            )
    doubt = int(np.clip(np.real(arrays.get("delay_doubt", 0)), 0, len(CERTAINTIES) - 1).max())
    return Measurement(layout, frequencies_hz, reflection, response, angle_deg, CERTAINTIES[doubt])


def _vector(key: str, array: np.ndarray, sizes: tuple[int, ...]) -> np.ndarray:
    if array.size not in sizes:
        raise InputError(f"{key} holds three numbers, for x, y and z, not {array.size}.")
    return array.real.astype(float).ravel()


def _oriented(key: str, array: np.ndarray, rows: str, columns: int) -> np.ndarray:
    """As (rows, columns), turned if only that fits."""
    if array.ndim < 2 and columns == 1:
        return array.reshape(-1, 1)
    if array.ndim == 2 and columns in array.shape:
        return array if array.shape[1] == columns else array.T
    raise InputError(f"{key} should have shape ({rows}, {columns}), not {array.shape}.")


def _reflection(array: np.ndarray, patterns: int, elements: int, frequencies: int) -> np.ndarray:
    if array.shape in ((patterns, elements), (patterns, elements, 1)):
        return np.array(array.reshape(patterns, elements), np.complex64, order="C")
    if array.shape == (patterns, elements, frequencies):
        # Stored a frequency at a time, as the wideband solver reads it.
        return np.array(array.transpose(2, 0, 1), np.complex64, order="C").transpose(1, 2, 0)
    raise InputError(
        f"reflection has shape {array.shape}. With {patterns} rows of response, {elements} "
        f"elements and {frequencies} frequencies it should be ({patterns}, {elements}) or "
        f"({patterns}, {elements}, {frequencies})."
    )
