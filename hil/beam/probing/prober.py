"""Ranked beams -> probes -> the beam to hold, for every user in turn."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hil.beam.pipeline.ranking import Ranking, Sighting
from hil.beam.predictor.response import BeamResponse
from hil.beam.probing.grid_posterior import ProbeReading
from hil.beam.probing.radio import BeamRadio, Probe
from hil.beam.probing.recovery_sweep import RecoverySweep, floor_of
from hil.beam.probing.user import BeamChoice, User
from hil.rf.decibels import amplitude_db

TOLERANCE = 0.025
MAX_PROBES = 8
_FRAME_SHARE = 0.95  # of a frame's time, for probes
_SLOW_S = 0.06  # with quicker probes a user may always have two, to tell a move from a fade
_SIGHTING_S = 0.1  # between two lessons for the predictor
_SIGHTING_VARIANCE = 0.3  # beams^2: a place that is less sure teaches nothing


class FrameProbes(NamedTuple):
    """The beams that one frame measured, in order."""

    swept: list[int]
    by_user: list[list[int]]


class Prober:
    def __init__(
        self,
        radio: BeamRadio,
        response: BeamResponse,
        period_s: float,
        users: int = 1,
        tolerance: float = TOLERANCE,
        max_probes: int = MAX_PROBES,
    ) -> None:
        self.users = [User(response, tolerance) for _ in range(users)]
        self._radio, self._search = radio, RecoverySweep(radio, response)
        self._period_s, self._max_probes = period_s, max_probes
        self._sighted_s = [-math.inf] * users
        self._turn = 0
        self._made: list[tuple[int, Probe]] = []  # every user hears each of a frame's probes
        self.spent = FrameProbes([], [])  # in the latest frame

    def expect(self, sweep_powers: np.ndarray) -> None:
        """Start from the floor and level of earlier sweeps, until the first new one is through."""
        if len(sweep_powers):
            amplitudes = np.sqrt(sweep_powers)
            for user in self.users:
                user.floor = floor_of(amplitudes)
                user.level = float(np.median(amplitudes.max(axis=1)))

    def decide(
        self,
        ranking: Ranking,
        steered: Mapping[int, int] = {},
        listening: bool = True,
        recorded: FrameProbes | None = None,
    ) -> list[dict[str, Any]]:
        """Serve one frame. `steered` gives users a row of the ranking to follow, whatever is heard.

        The users take turns to go last, and so to keep the board until the next frame.
        A recording can answer only its own probes, so those are made in place of the loop's choice.
        """
        count, radio = len(self.users), self._radio
        free = {n: user for n, user in enumerate(self.users) if listening and n not in steered}
        # Probes that overran the frame would leave every user on a stale beam for the next.
        least = count * (1 if radio.probe_s > _SLOW_S else 2)
        room = max(int(_FRAME_SHARE * self._period_s / max(radio.probe_s, 1e-4)), least)
        swept = self._search.go_on(
            free, ranking, max(room - 2 * count, 1), recorded.swept if recorded else None
        )
        room -= len(swept)
        self._made = [*swept]
        outcomes: list[dict[str, Any]] = [{}] * count
        self._turn += 1
        for waiting in reversed(range(count)):
            number = (self._turn - waiting) % count
            probes = [[beam, _decibels(heard.amplitudes[number])] for beam, heard in swept]
            probe, choice = partial(self._probe, number, probes), BeamChoice("silent")
            given = dict(enumerate(recorded.by_user)).get(number, []) if recorded else None
            if (row := steered.get(number)) is not None:
                choice = BeamChoice("steered", int(ranking.beams[row, 0]), track=ranking.key(row))
                if listening and (given is None or choice.beam in given):
                    choice = replace(choice, amplitude=probe(int(ranking.beams[row, 0])).amplitude)
            elif listening:
                most = min(max(room - 3 * waiting // 2, 1), self._max_probes)
                overheard = [_reading(*made, number) for made in self._made]
                choice = free[number].serve(ranking, probe, radio, most, given, overheard)
            room -= len(probes) - len(swept)
            if swept and choice.state in ("search", "silent"):
                choice = replace(choice, state="sweep")
            if choice.beam is not None:
                radio.hold(choice.beam)
            outcomes[number] = _outcome(choice, radio.now(), probes)
        by_user = [[beam for beam, _ in each["probes"][len(swept) :]] for each in outcomes]
        self.spent = FrameProbes([beam for beam, _ in swept], by_user)
        return outcomes

    def sightings(self, ranking: Ranking) -> list[Sighting]:
        """What the probes of that frame can teach the cameras."""
        found = []
        for number, user in enumerate(self.users):
            kalman, due_s = user.kalman, self._sighted_s[number] + 0.99 * _SIGHTING_S
            if (
                kalman
                and user.heard_s == kalman.time_s >= due_s
                and kalman.variance[0] < _SIGHTING_VARIANCE
            ):
                self._sighted_s[number] = kalman.time_s
                place = kalman.place + kalman.velocity * (ranking.time_s - kalman.time_s)
                found.append(
                    Sighting(number, ranking.number, place, kalman.variance, kalman.velocity)
                )
        return found

    def _probe(self, user: int, record: list[list[float]], beam: int) -> ProbeReading:
        self._made.append((beam, heard := self._radio.probe(beam, "probe")))
        record.append([beam, _decibels(heard.amplitudes[user])])
        return _reading(beam, heard, user)


def _reading(beam: int, heard: Probe, user: int) -> ProbeReading:
    return ProbeReading(beam, float(heard.amplitudes[user]), float(heard.noise[user]), heard.time_s)


def _outcome(choice: BeamChoice, held_s: float, probes: list[list[float]]) -> dict[str, Any]:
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
    return round(amplitude_db(amplitude), 2)
