"""The paper's noise schedule, and sampling in a few steps (DDIM; Song, Meng and Ermon, 2021)."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

STEPS = 1000
# The share of the clean shape's power that is left at each step.
SIGNAL = np.cumprod(1 - np.linspace(1e-4, 0.02, STEPS)).astype(np.float32)
# A shape has tens of thousands of voxels, so its outline is settled while the noise is still high.
VISITED = (999, 850, 750, 650, 550, 400)


def add_noise(occupied: Any, noise: Any, signal: Any) -> Any:
    """The forward process, on occupancy scaled to -1..1. It takes arrays or tensors."""
    return signal**0.5 * (2 * occupied - 1) + (1 - signal) ** 0.5 * noise


def sample(denoise: Callable[[np.ndarray, int], np.ndarray], noise: np.ndarray) -> np.ndarray:
    """Turn noise into shapes. `denoise(noisy, step)` is the chance that each point is occupied."""
    noisy = noise
    for step, following in pairwise(VISITED):
        occupied = denoise(noisy, step)
        noise = (noisy - add_noise(occupied, 0, SIGNAL[step])) / np.sqrt(1 - SIGNAL[step])
        noisy = add_noise(occupied, noise, SIGNAL[following])
    return denoise(noisy, VISITED[-1])
