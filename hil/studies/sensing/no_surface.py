"""The sensing paper's baseline without a surface, of which it says only that 20% is hidden.

One antenna pair at one frequency would give a single number, so we let the transmitter be an array
of the same size and place as the surface. A low obstacle hides the bottom fifth of the object's
voxels, and plain GAMP solves for the rest.
"""

import numpy as np

from hil.rf.scattering import Layout
from hil.sensing.solve import find_visible
from hil.studies.sensing_setting import PAPER_HZ, measure_field

HIDDEN_SHARE = 0.2


def sense_without_surface(
    layout: Layout, occupied: np.ndarray, measurements: int, rng: np.random.Generator
) -> np.ndarray:
    """The grid of voxels that this scheme finds."""
    voxels = np.flatnonzero(occupied)
    by_height = voxels[np.argsort(layout.region.centres_m[voxels, 1], kind="stable")]
    seen = by_height[round(HIDDEN_SHARE * len(voxels)) :]
    field = (layout.channel(PAPER_HZ)[seen] * layout.shadows.paths(occupied)[seen]).sum(axis=0)
    weights = 1j ** rng.integers(4, size=(measurements, len(layout.elements_m)))
    return find_visible(measure_field(layout, field, weights, rng), "metasketch").visible
