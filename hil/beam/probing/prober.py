"""Ranked beams -> probes -> the beam to hold, for every user in turn."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hil.beam.pipeline.ranking import Ranking, Sighting
from hil.beam.predictor.response import Response
from hil.beam.probing.grid_posterior import Reading
from hil.beam.probing.radio import Radio
from hil.beam.probing.search import Search, floor_of
from hil.beam.probing.user import Choice, User

TOLERANCE = 0.003
MAX_PROBES = 8
_FRAME_SHARE = 0.95
_SIGHTING_S = 0.1


class Prober:
    def __init__(
        self,
        radio: Radio,
        response: Response,
        period_s: float,
        users: int = 1,
        tolerance: float = TOLERANCE,
        max_probes: int = MAX_PROBES,
    ) -> None:
        self.users = [User(response, tolerance) for _ in range(users)]
        self._radio, self._search = radio, Search(radio, response)
        self._period_s, self._max_probes = period_s, max_probes
        self._sighted_s = [-math.inf] * users
        self._turn = 0

    def expect(self, sweep_powers: np.ndarray) -> None:
        """Start from the floor and level of earlier sweeps, until the first new one is through."""
        if len(sweep_powers):
            amplitudes = np.sqrt(sweep_powers)
            for user in self.users:
                user.floor = floor_of(amplitudes)
                user.level = float(np.median(amplitudes.max(axis=1)))

    def decide(
        self, ranking: Ranking, steered: Mapping[int, int] = {}, listening: bool = True
    ) -> list[dict[str, Any]]:
        """Serve one frame. `steered` gives users a row of the ranking to follow, whatever is heard.

        The users take turns to go last, and so to keep the board until the next frame.
        """
        count, radio = len(self.users), self._radio
        free = {n: user for n, user in enumerate(self.users) if listening and n not in steered}
        # Probes that overran the frame would leave every user on a stale beam for the next.
        room = max(int(_FRAME_SHARE * self._period_s / max(radio.probe_s, 1e-4)), 2 * count)
        guided = bool((ranking.beams[:, 0] >= 0).any())
        swept = self._search.go_on(free, guided, max(room - 2 * count, 1))
        room -= len(swept)
        outcomes: list[dict[str, Any]] = [{}] * count
        self._turn += 1
        for waiting in reversed(range(count)):
            number = (self._turn - waiting) % count
            probes = [[beam, _decibels(heard[number])] for beam, heard in swept]
            probe, choice = partial(self._probe, number, probes), Choice("silent")
            if (row := steered.get(number)) is not None:
                choice = Choice("steered", int(ranking.beams[row, 0]), track=ranking.key(row))
                if listening:
                    choice = replace(choice, amplitude=probe(int(ranking.beams[row, 0])).amplitude)
            elif listening:
                most = min(max(room - 3 * waiting // 2, 1), self._max_probes)
                choice = free[number].serve(ranking, probe, radio.now, most)
            room -= len(probes) - len(swept)
            if swept and choice.state in ("search", "silent"):
                choice = replace(choice, state="sweep")
            if choice.beam is not None:
                radio.hold(choice.beam)
            outcomes[number] = _outcome(choice, radio.now(), probes)
        return outcomes

    def sightings(self, ranking: Ranking) -> list[Sighting]:
        """What the probes of that frame can teach the cameras."""
        found = []
        for number, user in enumerate(self.users):
            fix, due_s = user.fix, self._sighted_s[number] + 0.99 * _SIGHTING_S
            if fix and user.heard_s == fix.time_s >= due_s and fix.variance[0] < 0.3:
                self._sighted_s[number] = fix.time_s
                place = fix.place + fix.velocity * (ranking.time_s - fix.time_s)
                found.append(Sighting(number, ranking.number, place, fix.variance, fix.velocity))
        return found

    def _probe(self, user: int, record: list[list[float]], beam: int) -> Reading:
        amplitudes, noise, time_s = self._radio.probe(beam, "probe")
        record.append([beam, _decibels(amplitudes[user])])
        return Reading(beam, float(amplitudes[user]), float(noise[user]), time_s)


def _outcome(choice: Choice, held_s: float, probes: list[list[float]]) -> dict[str, Any]:
    """One user's part of the record of a decision."""
    camera, track = choice.track or (None, None)
    return {
        "state": choice.state,
        "camera": camera,
        "track": track,
        "beam": choice.beam,
        "held_s": held_s,
        "power_db": choice.amplitude and _decibels(choice.amplitude),
        "confidence": round(choice.confidence, 4),
        "probes": probes,
    }


def _decibels(amplitude: float) -> float:
    return round(20 * math.log10(max(amplitude, 1e-15)), 2)
