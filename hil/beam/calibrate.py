"""The [beam_calibrate] job: sweep the codebook while users move about, and learn the model."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from pydantic import Field

from hil.beam.codebook import Codebook, beam_places
from hil.beam.coverage import Coverage
from hil.beam.job import BeamJob, Watch
from hil.beam.layout import peak_places
from hil.beam.radio import BenchRadio
from hil.beam.ranking import Ranking
from hil.beam.response import Response
from hil.beam.search import floor_of, stands_out
from hil.beam.select import SelectBeams
from hil.beam.sweeps import Sweep, model_from_sweeps
from hil.bench.bench import Bench
from hil.campaign.job import Campaign, Plan
from hil.campaign.runfile import open_run
from hil.campaign.session import Session
from hil.errors import InputError
from hil.files.settings import Place, fold_keys, read_toml, validate
from hil.files.units import Seconds

_LOOK_S = 0.06  # of probing between two looks at the cameras
_ADVISE_EVERY = 25  # sweeps


class CalibrateBeams(BeamJob):
    sweeps: int = Field(100, ge=6, le=10_000)
    interval: Seconds = 0.0  # from the start of one sweep to the next, at least

    def prepare(self, bench: Bench, place: Place) -> Plan:
        self.check_bench(bench, place)
        codebook = self.codebook.build(bench, place.within("codebook"))
        response = self.codebook.response(codebook, bench, None)
        sweep_s = len(codebook) * bench.receiver.sweep_time_s
        return Plan(
            partial(self._run, codebook, response),
            self.sweeps * len(codebook),
            other_time_s=self.sweeps * max(self.interval - sweep_s, 0),
            other_bytes=self.sweeps * self.users * 20 * len(codebook) + 2_000_000,
            facts={"beams": len(codebook), "sweeps": self.sweeps},
        )

    def _run(self, codebook: Codebook, response: Response, session: Session) -> None:
        session.skip_recorded()
        session.save("codebook", {"identity": codebook.identity, "shape": codebook.shape})
        with open_run(session.path) as earlier:
            sweeps = [Sweep.from_note(note) for note in earlier.notes("sweep")]
        radio = BenchRadio(session, codebook, self.users)
        with closing(Watch(self, session, {}, response)) as watch:
            looks = self._looks(watch)
            for number in range(len(sweeps) // self.users, self.sweeps):
                measured = self._sweep(number, codebook, response, radio, looks)
                if measured is None:
                    break  # the video ended
                for sweep in measured:
                    session.note("sweep", sweep.to_note())
                sweeps += measured
                if (
                    number + 1
                ) % _ADVISE_EVERY == 0 and number + 1 < self.sweeps <= 20 * _ADVISE_EVERY:
                    session.event("coverage", " ".join(Coverage.of(sweeps).advice()))
        coverage = Coverage.of(sweeps)
        session.save("coverage", coverage.summary(), coverage.arrays())
        try:
            model = model_from_sweeps(sweeps, coverage.samples, codebook.shape, codebook.identity)
        except InputError as error:
            raise InputError(f"{session.path}: {error}") from None
        session.save("model", model.summary(), model.arrays())

    def _looks(self, watch: Watch) -> Iterator[Ranking]:
        for frame, ranking in enumerate(watch):
            watch.show(frame)
            yield ranking

    def _sweep(
        self,
        number: int,
        codebook: Codebook,
        response: Response,
        radio: BenchRadio,
        looks: Iterator[Ranking],
    ) -> list[Sweep] | None:
        """Users move on during a sweep, so each peak is paired with the boxes of its own moment.

        The sweep crosses the azimuths once, taking every elevation of each in turn. The beams
        around a peak are therefore measured close together in time.
        """
        order = np.argsort(beam_places(codebook.shape)[:, 0], kind="stable").tolist()
        # A user who moves with the sweep seems wider than one who meets it; take both ways.
        order = order[:: 1 if number % 2 else -1]
        amplitudes, times_s = np.zeros((len(order), self.users)), np.zeros(len(order))
        rankings, began_s = [], radio.now()
        for ranking in looks:
            rankings.append(ranking)
            if not order and radio.now() - began_s >= self.interval:
                break
            until_s = radio.now() + _LOOK_S
            while order and radio.now() < until_s:
                beam = order.pop()
                amplitudes[beam], _, times_s[beam] = radio.probe(beam, "sweep")
        else:
            return None
        return [
            _paired(number, user, heard, times_s, rankings, codebook, response)
            for user, heard in enumerate(amplitudes.T)
        ]


def calibration_for(campaign: Path | None, sweeps: int | None = None) -> Campaign:
    """The calibration that suits a [beam] campaign file, whose model need not exist yet."""
    tables, place = read_toml(campaign) if campaign else ({"beam": {}}, Place(Path("beam.toml")))
    name = "beam_calibrate" if "beam_calibrate" in tables else "beam"
    if not isinstance(tables.get(name), dict):
        raise place.error("this campaign has no [beam] table.")
    others = SelectBeams.model_fields.keys() - CalibrateBeams.model_fields.keys()
    table = {key: value for key, value in fold_keys(tables[name]).items() if key not in others}
    table |= {"sweeps": sweeps} if sweeps else {}
    validate(CalibrateBeams, table, place.within(name))  # so that errors point into the real file
    return Campaign.parse(Place(place.path, tomli_w.dumps({"beam_calibrate": table})))


def _paired(
    number: int,
    user: int,
    amplitudes: np.ndarray,
    times_s: np.ndarray,
    rankings: list[Ranking],
    codebook: Codebook,
    response: Response,
) -> Sweep:
    peak, powers = int(amplitudes.argmax()), amplitudes**2
    place: Any = None
    if stands_out(amplitudes[peak], floor_of(amplitudes)):
        place = (
            response.locate(amplitudes)
            if codebook.sines
            else peak_places(np.array([peak]), powers[None], codebook.shape)[0]
        )
    columns = beam_places(codebook.shape)[:, 0]
    lobe = np.maximum(powers - powers[peak] / 2, 0) * (abs(columns - columns[peak]) <= 3) + 1e-300
    time_s = float(lobe @ times_s / lobe.sum())
    ranking = min(rankings, key=lambda ranking: abs(ranking.time_s - time_s))
    features = ranking.features.copy()
    features[:, :2] += np.nan_to_num(features[:, 4:]) * (time_s - ranking.time_s)
    fresh = ranking.seen_s >= ranking.seen_s.max(initial=-np.inf) - 0.2
    duration_s = float(np.ptp(times_s))
    return Sweep(
        number, user, time_s, duration_s, powers, place, ranking.keys[fresh], features[fresh]
    )
