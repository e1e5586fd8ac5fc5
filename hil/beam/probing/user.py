"""Serve one radio: guess where it is, probe until sure enough, and choose its beam."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hil.beam.pipeline.ranking import Key, Ranking
from hil.beam.predictor.response import BeamResponse
from hil.beam.probing.grid_posterior import (
    GridPosterior,
    Hypothesis,
    NoiseFloor,
    ProbeAdvice,
    ProbeReading,
)
from hil.beam.probing.radio import BeamRadio
from hil.beam.tracking.kalman import RadioKalmanFilter
from hil.beam.tracking.reacquisition import Reacquisition

# Below this share of the usual amplitude the signal may be a side lobe or a reflection, so the
# search goes on: for a radio that no track vouches for, and for one that a track does.
_WEAK = (0.7, 0.3)
_STEADY, _FADED, _STRAYED = range(3)  # the guesses made from the Kalman filter
_CHANCES = (0.965, 0.02, 0.005)  # of those; the rest is that the radio falls silent
_RETURN_CHANCE = 0.3  # that a radio which was just lost is back where it should be
_GAIN_MEMORY = 0.65
_LEAST_STAKE = 0.67  # of the usual power: a weak signal is not worth more probes than this
_STRAY_SPREAD = np.array([1.5, 0.7])
_COAST_S = 4.0  # how long a filter outlives its signal, unless it grows
_VAGUE = 4.0**2  # to this variance
_LEVEL_MEMORY_S = 10.0
_FIRST_WOBBLE_BEAMS, _FIRST_FADING = 0.2, 0.2  # deviations from frame to frame, until learned
_WOBBLE_RATE, _FADING_RATE = 0.03, 0.05  # share of each that a frame relearns
_HEARD_SILENCE, _HEARD_SPREADS = 0.1, 3  # heard: silence is less likely, and the floor so far below
# Tolerances that a probe must be expected to win back: for a lost radio, and for one that is heard.
_LEAST_WORTH = (0.5, 1.0)
# While a track vouches for the radio, a frame needs no probe if it was heard this lately, and the
# expected loss is within so many tolerances: the probes of one frame then serve several.
_UNHEARD_S, _SURE_TOLERANCES = 0.15, 4.0
_SHADOW_FRAMES = 150  # a signal that is weak for longer has been turned down


@dataclass(frozen=True)
class BeamChoice:
    state: str  # "camera", "coast", "search" or "silent"
    beam: int | None = None
    confidence: float = 0.0  # expected share of the best beam's power
    track: Key | None = None
    amplitude: float | None = None  # expected of that beam, which need not have been probed


class User:
    def __init__(self, response: BeamResponse, tolerance: float) -> None:
        self._response, self._tolerance = response, tolerance
        self.floor: NoiseFloor | None = None  # known after the first sweep
        self.level: float | None = None  # the usual amplitude, once the radio has been heard
        self.kalman: RadioKalmanFilter | None = None
        self.heard_s = self.strong_s = -math.inf
        self.last_place: np.ndarray | None = None
        self._missed = 1  # frames in a row without a strong signal
        self._heard = False
        self._gain, self._fading = 1.0, _FIRST_FADING**2
        self._wobble = _FIRST_WOBBLE_BEAMS**2 * response.free + 1e-6
        self._suspects = Reacquisition(response)
        self._served_s = -math.inf

    @property
    def amplitude(self) -> float:
        """As last heard; 0 while the radio is lost."""
        return self._heard * self._gain * (self.level or 0)

    def lost_for(self, time_s: float) -> float:
        """Seconds without a good signal. The wait between two slow frames does not count."""
        return time_s - self.strong_s if self._missed else 0.0

    def set_floor(self, floor: NoiseFloor) -> None:
        """A very different floor means other units or another receiver: the level is void too."""
        if self.floor and not 1 / 3 < floor.amplitude / self.floor.amplitude < 3:
            self.level, self.kalman, self._heard, self._gain = None, None, False, 1.0
        self.floor = floor

    def found(self, place: np.ndarray, amplitude: float, time_s: float) -> None:
        """A sweep heard the radio near that place."""
        assert self.level is not None
        self.kalman = RadioKalmanFilter(
            place, _STRAY_SPREAD**2 * self._response.free + 1e-6, time_s, self._response
        )
        self._gain, self._heard = amplitude / self.level, False
        self.heard_s, self._missed = time_s, 0

    def serve(
        self,
        ranking: Ranking,
        probe: Callable[[int], ProbeReading],
        radio: BeamRadio,
        most: int,
        given: list[int] | None = None,  # the beams to probe, in place of the most telling
    ) -> BeamChoice:
        if self.floor is None:
            return BeamChoice("silent")
        level, time_s = self.level or 4 * self.floor.amplitude, radio.now()
        guesses = self._following(ranking, time_s)
        followed = len(guesses)
        if self._missed == 0 and self.kalman and self.kalman.vouched:
            self._suspects.clear()
            suspects = {}
        else:
            suspects = self._suspects.guesses(ranking, time_s, self._missed)
        guesses += suspects.values()
        if not guesses:
            return BeamChoice("silent")
        floor = NoiseFloor(self.floor.amplitude / level, self.floor.spread / level)
        silence = max(1 - sum(guess.chance for guess in guesses), 0.005)
        posterior = GridPosterior(self._response, guesses, silence, floor, time_s, radio.probe_s)
        advice = posterior.advise(time_s)
        if not given and self._is_sure(advice, time_s, given is not None):
            return self._choice(advice, posterior, level)
        while (
            wanted := self._next_probe(advice, len(posterior.readings), most, given)
        ) is not None:
            beam, amplitude, noise, read_s = probe(wanted)
            posterior.update(ProbeReading(beam, amplitude / level, noise / level, read_s))
            advice = posterior.advise(radio.now())
        self._suspects.update(dict(zip(suspects, posterior.chances()[followed:], strict=True)))
        self._conclude(posterior, followed, ranking, list(suspects), time_s, level)
        return self._choice(advice, posterior, level)

    def _is_sure(self, advice: ProbeAdvice, time_s: float, recorded: bool) -> bool:
        """Whether the frame goes without a probe. A recording without one was sure."""
        if recorded or self._missed or not (self._heard and self.kalman and self.kalman.vouched):
            return recorded and self._heard
        allowed = _SURE_TOLERANCES * self._tolerance * advice.power
        return time_s - self.heard_s < _UNHEARD_S and advice.regret < allowed

    def _choice(self, advice: ProbeAdvice, posterior: GridPosterior, level: float) -> BeamChoice:
        if self.kalman is None:
            return BeamChoice("search" if posterior.readings else "silent")
        state = "search" if not self._heard else "camera" if self.kalman.track else "coast"
        confidence = advice.power / (advice.power + advice.regret + 1e-12) * (1 - posterior.silence)
        expected = level * math.sqrt(advice.power) if self._heard else None
        return BeamChoice(state, advice.hold, confidence, self.kalman.track, expected)

    def _next_probe(
        self, advice: ProbeAdvice, probes: int, most: int, given: list[int] | None
    ) -> int | None:
        if given is not None:
            return given[probes] if probes < len(given) else None
        return advice.probe if self._unsure(advice, probes, most) else None

    def _unsure(self, advice: ProbeAdvice, probes: int, most: int) -> bool:
        if probes >= most:
            return False
        if not probes and self._heard:
            return True
        allowed = self._tolerance * max(advice.power + advice.regret, _LEAST_STAKE)
        # Some of the regret may be past curing, as when noise hides which of two beams is better.
        return advice.regret > allowed and advice.worth > _LEAST_WORTH[self._heard] * allowed

    def _following(self, ranking: Ranking, time_s: float) -> list[Hypothesis]:
        kalman = self.kalman
        if kalman is None:
            return []
        kalman.watch(ranking, self._heard)
        kalman.advance(time_s)
        gone = time_s - self.heard_s > _COAST_S or not self._response.reaches(kalman.place, 0.5)
        if (gone and not self._heard) or kalman.variance[0] > _VAGUE:
            self.kalman, self._heard, self._missed = None, False, max(self._missed, 1)
            return []
        spread = np.sqrt(kalman.variance + self._wobble)
        strayed = np.hypot(2 * spread, _STRAY_SPREAD * self._response.free)
        gain, fading = self._gain, math.sqrt(self._fading)
        chances = _CHANCES
        if not self._heard:
            back = _RETURN_CHANCE / (1 + self._missed / 10)
            fading, chances = 0.4, (back, back / 2, back / 10)
        return [
            Hypothesis(
                chances[0], kalman.place, spread, kalman.velocity, gain, fading * gain, 13, True
            ),
            Hypothesis(chances[1], kalman.place, spread, kalman.velocity, 0.3 + 0.4 * gain, 0.4, 7),
            Hypothesis(
                chances[2],
                kalman.place,
                strayed,
                kalman.velocity,
                gain,
                (fading + 0.1) * gain,
                17,
                True,
            ),
        ]

    def _conclude(
        self,
        posterior: GridPosterior,
        followed: int,
        ranking: Ranking,
        suspects: list[Key],
        time_s: float,
        level: float,
    ) -> None:
        step_s, self._served_s = time_s - self._served_s, time_s
        was_heard, chances = self._heard, posterior.chances()
        best = int(chances.argmax())
        if chances[:followed].sum() > chances[best] / 2:
            best = _STRAYED if chances[_STRAYED] > chances[:_STRAYED].sum() else _STEADY
        steady = best == _STEADY and followed > 0
        place, variance, gain = posterior.estimate([_STEADY, _FADED] if steady else [best])
        assert self.floor is not None
        loudest = max((reading.amplitude for reading in posterior.readings), default=0) * level
        self._heard = bool(
            posterior.silence < _HEARD_SILENCE
            and loudest > self.floor.amplitude + _HEARD_SPREADS * self.floor.spread
        )
        self._missed += 1
        if not self._heard:
            return
        if best >= followed:
            self.kalman = RadioKalmanFilter(place, variance, time_s, self._response)
            if (row := ranking.row_of(suspects[best - followed])) is not None:
                self.kalman.bind(ranking, row)
            self._suspects.note_entrance(place, self.kalman.velocity)
        elif self.kalman and steady:
            if was_heard:
                self._adapt(place - self.kalman.place, variance, gain)
                if chances[_STEADY] > chances[_FADED]:  # fading is brief, so it is averaged out
                    gain += _GAIN_MEMORY * (self._gain - gain)
            self.kalman.settle(place, variance, self._wobble)
        elif self.kalman:
            self.kalman.jump(place, variance + self._wobble)
        self._gain, self.heard_s, self.last_place, self.level = gain, time_s, place, level
        assert self.kalman is not None
        if gain > _WEAK[self.kalman.vouched]:
            self._missed, self.strong_s = 0, time_s
        if gain > min(_WEAK) or (self.kalman.vouched and self._missed > _SHADOW_FRAMES):
            change = gain ** (min(step_s, 0.2) / _LEVEL_MEMORY_S)
            self.level, self._gain = level * change, gain / change

    def _adapt(self, miss: np.ndarray, variance: np.ndarray, gain: float) -> None:
        """Learn how much this site's place and gain flicker from one frame to the next."""
        assert self.kalman is not None
        surprise = miss**2 + variance - self.kalman.variance - self._wobble
        wobble = np.clip(self._wobble + _WOBBLE_RATE * surprise, 1e-3, 2.0)
        self._wobble = np.where(self._response.free, wobble, 1e-6)
        change = min(abs(gain / max(self._gain, 1e-6) - 1), 0.4)
        self._fading += _FADING_RATE * (1.2 * change**2 + 0.02**2 - self._fading)
