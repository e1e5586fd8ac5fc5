"""Patterns that steer, focus or span, within a board's real states and wiring."""

import numpy as np
from numpy.typing import ArrayLike

from hil.errors import InputError
from hil.rf.propagation import direction, wave
from hil.rf.surface import SurfaceModel

FAR_M = 1e4  # stands for infinity: a wavefront from here is flat over any real surface
_BLOCK_VALUES = 2_000_000


def align(model: SurfaceModel, terms: np.ndarray, trials: int = 8) -> np.ndarray:
    """(K, rows, columns) patterns that maximise the magnitude of the sum of the chosen terms.

    `terms` is (K, elements, states), complex. With few or unequal states the common phase to aim
    for matters, so `trials` of them are compared.
    """
    best = np.zeros((len(terms), *model.shape), np.uint8)
    best_level = np.full(len(terms), -1.0)
    for aim in np.exp(2j * np.pi * np.arange(trials) / trials):
        patterns = model.best_patterns((terms * aim).real)
        chosen = np.take_along_axis(terms, patterns.reshape(len(terms), -1, 1), axis=2)
        level = abs(chosen.sum(axis=(1, 2)))
        better = level > best_level * (1 + 1e-9)
        best[better], best_level[better] = patterns[better], level[better]
    return best


def focusing(
    model: SurfaceModel, frequency_hz: float, feed_m: ArrayLike, targets_m: ArrayLike
) -> np.ndarray:
    """One pattern for each of (K, 3) targets, focusing the wave from `feed_m` on it."""
    if frequency_hz < 9e3:
        raise InputError(
            f"{frequency_hz:g} Hz is no radio frequency. Give it in hertz, as in 5.5e9."
        )
    targets = np.asarray(targets_m, float).reshape(-1, 3)
    lit = wave(model.positions_m, feed_m, frequency_hz, 1.0)
    lit = lit * model.state_reflections(frequency_hz)[..., 0]
    block = max(1, _BLOCK_VALUES // lit.size)
    return np.concatenate(
        [
            align(model, lit * wave(model.positions_m, targets[i : i + block], frequency_hz, 0.0))
            for i in range(0, len(targets), block)
        ]
    )


def steering(
    model: SurfaceModel,
    frequency_hz: float,
    feed_m: ArrayLike,
    azimuths_deg: ArrayLike,
    elevations_deg: ArrayLike = (0.0,),
    range_m: float = FAR_M,
) -> np.ndarray:
    """One pattern for each pair of angles, with azimuth running fastest."""
    azimuth, elevation = np.meshgrid(np.asarray(azimuths_deg), np.asarray(elevations_deg))
    return focusing(model, frequency_hz, feed_m, range_m * direction(azimuth, elevation))


def hadamard_size(model: SurfaceModel) -> int:
    return 1 << int(model.group_of.max()).bit_length()


def hadamard(model: SurfaceModel, frequency_hz: float, rows: ArrayLike) -> np.ndarray:
    """The given rows of Sylvester's matrix, in state 0 and the state that differs most from it."""
    states = model.state_reflections(frequency_hz)[..., 0].mean(axis=0)
    opposite = np.uint8(abs(states - states[0]).argmax())
    odd = np.bitwise_count(np.asarray(rows)[:, None] & model.group_of) & 1
    return (odd * opposite).reshape(-1, *model.shape)
