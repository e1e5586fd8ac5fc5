"""The neighbour term: what an element reflects when those beside it are in other states.

A table of states is measured with the whole surface in one state. To first order, mutual coupling
adds products of two elements' reflections, and those that vanish on a uniform surface are

    G'_m = G_m + k_x mean_n (G_n - G_m)^2 + k_y mean_n (G_n - G_m)^2,

with each mean over the two neighbours n along that axis. With two states, that is a constant times
the share of the neighbours that are in the other state.
"""

from dataclasses import dataclass

import numpy as np

_REACH = 1.5  # pitches, beyond which two elements are not neighbours


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Arrays end in the axis of the M elements, or control lines."""

    beside: np.ndarray  # (4, M) left, right, below and above; an element's own number where none
    terms: np.ndarray  # (4, M) half of that side's k; 0 where there is no neighbour
    colour: np.ndarray  # (M,) as on a chessboard, so that no two of one colour interact

    @classmethod
    def of(
        cls, positions_m: np.ndarray, pitch_m: tuple[float, float], terms: tuple[complex, complex]
    ) -> "Neighbours":
        own = np.arange(len(positions_m))
        beside, colour = np.tile(own, (4, 1)), np.zeros(len(own), int)
        for axis in (0, 1):
            along, across = positions_m[:, axis], positions_m[:, 1 - axis]
            track = _ranks(across, pitch_m[1 - axis])
            order = np.lexsort((along, track))
            near = (np.diff(track[order]) == 0) & (np.diff(along[order]) < _REACH * pitch_m[axis])
            low, high = order[:-1][near], order[1:][near]
            beside[2 * axis, high], beside[2 * axis + 1, low] = low, high
            colour += track
        halves = np.repeat(terms, 2)[:, None] / 2
        return cls(beside, (halves * (beside != own)).astype(np.complex64), colour % 2 == 1)

    def between_lines(self, line_of: np.ndarray) -> "Neighbours":
        """For elements that switch in control lines, within which they are always alike."""
        first = np.unique(line_of, return_index=True)[1]
        apart = line_of[self.beside] != line_of
        return Neighbours(self.beside, self.terms * apart, self.colour[first][line_of])

    def of_lines(self, line_of: np.ndarray) -> "Neighbours":
        """The same for control lines, each of which is as its first element is."""
        lines, first = np.unique(line_of, return_index=True)
        beside = line_of[self.beside[:, first]]
        return Neighbours(beside, self.terms[:, first] * (beside != lines), self.colour[first])

    def added(self, reflections: np.ndarray, axis: int = -1) -> np.ndarray:
        """What the term adds to reflections whose elements lie along the last `axis` or -2."""
        terms, total = self.terms if axis == -1 else self.terms[..., None], 0
        for before in (0, 2):
            square = reflections.take(self.beside[before + 1], axis) - reflections
            square *= square
            total += terms[before] * square.take(self.beside[before], axis)
            total += terms[before + 1] * square
        return np.asarray(total)

    def table(self, paths: np.ndarray, states: np.ndarray, now: np.ndarray) -> np.ndarray:
        """(..., M, S) part of the sum of path * `added` that hangs on each element's own state,
        for (..., M, S) `states`, while its neighbours keep their (..., M) reflections `now`."""
        sides = [
            (terms * (paths + paths.take(beside, axis=-1)))[..., None]
            * (states - now.take(beside, axis=-1)[..., None]) ** 2
            for beside, terms in zip(self.beside, self.terms, strict=True)
        ]
        return sides[0] + sides[1] + sides[2] + sides[3]


def _ranks(along_m: np.ndarray, pitch_m: float) -> np.ndarray:
    """The number of each coordinate's row or column, which tiles may hold a little out of line."""
    rising = np.sort(along_m)
    return np.searchsorted(rising[1:][np.diff(rising) > pitch_m / 2], along_m, side="right")
