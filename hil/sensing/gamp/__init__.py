"""Generalised approximate message passing: the sensing paper's Algorithm 1, and MetaSketch.

GAMP (Rangan, ISIT 2011) finds a sparse x from y = A x + noise by passing means and variances
between the measurements and the voxels. Algorithm 1 alternates it with the occlusion that x
implies.

The paper does not say how GAMP's prior, noise or gain are set. Here the prior is a spike and a
complex Gaussian, all three are learned by expectation maximisation (Vila and Schniter,
arXiv:1207.3107), and the steps are damped, since plain GAMP diverges on these matrices.
"""

from collections.abc import Callable

import numpy as np

from hil.sensing.measurement import Measurement, unit_rms
from hil.sensing.result import Sensed, thresholded

DAMPING = 0.3
GAMP_STEPS = 100
OUTER_STEPS = 10
OCCUPIED_ABOVE = 0.5  # the paper's tau_omega, here of the typical coefficient


def gamp(matrix: np.ndarray, data: np.ndarray, damping: float = DAMPING) -> np.ndarray:
    """Sparse coefficients for `data = matrix @ x`, scaled so that an occupied voxel's is near 1."""
    power, adjoint = abs(matrix) ** 2, matrix.conj().T
    real, count = power.dtype, matrix.shape[1]
    data = unit_rms(data).astype(matrix.dtype)
    share, noise = 0.05, 0.05
    slab = float(len(data) / (power.sum() * share + 1e-30))
    x, variance = np.zeros(count, matrix.dtype), np.full(count, share * slab, real)
    pull, pull_precision, best = np.zeros_like(data), np.zeros(len(data), real), (np.inf, x)
    for step in range(GAMP_STEPS):
        rate = damping if step else 1.0
        spread, missed = power @ variance, data - matrix @ x
        misfit = float(np.mean(abs(missed) ** 2))
        if not misfit < 1e3:
            break
        best = min(best, (misfit, x), key=lambda pair: pair[0])
        pull = pull + rate * ((missed + spread * pull) / (spread + noise) - pull)
        pull_precision += rate * (1 / (spread + noise) - pull_precision)
        noise = float(np.mean(abs(noise * pull) ** 2 + noise * spread / (spread + noise)))
        noise = min(max(noise, 1e-3), 1.0)
        doubt = 1 / (pull_precision @ power + 1e-6 / slab)
        said, trust = x + doubt * (adjoint @ pull), slab / (slab + doubt)
        odds = float(np.log(share / (1 - share))) - np.log1p(slab / doubt)
        on = (1 + np.tanh((odds + trust * abs(said) ** 2 / doubt) / 2)) / 2
        moment = on * (trust * doubt + abs(trust * said) ** 2)
        x = x + rate * (on * trust * said - x)
        variance += rate * (moment - abs(on * trust * said) ** 2 - variance)
        share, slab = float(np.clip(on.mean(), 1e-3, 0.3)), float(moment.sum() / (on.sum() + 1e-9))
    size = abs(best[1])
    # The gain is unknown, so the unit is the median size, weighted by each voxel's echo.
    order = np.argsort(size)
    echo = np.cumsum((size**2 * power.sum(axis=0))[order])
    return best[1] / (size[order[np.searchsorted(echo, echo[-1] / 2)]] or 1)


def occlusion_aware_gamp(
    channel: np.ndarray,
    reflection: np.ndarray,
    data: np.ndarray,
    paths: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Algorithm 1. `channel` is (voxels, M), and `paths` gives its mask for occupied voxels."""
    clear = np.ones(channel.shape, bool)
    for _ in range(OUTER_STEPS):
        coefficients = gamp(reflection @ (channel * clear).T, data) * clear.any(axis=1)
        before, clear = clear, paths(abs(coefficients) >= OCCUPIED_ABOVE)
        if np.sqrt(np.sum(clear != before)) <= 0.01 * np.sqrt(clear.size):
            break
    return coefficients


def _one_frequency(measurement: Measurement) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    reflection = measurement.reflection.reshape(len(measurement.response), -1)
    channel = measurement.layout.channel(float(measurement.frequencies_hz[0]))
    return channel, reflection.astype(np.complex64), measurement.response[:, 0]


def algorithm_1(measurement: Measurement) -> Sensed:
    paths = measurement.layout.shadows.paths
    coefficients = occlusion_aware_gamp(*_one_frequency(measurement), paths)
    return thresholded(measurement.layout.region, "gamp", coefficients, OCCUPIED_ABOVE)


def metasketch(measurement: Measurement) -> Sensed:
    """Compressed sensing that ignores occlusion."""
    channel, reflection, data = _one_frequency(measurement)
    coefficients = gamp(reflection @ channel.T, data)
    return thresholded(measurement.layout.region, "metasketch", coefficients, OCCUPIED_ABOVE)
