"""Ranked beams -> probes -> the beam to hold, for every user in turn."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hil.beam.detour.paths import Detour
from hil.beam.detour.second_path import SecondPath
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
_DETOUR_PROBES = (1, 2)  # at most, on the direct path while it is left, and on the second
_DETOUR_TOLERANCE = 0.15  # a probe beside a weak path's beam is itself an outage
_SIGHTING_S = 0.1  # between two lessons for the predictor
_SIGHTING_VARIANCE = 0.3  # beams^2: a place that is less sure teaches nothing


class FrameProbes(NamedTuple):
    """The beams that one frame measured, in order."""

    swept: list[int]
    by_user: list[list[int]]
    on_second_path: Sequence[list[int]] = ()  # likewise, after those

    def of(self, user: int, path: int) -> list[int]:
        return dict(enumerate(self.on_second_path if path else self.by_user)).get(user, [])


class Prober:
    def __init__(
        self,
        radio: BeamRadio,
        response: BeamResponse,
        period_s: float,
        users: int = 1,
        tolerance: float = TOLERANCE,
        max_probes: int = MAX_PROBES,
        second_path: SecondPath | None = None,
        anticipate: bool = False,
    ) -> None:
        self.users = [User(response, tolerance) for _ in range(users)]
        self._detours = {
            number: Detour(second_path, user, User(response, _DETOUR_TOLERANCE), anticipate)
            for number, user in enumerate(self.users)
            if second_path
        }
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
        self.spent = FrameProbes(
            [beam for beam, _ in swept], [[] for _ in self.users], [[] for _ in self.users]
        )
        self._turn += 1
        for waiting in reversed(range(count)):
            number = (self._turn - waiting) % count
            probes = [[beam, _decibels(heard.amplitudes[number])] for beam, heard in swept]
            choice = BeamChoice("silent")
            if (row := steered.get(number)) is not None:
                choice = BeamChoice("steered", int(ranking.beams[row, 0]), track=ranking.key(row))
                if listening and (not recorded or choice.beam in recorded.of(number, 0)):
                    heard = self._probe(number, 0, probes, int(ranking.beams[row, 0]))
                    choice = replace(choice, amplitude=heard.amplitude)
            elif listening:
                most = min(max(room - 3 * waiting // 2, 1), self._max_probes)
                choice = self._serve(number, ranking, probes, most, recorded)
            room -= len(probes) - len(swept)
            if swept and choice.state in ("search", "silent"):
                choice = replace(choice, state="sweep")
            if choice.beam is not None:
                radio.hold(choice.beam)
            outcomes[number] = _outcome(choice, radio.now(), probes)
        return outcomes

    def _serve(
        self,
        number: int,
        ranking: Ranking,
        record: list[list[float]],
        most: int,
        recorded: FrameProbes | None,
    ) -> BeamChoice:
        radio, user, detour = self._radio, self.users[number], self._detours.get(number)

        def serve(path: int, limit: int, alert: bool, user: User, seen: Ranking) -> BeamChoice:
            probe = partial(self._probe, number, path, record)
            given = recorded.of(number, path) if recorded else None
            overheard = [] if path else [_reading(*made, number) for made in self._made]
            return user.serve(seen, probe, radio, min(most, limit), given, overheard, alert)

        if detour is None:
            return serve(0, most, False, user, ranking)
        detour.look(ranking, radio.now() + self._period_s)
        limit = _DETOUR_PROBES[0] if detour.taken else _DETOUR_PROBES[1] if detour.warned else most
        direct = serve(0, limit, detour.warned or detour.taken, user, ranking)
        second = partial(serve, 1, _DETOUR_PROBES[1], True)
        return detour.choose(direct, ranking, second, bool(recorded and recorded.of(number, 1)))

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

    def _probe(self, user: int, path: int, record: list[list[float]], beam: int) -> ProbeReading:
        self.spent.of(user, path).append(beam)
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
        "path": choice.path,
        "held_s": held_s,
        "power_db": choice.amplitude and _decibels(choice.amplitude),
        "confidence": round(choice.confidence, 4),
        "probes": probes,
    }


def _decibels(amplitude: float) -> float:
    return round(amplitude_db(amplitude), 2)
