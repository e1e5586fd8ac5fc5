"""Which voxel a wideband echo belongs to.

An echo marks a surface, and a surface often only grazes the voxel that it lies in: the object's
bulk is in the next one. Reporting both would coat every object in a layer that is not there.
"""

import numpy as np

from hil.rf.voxels import lattice

REACH = 1.001  # voxels, from an echo to the centre of the voxel that takes it
NEARNESS = 0.05  # of probability for each voxel of distance, so that an even choice stays put


def credit_echoes(echoing: np.ndarray, sure: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """The `sure` voxels, and for each echo with none of them in reach, the likeliest in reach.

    `echoing` is on a grid as fine as the other two, or finer.
    """
    grid = np.array(sure.shape)
    echoes = (np.argwhere(echoing) + 0.5) * grid / echoing.shape
    steps = lattice(*[(-1, 0, 1)] * 3)
    near = np.clip(echoes.astype(int)[:, None] + steps, 0, grid - 1)
    distance = np.linalg.norm(near + 0.5 - echoes[:, None], axis=2)
    voxels = np.ravel_multi_index(near.T, grid).T
    liking = probability.ravel()[voxels] - NEARNESS * distance + 2 * sure.ravel()[voxels]
    best = np.where(distance < REACH, liking, -np.inf).argmax(axis=1, keepdims=True)
    visible = sure.copy()
    visible.flat[np.take_along_axis(voxels, best, axis=1)] = True
    return visible
