"""Where a lost radio may have turned up: on any track, or where radios have appeared before.

Each suspect's chance grows from frame to frame, until a probe clears it. So all are probed in
turn, the likelier ones more often, and all of them less often as a silence drags on.
"""

from collections import deque

import numpy as np

from hil.beam.pipeline.ranking import Key, Ranking
from hil.beam.predictor.response import BeamResponse
from hil.beam.probing.grid_posterior import Hypothesis

# Chances that the radio turns up in one frame: on any track, at any entrance, on a new suspect.
_TRACK_CHANCE, _ENTRANCE_CHANCE, _NEW_CHANCE = 0.012, 0.01, 0.01
_MOST_CHANCE = 0.3  # to which one suspect's can grow
_UNVOUCHED = 0.3  # share of those chances while the signal is good, but fits no track
_FEW_TRACKS = 5  # fewer do not take a larger share of the chance each
_FAVOUR = 10  # of a track that is passing an entrance, or coming in at the codebook's edge
_UNSEEN_ENTRANCES = 2  # as if so many more had been noted, half of them at the edges
_WATCHED = (0.15, 2.0)  # factors on an entrance at which the cameras see nothing, and something
_PATIENCE = 100  # frames of silence that halve those chances
_MOST = 24  # suspects in one frame
_GAIN, _GAIN_SPREAD, _LATTICE_COLUMNS = 0.9, 0.4, 9  # of a suspect
_TRACK_SPREAD, _LEAST_SPREAD = 1.2, 0.1  # times the track's own, and beams more
_MARGIN = 3.0  # beams past the codebook's edge, where a track is still a suspect
_BEAM_REACH = 1.0  # beams
_ENTRANCE = -1  # in a key, in place of a camera
_ENTRANCE_WIDTH = 4  # beams
_ENTRANCE_SPREAD = np.array([0.8, 0.6])


class Reacquisition:
    def __init__(self, response: BeamResponse) -> None:
        self._response = response
        self._rng = np.random.default_rng(0)
        self._chances: dict[Key, float] = {}
        self._entrances: deque[np.ndarray] = deque(maxlen=32)  # place, then velocity

    def guesses(self, ranking: Ranking, time_s: float, missed: int) -> dict[Key, Hypothesis]:
        """After `missed` frames without a good signal: 0 if it is good, but fits no track."""
        patience = 1 / (1 + missed / _PATIENCE) if missed else _UNVOUCHED
        found = self._on_tracks(ranking, time_s) | (self._at_entrances(ranking) if missed else {})
        self._chances = {
            key: min(self._chances.get(key, _NEW_CHANCE) + patience * guess.chance, _MOST_CHANCE)
            for key, guess in found.items()
        }
        likeliest = sorted(found, key=self._chances.__getitem__, reverse=True)[:_MOST]
        return {key: found[key]._replace(chance=self._chances[key]) for key in likeliest}

    def update(self, chances: dict[Key, float]) -> None:
        self._chances |= chances

    def clear(self) -> None:
        self._chances = {}

    def note_entrance(self, place: np.ndarray, velocity: np.ndarray) -> None:
        self._entrances.append(np.concatenate([place, velocity]))

    def _guess(
        self, chance: float, place: np.ndarray, spread: np.ndarray, velocity: np.ndarray
    ) -> Hypothesis:
        spread = spread * self._response.free + 1e-3
        # One probe cannot clear a wide guess, so each frame tries another part of it.
        beyond = np.sqrt(np.maximum(spread**2 - _BEAM_REACH**2, 0))
        place = place + beyond * self._rng.normal(size=2)
        place = place.clip(-0.5, np.array(self._response.shape[::-1]) - 0.5) * self._response.free
        return Hypothesis(
            chance,
            place,
            np.minimum(spread, _BEAM_REACH),
            velocity,
            _GAIN,
            _GAIN_SPREAD,
            _LATTICE_COLUMNS,
        )

    def _on_tracks(self, ranking: Ranking, time_s: float) -> dict[Key, Hypothesis]:
        rows = np.flatnonzero(self._response.reaches(ranking.places, _MARGIN))
        places = ranking.places + ranking.velocities * (time_s - ranking.time_s)
        entrances = np.reshape(self._entrances, (-1, 4))
        alike = np.exp(-(((places[rows, :1] - entrances[:, 0]) / (_ENTRANCE_WIDTH / 2)) ** 2) / 2)
        alike *= ranking.velocities[rows, :1] * entrances[:, 2] >= 0
        last = self._response.shape[1] - 1
        edge = np.minimum(places[rows, 0], last - places[rows, 0]) < _ENTRANCE_WIDTH
        inward = ranking.velocities[rows, 0] * (last / 2 - places[rows, 0]) >= 0
        share = (alike.sum(axis=1) + (edge & inward)) / (_UNSEEN_ENTRANCES + len(entrances))
        chances = _TRACK_CHANCE * (1 + _FAVOUR * share)
        chances /= max(len(rows), _FEW_TRACKS)
        spreads = _TRACK_SPREAD * ranking.spreads + _LEAST_SPREAD
        return {
            ranking.key(row): self._guess(
                chance, places[row], spreads[row], ranking.velocities[row]
            )
            for row, chance in zip(rows.tolist(), chances.tolist(), strict=True)
        }

    def _at_entrances(self, ranking: Ranking) -> dict[Key, Hypothesis]:
        """A radio can be heard before the camera has a box for it."""
        entrances, guesses = np.reshape(self._entrances, (-1, 4)), {}
        while len(entrances):
            near = abs(entrances[:, :1] - entrances[:, 0]) <= _ENTRANCE_WIDTH / 2
            group = near[near.sum(axis=1).argmax()]
            place, velocity = np.median(entrances[group], axis=0).reshape(2, 2)
            chance = _ENTRANCE_CHANCE * group.sum() ** 2 / (group.sum() + 1) / len(self._entrances)
            if ranking.watching:
                reach = 2 * ranking.spreads[:, 0] + _ENTRANCE_WIDTH / 2
                chance *= _WATCHED[bool((abs(ranking.places[:, 0] - place[0]) < reach).any())]
            key = _ENTRANCE, int(place[0])
            guesses[key] = self._guess(chance, place, _ENTRANCE_SPREAD, velocity)
            entrances = entrances[~group]
        return guesses
