"""Serve one radio: guess where it is, probe until sure enough, and choose its beam."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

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
_USUAL_GAIN = 1.7  # within this factor of the level, a signal is no surprise
_SIDE_LOBES = NoiseFloor(0.12, 0.01)  # the floor of a receiver that has little noise of its own
_UNKNOWN_LEVEL = 4.0  # floors, until the radio has been heard
_OTHER_FLOOR = 3.0  # a floor that changes by this factor is of other units or another receiver
_LEVEL_MEMORY_S, _LONGEST_STEP_S = 10.0, 0.2
_SHADOW_FRAMES = 150  # a signal that is weak for longer has been turned down

_STEADY, _FADED, _STRAYED = range(3)  # the guesses made from the Kalman filter
_CHANCES = np.array([0.965, 0.02, 0.005])  # of those; the rest is that the radio falls silent
_LEAST_SILENCE = 0.005
_RETURN_CHANCES = np.array([0.3, 0.15, 0.03])  # likewise, for a radio that was just lost
_RETURN_FRAMES = 10  # that halve those
_LATTICE_COLUMNS = (13, 7, 17)
_FADED_GAIN, _FADED_SHARE, _UNKNOWN_FADING = 0.3, 0.4, 0.4  # a faded gain, with some of the last
_STRAY_SPREAD, _STRAY_FADING = np.array([1.5, 0.7]), 0.1
_COAST_S = 4.0  # how long a filter outlives its signal, unless it grows
_VAGUE = 4.0**2  # to this variance,
_EXIT_BEAMS = 3.0  # or the radio was this near to the codebook's edge, and heading for it

# From frame to frame the place wobbles and the gain fades. Each site's deviations are learned.
_FIRST_WOBBLE_BEAMS, _FIRST_FADING = 0.2, 0.2
_WOBBLE_BEAMS = np.array([0.03, 0.15]), 1.4  # the least, across and up, and the most
_FADING = 0.02, 0.4
_WOBBLE_RATE, _FADING_RATE, _GAIN_MEMORY = 0.03, 0.05, 0.78  # shares, in one frame
# The ray off the ground comes from below. In phase, it raises the gain and lowers the best row, so
# one reading tells of both. In shares of the gain, for a wobble of one unit of the sine upwards.
_GAIN_PER_RISE = -7.0

_HEARD_SILENCE = 0.1  # a radio is heard once silence is less likely than this,
_HEARD_SPREADS = (5.5, 3.0)  # and a probe was so far above the floor: if it was lost, and if not
_SEARCH_REGRET = 0.003  # takes the place of the tolerance while a radio is lost
_LEAST_WORTH = (0.5, 0.3)  # share of those that a probe must be expected to win back
_STUCK_PROBES = 4  # of one beam in a row, after which another is tried
_LEAST_STAKE = 0.67  # of the usual power: a weak signal is not worth more probes than this
# While a track vouches for a radio, it may go unheard for so long, or for so many probes' time.
_UNHEARD_S, _UNHEARD_PROBES = 0.35, 6
_SLOW_TOLERANCE = 1.0  # more loss that is borne without a probe, for each second that one takes


@dataclass(frozen=True)
class BeamChoice:
    state: str  # "camera", "coast", "search" or "silent"
    beam: int | None = None
    confidence: float = 0.0  # expected share of the best beam's power
    track: Key | None = None
    amplitude: float | None = None  # expected of that beam, which need not have been probed
    path: int = 0  # 1 for a reflection


def within(ratio: float, factor: float) -> bool:
    return bool(1 / factor < ratio < factor)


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
        self._probed: deque[int] = deque(maxlen=_STUCK_PROBES)

    @property
    def amplitude(self) -> float:
        """As last heard; 0 while the radio is lost."""
        return self._heard * self._gain * (self.level or 0)

    @property
    def confirmed(self) -> bool:
        """Whether it is heard at about its usual level, where a camera sees something."""
        usual = within(self._gain, _USUAL_GAIN)
        return bool(self._heard and usual and self.kalman and self.kalman.vouched)

    def row_in(self, ranking: Ranking) -> int | None:
        return ranking.row_of(self.kalman.track) if self.kalman else None

    def lost_for(self, time_s: float) -> float:
        """Seconds without a good signal. The wait between two slow frames does not count."""
        return time_s - self.strong_s if self._missed else 0.0

    def set_floor(self, floor: NoiseFloor) -> None:
        """A very different floor means other units or another receiver: the level is void too."""
        if self.floor and not within(floor.amplitude / self.floor.amplitude, _OTHER_FLOOR):
            self.level, self.kalman, self._heard, self._gain = None, None, False, 1.0
        self.floor = floor

    def found(self, beam: int, amplitude: float, time_s: float) -> None:
        """A sweep heard the radio somewhere in that beam's lobe."""
        assert self.level is not None
        place, spread = self._response.lobe(beam)
        variance = np.maximum(spread, _STRAY_SPREAD) ** 2 * self._response.free + 1e-6
        self.kalman = RadioKalmanFilter(place, variance, time_s, self._response)
        self._gain, self._heard = amplitude / self.level, False
        self.heard_s, self._missed = time_s, 0

    def expect_on(self, ranking: Ranking, row: int) -> None:
        """The radio is known to be on that track, and has yet to be heard there."""
        place, variance = ranking.places[row], ranking.spreads[row] ** 2 * self._response.free
        self.kalman = RadioKalmanFilter(place, variance + 1e-6, ranking.time_s, self._response)
        self.kalman.bind(ranking, row)
        self._gain, self._heard, self.heard_s, self._missed = 1.0, False, ranking.time_s, 0

    def serve(
        self,
        ranking: Ranking,
        probe: Callable[[int], ProbeReading],
        radio: BeamRadio,
        most: int,
        given: list[int] | None = None,  # the beams to probe, in place of the most telling
        overheard: Sequence[ProbeReading] = (),  # this frame's probes for the others
        alert: bool = False,  # the path may shut or clear at any moment: probe its best beam
    ) -> BeamChoice:
        if self.floor is None:
            return BeamChoice("silent")
        level, time_s = self.level or _UNKNOWN_LEVEL * self.floor.amplitude, radio.now()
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
        floor = self._floor_in(level)
        silence = max(1 - sum(guess.chance for guess in guesses), _LEAST_SILENCE)
        posterior = GridPosterior(self._response, guesses, silence, floor, time_s, radio.probe_s)
        for beam, amplitude, noise, read_s in () if self._heard else overheard:
            posterior.update(ProbeReading(beam, amplitude / level, noise / level, read_s))
        advice, unasked = posterior.advise(time_s), len(posterior.readings)
        skippable = given == [] or not (given or alert)
        if skippable and self._is_sure(advice, time_s, radio.probe_s, given is not None):
            return self._choice(advice, posterior, level)
        if alert and self.kalman:
            expected = self._response.ranked[self._response.entries(self.kalman.place), 0]
            advice = replace(advice, probe=int(expected), regret=1.0, worth=1.0)
        elif self._heard and list(self._probed) == [advice.probe] * _STUCK_PROBES:
            # One beam's readings cannot tell a user on its peak from a stronger one beside it.
            advice = replace(advice, probe=posterior.contrast(self._probed[0]))
        while (
            wanted := self._next_probe(advice, len(posterior.readings) - unasked, most, given)
        ) is not None:
            beam, amplitude, noise, read_s = probe(wanted)
            self._probed.append(beam)
            posterior.update(ProbeReading(beam, amplitude / level, noise / level, read_s))
            advice = posterior.advise(radio.now())
        self._suspects.update(dict(zip(suspects, posterior.chances()[followed:], strict=True)))
        self._conclude(posterior, followed, ranking, list(suspects), time_s, level)
        return self._choice(advice, posterior, level)

    def _floor_in(self, level: float) -> NoiseFloor:
        assert self.floor is not None
        return NoiseFloor(*np.maximum(np.divide(self.floor, level), _SIDE_LOBES).tolist())

    def _is_sure(self, advice: ProbeAdvice, time_s: float, probe_s: float, recorded: bool) -> bool:
        """Whether the frame goes without a probe. A recording without one was sure."""
        if recorded or self._missed or not (self._heard and self.kalman and self.kalman.vouched):
            return recorded and self._heard
        allowed = (self._tolerance + _SLOW_TOLERANCE * probe_s) * advice.power
        return (
            time_s - self.heard_s < max(_UNHEARD_S, _UNHEARD_PROBES * probe_s)
            and advice.regret < allowed
        )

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
        tolerance = self._tolerance if self._heard else _SEARCH_REGRET
        allowed = tolerance * max(advice.power + advice.regret, _LEAST_STAKE)
        # Some of the regret may be past curing, as when noise hides which of two beams is better.
        return advice.regret > allowed and advice.worth > _LEAST_WORTH[self._heard] * allowed

    def _following(self, ranking: Ranking, time_s: float) -> list[Hypothesis]:
        kalman = self.kalman
        if kalman is None:
            return []
        kalman.watch(ranking, self._heard)
        kalman.advance(time_s)
        ahead = kalman.place + _EXIT_BEAMS * np.sign(kalman.velocity)
        gone = time_s - self.heard_s > _COAST_S or not self._response.reaches(ahead, 0)
        if (gone and not self._heard) or kalman.variance[0] > _VAGUE:
            self.kalman, self._heard, self._missed = None, False, max(self._missed, 1)
            return []
        spread = np.sqrt(kalman.variance + self._wobble)
        strayed = np.hypot(2 * spread, _STRAY_SPREAD * self._response.free)
        gain, fading, chances = self._gain, math.sqrt(self._fading), _CHANCES
        if not self._heard:
            fading, chances = _UNKNOWN_FADING, _RETURN_CHANCES / (1 + self._missed / _RETURN_FRAMES)
        steady, faded, astray = (
            Hypothesis(chance, kalman.place, spread, kalman.velocity, gain, fading * gain, columns)
            for chance, columns in zip(chances, _LATTICE_COLUMNS, strict=True)
        )
        tilt = _GAIN_PER_RISE * self._response.rise * self._wobble[1] / spread[1] ** 2
        return [
            steady._replace(measured=True, gain_per_row=tilt),
            faded._replace(gain=_FADED_GAIN + _FADED_SHARE * gain, gain_spread=_UNKNOWN_FADING),
            astray._replace(
                spread=strayed, gain_spread=(fading + _STRAY_FADING) * gain, measured=True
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
        place, variance, gain, gain_variance = posterior.estimate(
            [_STEADY, _FADED] if steady else [best]
        )
        loudest = max((reading.amplitude for reading in posterior.readings), default=0)
        floor = self._floor_in(level)
        self._heard = bool(
            posterior.silence < _HEARD_SILENCE
            and loudest > floor.amplitude + _HEARD_SPREADS[was_heard] * floor.spread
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
                self._adapt(place - self.kalman.place, variance, gain, gain_variance)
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
            change = gain ** (min(step_s, _LONGEST_STEP_S) / _LEVEL_MEMORY_S)
            change = max(change, loudest / _USUAL_GAIN)  # it was set in a shadow, or on a side lobe
            self.level, self._gain = level * change, gain / change

    def _adapt(
        self, miss: np.ndarray, variance: np.ndarray, gain: float, gain_variance: float
    ) -> None:
        """Learn how much this site's place and gain flicker from one frame to the next."""
        assert self.kalman is not None
        surprise = miss**2 + variance - self.kalman.variance - self._wobble
        wobble = (self._wobble + _WOBBLE_RATE * surprise).clip(*(each**2 for each in _WOBBLE_BEAMS))
        self._wobble = np.where(self._response.free, wobble, 1e-6)
        change = ((gain - self._gain) ** 2 + gain_variance) / max(self._gain, 1e-6) ** 2
        self._fading += _FADING_RATE * (
            min(max(change, _FADING[0] ** 2), _FADING[1] ** 2) - self._fading
        )
