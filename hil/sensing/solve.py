"""From a measurement to the visible part of the object, by a solver from `hil.solvers`.

A solver is a function of a `Measurement`. It returns a `Sensed`, or simply a grid over the region:
booleans, or strengths of which those over half the greatest are taken to be visible.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.files.plugins import find_plugin
from hil.files.settings import Place
from hil.sensing.limits import check_request
from hil.sensing.measurement import Measurement
from hil.sensing.result import SelfCheck, Sensed, thresholded

Solver = Callable[[Measurement], Sensed | np.ndarray]
VOXEL_MODEL = ("voxel", "gamp", "metasketch")  # these use one frequency and one view
SILENT = SelfCheck(False, 0.0, "No shape: the region is empty. No pattern changes the response.")


def choose_method(method: str, frequencies_hz: np.ndarray) -> str:
    if method == "auto":
        return "wideband" if np.ptp(frequencies_hz) > 0 else "voxel"
    return method


def find_solver(method: str, place: Place | None = None) -> Solver:
    """Without a `place`, a user's module is looked for in the working folder."""
    place = place or Place(Path.cwd() / "method", typed=False)
    if not callable(solver := find_plugin("solvers", method, place)):
        raise place.error("a solver is a function that takes a measurement.")
    return solver


def find_visible(
    measurement: Measurement, method: str = "auto", solver: Solver | None = None
) -> Sensed:
    """`solver` is the function that `method` names, where it has been found already."""
    layout, frequencies_hz = measurement.layout, measurement.frequencies_hz
    method = choose_method(method, frequencies_hz)
    solver, views = solver or find_solver(method), measurement.views()
    patterns = min(len(view.response) for view in views.values())
    check_request(layout, frequencies_hz, patterns, method not in VOXEL_MODEL)
    if method in VOXEL_MODEL:
        if list(views) != [0]:
            raise InputError("Turntable views need a sweep, and the wideband method.")
        measurement = measurement.at_centre_frequency()
    if (measurement.response == measurement.response[0]).all():
        return Sensed.nothing(layout.region, method, SILENT)
    if all(np.array_equal(row, measurement.reflection[0]) for row in measurement.reflection):
        raise InputError(
            "Every pattern has the same reflection, so there is nothing to image with."
        )
    answer = solver(measurement)
    if isinstance(answer, Sensed):
        return replace(answer, method=method)
    grid = np.asarray(answer)
    if grid.shape != layout.region.grid or grid.dtype.kind not in "biufc" or np.isnan(grid).any():
        raise InputError(
            f"The solver {method} must return numbers on the grid {layout.region.grid}, with no "
            f"NaN. It returned {grid.dtype} of shape {grid.shape}."
        )
    return thresholded(layout.region, method, grid / (abs(grid).max() or 1), 0.5)
