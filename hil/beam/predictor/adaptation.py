"""Keep one camera's view true, from where the probes find the radios.

A radio that one box explains refines the view. A radio that keeps a steady distance from one box
means a knocked camera. That can deceive, so the view follows at once, and the operator is told only
if the shift lasts. When nothing explains the radios, the view is fitted afresh.
"""

from collections import deque
from concurrent.futures import Executor, Future
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hil.beam.codebook import beam_places
from hil.beam.pipeline.ranking import Ranking, Sighting
from hil.beam.predictor.association import carriers
from hil.beam.predictor.response import Response
from hil.beam.predictor.view import View, fit_view

_EXPLAINED = 12.0  # squared deviations
_SHARED_ERROR = 4.0  # sightings of one object repeat its error, so each counts for less
_DRIFT = 1e-5  # of a knock, allowed at each sighting
_KNOCK_SIGHTINGS = 4
_LARGEST_KNOCK, _NOTABLE_KNOCK = 0.12, 0.025  # of the image's width
_LASTING = 60  # explained sightings, after which a shift is reported
_KEPT, _REVIEW = 150, 40  # sightings stored for a fresh fit, and how often one is considered
_APART = 1.0  # beams that a radio must move before it is stored again


class _Seen(NamedTuple):
    place: np.ndarray
    ids: np.ndarray
    features: np.ndarray
    explained: bool


class Learner:
    def __init__(self, view: View | None, response: Response, background: Executor | None) -> None:
        self.view, self._response, self._background = view, response, background
        self._strays: dict[int, deque[_Seen]] = {}  # by user: the latest unexplained sightings
        self._stored: deque[_Seen] = deque(maxlen=_KEPT)
        self._stored_at: dict[int, np.ndarray] = {}
        self._until_review, self._patience = _REVIEW, _REVIEW
        self._fitting: Future[View | None] | None = None
        self._unshifted: np.ndarray | None = None  # the weights before a shift that is on trial
        self._until_verdict = 0

    def places(self, features: np.ndarray) -> np.ndarray:
        if self.view is None or not len(features):
            return np.full((len(features), 2), np.nan)
        return self.view.mapping.places(self.view.completed(features))

    def learn(self, sighting: Sighting, ranking: Ranking, rows: np.ndarray) -> str | None:
        """`rows` are this camera's tracks in the ranking. Returns news, if there is any."""
        cost = ranking.disagreement(sighting.place, sighting.variance, sighting.velocity, 2.0)[rows]
        near = rows[cost < _EXPLAINED]
        seen = _Seen(sighting.place, ranking.keys[rows, 1], ranking.features[rows], len(near) > 0)
        strays = self._strays.setdefault(sighting.user, deque(maxlen=_KNOCK_SIGHTINGS))
        if self.view and not seen.explained and not self._in_view(sighting.place):
            strays.clear()
            return None
        if self.view and seen.explained:
            strays.clear()
            if len(near) == 1:
                self._refine(ranking.features[near], sighting.place, sighting.variance)
            self._until_verdict -= 1
        elif self.view:
            strays.append(seen)
            if len(strays) == _KNOCK_SIGHTINGS and self._follow_knock(strays):
                self._strays.clear()
                return None
        return self._review(sighting.user, seen) or self._verdict()

    def _in_view(self, place: np.ndarray) -> bool:
        assert self.view is not None
        low, high = self.view.column_range
        return bool(low <= place[0] <= high)

    def _refine(self, features: np.ndarray, place: np.ndarray, variance: np.ndarray) -> None:
        assert self.view is not None
        mapping = self.view.mapping
        mapping.doubt_mounting(_DRIFT)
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
            # A knock may tilt the camera too, so the row is held to less.
            costs = ((misses / np.add(mapping.scatter, (0.15, 0.5))) ** 2).sum(axis=2).mean(axis=1)
            cost = costs.min() + (shifts[costs.argmin()] / 0.06) ** 2
            if costs.min() < 2 and (best is None or cost < best[0]):
                best = cost, shifts[costs.argmin()], features
        if best is None or abs(best[1]) < 0.012:
            return False
        if self._unshifted is None:
            self._unshifted = mapping.weights.copy()
        self._until_verdict = _LASTING
        mapping.doubt_mounting()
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
            if np.mean([seen.explained for seen in recent]) < 0.5:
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

    def _submit(self, stored: list[_Seen]) -> Future[View | None]:
        if self._background:
            return self._background.submit(self._fit, stored)
        done: Future[View | None] = Future()
        done.set_result(self._fit(stored))
        return done

    def _fit(self, stored: list[_Seen]) -> View | None:
        response, places = self._response, np.array([seen.place for seen in stored])
        chosen = carriers(places, [seen.features for seen in stored])
        found = np.flatnonzero(chosen >= 0)
        if not len(found):
            return None
        features = np.array([stored[n].features[chosen[n]] for n in found])
        beams = response.ranked[response.entries(places[found]), 0]
        grid = beam_places(response.shape)[: response.amplitudes.shape[1]]
        return fit_view(features, places[found], beams, None, None, grid)
