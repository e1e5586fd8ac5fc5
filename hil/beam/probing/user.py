"""Serve one radio: guess where it is, probe until sure enough, and choose its beam."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hil.beam.pipeline.ranking import Key, Ranking
from hil.beam.predictor.response import Response
from hil.beam.probing.grid_posterior import Advice, Belief, Floor, Guess, Reading
from hil.beam.tracking.kalman import Fix
from hil.beam.tracking.reacquisition import Suspects

# Below this share of the usual amplitude the signal may be a side lobe or a reflection, so the
# search goes on: for a radio that no track vouches for, and for one that a track does.
_WEAK = (0.7, 0.3)
_STEADY, _FADED, _STRAYED = range(3)  # the guesses made from a fix
_CHANCES = (0.965, 0.02, 0.005)  # of those; the rest is that the radio falls silent
_RETURN_CHANCE = 0.3  # that a radio which was just lost is back where it should be
_GAIN_MEMORY = 0.65
_LEAST_STAKE = 0.67  # of the usual power: a weak signal is not worth more probes than this
_STRAY_SPREAD = np.array([1.5, 0.7])
_COAST_S = 4.0  # how long a fix outlives its signal, unless it grows
_VAGUE = 4.0**2  # to this variance
_LEVEL_MEMORY_S = 10.0
_SHADOW_FRAMES = 150  # a signal that is weak for longer has been turned down


@dataclass(frozen=True)
class Choice:
    state: str  # "camera", "coast", "search" or "silent"
    beam: int | None = None
    confidence: float = 0.0  # expected share of the best beam's power
    track: Key | None = None
    amplitude: float | None = None  # expected of that beam, which need not have been probed


class User:
    def __init__(self, response: Response, tolerance: float) -> None:
        self._response, self._tolerance = response, tolerance
        self.floor: Floor | None = None  # known after the first sweep
        self.level: float | None = None  # the usual amplitude, once the radio has been heard
        self.fix: Fix | None = None
        self.heard_s = self.strong_s = -math.inf
        self.last_place: np.ndarray | None = None
        self._missed = 1  # frames in a row without a strong signal
        self._heard = False
        self._gain, self._fading = 1.0, 0.2**2
        self._wobble = np.array([0.2, 0.2]) ** 2 * response.free + 1e-6
        self._suspects = Suspects(response)
        self._served_s = -math.inf

    @property
    def amplitude(self) -> float:
        """As last heard; 0 while the radio is lost."""
        return self._heard * self._gain * (self.level or 0)

    def lost_for(self, time_s: float) -> float:
        """Seconds without a good signal. The wait between two slow frames does not count."""
        return time_s - self.strong_s if self._missed else 0.0

    def set_floor(self, floor: Floor) -> None:
        """A very different floor means other units or another receiver: the level is void too."""
        if self.floor and not 1 / 3 < floor.amplitude / self.floor.amplitude < 3:
            self.level, self.fix, self._heard, self._gain = None, None, False, 1.0
        self.floor = floor

    def found(self, place: np.ndarray, amplitude: float, time_s: float) -> None:
        """A sweep heard the radio near that place."""
        assert self.level is not None
        self.fix = Fix(place, _STRAY_SPREAD**2 * self._response.free + 1e-6, time_s, self._response)
        self._gain, self._heard = amplitude / self.level, False
        self.heard_s, self._missed = time_s, 0

    def serve(
        self, ranking: Ranking, probe: Callable[[int], Reading], now: Callable[[], float], most: int
    ) -> Choice:
        if self.floor is None:
            return Choice("silent")
        level, time_s = self.level or 4 * self.floor.amplitude, now()
        guesses = self._following(ranking, time_s)
        followed = len(guesses)
        if self._missed == 0 and self.fix and self.fix.vouched:
            self._suspects.clear()
            suspects = {}
        else:
            suspects = self._suspects.guesses(ranking, time_s, self._missed)
        guesses += suspects.values()
        if not guesses:
            return Choice("silent")
        floor = Floor(self.floor.amplitude / level, self.floor.spread / level)
        silence = max(1 - sum(guess.chance for guess in guesses), 0.005)
        belief = Belief(self._response, guesses, silence, floor, time_s)
        advice = belief.advise(time_s)
        while advice.probe is not None and self._unsure(advice, len(belief.readings), most):
            beam, amplitude, noise, read_s = probe(advice.probe)
            belief.update(Reading(beam, amplitude / level, noise / level, read_s))
            advice = belief.advise(now())
        self._suspects.update(dict(zip(suspects, belief.chances()[followed:], strict=True)))
        self._conclude(belief, followed, ranking, list(suspects), time_s, level)
        if self.fix is None:
            return Choice("search" if belief.readings else "silent")
        state = "search" if not self._heard else "camera" if self.fix.track else "coast"
        confidence = advice.power / (advice.power + advice.regret + 1e-12) * (1 - belief.silence)
        expected = level * math.sqrt(advice.power) if self._heard else None
        return Choice(state, advice.hold, confidence, self.fix.track, expected)

    def _unsure(self, advice: Advice, probes: int, most: int) -> bool:
        if probes >= most:
            return False
        if not probes and self._heard:
            return True
        allowed = self._tolerance * max(advice.power + advice.regret, _LEAST_STAKE)
        # Some of the regret may be past curing, as when noise hides which of two beams is better.
        return advice.regret > allowed and advice.worth > 0.3 * allowed

    def _following(self, ranking: Ranking, time_s: float) -> list[Guess]:
        fix = self.fix
        if fix is None:
            return []
        fix.watch(ranking, self._heard)
        fix.advance(time_s)
        gone = time_s - self.heard_s > _COAST_S or not self._response.reaches(fix.place, 0.5)
        if (gone and not self._heard) or fix.variance[0] > _VAGUE:
            self.fix, self._heard, self._missed = None, False, max(self._missed, 1)
            return []
        spread = np.sqrt(fix.variance + self._wobble)
        strayed = np.hypot(2 * spread, _STRAY_SPREAD * self._response.free)
        gain, fading = self._gain, math.sqrt(self._fading)
        chances = _CHANCES
        if not self._heard:
            back = _RETURN_CHANCE / (1 + self._missed / 10)
            fading, chances = 0.4, (back, back / 2, back / 10)
        return [
            Guess(chances[0], fix.place, spread, fix.velocity, gain, fading * gain, 13, True),
            Guess(chances[1], fix.place, spread, fix.velocity, 0.3 + 0.4 * gain, 0.4, 7),
            Guess(
                chances[2], fix.place, strayed, fix.velocity, gain, (fading + 0.1) * gain, 17, True
            ),
        ]

    def _conclude(
        self,
        belief: Belief,
        followed: int,
        ranking: Ranking,
        suspects: list[Key],
        time_s: float,
        level: float,
    ) -> None:
        step_s, self._served_s = time_s - self._served_s, time_s
        was_heard, chances = self._heard, belief.chances()
        best = int(chances.argmax())
        if chances[:followed].sum() > chances[best] / 2:
            best = _STRAYED if chances[_STRAYED] > chances[:_STRAYED].sum() else _STEADY
        steady = best == _STEADY and followed > 0
        place, variance, gain = belief.estimate([_STEADY, _FADED] if steady else [best])
        assert self.floor is not None
        loudest = max((reading.amplitude for reading in belief.readings), default=0) * level
        self._heard = (
            belief.silence < 0.1 and loudest > self.floor.amplitude + 3 * self.floor.spread
        )
        self._missed += 1
        if not self._heard:
            return
        if best >= followed:
            self.fix = Fix(place, variance, time_s, self._response)
            if (row := ranking.row_of(suspects[best - followed])) is not None:
                self.fix.bind(ranking, row)
            self._suspects.note_entrance(place, self.fix.velocity)
        elif self.fix and steady:
            if was_heard:
                self._adapt(place - self.fix.place, variance, gain)
                if chances[_STEADY] > chances[_FADED]:  # fading is brief, so it is averaged out
                    gain += _GAIN_MEMORY * (self._gain - gain)
            self.fix.settle(place, variance, self._wobble)
        elif self.fix:
            self.fix.jump(place, variance + self._wobble)
        self._gain, self.heard_s, self.last_place, self.level = gain, time_s, place, level
        assert self.fix is not None
        if gain > _WEAK[self.fix.vouched]:
            self._missed, self.strong_s = 0, time_s
        if gain > min(_WEAK) or (self.fix.vouched and self._missed > _SHADOW_FRAMES):
            change = gain ** (min(step_s, 0.2) / _LEVEL_MEMORY_S)
            self.level, self._gain = level * change, gain / change

    def _adapt(self, miss: np.ndarray, variance: np.ndarray, gain: float) -> None:
        """Learn how much this site's place and gain flicker from one frame to the next."""
        assert self.fix is not None
        surprise = miss**2 + variance - self.fix.variance - self._wobble
        wobble = np.clip(self._wobble + 0.03 * surprise, 1e-3, 2.0)
        self._wobble = np.where(self._response.free, wobble, 1e-6)
        change = min(abs(gain / max(self._gain, 1e-6) - 1), 0.4)
        self._fading += 0.05 * (1.2 * change**2 + 0.02**2 - self._fading)
