"""The chance that each beam is the best for a box, from three opinions.

A curve around the mapped place needs only a few samples. Samples that were mapped to the same
place know which beams really win there. Samples nearby in the image know what no smooth mapping
can, such as a mirror lobe. Held-out samples decide how much each opinion counts.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

_DOUBT = 0.7  # wins granted to every beam, so that one never seen to win is not ruled out
_SHARPNESS = 40  # a beam with 98% of the best power gets half of the best one's vote
_VOTES = 4  # beams that one sweep votes for
_TRIAL_ROWS = 3000


def ballots(beams: np.ndarray, powers: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """(N, V) beams that each sample votes for, and their shares of its vote."""
    if powers is None:
        return beams[:, None], np.ones((len(beams), 1), np.float32)
    heard = np.nan_to_num(powers)
    top = np.argpartition(-heard, min(_VOTES, heard.shape[1]) - 1, axis=1)[:, :_VOTES]
    strongest = np.take_along_axis(heard, top, axis=1)
    shares = (strongest / np.maximum(strongest.max(axis=1, keepdims=True), 1e-37)) ** _SHARPNESS
    shares = np.column_stack([np.full(len(beams), 0.3), shares])
    shares /= shares.sum(axis=1, keepdims=True)
    return np.column_stack([beams, top]), shares.astype(np.float32)


@dataclass(frozen=True)
class Votes:
    places: np.ndarray  # (N, 2) where each sample was mapped to, in units of the scatter
    scaled: np.ndarray  # (N, 6) its features
    beams: np.ndarray  # (N, V)
    shares: np.ndarray  # (N, V)
    trust: np.ndarray  # (3,) in the opinions

    @cached_property
    def _trees(self) -> list[KDTree]:
        return [KDTree(points) for points in _spaces(self.places, self.scaled)]

    def _favour(self, grid: np.ndarray) -> np.ndarray:
        """How much more often each beam wins than the curve expects: real beams are unequal."""
        some = slice(None, None, len(self.places) // _TRIAL_ROWS + 1)
        won = np.bincount(self.beams[some].ravel(), self.shares[some].ravel(), len(grid))
        return (won + _DOUBT) / (_curve(self.places[some], grid).sum(axis=0) + _DOUBT)

    def opinions(
        self, places: np.ndarray, scaled: np.ndarray, grid: np.ndarray
    ) -> list[np.ndarray]:
        """Each is (N, beams). `grid` is the beams' places, in units of the scatter too."""
        curve = _curve(places, grid) * self._favour(grid)
        found = [curve / curve.sum(axis=1, keepdims=True)]
        root = np.sqrt(len(self.places))
        for tree, points, reach in zip(
            self._trees, _spaces(places, scaled), (1.0, 0.6), strict=True
        ):
            count = int(np.clip(reach * root, min(2, len(self.places)), 100))
            distance, near = tree.query(points, list(range(1, count + 1)))
            weight = np.exp(-((distance / (distance[:, -1:] + 1e-9)) ** 2) * 1.5)
            weight /= weight.sum(axis=1, keepdims=True)
            cells = np.arange(len(points))[:, None, None] * len(grid) + self.beams[near]
            votes = weight[..., None] * self.shares[near]
            found.append(np.bincount(cells.ravel(), votes.ravel(), curve.size).reshape(curve.shape))
        return found

    def chances(self, places: np.ndarray, scaled: np.ndarray, grid: np.ndarray) -> np.ndarray:
        return np.tensordot(self.trust, self.opinions(places, scaled, grid), 1)


def _curve(places: np.ndarray, grid: np.ndarray) -> np.ndarray:
    squares = sum((places[:, axis, None] - grid[:, axis]) ** 2 for axis in range(2))
    curve = (1 + squares / 5) ** -3
    return curve / curve.sum(axis=1, keepdims=True)


def _spaces(places: np.ndarray, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.column_stack([places, 0.15 * scaled]), scaled


def fit_votes(untrusted: Votes, folds: np.ndarray, grid: np.ndarray) -> Votes:
    """The trust that makes held-out samples' own beams most likely."""
    likelihoods = []
    for fold in np.unique(folds):
        others = Votes(*(v[folds != fold] for v in _per_sample(untrusted)), untrusted.trust)
        held = np.flatnonzero(folds == fold)[:: len(folds) // _TRIAL_ROWS + 1]
        opinions = np.array(others.opinions(untrusted.places[held], untrusted.scaled[held], grid))
        likelihoods.append(opinions[:, np.arange(len(held)), untrusted.beams[held, 0]])
    each, trust = np.concatenate(likelihoods, axis=1) + 1e-12, untrusted.trust
    for _ in range(50):
        credit = trust[:, None] * each
        trust = (credit / credit.sum(axis=0)).sum(axis=1) + np.array([6, 1, 1])
        trust /= trust.sum()
    return Votes(*_per_sample(untrusted), trust)


def _per_sample(votes: Votes) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    return votes.places, votes.scaled, votes.beams, votes.shares
