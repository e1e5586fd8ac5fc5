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
from hil.sensing.measurement import Measurement
from hil.sensing.passes import PATTERN, Passes

SETUP = "setup"
ARRAY_SUFFIXES = (".npz", ".mat", ".npy")  # anything else is taken for a run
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


def read_measurement(path: Path) -> Measurement:
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        with open_run(path) as run:
            return run_measurement(run)[0]
    arrays = read_arrays(path)
    try:
        return from_arrays(arrays)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_choices(path: Path) -> dict[str, str]:
    """The `method` and `model` that a run's campaign chose. Other files choose nothing."""
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return {}
    with open_run(path) as run:
        return run_choices(run)


def run_choices(run: Run) -> dict[str, str]:
    setup = run.summaries[SETUP]
    return {"method": setup["method"], "model": setup["model"]}


def run_measurement(run: Run) -> tuple[Measurement, np.ndarray]:
    """Of the patterns that have been measured both without and with the object; and those."""
    if run.job != "sense":
        raise InputError(f"{run.path}: this is a {run.job} run. Sensing needs a [sense] campaign.")
    setup = run.summaries.get(SETUP, {})
    count = setup.get("pass_points", len(run))
    rows = np.flatnonzero(run.tag[count:] == PATTERN)
    if not len(rows):
        raise InputError(f"{run.path}: the object has not been measured yet. Run hil resume.")
    patterns, traces = run.states[:count], (run.response[:count], run.response[count:])
    passes = Passes(run.model, run.frequencies, patterns, run.tag[:count], *traces)
    layout = Layout(
        run.model.positions_m, np.array(setup["tx"]), np.array(setup["rx"]), region_of(setup)
    )
    return passes.measurement(layout, setup["cable_delay_s"]), patterns[rows]


def region_of(described: Mapping[str, Any]) -> Region:
    center_m, size_m = triple(described["roi_center"]), triple(described["roi_size"])
    return Region(center_m, size_m, (1, 1, 1)).with_grid(described["grid"])


def from_arrays(arrays: dict[str, np.ndarray]) -> Measurement:
    """Accepts what MATLAB makes of the documented shapes: columns, doubles, no trailing ones."""
    if missing := [key for key in KEYS if key not in arrays]:
        raise InputError(f"{', '.join(missing)} is missing. A measurement holds {', '.join(KEYS)}.")
    for key in KEYS:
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
    return Measurement(Layout(elements_m, tx_m, rx_m, region), frequencies_hz, reflection, response)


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
