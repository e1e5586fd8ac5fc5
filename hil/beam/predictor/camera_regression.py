"""From one camera's boxes to places in the codebook: pinhole geometry, plus local corrections.

However a camera is turned, the sines of a direction are linear in the unit ray through its pixel.
So all but the focal length is one Bayesian linear regression, which can go on learning.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from hil.beam.kalman_update import kalman_update

ASPECT = 9 / 16  # another shape of image is absorbed by the weights
_VIEWS = (0.3, 0.7, 1.1, 1.6, 2.2, 2.9, 4.0)  # image width over focal length: 17 to 127 degrees
_REACHES = (2.0, 0.6)  # of the broad and the fine corrections, in standard deviations
_CENTRES = (64, 192)
_STRENGTHS = (0.0, 0.15, 0.5, 1.5, 5.0)  # of corrections against the scatter, tried in turn
# Prior deviations of the geometric terms, in units of the beams across one unit of sine.
_GEOMETRY = np.array([30, 1, 1, 0.5, 0.3, 0.3, 0.15, 0.15, 0.1, 0.1, 0, 0])
_KNOCK = np.array([0, 0.01, 0.01, 0.01, 0, 0, 0, 0, 0, 0, 0.08, 0.03])
_MIN_SCATTER = 0.05  # beams
_OUTLIER_SIGMAS = 3.0
_FOLDS = 5
_TRIAL_ROWS = 4000


def ray_terms(features: np.ndarray, view: float) -> np.ndarray:
    """(N, 12) for (N, 6) features: 1, the ray, then how size, motion and a knock would turn it."""
    x, y = (features[:, 0] - 0.5) * view, (features[:, 1] - 0.5) * (view * ASPECT)
    w, h, vx, vy = features[:, 2:].T
    z = 1 / np.sqrt(1 + x * x + y * y)
    per_cx, per_cy = (1 + y * y) * z**3 * view, (1 + x * x) * z**3 * (view * ASPECT)
    ahead = w * per_cx * np.tanh(vx * 30)  # the antenna may be at the front or the back
    turns = (h * per_cy, h * x * y * z**3, w * x * per_cx, ahead, vx * per_cx, vy * per_cy)
    return np.stack([np.ones(len(x)), x * z, y * z, z, *turns, per_cx, per_cy], axis=1)


@dataclass
class CameraRegression:
    view: float
    span: float  # beams across one unit of sine
    middle: np.ndarray  # (6,) and
    whitening: np.ndarray  # (6, 6) put features on a common scale
    centres: np.ndarray  # (C, 6) of the local corrections, on that scale
    reaches: np.ndarray  # (C,)
    weights: np.ndarray  # (2, terms): for the column, and for the row
    covariance: np.ndarray  # (2, terms, terms)
    scatter: np.ndarray  # (2,) deviation of held-out samples, in beams

    def scaled(self, features: np.ndarray) -> np.ndarray:
        return (features - self.middle) @ self.whitening

    def terms(self, features: np.ndarray) -> np.ndarray:
        scaled = self.scaled(features)
        terms = np.empty((len(features), len(_GEOMETRY) + len(self.centres)))
        geometric, local = np.split(terms, [len(_GEOMETRY)], axis=1)
        geometric[:] = ray_terms(features, self.view)
        # A bell around each centre, made in place: in a fit this is the largest array by far.
        np.matmul(scaled, self.centres.T, out=local)
        local -= (scaled**2).sum(axis=1, keepdims=True) / 2
        local -= (self.centres**2).sum(axis=1) / 2
        local /= self.reaches**2
        np.exp(local, out=local)
        return terms

    def places(self, features: np.ndarray) -> np.ndarray:
        return self.terms(features) @ self.weights.T

    def spreads(self, terms: np.ndarray) -> np.ndarray:
        """(N, 2) expected error in beams, which is larger where there were no samples."""
        return np.sqrt(self.scatter**2 + ((terms @ self.covariance) * terms).sum(axis=2).T)

    def beams_per_width(self, terms: np.ndarray) -> np.ndarray:
        """(N,) roughly how many beams a box would cross in the image's width."""
        return self.span * terms[:, len(_GEOMETRY) - 2]

    def learn(self, features: np.ndarray, place: np.ndarray, variance: np.ndarray) -> None:
        """Take in one more sample, measured with that variance on each axis."""
        terms = self.terms(features[None])[0]
        kalman_update(self.weights, self.covariance, terms, place, variance, _OUTLIER_SIGMAS)

    def loosen_mounting(self, share: float = 1.0) -> None:
        """Allow that the camera has moved, by that share of a knock's variance."""
        geometric = np.arange(len(_KNOCK))
        self.covariance[:, geometric, geometric] += share * (self.span * _KNOCK) ** 2


