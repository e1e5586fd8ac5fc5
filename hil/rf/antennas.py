"""Antenna patterns."""

import numpy as np
from numpy.typing import ArrayLike


def horn(elements_m: np.ndarray, antenna_m: ArrayLike, gain_db: float) -> np.ndarray:
    """(M,) amplitude gain towards each element, of a horn that is aimed at their middle."""
    rays = elements_m - np.asarray(antenna_m, float)
    axis = rays.mean(axis=0)
    cosine = rays @ axis / np.linalg.norm(rays, axis=1) / np.linalg.norm(axis)
    return horn_pattern(cosine, gain_db)


def horn_pattern(cosine: np.ndarray, gain_db: float) -> np.ndarray:
    """Amplitude gain. The power is G cos^(G/2 - 1) of the angle off axis, which integrates to 1."""
    gain = 10 ** (gain_db / 10)
    return np.sqrt(gain * np.maximum(cosine, 0.0) ** max(gain / 2 - 1, 0.0))
