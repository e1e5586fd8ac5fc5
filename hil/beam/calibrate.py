"""The [beam_calibrate] job: sweep the codebook while users move about, and learn the model."""

import os
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import Field

from hil.beam.codebook import Codebook
from hil.beam.coverage import Coverage
from hil.beam.job import BeamJob
from hil.beam.pipeline.watch import IMAGE_BYTES, CameraWatch
from hil.beam.predictor.response import BeamResponse
from hil.beam.probing.radio import BeamLink, probe_time_s
from hil.beam.select import SelectBeams
from hil.beam.sweeper import Sweeper, SweepPass
from hil.beam.sweeps import CalibrationSweep, model_from_sweeps, samples_of
from hil.bench.bench import Bench
from hil.campaign.job import Campaign, Plan
from hil.campaign.session import Session
from hil.campaign.store.runfile import open_run
from hil.errors import InputError
from hil.files.settings import Place, fold_keys, read_toml, validate
from hil.files.units import Seconds

_ADVISE_EVERY = 25  # sweeps
_ADVISE_UP_TO = 500  # sweeps, since each piece of advice goes through all of them


class CalibrateBeams(BeamJob):
    sweeps: int = Field(100, ge=6, le=10_000)
    interval: Seconds = 0.0  # from the start of one sweep to the next, at least

    def prepare(self, bench: Bench, place: Place) -> Plan:
        self.check_cameras(bench, place)
        link = self.link(bench, place)
        if not link.readings:
            raise place.error("a calibration sweeps the beams, so the bench needs a [receiver].")
        codebook = self.codebook.build(bench, link, place.within("codebook"))
        response = self.codebook.response(codebook, bench, link, None)
        sweep_s = len(codebook) * probe_time_s(bench)
        stills_bytes = self.stills * link.users * len(bench.cameras) * IMAGE_BYTES
        return Plan(
            partial(self._run, link, codebook, response),
            self.sweeps * len(codebook),
            other_time_s=self.sweeps * max(self.interval - sweep_s, 0),
            other_bytes=self.sweeps * (link.users * 20 * len(codebook) + stills_bytes) + 2_000_000,
            facts={"beams": len(codebook), "sweeps": self.sweeps},
        )

    def _run(
        self, link: BeamLink, codebook: Codebook, response: BeamResponse, session: Session
    ) -> None:
        session.skip_recorded()
        session.scene_moves()
        session.save("codebook", codebook.summary())
        with open_run(session.path) as earlier:
            sweeps = [CalibrationSweep.from_note(note) for note in earlier.notes("sweep")]
        done, wanted = sweeps[-1].number + 1 if sweeps else 0, self.sweeps
        if done >= wanted and samples_of(sweeps) is None:  # resumed because they were too few
            wanted = done + self.sweeps
        with closing(CameraWatch(self.detector, session, {}, response)) as watch:
            sweeper = Sweeper(session, watch, codebook, response, link)
            for number in range(done, wanted):
                if number and number % _ADVISE_EVERY == 0 and number <= _ADVISE_UP_TO:
                    session.event("coverage", " ".join(Coverage.of(sweeps).advice()))
                first_point = session.count
                # A user who moves with the sweep seems wider than one who meets it; take both ways.
                if (taken := sweeper.sweep(number % 2 == 1, self.interval)) is None:
                    break
                pictures = _save_pictures(session, taken, first_point) if self.stills else None
                for user in range(link.users):
                    sweep = sweeper.paired(taken, number, user)
                    sweeps.append(replace(sweep, pictures=pictures[user]) if pictures else sweep)
                    session.note("sweep", sweeps[-1].to_note())
        session.rf_off()
        coverage = Coverage.of(sweeps)
        session.save("coverage", coverage.summary(), coverage.arrays())
        try:
            model = model_from_sweeps(sweeps, coverage.samples, codebook.shape, codebook.identity)
        except InputError as error:
            raise InputError(f"{session.path}: {error}") from None
        session.save("model", model.summary(), model.arrays())


def _save_pictures(
    session: Session, taken: SweepPass, first_point: int
) -> list[list[dict[str, Any]]]:
    """For each user, the pictures of the moment when the sweep passed its peak, with their boxes.

    The loudest user's are those that a replay shows for the sweep's points.
    """
    cameras, pictures, saved = session.bench.cameras, [], set()
    for user in range(taken.amplitudes.shape[1]):
        point = first_point + int((taken.times_s < taken.loudest_s(user)).sum())
        look = taken.loudest_look(user)
        names = {n: f"{cameras[n].name}-{point}" for n in look.frames}
        if point not in saved:
            saved.add(point)
            for n, frame in look.frames.items():
                session.save_image(names[n], frame.image)
        if user == taken.amplitudes.max(axis=0).argmax():
            images = {cameras[n].name: name for n, name in names.items()}
            points = first_point, session.count
            session.note("scene", {"images": images, "point": point, "points": points})
        pictures.append(
            [
                {"camera": n, "name": names[n], "time_s": frame.captured_s, "boxes": look.boxes(n)}
                for n, frame in look.frames.items()
            ]
        )
    return pictures


def calibration_for(campaign: Path | None, **changes: Any) -> Campaign:
    """The calibration that suits a [beam] campaign file, whose model need not exist yet."""
    tables, place = read_toml(campaign) if campaign else ({"beam": {}}, Place(Path("beam.toml")))
    name = "beam_calibrate" if "beam_calibrate" in tables else "beam"
    if not isinstance(tables.get(name), dict):
        raise place.error("this campaign has no [beam] table.")
    others = SelectBeams.model_fields.keys() - CalibrateBeams.model_fields.keys()
    table = {key: value for key, value in fold_keys(tables[name]).items() if key not in others}
    table |= {key: value for key, value in changes.items() if value}
    validate(CalibrateBeams, table, place.within(name))  # so that errors point into the real file
    return Campaign.parse(Place(place.path, tomli_w.dumps({"beam_calibrate": table})))


def load_codebook(campaign: str | os.PathLike[str], bench: Bench) -> Codebook:
    """The beams of a [beam] or [beam_calibrate] campaign file, on an open bench."""
    calibration = calibration_for(Path(campaign))
    assert isinstance(calibration.job, CalibrateBeams)
    job, place = calibration.job, calibration.place
    return job.codebook.build(bench, job.link(bench, place), place.within("codebook"))
