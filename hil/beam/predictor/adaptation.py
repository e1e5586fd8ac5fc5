"""The built-in predictor: one camera's regression, kept true by where the probes find the radios.

A radio that one box explains refines the regression. A radio that keeps a steady distance from one
box means a knocked camera, or else that its own vehicle is hidden behind that one. So it counts as
a knock only if the regression has not been borne out since the picture last moved. The operator is
told if the shift lasts. When nothing explains the radios, the regression is fitted afresh.
"""

from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hil.beam.codebook import beam_places
from hil.beam.predictor.association import carriers
from hil.beam.predictor.interface import Observation, Prediction, PredictorSetup
from hil.beam.predictor.view import CameraModel, fit_view

# Tuned on seeds of the simulated street that are not scored.
_AHEAD_S = 0.05  # step over which a velocity is mapped
_REMEMBERED, _BORNE_OUT = 100, 0.4  # sightings, and the share of them that must be explained
_EXPLAINED = 12.0  # squared deviations
_SHARED_ERROR = 4.0  # sightings of one object repeat its error, so each counts for less
_DRIFT = 1e-5  # of a knock, allowed at each sighting
_KNOCK_SIGHTINGS = 4
# Shares of the image's width: the largest, usual and least shifts, and the least that is reported.
_LARGEST_KNOCK, _USUAL_KNOCK, _LEAST_KNOCK, _NOTABLE_KNOCK = 0.12, 0.06, 0.012, 0.025
_KNOCK_SLACK = (0.15, 0.5)  # beams of misfit: a knock may tilt the camera, so rows count for less
_KNOCK_MISFIT = 2.0  # squared deviations, within which a shift puts a track on the radio
_STALE_SHARE = 0.5  # of stored sightings: with fewer explained, the camera is fitted afresh
_LASTING = 35  # explained sightings, after which a shift is reported
_KEPT, _REVIEW = 150, 40  # sightings stored for a fresh fit, and how often one is considered
_APART = 1.0  # beams that a radio must move before it is stored again


class _Seen(NamedTuple):
    place: np.ndarray
    ids: np.ndarray
    features: np.ndarray
    explained: bool


