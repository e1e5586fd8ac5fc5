"""Decibels, both ways. A number gives a number, and an array an array."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

FLOOR_DB = -300.0  # stands for nothing at all, which JSON and plots cannot hold as -inf
LEVEL_UNITS = {"1": "dB", "sqrt(mW)": "dBm", "full scale": "dBFS"}  # by the amplitude's unit


def power_db(power: ArrayLike) -> Any:
    return 10 * np.log10(np.maximum(power, 10 ** (FLOOR_DB / 10), dtype=float))


def amplitude_db(amplitude: ArrayLike) -> Any:
    """Of real or complex amplitudes."""
    return 20 * np.log10(np.maximum(np.abs(amplitude), 10 ** (FLOOR_DB / 20), dtype=float))


def power_of(level_db: Any) -> Any:
    return 10 ** (level_db / 10)


def amplitude_of(level_db: Any) -> Any:
    return 10 ** (level_db / 20)
