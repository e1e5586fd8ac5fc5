"""Fit the neighbour term of `hil.rf.neighbours` beside the sum over elements.

Given the field, the term is linear in its two constants, and given the term, the rest is affine.
The two fits alternate. They converge in a few rounds, since on random patterns a product of two
elements' states is nearly orthogonal to each state alone.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hil.rf.neighbours import Neighbours
from hil.rf.surface import SurfaceModel
from hil.tuning.calibrate import elements
from hil.tuning.calibrate.affine import Affine, AffineFit

_ROUNDS = 8
_CONVERGED = 0.97  # share of the misfit that a round leaves
_EVIDENCE = 16.0  # a constant's square over its variance, from which it is believed
_LEAST = 0.003  # smaller constants change no pattern
_BLOCK = 1024  # patterns


@dataclass(frozen=True)
class NeighbourTerm:
    """The term on one link, less its mean over random patterns, which is in the static path."""

    terms: np.ndarray  # (2,) k_x and k_y
    error: float  # standard, of each
    neighbours: Neighbours  # of the lines, for constants of 1
    field: np.ndarray  # (F, G)
    states: np.ndarray  # (F, S)
    acts_as: np.ndarray  # (G, S)
    mean: np.ndarray  # (2, F) of `parts`

    def parts(self, choices: np.ndarray) -> np.ndarray:
        """(2, K, F) for constants of 1."""
        parts = np.zeros((2, len(choices), len(self.field)), np.complex64)
        taken = self.acts_as[np.arange(len(self.acts_as)), choices].astype(np.uint8)
        for axis, after in enumerate(self.neighbours.beside[1::2]):
            pair_field = ((self.field + self.field[:, after]) / 2).T.astype(np.complex64, order="C")
            for rows in (slice(at, at + _BLOCK) for at in range(0, len(choices), _BLOCK)):
                own, other = taken[rows], taken[rows][:, after]
                low, high = np.minimum(own, other), np.maximum(own, other)
                for s, t in combinations(range(self.states.shape[1]), 2):
                    unlike = ((low == s) & (high == t)).astype(np.float32)
                    total = (unlike @ pair_field.view(np.float32)).view(np.complex64)
                    parts[axis, rows] += total * (self.states[:, s] - self.states[:, t]) ** 2
        return parts - self.mean[:, None]

    def predict(self, choices: np.ndarray) -> np.ndarray | float:
        return np.tensordot(self.terms, self.parts(choices), 1) if self.terms.any() else 0.0

    def differs_from(self, terms: tuple[complex, complex] | None) -> bool:
        apart = abs(self.terms - np.array(terms or (0, 0))).max()
        return bool(apart > max(np.sqrt(_EVIDENCE) * self.error, _LEAST))


def fit_neighbours(
    fit: AffineFit,
    link: Affine,
    model: SurfaceModel,
    drawn: np.ndarray,
    broken: np.ndarray | None = None,
    expected: np.ndarray | None = None,
) -> tuple[Affine, NeighbourTerm]:
    """`model` has the elements where they really are, and `drawn` (F, S) is from its profile.

    `broken` (G, S) is the state that each line takes. Such lines show no field of their own, so
    theirs is the (F, G) `expected` one.
    """
    neighbours = Neighbours.of(model.positions_m, model.pitch_m, (1, 1)).of_lines(model.group_of)
    working = np.tile(np.arange(model.state_count), (len(neighbours.colour), 1))
    acts_as = working if broken is None else broken
    terms, misfit = np.zeros(2, complex), np.inf
    for step in range(_ROUNDS):
        states = elements.typical_states(link.contributions, drawn)
        field = elements.field_of(link.contributions, states)
        if expected is not None:
            field = np.where((acts_as == working).all(axis=1), field, expected)
        term = NeighbourTerm(terms, 0, neighbours, field, states, acts_as, np.zeros((2, 1), "c8"))
        parts = term.parts(fit.choices)
        mean = parts.mean(axis=1)
        parts -= mean[:, None]
        change, error, power = _regress(fit, link.predict(fit.choices), parts, terms)
        terms, before, misfit = terms + change, misfit, power
        term = NeighbourTerm(terms, error, neighbours, field, states, acts_as, mean)
        if not step and not term.differs_from(None):
            return link, NeighbourTerm(0 * terms, error, neighbours, field, states, acts_as, mean)
        link = fit.again(link, np.tensordot(terms, parts, 1).astype(np.complex64))
        if misfit > _CONVERGED * before:
            break
    return link, term


def _regress(
    fit: AffineFit, predicted: np.ndarray, parts: np.ndarray, terms: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """The change in the constants that best explains what is left, its error, and that power."""
    predicted = predicted + np.tensordot(terms, parts, 1).astype(np.complex64)
    slopes = np.concatenate([parts, 1j * parts])
    if fit.coherent:
        left = fit.values - predicted
    else:
        left = fit.values - abs(predicted)
        slopes = (slopes * np.exp(-1j * np.angle(predicted))).real
    slopes = slopes.reshape(4, -1)
    normal = (slopes.conj() @ slopes.T).real.astype(float) * fit.spare
    inverse = np.linalg.pinv(normal, 1e-6)
    change = inverse @ (slopes.conj() @ left.ravel()).real
    power = float(np.mean(abs(left) ** 2, dtype=float))
    # Near frequencies share their misfit, so all count as one.
    error = np.sqrt(power * left.shape[1] * inverse.diagonal().max() / fit.spare)
    return change[:2] + 1j * change[2:], float(error), power
