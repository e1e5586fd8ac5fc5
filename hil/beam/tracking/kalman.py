"""A radio's place and velocity from frame to frame: a Kalman filter fed by probes and by a track.

The state, on each axis of the codebook, is the place, its velocity, and the antenna's offset from
the place that the camera gives. So the camera supplies the motion and the probes correct its
aim, and either can carry on without the other.
"""

import numpy as np

from hil.beam.kalman_update import kalman_update
from hil.beam.pipeline.ranking import Key, Ranking
from hil.beam.predictor.response import BeamResponse

_ACCELERATION = np.array([2.0, 0.04])  # variance that the velocity gains: (beams/s)^2 a second
# The angle to a passing vehicle changes its pace with the square of that pace. The share of the
# speed that a second may add unforeseen: where the beams' angles are known, where not, and up.
_TURN_KNOWN, _TURN_UNKNOWN, _TURN_UP = 0.15, 0.35, 0.06
_ROW_DRIFT = 0.06  # beams^2 a second: a reflection off the ground shifts the best row
_OFFSET_S = 1.0  # in which the antenna's offset wanders by the track's whole error
_JITTER = 0.7  # share of a track's error that changes from frame to frame
_UNKNOWN_SPEED = np.array([15.0, 1.0])  # beams per second
_SPEED_ERROR = 0.3  # share of a track's speed, once that has been measured
_LEAST_SPEED_ERROR = 0.1 * _UNKNOWN_SPEED
_VOUCHED_SIGMAS, _VOUCHED_BEAMS = 3, 0.3  # within whose sum a track is where the radio is
_MATCH = 16.0  # squared deviations within which a track may be the radio's
_RIVAL_MARGIN, _RIVAL_FRAMES = 5.0, 4  # squared deviations, and for how long, to change track
_JUMP = 6.0  # squared deviations past which a box has jumped
_STRAYED = np.array([[1, 0, 1], [0, 9, 0], [1, 0, 1]])  # covariance for a squared beam of a jump
_SEEN = np.array([1.0, 0.0, -1.0])  # the camera sees the place less the offset