def fit_mapping(
    features: np.ndarray, places: np.ndarray, folds: np.ndarray
) -> tuple[CameraRegression, np.ndarray]:
    """The mapping, and the place that it gives each sample when that sample's fold is held out."""
    trial = np.linspace(0, len(places) - 1, min(len(places), _TRIAL_ROWS)).astype(int)
    fits = [_geometric(features[trial], places[trial], view) for view in _VIEWS]
    view, span, scatter, trust = min(fits, key=lambda fit: np.log(fit[2]).sum())
    blank = _unfitted(features[trial], view, span)
    terms = blank.terms(features[trial])
    priors = []
    for axis in range(2):
        sums = _sums(terms, places[trial, axis], trust[:, axis], folds[trial])
        options = [_prior(blank, scatter[axis], pair) for pair in product(_STRENGTHS, repeat=2)]
        misses = [
            abs(_held_out(terms, folds[trial], _fold_weights(sums, prior)) - places[trial, axis])
            for prior in (options if np.ptp(places[:, axis]) else options[:1])
        ]
        # Corrections must earn their place, or a few samples would be fitted to their noise.
        costs = np.log(np.log1p((np.array(misses) / scatter[axis]) ** 2).mean(axis=1) + 1e-9)
        costs[1:] += 2 / len(trial)
        priors.append(options[costs.argmin()])
    return _fitted(blank, features, places, folds, priors, scatter)


def block_folds(count: int, tracks: np.ndarray | None) -> np.ndarray:
    """Folds of whole tracks, or else of runs of rows: neighbouring frames are near copies."""
    if tracks is not None:
        _, groups, sizes = np.unique(tracks, return_inverse=True, return_counts=True)
        if sizes.max() <= count / 3:
            return groups % _FOLDS
    return np.arange(count) * min(4 * _FOLDS, count) // count % _FOLDS


def _spread(misses: np.ndarray) -> np.ndarray:
    return np.maximum(np.quantile(abs(misses), 0.75, axis=0) / 1.15, _MIN_SCATTER)


def _trust(misses: np.ndarray) -> np.ndarray:
    return 1 / (1 + (misses / (3 * _spread(misses))) ** 2)


def _geometric(
    features: np.ndarray, places: np.ndarray, view: float
) -> tuple[float, float, np.ndarray, np.ndarray]:
    """View, span, scatter and each sample's weight, from a robust fit of the geometry alone."""
    terms = ray_terms(features, view)
    span = max(places.std(axis=0).max(), 0.5) / max(terms[:, 1:3].std(axis=0).max(), 0.02)
    terms *= span * _GEOMETRY
    misses = (places - np.median(places, axis=0)) * 0.3
    for _ in range(6):
        trust, scatter = _trust(misses), _spread(misses)
        for axis in range(2):
            weighted = terms.T * trust[:, axis]
            gram = weighted @ terms + scatter[axis] ** 2 * np.eye(len(_GEOMETRY))
            fit = terms @ np.linalg.solve(gram, weighted @ places[:, axis])
            leverage = np.einsum("nt,tn->n", terms, np.linalg.solve(gram, weighted))
            misses[:, axis] = (places[:, axis] - fit) / np.maximum(1 - leverage, 0.05)
    scatter = np.sqrt((_trust(misses) * misses**2).mean(axis=0)) + _MIN_SCATTER
    return view, span, scatter, _trust(misses)


