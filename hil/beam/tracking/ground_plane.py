"""Which box carried the radio, for a camera that stands far from the surface.

On level ground, the places of one azimuth lie on a line through the surface's foot, and so do their
images. The azimuth's tangent is therefore (a . p) / (b . p), for the homogeneous pixel p of the
feet. RANSAC (Fischler and Bolles, 1981) proposes a and b from pairs of sweeps on one track, and EM
refines the best. A cubic takes the tangent to the codebook's column.
"""

import numpy as np

# Tuned on the first 350 frames of the PETS 2009 clip, with seeds that are not scored.
_PROPOSALS, _BATCH, _REFINED = 24_000, 2000, 40
_PROPOSAL_SWEEPS = 120
_PAIRS, _LONGEST_LAG = 3, 3  # in a proposal, and a user's sweeps from one of a pair to the other
_UNSEEN = 0.3  # prior share of sweeps in which no box is the radio's
_FIRST_SPREAD, _MIN_SPREAD = 0.12, 0.04  # of the columns' standard deviation
_CONVINCING = 15.0  # log of the likelihood against chance, with so many proposals tried


def carriers_on_ground(
    columns: np.ndarray, users: np.ndarray, boxes: list[np.ndarray], tracks: list[np.ndarray]
) -> np.ndarray:
    """For (S,) columns in order of time, with each one's boxes: the carrier's row there, or -1."""
    chosen, counts = np.full(len(columns), -1), np.array([len(some) for some in boxes], int)
    owner, first = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
    pairs = _pairs(users, tracks, first)
    if len(pairs) < _PAIRS or columns.std() < 1:
        return chosen
    cx, cy, _, h = np.concatenate(boxes)[:, :4].T
    feet = np.column_stack([cx, cy + h / 2])
    feet = np.column_stack([np.ones(len(feet)), (feet - feet.mean(0)) / (feet.std(0) + 0.01)])
    columns = (columns - columns.mean()) / columns.std()
    # How likely each column is with no help from the camera, and each box's share of that.
    apart = (columns[:, None] - columns[:: len(columns) // 500 + 1]) / 0.3
    chance = (np.exp(-(apart**2) / 2).mean(axis=1) / 0.3 * counts)[owner]
    starts = _proposals(feet, columns[owner], chance, owner, pairs)
    fits = (_refined(start, feet, columns[owner], chance, owner) for start in starts)
    evidence, shares = max(fits, key=lambda fit: fit[0])
    if evidence >= _CONVINCING:
        sure = np.flatnonzero(_along_tracks(shares, owner, pairs) > 0.6)
        chosen[owner[sure]] = sure - first[owner[sure]]
    return chosen


def _pairs(users: np.ndarray, tracks: list[np.ndarray], first: np.ndarray) -> np.ndarray:
    """(P, 2) boxes of one track in two sweeps of one user: if one is the carrier, both are."""
    pairs = [np.zeros((0, 2), int)]
    for sweep, user in enumerate(users):
        for later in sweep + 1 + np.flatnonzero(users[sweep + 1 :] == user)[:_LONGEST_LAG]:
            pairs.append(
                np.argwhere(tracks[sweep][:, None] == tracks[later]) + first[[sweep, later]]
            )
    return np.concatenate(pairs)


def _along_tracks(shares: np.ndarray, owner: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Of two boxes that fit one sweep, the carrier is the one whose track fits its neighbours."""
    support = np.bincount(pairs.ravel(), shares[pairs[:, ::-1]].ravel(), len(shares))
    odds, unseen = shares * (_UNSEEN + support), _UNSEEN * (1 - np.bincount(owner, shares))
    return odds / (unseen + np.bincount(owner, odds))[owner]


def _ratio(weights: np.ndarray, feet: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (..., 5) weights: a, and b but for its first, which is 1. Also gives b . p."""
    depth = np.maximum(1 + weights[..., 3:] @ feet[:, 1:].T, 0.05)
    return weights[..., :3] @ feet.T / depth, depth


def _proposals(
    feet: np.ndarray, columns: np.ndarray, chance: np.ndarray, owner: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    rng, few = np.random.default_rng(0), slice(np.searchsorted(owner, _PROPOSAL_SWEEPS))
    terms = np.column_stack([feet, -columns[:, None] * feet[:, 1:]])
    drawn = pairs[rng.integers(len(pairs), size=(_PROPOSALS, _PAIRS))].reshape(_PROPOSALS, -1)
    across = terms[drawn].swapaxes(1, 2)
    gram = across @ terms[drawn] + 1e-2 * np.eye(5)
    weights = np.linalg.solve(gram, across @ columns[drawn, None])[..., 0].astype(np.float32)
    feet, columns, odds = (part[few].astype(np.float32) for part in (feet, columns, 1 / chance))
    scores, firsts = [], np.unique(owner[few], return_index=True)[1]
    for batch in np.split(weights, _PROPOSALS // _BATCH):
        misses = (_ratio(batch, feet)[0] - columns) / (2 * _FIRST_SPREAD)
        near = np.add.reduceat(np.maximum(1 - misses**2, 0) * odds, firsts, axis=1)
        scores.append(np.log(_UNSEEN + (1 - _UNSEEN) * near / _FIRST_SPREAD).sum(axis=1))
    return weights[np.argsort(-np.concatenate(scores))[:_REFINED]].astype(float)


def _refined(
    weights: np.ndarray,
    feet: np.ndarray,
    columns: np.ndarray,
    chance: np.ndarray,
    owner: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Evidence for the mapping that grows from a proposal, and each box's share of its sweep."""
    weights, spread = np.append(weights, 0.0), _FIRST_SPREAD
    for _ in range(25):
        ratio, depth = _ratio(weights[:5], feet)
        cube = np.clip(ratio, -3, 3) ** 3
        misses = columns - ratio - weights[5] * cube
        # Heavy tails, since a box that is half hidden is off by more than most.
        density = (1 + (misses / spread) ** 2 / 6) ** -3.5 / spread
        odds = (1 - _UNSEEN) * density / chance
        total = _UNSEEN + np.bincount(owner, odds)
        shares = odds / total[owner]
        spread = np.sqrt(shares @ misses**2 / max(shares.sum() - 6, 0.5) + _MIN_SPREAD**2)
        slopes = np.column_stack([feet, -ratio[:, None] * feet[:, 1:]]) / depth[:, None]
        slopes = np.column_stack([slopes * (1 + 3 * weights[5] * ratio[:, None] ** 2), cube])
        weighted = slopes.T * shares
        weights = weights + np.linalg.solve(weighted @ slopes + 0.1 * np.eye(6), weighted @ misses)
    return float(np.log(total[np.unique(owner)]).sum()), shares
