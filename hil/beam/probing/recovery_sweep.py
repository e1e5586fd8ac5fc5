"""The last resort for lost radios: a short sweep, spread over as many frames as it needs."""

import math

import numpy as np

from hil.beam.codebook import beam_places
from hil.beam.predictor.response import BeamResponse
from hil.beam.probing.grid_posterior import NoiseFloor
from hil.beam.probing.radio import BeamRadio
from hil.beam.probing.user import User

_PATIENCE_S = (0.1, 1.5)  # before sweeping: with no help from a camera, and with it
_LONGEST_WAIT = 8  # times that, between sweeps that find nothing
_TRICKLE = 3  # probes a frame, for a sweep that only backs up the cameras
_FIRST_SWEEP_S, _FLOOR_PROBES = 1.0, 6  # a first sweep that would take longer is cut to so many
_ENOUGH = 0.7  # of the usual amplitude, to end a sweep early


def floor_of(amplitudes: np.ndarray) -> NoiseFloor:
    """From a sweep, most of whose beams point at nobody."""
    low, middle = np.quantile(amplitudes, [0.08, 0.35]).tolist()
    middle = max(middle, 1e-3 * float(amplitudes.max()), 1e-15)
    return NoiseFloor(middle, max(middle - low, 0.03 * middle))


def stands_out(amplitude: float, floor: NoiseFloor) -> bool:
    return amplitude > floor.amplitude + min(8 * floor.spread, floor.amplitude)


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
        self, users: dict[int, User], likely: list[int], room: int, given: list[int] | None = None
    ) -> list[tuple[int, np.ndarray]]:
        """At most `room` probes for this frame: each one's beam and the users' amplitudes.

        `likely` are the beams of the cameras' tracks. With `given`, only those can be probed.
        """
        guided = bool(likely)
        began_s, patience_s = self._radio.now(), _PATIENCE_S[guided]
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
            self._enough = {
                n: max(_ENOUGH * (user.level or math.inf), 1.3 * user.amplitude)
                if not self._first
                else math.inf
                for n, user in lost.items()
            }
        if self._first and guided and len(self._left) * self._radio.probe_s > _FIRST_SWEEP_S:
            self._shorten(likely)
        hurry = not guided or any(user.floor is None for user in lost.values())
        room = len(given) if given is not None else room if hurry else min(room, _TRICKLE)
        probes: list[tuple[int, np.ndarray]] = []
        while self._left and len(probes) < room:
            beam = self._left.pop(0) if given is None else given[len(probes)]
            self._left = [other for other in self._left if other != beam]
            amplitudes, _, time_s = self._radio.probe(beam, "sweep")
            self._heard[beam] = amplitudes
            probes.append((beam, amplitudes))
            for number in [n for n in self._enough if n in lost]:
                if amplitudes[number] > self._enough[number]:
                    lost[number].found(self._grid[beam], amplitudes[number], time_s)
                    del self._enough[number]
            if not self._left or not self._enough.keys() & lost.keys():
                self._end({n: user for n, user in lost.items() if n in self._enough})
        return probes

    def _begin(self, around: np.ndarray | None) -> None:
        """It widens from where the radio was last."""
        distances = self._grid[self._cover, 0] - (0 if around is None else around[0])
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
            worthwhile = 1.3 * user.amplitude < peak
            if worthwhile and stands_out(peak, floor) and not self._is_second:
                # The radio has moved on since, so look again at once, starting from there.
                user.level = math.sqrt(peak * (user.level or peak))
                self._enough[number] = max(_ENOUGH * peak, (peak + floor.amplitude) / 2)
                self._begin(self._grid[loudest := beams[heard.argmax()]])
                if loudest not in self._cover:
                    self._left.insert(0, loudest)
        self._first, self._is_second = False, bool(self._enough)
