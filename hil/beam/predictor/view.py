"""All that a model knows about one camera."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from hil.beam.predictor.camera_regression import CameraRegression, block_folds, fit_mapping
from hil.beam.predictor.nearest_neighbours import NeighbourVote, ballots, fit_votes, points_of

MIN_SAMPLES = 5
_MIN_SCATTER = 0.35  # beams; a user midway between two may be served by either


@dataclass(frozen=True)
class CameraModel:
    features: np.ndarray  # (N, 6) of the samples, with 0 for a feature that they lack
    mapping: CameraRegression
    votes: NeighbourVote

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.mapping.scaled(self.features)[:, :2])

    @cached_property
    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.quantile(self.features[:, 2:], [0.005, 0.995], axis=0)
        return low - (high - low) / 2, high + (high - low) / 2

    @cached_property
    def column_range(self) -> tuple[float, float]:
        """The codebook's columns in which this camera saw radios."""
        low, high = np.quantile(self.votes.points[:, 0], [0.03, 0.97]) * _unit(self.mapping)[0]
        return low, high

    def completed(self, features: np.ndarray) -> np.ndarray:
        """Unknown sizes and velocities are taken from nearby samples; wild ones are reined in."""
        features = features.copy()
        if (gaps := np.isnan(features).any(axis=1)).any():
            scaled = self.mapping.scaled(np.nan_to_num(features[gaps]))[:, :2]
            near = self._tree.query(scaled, list(range(1, MIN_SAMPLES + 1)))[1]
            guesses = self.features[near].mean(axis=1)
            features[gaps] = np.where(np.isnan(features[gaps]), guesses, features[gaps])
        features[:, 2:] = features[:, 2:].clip(*self._limits)
        return features

    def chances(self, features: np.ndarray) -> np.ndarray:
        """(N, beams): that each is the best."""
        features = self.completed(features)
        places = self.mapping.places(features) / _unit(self.mapping)
        return self.votes.chances(points_of(places, self.mapping.scaled(features), features))


def _unit(mapping: CameraRegression) -> np.ndarray:
    return np.hypot(mapping.scatter, _MIN_SCATTER)


def _filled(features: np.ndarray) -> np.ndarray:
    """A feature that under half of the samples have is dropped; the others' gaps are filled."""
    features = features.copy()
    position = features[:, :2] / (features[:, :2].std(axis=0) + 0.01)
    for column in features.T[2:]:
        known = np.isfinite(column)
        if known.mean() < 0.5:
            column[:] = 0
        elif not known.all():
            column[~known] = column[known][KDTree(position[known]).query(position[~known])[1]]
    return features


def fit_view(
    features: np.ndarray,
    places: np.ndarray,
    beams: np.ndarray,
    powers: np.ndarray | None,
    tracks: np.ndarray | None,
    grid: np.ndarray,
) -> CameraModel:
    features, folds = _filled(features), block_folds(len(beams), tracks)
    mapping, held_out = fit_mapping(features, places, folds)
    points = points_of(held_out / _unit(mapping), mapping.scaled(features), features)
    votes = fit_votes(points, *ballots(beams, powers), grid / _unit(mapping), folds)
    return CameraModel(features, mapping, votes)
