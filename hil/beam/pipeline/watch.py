"""The cameras as a job uses them: a ranking for each frame, with events and live previews."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any

from hil.beam.detectors.create import create_detector
from hil.beam.detectors.settings import DetectorSettings
from hil.beam.pipeline.ranker import Ranker
from hil.beam.pipeline.ranking import Ranking
from hil.beam.pipeline.stages import Stages
from hil.beam.predictor.adaptation import AdaptivePredictor
from hil.beam.predictor.interface import PredictorFactory
from hil.beam.predictor.response import BeamResponse
from hil.beam.predictor.view import CameraModel
from hil.beam.predictor.whole_picture import detector_for
from hil.campaign.session import Session
from hil.devices import Frame

IMAGE_BYTES = 150_000  # of a stored picture, for estimates
_PREVIEW_S, _PREVIEW_WIDTH = 0.1, 640


class CameraWatch:
    """Runs from the moment it is made until `close`."""

    def __init__(
        self,
        detector: DetectorSettings,
        session: Session,
        views: dict[int, CameraModel],
        response: BeamResponse,
        predictor: PredictorFactory = AdaptivePredictor,
    ) -> None:
        self._session, cameras = session, session.bench.cameras
        self._previewed_s = -math.inf
        self.cameras: list[dict[str, Any]] = []  # each one's state at the latest ranking
        self.frames: dict[int, Frame] = {}  # by camera: the very pictures that it was made for
        self.captured = False  # whether a frame prompted that ranking, or only the clock did
        with ExitStack() as cleanup:
            detectors = [
                cleanup.enter_context(closing(create_detector(detector, number)))
                for number in range(len(cameras))
            ]
            live = any(camera.live for camera in cameras)
            background = cleanup.enter_context(ThreadPoolExecutor(1)) if live else None
            self.ranker = Ranker(len(cameras), views, response, background, predictor)
            detectors = list(map(detector_for, self.ranker.predictors, detectors))
            stages = Stages(cameras, detectors, self.ranker, session.bench.clock)
            self.stages = cleanup.enter_context(stages)
            self.close = cleanup.pop_all().close

    def __iter__(self) -> Iterator[Ranking]:
        for message in self.stages:
            for kind, text in message.body["news"]:
                self._session.event(kind, text)
            self.cameras, self.captured = message.body["cameras"], message.body["captured"]
            self.frames = {
                feed.number: frame
                for feed, state in zip(self.stages.feeds, self.cameras, strict=True)
                for frame in feed.recent
                if state["alive"] and frame.sequence == state["sequence"]
            }
            self._ranking = Ranking.from_message(message)
            yield self._ranking
            self._session.checkpoint()

    def preview(self, decision: dict[str, Any] | None = None) -> None:
        """Call once the board is set, since this is no part of the decision."""
        session = self._session
        if (now_s := session.bench.clock.now()) - self._previewed_s < _PREVIEW_S:
            return
        self._previewed_s = now_s
        decision = decision or {"tracks": self._ranking.described(), "users": []}
        for number, frame in self.frames.items():
            step = math.ceil(frame.image.shape[1] / _PREVIEW_WIDTH)
            body = {"camera": number, "name": session.bench.cameras[number].name}
            body |= {"sequence": frame.sequence, "decision": decision}
            session.publish(f"beam.frame.{number}", body, {"image": frame.image[::step, ::step]})


def image_name(camera: int, frame: int) -> str:
    return f"camera{camera}-frame{frame:07}"
