"""Patterns that steer, focus or span, within a board's real states and wiring."""

import numpy as np
from numpy.typing import ArrayLike

from hil.errors import InputError
from hil.rf.propagation import direction, wave
from hil.rf.surface import SurfaceModel

FAR_M = 1e4  # stands for infinity: a wavefront from here is flat over any real surface
_BLOCK_VALUES = 200_000
_TRIAL_STATES = 16  # on which the common phase is chosen
_TRIAL_PHASES = 8
_NEIGHBOUR_ROUNDS = 4


def align(model: SurfaceModel, paths: np.ndarray, frequency_hz: float) -> np.ndarray:
    """K patterns that maximise |sum of path * reflection|, for (K, elements) complex paths.

    With few or unequal states the common phase to aim for matters, so several are compared.
    """
    if model.beams is not None:
        stored = model.reflection(model.beams.patterns, frequency_hz)[..., 0]
        return model.beams.patterns[abs(paths @ stored.T).argmax(axis=1)]
    few, codes = model.coarse(_TRIAL_STATES)
    aims = np.exp(2j * np.pi * np.arange(_TRIAL_PHASES) / _TRIAL_PHASES)
    trials = (paths[:, None] * aims[:, None]).reshape(-1, paths.shape[1])
    terms = trials[..., None] * few.state_reflections(frequency_hz)[..., 0]
    patterns = few.best_patterns(terms.real)
    if few.neighbours:
        patterns, levels = _with_neighbours(few, trials, frequency_hz, patterns)
    else:
        chosen = np.take_along_axis(terms, patterns.reshape(len(terms), -1, 1), axis=2)
        levels = abs(chosen.sum(axis=(1, 2)))
    levels = levels.reshape(len(paths), -1)
    first = (levels * (1 + 1e-9) >= levels.max(axis=1, keepdims=True)).argmax(axis=1)
    best, best_aim = patterns[first + len(aims) * np.arange(len(paths))], aims[first]
    if len(codes) == model.state_count:
        return model.patterns(best)
    return model.nearest((paths * best_aim[:, None]).conj(), frequency_hz)


def _with_neighbours(
    model: SurfaceModel, paths: np.ndarray, frequency_hz: float, patterns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Better patterns and their levels, by iterated conditional modes: the elements of each
    colour of a chessboard in turn take their best states."""
    assert model.neighbours is not None
    neighbours = model.neighbours.between_lines(model.group_of)
    states = model.state_reflections(frequency_hz)[..., 0].astype(np.complex64)
    paths, elements = paths.astype(np.complex64), np.arange(model.element_count)

    def sums(codes: np.ndarray) -> np.ndarray:
        alone = states[elements, codes]
        return (paths * (alone + neighbours.added(alone))).sum(axis=1)

    codes = patterns.reshape(len(paths), -1)
    total = sums(codes)
    for step in range(_NEIGHBOUR_ROUNDS):
        aimed = paths * np.exp(-1j * np.angle(total))[:, None]
        merit = aimed[..., None] * states + neighbours.table(aimed, states, states[elements, codes])
        held = (neighbours.colour == step % 2)[:, None] & (
            codes[..., None] == np.arange(model.state_count)
        )
        trial = model.best_patterns(merit.real + 4 * abs(merit).max() * held).reshape(codes.shape)
        better = abs(after := sums(trial)) > abs(total) * (1 + 1e-5)
        codes, total = np.where(better[:, None], trial, codes), np.where(better, after, total)
    return codes.reshape(patterns.shape), abs(total)


def focusing(
    model: SurfaceModel, frequency_hz: float, feed_m: ArrayLike, targets_m: ArrayLike
) -> np.ndarray:
    """One pattern for each of (K, 3) targets, focusing the wave from `feed_m` on it."""
    if frequency_hz < 9e3:
        raise InputError(
            f"{frequency_hz:g} Hz is no radio frequency. Give it in hertz, as in 5.5e9."
        )
    targets = np.asarray(targets_m, float).reshape(-1, 3)
    if model.beams is not None and model.beams.angles_deg is not None:
        return model.beams.patterns[_nearest_beams(model.name, model.beams.angles_deg, targets)]
    if model.beams is not None and model.element_count == 1:
        raise InputError(
            f"The profile of {model.name} does not say where its beams point. Add their azimuths "
            "to it, or list the beams' numbers in a pattern file."
        )
    model.check_band(frequency_hz)
    lit = wave(model.positions_m, feed_m, frequency_hz, 1.0)
    block = max(
        1, _BLOCK_VALUES // (_TRIAL_PHASES * lit.size * min(model.state_count, _TRIAL_STATES))
    )
    paths = (
        (lit * wave(model.positions_m, targets[at : at + block], frequency_hz, 0.0))[..., 0]
        for at in range(0, len(targets), block)
    )
    return np.concatenate([align(model, some, frequency_hz) for some in paths])


def _nearest_beams(name: str, angles_deg: np.ndarray, targets_m: np.ndarray) -> np.ndarray:
    """A board that takes an angle works out its own pattern, so it is sent the nearest angle."""
    own = direction(*angles_deg.T).reshape(-1, 3)
    cosines = targets_m / np.linalg.norm(targets_m, axis=1, keepdims=True) @ own.T
    # Each beam serves the directions up to as far from it as its nearest neighbour is.
    served = (own @ own.T - 2 * np.eye(len(own))).max(axis=1)
    nearest = cosines.argmax(axis=1)
    if (astray := cosines.max(axis=1) <= served[nearest] + 1e-9).any():
        x, y, z = targets_m[astray.argmax()]
        (left, low), (right, high) = angles_deg.min(axis=0), angles_deg.max(axis=0)
        raise InputError(
            f"{name} has no beam towards azimuth {np.degrees(np.arctan2(x, z)):.1f}, elevation "
            f"{np.degrees(np.arctan2(y, np.hypot(x, z))):.1f}. Its beams lie at azimuths of "
            f"{left:g} to {right:g} and elevations of {low:g} to {high:g} degrees."
        )
    return nearest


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
    few, codes = model.coarse(_TRIAL_STATES)
    states = few.state_reflections(frequency_hz)[..., 0].mean(axis=0)
    opposite = codes[abs(states - states[0]).argmax()]
    odd = np.bitwise_count(np.asarray(rows)[:, None] & model.group_of) & 1
    return model.patterns(odd * opposite)
