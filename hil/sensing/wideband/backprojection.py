"""Back-projection: the matched filter at each voxel's centre, as a baseline."""

import numpy as np

from hil.sensing.limits import check_switching
from hil.sensing.measurement import Measurement
from hil.sensing.result import Sensed, thresholded
from hil.sensing.turntable import fuse
from hil.sensing.wideband.projector import Mixer, Projector

BACKPROJECTION_ABOVE = 0.4  # of the peak


def backprojection(measurement: Measurement) -> Sensed:
    layout = measurement.layout
    check_switching(layout, measurement.at_centre_frequency().reflection)
    return fuse({angle: _one_view(view) for angle, view in measurement.views().items()})


def _one_view(view: Measurement) -> Sensed:
    region, mixer = view.layout.region, Mixer(view)
    projector = Projector(view.layout, view.frequencies_hz, region.centres_m)
    image = np.abs(projector.image_once(region.centres_m, mixer.field(mixer.response))[0])
    return thresholded(region, "backprojection", image / (image.max() or 1), BACKPROJECTION_ABOVE)
