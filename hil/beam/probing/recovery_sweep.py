"""The last resort for lost radios: a short sweep, spread over as many frames as it needs."""

import math

import numpy as np

from hil.beam.codebook import beam_places
from hil.beam.pipeline.ranking import Ranking
from hil.beam.predictor.response import BeamResponse
from hil.beam.probing.grid_posterior import NoiseFloor
from hil.beam.probing.radio import BeamRadio, Probe
from hil.beam.probing.user import User, within

_PATIENCE_S = (0.1, 2.5)  # before sweeping: with no help from a camera, and with it
_LONGEST_WAIT = 8  # times that, between sweeps that find nothing
_TRICKLE = 3  # probes a frame, for a sweep that only backs up the cameras
_FIRST_SWEEP_S, _FLOOR_PROBES = 1.0, 6  # a first sweep that would take longer is cut to so many
_FLOOR_QUANTILES = [0.08, 0.35]  # of a sweep: the floor less its spread, and the floor
_DEEPEST_FLOOR, _LEAST_SPREAD = 1e-3, 0.03  # of the sweep's peak, and of the floor
_PEAK_SPREADS, _PEAK_FLOORS = 8, (0.5, 1.0)  # above the floor, and that margin's limits in floors
_LOUDER = 1.3  # than the beam in use, for a swept one to take its place
_SAME_FLOOR = 1.3  # factor within which a floor is that of the calibration
_ENOUGH = 0.7  # of the usual amplitude, to end a sweep early


def floor_of(amplitudes: np.ndarray) -> NoiseFloor:
    """From a sweep, most of whose beams point at nobody."""
    low, middle = np.quantile(amplitudes, _FLOOR_QUANTILES).tolist()
    middle = max(middle, _DEEPEST_FLOOR * float(amplitudes.max()), 1e-15)
    return NoiseFloor(middle, max(middle - low, _LEAST_SPREAD * middle))


def stands_out(amplitude: float, floor: NoiseFloor) -> bool:
    least, most = (share * floor.amplitude for share in _PEAK_FLOORS)
    return amplitude > floor.amplitude + min(max(_PEAK_SPREADS * floor.spread, least), most)


class RecoverySweep:
    def __init__(self, radio: BeamRadio, response: BeamResponse) -> None:
        self._radio, self._cover = radio, response.cover
        self._grid = beam_places(response.shape)
        self._left: list[int] = []
        self._heard: dict[int, np.ndarray] = {}
        self._enough: dict[int, float] = {}  # by user: the amplitude that ends the sweep
        self._ended_s, self._wait = -math.inf, 1
        self._first, self._is_second, self._is_short = True, False, False

    def go_on(
        self, users: dict[int, User], ranking: Ranking, room: int, given: list[int] | None = None
    ) -> list[tuple[int, Probe]]:
        """At most `room` probes for this frame: each one's beam, and what was heard.

        With `given`, only those can be probed.
        """
        began_s, guided = self._radio.now(), ranking.watching
        likely = [beam for beam in ranking.beams[:, 0].tolist() if beam >= 0]
        patience_s = _PATIENCE_S[guided]
        if self._first and self._is_as_calibrated(users):
            self._first, self._left = False, []
        lost = {
            number: user
            for number, user in users.items()
            # The first sweep is whole, since the floor and the level may have changed.
            if user.lost_for(began_s) > patience_s or self._first
        }
        if not lost:
            self._left, self._wait = [], 1
        elif not self._left and began_s - self._ended_s > patience_s * self._wait:
            self._begin(next(iter(lost.values())).last_place)
            self._enough = {n: _ENOUGH * (user.level or math.inf) for n, user in lost.items()}
        if self._first and likely and len(self._left) * self._radio.probe_s > _FIRST_SWEEP_S:
            self._shorten(likely)
        hurry = not guided or any(user.floor is None for user in lost.values())
        room = len(given) if given is not None else room if hurry else min(room, _TRICKLE)
        probes: list[tuple[int, Probe]] = []
        while self._left and len(probes) < room:
            beam = self._left.pop(0) if given is None else given[len(probes)]
            self._left = [other for other in self._left if other != beam]
            amplitudes, _, time_s = heard = self._radio.probe(beam, "sweep")
            self._heard[beam] = amplitudes
            probes.append((beam, heard))
            for number in [n for n in self._enough if n in lost]:
                if amplitudes[number] > max(self._enough[number], _LOUDER * lost[number].amplitude):
                    lost[number].found(beam, amplitudes[number], time_s)
                    if not self._first:
                        del self._enough[number]
                    elif given is None:  # the radio is served at once, and the sweep goes on later
                        room = len(probes)
            if not self._left or not self._enough.keys() & lost.keys():
                self._end({n: user for n, user in lost.items() if n in self._enough})
        return probes

    def _is_as_calibrated(self, users: dict[int, User]) -> bool:
        """Whether the first sweep can end early: a side lobe is not where a camera expects one."""
        if len(self._heard) < _FLOOR_PROBES or not all(user.confirmed for user in users.values()):
            return False
        floors = np.median(list(self._heard.values()), axis=0)
        return all(
            user.floor and within(floors[number] / user.floor.amplitude, _SAME_FLOOR)
            for number, user in users.items()
        )

    def _begin(self, around: np.ndarray | None) -> None:
        """It widens from where the radio was last."""
        columns = self._grid[self._cover, 0]
        distances = columns - (columns.mean() if around is None else around[0])
        self._left, self._heard = self._cover[np.argsort(abs(distances))].tolist(), {}

    def _shorten(self, likely: list[int]) -> None:
        """The tracks' beams show the level, and a few others the floor."""
        if not self._is_short:
            others = self._left[:: -max(len(self._left) // _FLOOR_PROBES, 1)][:_FLOOR_PROBES]
            self._left, self._is_short = [*dict.fromkeys(others + likely)], True

    def _end(self, unfound: dict[int, User]) -> None:
        """A whole sweep shows the floor, and any radio that was too weak to end it early."""
        beams, amplitudes = list(self._heard), np.array(list(self._heard.values()))
        self._ended_s, self._wait = self._radio.now(), min(2 * self._wait, _LONGEST_WAIT)
        self._left, self._enough = [], {}
        for number, user in unfound.items():
            heard = amplitudes[:, number]
            peak, floor = float(heard.max()), floor_of(heard)
            user.set_floor(floor)
            worthwhile = _LOUDER * user.amplitude < peak
            if worthwhile and stands_out(peak, floor) and not self._is_second:
                # The radio has moved on since, so look again at once, starting from there.
                if not (self._first and self._is_short and user.level):  # it may be a side lobe
                    user.level = math.sqrt(peak * (user.level or peak))
                self._enough[number] = max(_ENOUGH * peak, (peak + floor.amplitude) / 2)
                self._begin(self._grid[loudest := beams[heard.argmax()]])
                if loudest not in self._cover:
                    self._left.insert(0, loudest)
        self._first, self._is_second = False, bool(self._enough)
