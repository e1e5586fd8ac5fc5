"""From a measurement to the visible part of the object."""

import numpy as np

from hil.errors import InputError
from hil.files.settings import suggest
from hil.sensing import baselines
from hil.sensing.limits import check_request, check_switching
from hil.sensing.measurement import Measurement
from hil.sensing.result import Check, Sensed
from hil.sensing.voxel.solver import solve_voxels
from hil.sensing.wideband.solver import image_wideband

SOLVERS = {"voxel": solve_voxels, "wideband": image_wideband}
BASELINES = {
    "gamp": baselines.algorithm_1,
    "metasketch": baselines.metasketch,
    "backprojection": baselines.backprojection,
}
ANY_BAND = ("wideband", "backprojection")
SILENT = Check(False, 0.0, "No shape: the region is empty. No pattern changes the response.")


def choose_method(method: str, frequencies_hz: np.ndarray) -> str:
    if method == "auto":
        return "wideband" if np.ptp(frequencies_hz) > 0 else "voxel"
    if method not in SOLVERS | BASELINES:
        raise InputError(f"Unknown method. {suggest(method, ['auto', *SOLVERS, *BASELINES])}")
    return method


def find_visible(measurement: Measurement, method: str = "auto", check: bool = True) -> Sensed:
    """With `check`, a fit that fails on held-out patterns gives no shape. Baselines never check."""
    layout, frequencies_hz = measurement.layout, measurement.frequencies_hz
    method = choose_method(method, frequencies_hz)
    check_request(layout, frequencies_hz, len(measurement.response), method in ANY_BAND)
    if (measurement.response == measurement.response[0]).all():
        return Sensed.nothing(layout.region, method, SILENT)
    if all(np.array_equal(row, measurement.reflection[0]) for row in measurement.reflection):
        raise InputError(
            "Every pattern has the same reflection, so there is nothing to image with."
        )
    if method in ANY_BAND:
        check_switching(layout, measurement.at_centre_frequency().reflection)
    else:
        measurement = measurement.at_centre_frequency()
    if method in BASELINES:
        return BASELINES[method](measurement)
    return SOLVERS[method](measurement, check)