class RadioKalmanFilter:
    def __init__(
        self, place: np.ndarray, variance: np.ndarray, time_s: float, response: BeamResponse
    ) -> None:
        self.time_s, self._response = time_s, response
        self.state = np.column_stack([place, np.zeros((2, 2))])
        self.covariance = np.zeros((2, 3, 3))
        self.covariance[:, 0, 0], self.covariance[:, 1, 1] = variance, _UNKNOWN_SPEED**2
        self.track: Key | None = None
        self._spread = np.zeros(2)  # of the track's place
        self._relearned = np.zeros(2)
        self._seen_s = -np.inf
        self._outdone = 0  # frames in a row in which another track fitted better

    @property
    def place(self) -> np.ndarray:
        return self.state[:, 0]

    @property
    def velocity(self) -> np.ndarray:
        return self.state[:, 1]

    @property
    def variance(self) -> np.ndarray:
        return self.covariance[:, 0, 0]

    @property
    def vouched(self) -> bool:
        """Whether a track is where the probes say that the radio is."""
        reach = _VOUCHED_SIGMAS * self._spread[0] + _VOUCHED_BEAMS
        return self.track is not None and bool(abs(self.state[0, 2]) < reach)

    def advance(self, time_s: float) -> None:
        step_s, self.time_s = time_s - self.time_s, time_s
        span_s = abs(step_s)
        motion = np.array([[1, step_s, 0], [0, 1, 0], [0, 0, 1.0]])
        gain = self._response.acceleration(*self.state[0, :2]) * step_s
        gain = np.clip(gain, -abs(self.state[0, 1]) / 2, abs(self.state[0, 1]) / 2)
        self.state = self.state @ motion.T
        self.state[0, :2] += gain * step_s / 2, gain
        self.covariance = motion @ self.covariance @ motion.T
        unforeseen = (_TURN_KNOWN if self._response.sine[1] else _TURN_UNKNOWN, _TURN_UP)
        growth = _ACCELERATION + (np.array(unforeseen) * self.velocity[0]) ** 2
        shape = np.array([[span_s**2 / 3, step_s / 2], [step_s / 2, 1]])
        self.covariance[:, :2, :2] += (growth * span_s)[:, None, None] * shape
        self.covariance[:, 2, 2] += self._spread**2 * span_s / _OFFSET_S
        self.covariance[1, ::2, ::2] += _ROW_DRIFT * self._response.free[1] * span_s

    def watch(self, ranking: Ranking, heard: bool) -> None:
        """Take in the track's newest box, first changing track if this one ended or strays."""
        self.advance(ranking.time_s)
        row = ranking.row_of(self.track)
        speed_variance = float(self.covariance[0, 1, 1])
        costs = ranking.disagreement(self.place, self.variance, self.velocity, speed_variance)
        least = costs.min(initial=np.inf)
        # Having no track is a rival too: after a crossing, the only box may be the passer-by's.
        outdone = row is not None and min(least, _MATCH) + _RIVAL_MARGIN < costs[row]
        self._outdone = self._outdone + 1 if outdone else 0
        if row is None or (heard and self._outdone >= _RIVAL_FRAMES):
            self.track = None
            # The nearest box to a radio that is not heard is most likely what hides it.
            if heard and least < _MATCH:
                self.bind(ranking, int(costs.argmin()))
        elif ranking.seen_s[row] > self._seen_s:
            self.state[:, 2] -= ranking.relearned[row] - self._relearned
            self._remember(ranking, row)
            self._take_box(ranking.places[row])

    def bind(self, ranking: Ranking, row: int) -> None:
        self.track, self._outdone = ranking.key(row), 0
        self._remember(ranking, row)
        ahead = ranking.velocities[row] * (self.time_s - ranking.time_s)
        self.state[:, 2] = self.place - ranking.places[row] - ahead
        self.covariance[:, 2] = self.covariance[:, 0]
        self.covariance[:, :, 2] = self.covariance[:, :, 0]
        self.covariance[:, 2, 2] += (_JITTER * self._spread) ** 2
        sd = _SPEED_ERROR * abs(ranking.velocities[row]) + _LEAST_SPEED_ERROR
        if np.isnan(ranking.features[row, 4]):  # a first sight, whose speed is a guess
            sd = np.maximum(abs(ranking.velocities[row]), _UNKNOWN_SPEED / 2)
        self._measure(np.array([0, 1.0, 0]), ranking.velocities[row], sd**2)

    def _remember(self, ranking: Ranking, row: int) -> None:
        self._spread, self._relearned = ranking.spreads[row], ranking.relearned[row]
        self._seen_s = ranking.seen_s[row]

    def _take_box(self, place: np.ndarray) -> None:
        jitter = (_JITTER * self._spread) ** 2
        miss = place - self.state @ _SEEN
        # Objects do not jump, but boxes do: when one is cut off, or when the camera is knocked.
        jumped = miss**2 > _JUMP * (self.covariance @ _SEEN @ _SEEN + jitter)
        self.covariance[:, 2, 2] += jumped * (2 * miss) ** 2
        self._measure(_SEEN, place, jitter)

    def _measure(self, row: np.ndarray, value: np.ndarray, variance: np.ndarray) -> None:
        kalman_update(self.state, self.covariance, row, value, variance)

    def settle(self, place: np.ndarray, variance: np.ndarray, wobble: np.ndarray) -> None:
        """Adopt what the probes made of the prior `self.variance + wobble`."""
        before = self.variance + wobble
        lever = self.covariance[:, 0] / before[:, None]
        self.state += lever * (place - self.place)[:, None]
        self.covariance += (variance - before)[:, None, None] * lever[:, :, None] * lever[:, None]

    def jump(self, place: np.ndarray, variance: np.ndarray) -> None:
        """The probes found the radio well away from where it should be."""
        miss = place - self.place
        self.covariance += (miss**2)[:, None, None] * _STRAYED
        self._measure(np.array([1.0, 0, 0]), place, variance)