def _unfitted(features: np.ndarray, view: float, span: float) -> CameraRegression:
    # Size and motion count for less than position. Along a road cy follows cx, and what is left
    # of it tells the lanes apart, so position is whitened.
    whitening = np.diag(np.array([0, 0, 0.3, 0.3, 0.5, 0.2]) / (features.std(axis=0) + 0.01))
    position = np.cov(features[:, :2].T, bias=True) + np.diag([0.02, 0.01]) ** 2
    whitening[:2, :2] = np.linalg.inv(np.linalg.cholesky(position)).T
    middle = features.mean(axis=0)
    rng = np.random.default_rng(0)
    scaled = rng.permutation((features - middle) @ whitening)
    centres = [np.resize(scaled, (count, 6)) for count in _CENTRES]
    for some in centres:  # with few samples, spare centres wait nearby for later ones
        some[len(scaled) :] += 0.4 * rng.normal(size=some[len(scaled) :].shape)
    empty, reaches = np.zeros(0), np.repeat(_REACHES, _CENTRES)
    return CameraRegression(
        view, span, middle, whitening, np.concatenate(centres), reaches, *[empty] * 3
    )


def _prior(blank: CameraRegression, scatter: float, strengths: tuple[float, ...]) -> np.ndarray:
    """Each weight's prior deviation, in units of the scatter."""
    local = np.repeat(np.array(strengths) / np.sqrt(np.array(_CENTRES) / (2, 12)), _CENTRES)
    return np.concatenate([blank.span * _GEOMETRY / scatter, local])


def _sums(
    terms: np.ndarray, values: np.ndarray, trust: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """(folds, terms, terms + 1): each fold's normal equations, with the right side last."""
    sums = []
    for rows in (folds == fold for fold in range(_FOLDS)):
        both = np.column_stack([terms[rows], values[rows]])
        both *= np.sqrt(trust[rows])[:, None]
        sums.append((both.T @ both)[:-1])
    return np.stack(sums)


def _fold_weights(sums: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """(folds, terms) weights, each fitted to all the other folds."""
    used, weights = np.flatnonzero(prior), np.zeros(sums.shape[:2])
    others = (sums.sum(axis=0) - sums)[:, used]
    gram = others[:, :, used] + np.diag(prior[used] ** -2.0)
    weights[:, used] = np.linalg.solve(gram, others[:, :, -1:])[..., 0]
    return weights


def _held_out(terms: np.ndarray, folds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (terms @ weights.T)[np.arange(len(terms)), folds]


def _fitted(
    blank: CameraRegression,
    features: np.ndarray,
    places: np.ndarray,
    folds: np.ndarray,
    priors: list[np.ndarray],
    scatter: np.ndarray,
) -> tuple[CameraRegression, np.ndarray]:
    terms, trust = blank.terms(features), np.ones_like(places)
    for _ in range(3):
        sums = np.array([_sums(terms, places[:, a], trust[:, a], folds) for a in range(2)])
        by_fold = [_fold_weights(*pair) for pair in zip(sums, priors, strict=True)]
        held_out = np.transpose([_held_out(terms, folds, weights) for weights in by_fold])
        trust = _trust(places - held_out)
    total = sums.sum(axis=1)
    scale = np.array(priors)[:, :, None] * np.array(priors)[:, None, :]
    inverse = scale * np.linalg.inv(scale * total[..., :-1] + np.eye(len(priors[0])))
    weights = (inverse @ total[..., -1:])[..., 0]
    covariance = inverse * (scatter**2)[:, None, None]
    fitted = replace(blank, weights=weights, covariance=covariance)
    return replace(fitted, scatter=_spread(places - held_out)), held_out
