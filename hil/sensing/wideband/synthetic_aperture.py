"""Many close views of a turning object as one aperture: inverse synthetic aperture imaging.

The views' complex back-projections are added in the object's frame, which resolves about a quarter
of a wavelength. Only a grid that fine can show it, and only close views leave no fringes.
"""

import numpy as np

from hil.rf.propagation import LIGHT_M_S
from hil.rf.voxels import turn_about_y
from hil.sensing.measurement import Measurement
from hil.sensing.result import Sensed, thresholded
from hil.sensing.wideband.projector import Mixer, Projector

WIDEST_GAP_DEG = 20.0  # between neighbouring views
VISIBLE_ABOVE = 0.6  # of the peak amplitude; chosen on the Institut Fresnel's cylinders
WIDEST_VOXEL = 1 / 3  # wavelengths, along x and z


def is_one_aperture(measurement: Measurement) -> bool:
    angles_deg = np.sort(np.mod(list(measurement.views()), 360))
    voxel_m = measurement.layout.region.voxel_m[::2].max()
    fine = voxel_m * measurement.frequencies_hz.mean() / LIGHT_M_S <= WIDEST_VOXEL
    return bool(fine and np.diff(angles_deg, append=angles_deg[0] + 360).max() <= WIDEST_GAP_DEG)


def synthesise(measurement: Measurement) -> Sensed:
    layout, region = measurement.layout, measurement.layout.region
    image, scale = np.zeros(region.count, complex), abs(measurement.response).max()
    for angle_deg, view in measurement.views().items():
        seen_m = (region.centres_m - region.center_m) @ turn_about_y(angle_deg).T + region.center_m
        response = (view.response - view.response.mean(axis=0)).T / scale
        field = Mixer(view).field(response.astype(np.complex64))
        image += Projector(layout, view.frequencies_hz, seen_m).image_once(seen_m, field)[0]
    return thresholded(region, "wideband", image / (abs(image).max() or 1), VISIBLE_ABOVE)
