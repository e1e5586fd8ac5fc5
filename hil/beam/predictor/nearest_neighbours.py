"""The chance that each beam is the best for a box, from four opinions.

A curve around the mapped place needs only a few samples. Samples that were mapped to the same
place know which beams really win there. Samples with a similar box, and samples at the same spot
of the image, know what no smooth mapping can, such as a mirror lobe. Held-out samples decide how
much each opinion counts.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

_PRIOR_WINS = 0.7  # wins granted to every beam, so that one never seen to win is not ruled out
_SHARPNESS = 40  # a beam with 98% of the best power gets half of the best one's vote
_VOTES = 4  # beams that one sweep votes for
_TRIAL_ROWS = 3000
_DENSE = 10_000  # samples, among which neighbours that are only nearly the nearest will do
_NEIGHBOURS = (1.0, 0.6, 0.6)  # asked for each opinion, times the root of the samples' number
_FIRST_TRUST = np.array([0.8, 0.1, 0.05, 0.05])
_FIRST_TRUST_WORTH = 6.0  # samples


def ballots(beams: np.ndarray, powers: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """(N, V) beams that each sample votes for, its own first, and their shares of its vote."""
    if powers is None:
        return beams[:, None], np.ones((len(beams), 1), np.float32)
    heard = np.nan_to_num(powers)
    top = np.argpartition(-heard, min(_VOTES, heard.shape[1]) - 1, axis=1)[:, :_VOTES]
    strongest = np.take_along_axis(heard, top, axis=1)
    shares = (strongest / np.maximum(strongest.max(axis=1, keepdims=True), 1e-37)) ** _SHARPNESS
    shares = np.column_stack([np.full(len(beams), 0.3), shares])
    shares /= shares.sum(axis=1, keepdims=True)
    return np.column_stack([beams, top]), shares.astype(np.float32)


def points_of(places: np.ndarray, scaled: np.ndarray, features: np.ndarray) -> np.ndarray:
    """(N, 10): the mapped place in units of its scatter, the scaled features, and cx and cy."""
    return np.column_stack([places, scaled, features[:, :2]])


def _spaces(points: np.ndarray) -> tuple[np.ndarray, ...]:
    return np.column_stack([points[:, :2], 0.15 * points[:, 2:8]]), points[:, 2:8], points[:, 8:]


def _curve(points: np.ndarray, grid: np.ndarray) -> np.ndarray:
    across, up = ((points[:, n, None] - grid[:, n]).astype(np.float32) for n in range(2))
    curve = 1 / (5 + across * across + up * up)
    curve *= curve * curve
    return curve / curve.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class NeighbourVote:
    points: np.ndarray  # of the samples
    beams: np.ndarray  # (N, V)
    shares: np.ndarray  # (N, V)
    grid: np.ndarray  # (beams, 2) the beams' places, in units of the scatter
    trust: np.ndarray  # in each opinion

    @cached_property
    def _trees(self) -> list[KDTree]:
        return [KDTree(space) for space in _spaces(self.points)]

    @cached_property
    def _favour(self) -> np.ndarray:
        """How much more often each beam wins than the curve expects: real beams are unequal."""
        some = slice(None, None, len(self.points) // _TRIAL_ROWS + 1)
        won = np.bincount(self.beams[some].ravel(), self.shares[some].ravel(), len(self.grid))
        return (won + _PRIOR_WINS) / (
            _curve(self.points[some], self.grid).sum(axis=0) + _PRIOR_WINS
        )

    def opinions(self, points: np.ndarray) -> list[np.ndarray]:
        """Each is (N, beams)."""
        curve, count = _curve(points, self.grid) * self._favour, len(self.points)
        found = [curve / curve.sum(axis=1, keepdims=True)]
        for tree, space, share in zip(self._trees, _spaces(points), _NEIGHBOURS, strict=True):
            asked = int(np.clip(share * np.sqrt(count), min(2, count), 64 * share))
            distance, near = tree.query(space, list(range(1, asked + 1)), eps=count // _DENSE)
            weight = np.exp(-1.5 * (distance / (distance[:, -1:] + 1e-9)) ** 2)
            weight /= weight.sum(axis=1, keepdims=True)
            cells = np.arange(len(points))[:, None, None] * len(self.grid) + self.beams[near]
            votes = weight[..., None] * self.shares[near]
            found.append(np.bincount(cells.ravel(), votes.ravel(), curve.size).reshape(curve.shape))
        return found

    def chances(self, points: np.ndarray) -> np.ndarray:
        return np.tensordot(self.trust, self.opinions(points), 1)


def fit_votes(
    points: np.ndarray, beams: np.ndarray, shares: np.ndarray, grid: np.ndarray, folds: np.ndarray
) -> NeighbourVote:
    """With the trust that gives held-out samples the best Brier score."""
    gram = _FIRST_TRUST_WORTH * np.eye(len(_FIRST_TRUST))
    hits = _FIRST_TRUST_WORTH * _FIRST_TRUST
    for fold in np.unique(folds):
        kept, held = folds != fold, np.flatnonzero(folds == fold)[:: len(folds) // _TRIAL_ROWS + 1]
        others = NeighbourVote(points[kept], beams[kept], shares[kept], grid, _FIRST_TRUST)
        opinions = np.array(others.opinions(points[held]))
        hits = hits + opinions[:, np.arange(len(held)), beams[held, 0]].sum(axis=1)
        gram += np.tensordot(opinions, opinions, ((1, 2), (1, 2)))
    trust = _FIRST_TRUST
    for _ in range(200):  # a multiplicative step keeps every trust above zero
        trust = trust * hits / (gram @ trust)
    return NeighbourVote(points, beams, shares, grid, trust / trust.sum())
