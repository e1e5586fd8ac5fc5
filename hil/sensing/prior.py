"""Where in a region an echo is likely to come from, before anything has been measured."""

import numpy as np

from hil.rf.scattering import Layout
from hil.rf.voxels import Region

# Fitted to the visible voxels of 140 training shapes that fill the paper's region.
WIDTH = 0.74  # of the object, in half-widths of the region
OPACITY = 3.6  # of the region's densest part, over the region's width
FLOOR = 0.1  # the share spread evenly, for objects that stand elsewhere
RAY_SAMPLES = 24


def echo_chances(layout: Layout, points_m: np.ndarray) -> np.ndarray:
    """Sums to 1. The object is a cloud, densest at the centre, which hides its own far side."""
    region, places = layout.region, _places(layout.region, points_m)
    along = 2 * (np.arange(RAY_SAMPLES)[:, None, None] + 0.5) / RAY_SAMPLES
    chances = _density(places)
    for end_m in (layout.elements_m.mean(axis=0), layout.rx_m):
        rays = _places(region, end_m) - places
        rays /= np.linalg.norm(rays, axis=1, keepdims=True) + 1e-30
        chances *= np.exp(-OPACITY * _density(places + along * rays).mean(axis=0))
    return ((1 - FLOOR) * chances / chances.sum() + FLOOR / len(chances)).astype(np.float32)


def _places(region: Region, points_m: np.ndarray) -> np.ndarray:
    """From -1 to 1 across the region."""
    return 2 * (points_m - region.center_m) / region.size_m


def _density(places: np.ndarray) -> np.ndarray:
    return np.exp(-np.sum((places / WIDTH) ** 2, axis=-1)) * (abs(places) <= 1).all(axis=-1)
