"""Boxes -> tracks -> places in the codebook -> ranked beams."""

from collections import deque
from concurrent.futures import Executor

import numpy as np

from hil.beam.pipeline.ranking import Ranking, Sighting
from hil.beam.predictor.adaptation import Learner
from hil.beam.predictor.response import Response
from hil.beam.predictor.view import View
from hil.beam.tracking.tracks import Tracker

_AHEAD_S = 0.05  # step over which a velocity is mapped
_BLIND_S = 0.2  # how long tracks outlive their camera or detector
_OVERHANG = 0.02  # of the image, past which a coasting track has left it


class Ranker:
    def __init__(
        self,
        cameras: int,
        views: dict[int, View],
        response: Response,
        background: Executor | None = None,
    ) -> None:
        """With a `background`, slow fits run there, and the loop is not repeatable."""
        self.trackers = [Tracker() for _ in range(cameras)]
        self.learners = [Learner(views.get(n), response, background) for n in range(cameras)]
        self._response = response
        self._recent: deque[Ranking] = deque(maxlen=8)
        self._relearned: list[dict[int, np.ndarray]] = [{} for _ in range(cameras)]
        self._count = 0

    @property
    def views(self) -> dict[int, View]:
        return {n: learner.view for n, learner in enumerate(self.learners) if learner.view}

    def rank(self, time_s: float, dead: tuple[int, ...] = ()) -> Ranking:
        for camera in dead:
            self.trackers[camera].forget(time_s - _BLIND_S)
        parts = [self._columns(camera, time_s) for camera in range(len(self.trackers))]
        ranking = Ranking(self._count, time_s, *map(np.concatenate, zip(*parts, strict=True)))
        self._recent.append(ranking)
        self._count += 1
        return ranking

    def _columns(self, camera: int, time_s: float) -> tuple[np.ndarray, ...]:
        tracker, view = self.trackers[camera], self.learners[camera].view
        features = tracker.features(time_s)
        inside = (abs(features[:, :2] - 0.5) <= 0.5 + _OVERHANG).all(axis=1)
        tracks, features = tracker.tracks[inside], features[inside]
        count, ids = len(tracks), tracks["id"].tolist()
        places, velocities, spreads = np.full((3, count, 2), np.nan)
        beams = np.full((count, self._response.ranked.shape[1]), -1)
        if view and count:
            both = np.tile(view.completed(features), (2, 1))
            both[count:, :2] += _AHEAD_S * both[count:, 4:]
            terms = view.mapping.terms(both)
            places, ahead = (terms @ view.mapping.weights.T).reshape(2, count, 2)
            velocities = (ahead - places) / _AHEAD_S
            guessed = 0.3 * velocities * (time_s - tracks["seen_s"])[:, None]
            # A box that shrinks or grows is being hidden or revealed, and its centre is off.
            # So is that of a box cut by the edge of the picture.
            resized = abs(tracks["box"][:, 2] - tracks["usual_size"][:, 0])
            cut = abs(features[:, 0] - 0.5) + features[:, 2] / 2 > 0.5 - _OVERHANG / 2
            guessed[:, 1] = abs(guessed[:, 1]) + 0.5 * cut
            resized += 0.3 * cut * features[:, 2]
            guessed[:, 0] = abs(guessed[:, 0]) + resized * view.mapping.pace(terms[:count])
            spreads = np.hypot(view.mapping.spreads(terms[:count]), guessed)
            beams = self._response.ranked[self._response.entries(places)]
        earlier = self._relearned[camera]
        moved = self._relearned[camera] = {n: earlier.get(n, np.zeros(2)) for n in ids}
        keys = np.column_stack([np.full(count, camera), tracks["id"]])
        relearned = np.reshape(list(moved.values()), (count, 2))
        known = keys, tracks["class"], tracks["seen_s"], features
        return *known, places, velocities, spreads, relearned, beams

    def learn(self, sighting: Sighting) -> list[str]:
        """Returns news for the operator."""
        ranking = next((r for r in self._recent if r.number == sighting.ranking), None)
        if ranking is None:
            return []
        news = []
        for camera, learner in enumerate(self.learners):
            rows = np.flatnonzero(ranking.keys[:, 0] == camera)
            before = learner.places(ranking.features[rows])
            if text := learner.learn(sighting, ranking, rows):
                news.append(f"Camera {camera}: {text}")
            moves = np.nan_to_num(learner.places(ranking.features[rows]) - before)
            for track, move in zip(ranking.keys[rows, 1].tolist(), moves, strict=True):
                if track in self._relearned[camera]:
                    self._relearned[camera][track] = self._relearned[camera][track] + move
        return news
