"""A design for few patterns over a band: beams that share out the region between them.

A random pattern hears the whole object at the surface's full resolution, which few patterns cannot
untangle. A beam hears one patch, far more loudly, and its echo's delay gives that patch's depth.
"""

import numpy as np

from hil.rf import codebooks
from hil.rf.scattering import Layout
from hil.rf.surface import SurfaceModel
from hil.sensing.prior import echo_chances

# Tuned on rough training shapes, on the paper's bench.
GRID = 24  # points a side that sample the prior
CROWDING = 1.5  # the power of the prior by which the beams gather where echoes are likely
WIDTH = 0.5  # of a beam, beside its patch
LLOYD_STEPS = 30


def beam_patterns(
    model: SurfaceModel, layout: Layout, frequency_hz: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The patches are k-means clusters of the directions to likely echoes."""
    from scipy.cluster.vq import vq

    middle_m, points_m = layout.elements_m.mean(axis=0), layout.region.with_grid(GRID).centres_m
    weights = echo_chances(layout, points_m).astype(float) ** CROWDING
    distance_m = np.linalg.norm(points_m - middle_m, axis=1)
    rays = (points_m - middle_m) / distance_m[:, None]
    aims = rays[rng.choice(len(rays), count, replace=False, p=weights / weights.sum())]

    def means(values: np.ndarray) -> np.ndarray:
        return np.bincount(patch, weights * values, count) / np.bincount(patch, weights, count)

    for _ in range(LLOYD_STEPS):
        patch, apart = vq(rays, aims)
        aims = np.column_stack([means(axis) for axis in rays.T])
    # A focus behind the object widens the beam there. It can go no farther than infinity.
    widening = WIDTH * np.sqrt(means(apart**2) / layout.elements_m.var(axis=0).sum())
    focus_m = 1 / np.maximum(means(1 / distance_m) - widening, 1 / codebooks.FAR_M)
    return codebooks.focusing(model, frequency_hz, layout.tx_m, middle_m + aims * focus_m[:, None])
