"""Boxes -> tracks -> places in the codebook -> ranked beams."""

from collections import deque
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from hil.beam.pipeline.ranking import Ranking, Sighting
from hil.beam.predictor.adaptation import AdaptivePredictor
from hil.beam.predictor.interface import (
    LearningPredictor,
    Observation,
    PredictorFactory,
    PredictorSetup,
    predicted,
)
from hil.beam.predictor.response import BeamResponse
from hil.beam.predictor.view import CameraModel
from hil.beam.tracking.tracks import Tracker

# Tuned with the constants of `hil.beam.tracking`.
_BLIND_S = 0.2  # how long tracks outlive their camera or detector
_EMPTY_S = 5.0  # a view that has no tracks for longer may be a covered one
_OVERHANG = 0.02  # of the image, past which a coasting track has left it
_COAST_ERROR = 0.3  # share of the way that a track has coasted
_CUT_WIDTHS, _CUT_ROWS = 0.3, 0.5  # error of a box at the picture's edge: across, and in beams up
_SIGHTED_SPEED_VARIANCE = 4.0  # (beams/s)^2


class Ranker:
    def __init__(
        self,
        cameras: int,
        views: dict[int, CameraModel],
        response: BeamResponse,
        background: Executor | None = None,
        predictor: PredictorFactory = AdaptivePredictor,
    ) -> None:
        """With a `background`, slow fits run there, and the loop is not repeatable."""
        self.trackers = [Tracker() for _ in range(cameras)]
        self.jolted: set[int] = set()  # cameras whose picture has moved since the last sighting
        self.predictors = [
            predictor(PredictorSetup(n, response, views.get(n), background)) for n in range(cameras)
        ]
        self._response = response
        self._recent: deque[Ranking] = deque(maxlen=8)
        self._relearned: list[dict[int, np.ndarray]] = [{} for _ in range(cameras)]
        self._count, self._tracked_s = 0, -np.inf

    @property
    def views(self) -> dict[int, CameraModel]:
        """What a model file can keep of the predictors."""
        views = (getattr(predictor, "view", None) for predictor in self.predictors)
        return {n: view for n, view in enumerate(views) if isinstance(view, CameraModel)}

    def rank(self, time_s: float, dead: tuple[int, ...] = ()) -> Ranking:
        for camera in dead:
            self.trackers[camera].forget(time_s - _BLIND_S)
        parts = [self._columns(camera, time_s) for camera in range(len(self.trackers))]
        columns: list[Any] = [np.concatenate(column) for column in zip(*parts, strict=True)]
        ranking = Ranking(self._count, time_s, *columns)
        if (ranking.beams >= 0).any():
            self._tracked_s = time_s
        if time_s - self._tracked_s < _EMPTY_S and len(dead) < len(self.trackers):
            ranking = replace(ranking, watching=True)
        self._recent.append(ranking)
        self._count += 1
        return ranking

    def _columns(self, camera: int, time_s: float) -> tuple[np.ndarray, ...]:
        tracker = self.trackers[camera]
        features = tracker.features(time_s)
        inside = (abs(features[:, :2] - 0.5) <= 0.5 + _OVERHANG).all(axis=1)
        tracks, features = tracker.tracks[inside], features[inside]
        count, ids = len(tracks), tracks["id"].tolist()
        places, velocities, spreads = np.full((3, count, 2), np.nan)
        widths = np.full(count, np.nan)
        beams = np.full((count, self._response.ranked.shape[1]), -1)
        if prediction := predicted(self.predictors[camera], features, self._response.shape):
            places, velocities = prediction.places, prediction.velocities
            guessed = _COAST_ERROR * velocities * (time_s - tracks["seen_s"])[:, None]
            # A box that shrinks or grows is being hidden or revealed, and its centre is off.
            # So is that of a box cut by the edge of the picture.
            resized = abs(tracks["box"][:, 2] - tracks["usual_size"][:, 0])
            cut = abs(features[:, 0] - 0.5) + features[:, 2] / 2 > 0.5 - _OVERHANG / 2
            guessed[:, 1] = abs(guessed[:, 1]) + _CUT_ROWS * cut
            resized += _CUT_WIDTHS * cut * features[:, 2]
            guessed[:, 0] = abs(guessed[:, 0]) + resized * prediction.beams_per_width
            widths = features[:, 2] * prediction.beams_per_width
            spreads = np.hypot(prediction.spreads, guessed)
            beams = self._response.ranked[self._response.entries(places)]
        earlier = self._relearned[camera]
        moved = self._relearned[camera] = {n: earlier.get(n, np.zeros(2)) for n in ids}
        keys = np.column_stack([np.full(count, camera), tracks["id"]])
        relearned = np.reshape(list(moved.values()), (count, 2))
        known = keys, tracks["class"], tracks["seen_s"], features
        return *known, places, velocities, spreads, relearned, widths, beams

    def learn(self, sighting: Sighting) -> list[str]:
        """Returns news for the operator."""
        ranking = next((r for r in self._recent if r.number == sighting.ranking), None)
        if ranking is None:
            return []
        user, _, place, variance, velocity = sighting
        costs, news = ranking.disagreement(place, variance, velocity, _SIGHTED_SPEED_VARIANCE), []
        for camera, predictor in enumerate(self.predictors):
            if not isinstance(predictor, LearningPredictor):
                continue
            rows = ranking.keys[:, 0] == camera
            tracks, features = ranking.keys[rows, 1], ranking.features[rows]
            before, jolted = self._places(camera, features), camera in self.jolted
            seen = Observation(user, place, variance, tracks, features, costs[rows], jolted)
            if text := predictor.learn(seen):
                news.append(f"Camera {camera}: {text}")
            moves = np.nan_to_num(self._places(camera, features) - before)
            for track, move in zip(tracks.tolist(), moves, strict=True):
                if track in self._relearned[camera]:
                    self._relearned[camera][track] = self._relearned[camera][track] + move
        self.jolted.clear()
        return news

    def _places(self, camera: int, features: np.ndarray) -> np.ndarray:
        prediction = predicted(self.predictors[camera], features, self._response.shape)
        return prediction.places if prediction else np.full((len(features), 2), np.nan)
