"""Show which way round the elements lie, by moving an antenna in a known direction.

A move by the direction sine u multiplies the field at position p by exp(j k u.p), wherever the
antennas stood before. So a move to the right must tilt the field along +x, and a lift along +y.
"""

from typing import NamedTuple

import numpy as np

from hil.rf.surface import SurfaceModel

PATTERNS = 96  # for each board at each position: the tilt then stands 20 dB above chance
_PADDING = 8  # of the spectrum in which a tilt is sought
_CHANCE = 12.0  # power of that spectrum's peak over its mean; noise reaches it once in 1,000
_LEAST_RAD = 0.5  # phase across the part, below which a tilt could be an echo's doing
_STRAIGHT = 1.5  # least ratio of the tilt along the move to that across it
_ROUGHLY_STRAIGHT = 0.5  # the same, down to which a few rows or an unsteady hand may be the cause


class AntennaMove(NamedTuple):
    axis: int  # x or y
    action: str  # for a simulated operator
    request: str


# Each is from the first position, so that a resumed run may ask again.
_MOVES = (
    AntennaMove(
        0,
        "shift right",
        "Face the front of the surface. Put the receiving antenna to the right of where it first "
        "stood, by about a fifth of its distance from the surface, and aim it at the surface.",
    ),
    AntennaMove(
        1,
        "shift up",
        "Put the receiving antenna above where it first stood, by about a fifth of its distance "
        "from the surface, and aim it at the surface.",
    ),
)
PUT_BACK = "Put the receiving antenna back where it first stood.", "shift back"

# For each axis that an antenna moved along: the (G,) field then, times the first one's conjugate.
Changes = dict[int, np.ndarray]


def moves_for(model: SurfaceModel) -> list[AntennaMove]:
    """A board that switches whole columns has no order from top to bottom."""
    lines = model.group_of.reshape(model.shape)
    return [move for move in _MOVES if np.ptp(lines, axis=1 - move.axis).any()]


def change_of(field: np.ndarray, reflections: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(G,) from the (K,) values that (K, G) random reflections gave after a move."""
    return (values - values.mean()) @ reflections.conj() * field.conj()


def agreement(change: np.ndarray, axis: int, roughly: bool = False) -> float:
    """How far a (rows, columns) change is one tilt along the axis; 0 if it is not.

    `roughly` gives it the benefit of the doubt: it is 0 only for a tilt in another direction.
    """
    spectrum = abs(np.fft.fft2(change[::-1], [_PADDING * side for side in change.shape])) ** 2
    peak = np.unravel_index(spectrum.argmax(), spectrum.shape)
    counts = np.array(change.shape[::-1])
    steps_rad = 2 * np.pi * ((np.divide(peak, spectrum.shape)[::-1] + 0.5) % 1 - 0.5) * (counts > 1)
    along, across = steps_rad[axis], abs(steps_rad[1 - axis])
    strength = spectrum.max() / (spectrum.mean() + 1e-300)
    if roughly:
        return float(strength) if along > _ROUGHLY_STRAIGHT * across else 0.0
    # A few lines cannot stand as far above their own mean.
    seen = strength > min(_CHANCE, change.size / 2) and along * counts[axis] > _LEAST_RAD
    return float(strength) if seen and along > _STRAIGHT * across else 0.0