class AdaptivePredictor:
    def __init__(self, setup: PredictorSetup) -> None:
        self.view, self._response, self._background = setup.model, setup.response, setup.background
        self._strays: dict[int, deque[_Seen]] = {}  # by user: the latest unexplained sightings
        self._borne_out: deque[bool] = deque(maxlen=_REMEMBERED)  # since the picture last moved
        self._stored: deque[_Seen] = deque(maxlen=_KEPT)
        self._stored_at: dict[int, np.ndarray] = {}
        self._until_review, self._patience = _REVIEW, _REVIEW
        self._fitting: Future[CameraModel | None] | None = None
        self._unshifted: np.ndarray | None = None  # the weights before a shift that is on trial
        self._until_verdict = 0

    def predict(self, features: np.ndarray) -> Prediction | None:
        if self.view is None:
            return None
        mapping, count = self.view.mapping, len(features)
        both = np.tile(self.view.completed(features), (2, 1))
        both[count:, :2] += _AHEAD_S * both[count:, 4:]
        terms = mapping.terms(both)
        (places, ahead), now = (terms @ mapping.weights.T).reshape(2, count, 2), terms[:count]
        velocities = (ahead - places) / _AHEAD_S
        return Prediction(places, velocities, mapping.spreads(now), mapping.beams_per_width(now))

    def learn(self, observation: Observation) -> str | None:
        user, place, variance, tracks, features, disagreement, jolted = observation
        near = disagreement < _EXPLAINED
        seen = _Seen(place, tracks, features, bool(near.any()))
        strays = self._strays.setdefault(user, deque(maxlen=_KNOCK_SIGHTINGS))
        if jolted:
            self._borne_out.clear()
        if self.view and not seen.explained and not self._in_view(place):
            strays.clear()
            return None
        self._borne_out.append(seen.explained)
        if self.view and seen.explained:
            strays.clear()
            if near.sum() == 1:
                self._refine(features[near], place, variance)
            self._until_verdict -= 1
        elif self.view:
            strays.append(seen)
            suspect = self._unshifted is not None or np.mean(self._borne_out) < _BORNE_OUT
            if suspect and len(strays) == _KNOCK_SIGHTINGS and self._follow_knock(strays):
                self._strays.clear()
                return None
        return self._review(user, seen) or self._verdict()

    def _in_view(self, place: np.ndarray) -> bool:
        assert self.view is not None
        low, high = self.view.column_range
        return bool(low <= place[0] <= high)

    def _refine(self, features: np.ndarray, place: np.ndarray, variance: np.ndarray) -> None:
        assert self.view is not None
        mapping = self.view.mapping
        mapping.loosen_mounting(_DRIFT)
        variance = variance + _SHARED_ERROR * mapping.scatter**2
        mapping.learn(self.view.completed(features)[0], place, variance)

    def _follow_knock(self, strays: deque[_Seen]) -> bool:
        """Look for one shift of the image that puts one track on the radio in every sighting."""
        assert self.view is not None
        mapping, places = self.view.mapping, np.array([seen.place for seen in strays])
        shifts = np.linspace(-_LARGEST_KNOCK, _LARGEST_KNOCK, 49)
        best: tuple[float, float, np.ndarray] | None = None
        for track in set.intersection(*(set(seen.ids.tolist()) for seen in strays)):
            features = np.concatenate([seen.features[seen.ids == track] for seen in strays])
            shifted = np.tile(self.view.completed(features), (len(shifts), 1, 1))
            shifted[..., 0] -= shifts[:, None]
            misses = mapping.places(shifted.reshape(-1, 6)).reshape(-1, len(strays), 2) - places
            costs = ((misses / np.add(mapping.scatter, _KNOCK_SLACK)) ** 2).sum(axis=2).mean(axis=1)
            cost = costs.min() + (shifts[costs.argmin()] / _USUAL_KNOCK) ** 2
            if costs.min() < _KNOCK_MISFIT and (best is None or cost < best[0]):
                best = cost, shifts[costs.argmin()], features
        if best is None or abs(best[1]) < _LEAST_KNOCK:
            return False
        if self._unshifted is None:
            self._unshifted = mapping.weights.copy()
        self._until_verdict = _LASTING
        mapping.loosen_mounting()
        for features, place in zip(best[2], places, strict=True):
            self._refine(features[None], place, np.zeros(2))
        return True

    def _verdict(self) -> str | None:
        """How far the picture has moved, by what is left of a shift that was on trial."""
        if self.view is None or self._unshifted is None or self._until_verdict > 0:
            return None
        mapping, features = self.view.mapping, self.view.features
        features = features[:: len(features) // 100 + 1]
        before = replace(mapping, weights=self._unshifted).places(features)[:, 0]
        shifts = np.linspace(-_LARGEST_KNOCK, _LARGEST_KNOCK, 25)
        misses = [
            abs(mapping.places(features + shift * np.eye(6)[0])[:, 0] - before).mean()
            for shift in shifts
        ]
        self._unshifted, shift = None, shifts[np.argmin(misses)]
        if abs(shift) < _NOTABLE_KNOCK:
            return None
        return f"the picture has moved by about {shift:+.0%} of its width. The model follows it."

    def _review(self, user: int, seen: _Seen) -> str | None:
        last = self._stored_at.get(user)
        if len(seen.ids) and (last is None or abs(seen.place - last).max() >= _APART):
            self._stored_at[user] = seen.place
            self._stored.append(seen)
            self._until_review -= 1
        if self._until_review <= 0 and self._fitting is None:
            recent = list(self._stored)[-self._patience :]
            if np.mean([seen.explained for seen in recent]) < _STALE_SHARE:
                self._fitting = self._submit(recent if self.view else list(self._stored))
                self._patience = min(2 * self._patience, _KEPT)
            else:
                self._patience = _REVIEW
            self._until_review = _REVIEW
        if self._fitting is None or not self._fitting.done():
            return None
        view, self._fitting = self._fitting.result(), None
        if view is None:
            return None
        self.view, self._unshifted = view, None
        return f"learned afresh from {len(view.features)} sightings of a radio."

    def _submit(self, stored: list[_Seen]) -> Future[CameraModel | None]:
        if self._background:
            return self._background.submit(self._fit, stored)
        done: Future[CameraModel | None] = Future()
        done.set_result(self._fit(stored))
        return done

    def _fit(self, stored: list[_Seen]) -> CameraModel | None:
        response, places = self._response, np.array([seen.place for seen in stored])
        chosen = carriers(places, [seen.features for seen in stored])
        found = np.flatnonzero(chosen >= 0)
        if not len(found):
            return None
        features = np.array([stored[n].features[chosen[n]] for n in found])
        beams = response.ranked[response.entries(places[found]), 0]
        grid = beam_places(response.shape)[: response.amplitudes.shape[1]]
        return fit_view(features, places[found], beams, None, None, grid)
