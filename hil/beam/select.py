"""The [beam] job: keep the surface on each user's best beam, frame after frame."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from hil.beam.codebook import Codebook
from hil.beam.detour.second_path import find_second_path
from hil.beam.job import BeamJob
from hil.beam.pipeline.ranking import Ranking
from hil.beam.pipeline.steering import ClickSteering
from hil.beam.pipeline.watch import IMAGE_BYTES, CameraWatch, image_name
from hil.beam.predictor.choice import find_predictor
from hil.beam.predictor.interface import PredictorFactory, PredictorSetup
from hil.beam.predictor.model import BeamModel, load_model, model_from_arrays
from hil.beam.predictor.response import BeamResponse
from hil.beam.probing.prober import MAX_PROBES, TOLERANCE, FrameProbes, Prober
from hil.beam.probing.radio import BeamLink, BenchRadio
from hil.beam.tally import Tally
from hil.bench.bench import Bench
from hil.campaign.job import Plan
from hil.campaign.session import Session
from hil.campaign.store.runfile import open_run
from hil.files.settings import InputPath, Place
from hil.files.units import Seconds
from hil.rf.decibels import amplitude_db

_BUILT_IN = "regression"
_LIVE_SHARE = 0.8  # of a frame for probing: the rest is for the record and the other stages
_SAVE_S = 300.0  # between stored copies of the model as it learns
_WARN_FRAME = 300  # by when two users who began side by side have parted


class SelectBeams(BeamJob):
    model: InputPath | None = None  # without one, the loop sweeps and learns
    predictor: str = _BUILT_IN
    frames: int | None = Field(None, ge=1)  # until the video ends or the run is stopped, by default
    duration: Seconds | None = Field(None, gt=0)
    tolerance: float = Field(TOLERANCE, gt=0, le=0.5)  # expected share of the power to give up
    max_probes: int = Field(MAX_PROBES, ge=1, le=64)  # for a user and frame, sweeps aside
    second_path: bool = True  # use a reflection that the model's sweeps show, while blocked
    anticipate: bool = False  # and move to it when a camera sees a blocker coming
    image_every: int | None = Field(None, ge=1)  # frames between stored images; none by default

    @property
    def _image_every(self) -> int | None:
        return 1 if self.stills else self.image_every

    def prepare(self, bench: Bench, place: Place) -> Plan:
        self.check_cameras(bench, place)
        link = self.link(bench, place)
        codebook = self.codebook.build(bench, link, place.within("codebook"))
        model = self._model(codebook, bench, place.within("model"))
        if not bench.has_receiver and model is None and self.predictor == _BUILT_IN:
            raise place.error("with no [receiver] on the bench to learn from, give a model.")
        response = self.codebook.response(codebook, bench, link, model)
        views = model.views if model else {}
        setups = [PredictorSetup(n, response, views.get(n)) for n in range(len(bench.cameras))]
        named_at = place.within("predictor")
        predictor = find_predictor(self.predictor, setups, codebook.identity, named_at)
        rate_hz = bench.cameras[0].frame_rate_hz
        limits_s = [self.duration, self.frames and self.frames / rate_hz]
        time_s = min((limit for limit in limits_s if limit), default=0.0)
        frames = round(time_s * rate_hz)
        values = sum(len(reading.frequencies_hz) for reading in bench.readings.values())
        probe_bytes = 8 * values + sum(m.element_count for m in bench.models.values()) + 32
        frame_bytes = 3 * link.users * probe_bytes + 2000 * len(bench.cameras)
        images = frames // self._image_every * len(bench.cameras) if self._image_every else 0
        return Plan(
            partial(self._run, link, codebook, model, response, predictor),
            None,
            other_time_s=time_s,
            other_bytes=frames * frame_bytes + IMAGE_BYTES * images,
            facts={"beams": len(codebook), "cameras": len(bench.cameras)},
        )

    def _model(self, codebook: Codebook, bench: Bench, place: Place) -> BeamModel | None:
        if self.model is None:
            return None
        model = load_model(self.model)
        place.excerpts[self.model] = model.to_bytes()  # and not a whole calibration's traces
        if model.codebook not in (None, codebook.identity):
            raise place.error(
                "this model was learned with another codebook. Use the codebook table, surface "
                "and tx position of its calibration, or calibrate again."
            )
        if model.count > len(codebook):
            raise place.error(f"the model has {model.count} beams; the codebook, {len(codebook)}.")
        if max(model.views) >= len(bench.cameras):
            raise place.error(f"the model has a camera {max(model.views)}, and the bench does not.")
        return model.for_loop(codebook.shape)

    def _run(
        self,
        link: BeamLink,
        codebook: Codebook,
        model: BeamModel | None,
        response: BeamResponse,
        predictor: PredictorFactory,
        session: Session,
    ) -> None:
        session.skip_recorded()
        session.scene_moves()
        tally = Tally(link.users, response)
        with open_run(session.path) as earlier:
            for decision in earlier.notes("decision"):
                tally.add(decision)
            if learned := earlier.result("model"):
                model = model_from_arrays(learned.arrays)
        model = model or BeamModel.blank(codebook.shape, codebook.identity)
        radio = BenchRadio(session, codebook, link)
        session.save("codebook", codebook.summary())
        watch = CameraWatch(self.detector, session, model.views, response, predictor)
        try:
            with closing(watch):
                self._loop(link, session, watch, radio, response, model, tally)
        finally:
            _save(session, replace(model, views=watch.ranker.views), tally)

    def _loop(
        self,
        link: BeamLink,
        session: Session,
        watch: CameraWatch,
        radio: BenchRadio,
        response: BeamResponse,
        model: BeamModel,
        tally: Tally,
    ) -> None:
        period_s = watch.stages.period_s * (_LIVE_SHARE if watch.stages.live else 1)
        saved_s = tally.elapsed_s
        second = find_second_path(model, response) if self.second_path else None
        if second:
            weaker_db = -amplitude_db(second.gain)
            session.event("path", f"The model shows a second path, {weaker_db:.0f} dB weaker.")
        prober = Prober(
            radio,
            response,
            period_s,
            link.users,
            self.tolerance,
            self.max_probes,
            second,
            self.anticipate,
        )
        prober.expect(model.sweep_powers)
        steering = ClickSteering(session, link.users, follow_unasked=not session.bench.has_receiver)
        began_s = radio.now() - tally.elapsed_s
        for ranking in watch:
            if tally.frames == self.frames or ranking.time_s - began_s >= (self.duration or np.inf):
                return
            radio.commanded_s, points = None, session.count
            steered, recorded = steering.tracks(ranking), _recorded_probes(session.bench)
            users = prober.decide(ranking, steered, session.bench.has_receiver, recorded)
            # In lock step a frame waits for the loop, so there is no latency to speak of.
            commanded_s = radio.commanded_s if watch.stages.live and watch.captured else None
            decision = _decision(tally.frames, ranking, watch.cameras, users, commanded_s)
            decision |= {"probes": session.count - points, "points": session.count}
            decision["time_s"] = radio.now() - began_s
            for sighting in prober.sightings(ranking):
                watch.stages.teach(sighting)
            session.note("decision", decision)
            session.publish("beam.decision", decision)
            watch.preview(decision)
            if self._image_every and tally.frames % self._image_every == 0:
                _save_scene(session, watch, decision, ranking.time_s - began_s, prober.spent)
            tally.add(decision)
            if tally.frames == _WARN_FRAME and (warning := tally.warning()):
                session.event("warning", warning)
            if tally.elapsed_s - saved_s >= _SAVE_S:
                saved_s = tally.elapsed_s
                _save(session, replace(model, views=watch.ranker.views), tally)


def _decision(
    frame: int,
    ranking: Ranking,
    cameras: list[dict[str, Any]],
    users: list[dict[str, Any]],
    commanded_s: float | None,
) -> dict[str, Any]:
    return {
        "frame": frame,
        "clock_s": ranking.time_s,
        "latency_s": None if commanded_s is None else commanded_s - ranking.time_s,
        "cameras": cameras,
        "tracks": ranking.described(),
        "users": users,
    }


def _save_scene(
    session: Session, watch: CameraWatch, decision: dict[str, Any], at_s: float, spent: FrameProbes
) -> None:
    """The frame's pictures, tied to its probes for a replay bench."""
    images = {}
    for camera, frame in watch.frames.items():
        images[session.bench.cameras[camera].name] = name = image_name(camera, decision["frame"])
        session.save_image(name, frame.image)
    points = session.count - decision["probes"], session.count
    point_s = (decision["time_s"] - at_s) / max(decision["probes"], 1)
    scene = {"images": images, "points": points, "captured_s": at_s, "point_s": point_s}
    session.note("scene", scene | {"probes": spent._asdict()})


def _recorded_probes(bench: Bench) -> FrameProbes | None:
    """On the replay of a [beam] run, the only ones that the present frame can answer."""
    probes = getattr(bench.cameras[0], "scene", {}).get("probes")
    return probes and FrameProbes(**probes)


def _save(session: Session, model: BeamModel, tally: Tally) -> None:
    session.save("beam", tally.summary())
    if model.views:
        session.save("model", model.summary(), model.arrays())
