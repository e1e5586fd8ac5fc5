"""One calibration sweep: every beam in turn, with the cameras read throughout.

Users move on meanwhile, so each peak is paired with the boxes of its own moment.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hil.beam.codebook import Codebook, beam_places
from hil.beam.pipeline.ranking import Ranking
from hil.beam.pipeline.watch import CameraWatch
from hil.beam.predictor.codebook_grid import peak_places
from hil.beam.predictor.response import BeamResponse
from hil.beam.probing.radio import BeamLink, BenchRadio
from hil.beam.probing.recovery_sweep import floor_of, stands_out
from hil.beam.sweeps import CalibrationSweep
from hil.campaign.session import Session
from hil.devices import Frame
from hil.errors import DeviceError

_LOOK_S = 0.06  # least probing between two looks at the cameras
_LOBE_COLUMNS = 3  # to each side of a peak
_HICCUP_S = 0.25  # a longer wait within a lobe lets the user move out of it
_FRESH_S = 0.2  # a track that has been unseen for longer is hidden, or gone


class Look(NamedTuple):
    ranking: Ranking
    frames: dict[int, Frame]  # by camera

    def boxes(self, camera: int) -> np.ndarray:
        """(N, 5) class, cx, cy, w, h of what is in view."""
        rows = (self.ranking.keys[:, 0] == camera) & _fresh(self.ranking)
        return np.column_stack([self.ranking.classes, self.ranking.features[:, :4]])[rows]


def _fresh(ranking: Ranking) -> np.ndarray:
    return ranking.seen_s >= ranking.seen_s.max(initial=-np.inf) - _FRESH_S


@dataclass
class SweepPass:
    """What was heard and seen during one sweep."""

    amplitudes: np.ndarray  # (beams, users)
    times_s: np.ndarray  # (beams,)
    rankings: list[Ranking] = field(default_factory=list)
    # Of all the looks, only the one nearest to each user's loudest probe and the latest are kept.
    looks: list[Look] = field(default_factory=list)

    def loudest_s(self, user: int) -> float:
        return float(self.times_s[self.amplitudes[:, user].argmax()])

    def loudest_look(self, user: int) -> Look:
        return min(self.looks, key=lambda look: abs(look.ranking.time_s - self.loudest_s(user)))


class Sweeper:
    def __init__(
        self,
        session: Session,
        watch: CameraWatch,
        codebook: Codebook,
        response: BeamResponse,
        link: BeamLink,
    ) -> None:
        self._session, self._watch, self._users = session, watch, link.users
        self._codebook, self._response = codebook, response
        self._radio = BenchRadio(session, codebook, link)
        self._columns = beam_places(codebook.shape)[:, 0]
        self._rankings = self._while_seeing()

    def _while_seeing(self) -> Iterator[Ranking]:
        """A sweep that no camera sees teaches nothing, so it waits for one to return."""
        bench, lost_s = self._session.bench, None
        patience_s = bench.file.tables.limits.patience
        for ranking in self._watch:
            if not all(camera["blind"] for camera in self._watch.cameras):
                lost_s = None
                self._watch.preview()
                yield ranking
            elif lost_s is None:
                lost_s = bench.clock.now()
            elif bench.clock.now() - lost_s > max(patience_s, _HICCUP_S):
                raise DeviceError(
                    f"No camera has given boxes for {patience_s:g} s. Check it and its detector."
                )

    def sweep(self, backwards: bool, least_s: float) -> SweepPass | None:
        """Takes `least_s` or longer. None if a video ends first.

        It crosses the azimuths once, taking every elevation of each in turn. The beams around a
        peak are therefore measured close together in time.
        """
        radio, count = self._radio, len(self._codebook)
        order = np.argsort(self._columns, kind="stable")[:: -1 if backwards else 1]
        probes, left = zip(order, radio.sweep(order), strict=True), count
        taken, began_s = SweepPass(np.zeros((count, self._users)), np.zeros(count)), radio.now()
        for ranking in self._rankings:
            taken.rankings.append(ranking)
            taken.looks.append(Look(ranking, self._watch.frames))
            taken.looks = [*map(taken.loudest_look, range(self._users)), taken.looks[-1]]
            if not left and radio.now() - began_s >= least_s:
                return taken
            # Looking more often than frames come would leave the radio waiting for them.
            until_s = radio.now() + max(_LOOK_S, self._watch.stages.period_s)
            while left and radio.now() < until_s:
                beam, probe = next(probes)
                taken.amplitudes[beam], taken.times_s[beam] = probe.amplitudes, probe.time_s
                left -= 1
        return None

    def paired(self, taken: SweepPass, number: int, user: int) -> CalibrationSweep:
        amplitudes, times_s = taken.amplitudes[:, user], taken.times_s
        peak, powers = int(amplitudes.argmax()), amplitudes**2
        near = abs(self._columns - self._columns[peak]) <= _LOBE_COLUMNS
        lobe = np.maximum(powers - powers[peak] / 2, 0) * near + 1e-300
        time_s = float(lobe @ times_s / lobe.sum())
        steps_s = np.diff(np.sort(times_s[near]))
        unbroken = steps_s.max() < 3 * np.median(steps_s) + _HICCUP_S
        heard = unbroken and stands_out(amplitudes[peak], floor_of(amplitudes))
        ranking = min(taken.rankings, key=lambda ranking: abs(ranking.time_s - time_s))
        features = ranking.features.copy()
        features[:, :2] += np.nan_to_num(features[:, 4:]) * (time_s - ranking.time_s)
        fresh = _fresh(ranking)
        place, duration_s = self._place(amplitudes) if heard else None, float(np.ptp(times_s))
        return CalibrationSweep(
            number, user, time_s, duration_s, powers, place, ranking.keys[fresh], features[fresh]
        )

    def _place(self, amplitudes: np.ndarray) -> np.ndarray:
        if self._codebook.sines:
            return self._response.locate(amplitudes)
        powers = amplitudes[None] ** 2
        return peak_places(powers.argmax(axis=1), powers, self._codebook.shape)[0]
