"""Readings in a form that repeats on a still scene, whatever the receiver."""

from collections.abc import Sequence

import numpy as np

from hil.bench.readings import Reading, is_decibels
from hil.campaign.pairing.thresholds import COARSE_SHARE


def repeatable(
    reading: Reading, values: Sequence[np.ndarray] | np.ndarray, most: int | None = None
) -> np.ndarray:
    """(K, n) for K points: complex where the phase repeats, and otherwise real amplitudes.

    With `most`, only about that many values of each trace are kept, evenly spread.
    """
    traces = reading.amplitude(np.asarray(values))
    if reading.sample_rate_hz:
        return np.sqrt(power(traces, axis=1))[:, None]
    if most:
        traces = traces[:, :: max(1, traces.shape[1] // most)]
    return traces.astype(complex) if reading.phase == "coherent" else abs(traces).astype(float)


def power(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    squares = (values * values.conj()).real
    return squares.sum(axis, float) / (squares.size if axis is None else squares.shape[axis])


def freedom(traces: np.ndarray) -> int:
    """How many real numbers a trace holds."""
    return traces.shape[1] * (2 if np.iscomplexobj(traces) else 1)


def is_coarse(reading: Reading, traces: np.ndarray) -> bool:
    return bool(reading.step) or (freedom(traces) == 1 and len(np.unique(traces)) < len(traces))


def least_noise(reading: Reading, traces: np.ndarray) -> float:
    """The variance that rounding hides: coarse readings agree exactly, and prove nothing by it."""
    level = float(power(traces))
    if reading.step and is_decibels(reading.unit):
        return level * (COARSE_SHARE * reading.step) ** 2
    if is_coarse(reading, traces):
        return level * COARSE_SHARE**2
    return level * 1e-12 + 1e-300  # single precision
