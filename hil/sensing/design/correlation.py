"""The sensing paper's column correlations (equation 6), and gradient descent on the patterns.

A slope with respect to a complex array is d/d(real) + j d/d(imaginary), which points uphill.
"""

import itertools
from collections.abc import Callable

import numpy as np

from hil.rf.propagation import phasors
from hil.rf.surface import SurfaceModel

STEPS = 60
FIRST_STEP_RAD = 0.5
MOMENTUM = 0.7

# From the correlations to the slope of what is minimised with respect to each of them.
Weigh = Callable[[np.ndarray], np.ndarray]


def sub_regions(grid: tuple[int, int, int]) -> list[np.ndarray]:
    """The flat voxel indices of the whole region, then those of each of its L = 8 octants."""
    index = np.arange(np.prod(grid)).reshape(grid)
    halves = [(slice(0, n // 2), slice(n // 2, n)) for n in grid]
    return [index.ravel(), *(index[part].ravel() for part in itertools.product(*halves))]


class Correlations:
    """`rms` is the correlation between different voxels of each part, as a root mean square.

    The paper's c is that over sqrt(N² - N), for a part of N voxels. Without the factor, one
    predictor serves every grid.
    """

    def __init__(self, composite: np.ndarray, parts: list[np.ndarray]) -> None:
        """`composite` is (K, voxels): each voxel's echo under each pattern."""
        self._parts, self._norms = parts, np.linalg.norm(composite, axis=0) + 1e-30
        self._unit = composite / self._norms
        # The K x K product has the same Frobenius norm as the far larger N x N one.
        self._grams = [self._unit[:, part] @ self._unit[:, part].conj().T for part in parts]
        sizes = np.array([len(part) for part in parts])
        self._pairs = np.maximum(sizes**2 - sizes, 1)
        squares = np.array([np.vdot(gram, gram).real for gram in self._grams]) - sizes
        self.rms = np.sqrt(np.maximum(squares / self._pairs, 1e-12))

    def slope(self, weights: np.ndarray) -> np.ndarray:
        """Of `weights @ rms`, with respect to the composite channel."""
        slope, scales = np.zeros_like(self._unit), 2 * weights / self.rms / self._pairs
        for part, gram, scale in zip(self._parts, self._grams, scales.tolist(), strict=True):
            slope[:, part] += scale * gram @ self._unit[:, part]
        along = np.sum(self._unit.conj() * slope, axis=0).real
        return (slope - along * self._unit) / self._norms


def descend(
    phases: np.ndarray,
    channels: list[np.ndarray],
    parts: list[np.ndarray],
    weigh: Weigh = np.ones_like,
    steps: int = STEPS,
) -> np.ndarray:
    """Improve (K, M) free phases, for a (voxels, M) channel at each frequency."""
    velocity = np.zeros_like(phases)
    for step in range(steps):
        reflection, slope = phasors(phases), np.zeros_like(phases)
        for channel in channels:
            correlations = Correlations(reflection @ channel.T, parts)
            uphill = correlations.slope(weigh(correlations.rms))
            slope += (uphill.conj() @ channel * reflection).imag
        velocity = MOMENTUM * velocity + slope / (slope.std() + 1e-30)
        phases = phases - FIRST_STEP_RAD * (1 - MOMENTUM) * (1 - step / steps) * velocity
    return phases


def nearest_patterns(model: SurfaceModel, wanted: np.ndarray, frequency_hz: float) -> np.ndarray:
    """The patterns that the board can take whose reflections best follow (K, M) wanted ones."""
    states = model.state_reflections(frequency_hz)[..., 0].astype(np.complex64)
    return model.best_patterns((wanted[..., None].conj() * states).real)
