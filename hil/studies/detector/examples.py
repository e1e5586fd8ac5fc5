"""Frames of a clip, and labelled pictures from a teacher or the simulated street."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from hil.beam.detectors.boxes import SCORE, Detector
from hil.bench.file import Geometry
from hil.devices import Camera, Context, Frame
from hil.drivers.camera.base import CameraSettings
from hil.drivers.camera.file import FileCamera
from hil.files.settings import Place
from hil.rf.surface import SurfaceModel
from hil.sim.clock import VirtualClock
from hil.sim.scenes.base import Stage
from hil.sim.scenes.street.scene import Street, StreetSettings
from hil.studies.detector.labels import LabelledPicture

_FIRST_SEED = 1_000_000  # benches use small seeds, so their streets stay unseen
_FRAMES_PER_STREET = 30


@contextmanager
def open_clip(clip: Path) -> Iterator[Camera]:
    """Through the camera driver, without waiting. Times count from the start of the clip."""
    context = Context("clip", clock=VirtualClock())
    with closing(FileCamera(CameraSettings(source=str(clip.absolute())), context)) as camera:
        camera.open()
        yield camera


def clip_frames(camera: Camera, every: int = 1, limit: int | None = None) -> Iterator[Frame]:
    return islice(islice(iter(camera.read, None), 0, None, every), limit)


def taught_examples(frames: Iterator[Frame], teacher: Detector) -> Iterator[LabelledPicture]:
    for frame in frames:
        boxes = teacher.detect(frame).boxes.copy()
        boxes[:, SCORE] = 1
        yield LabelledPicture(frame.image, boxes)


def lone_street(seed: int, model: SurfaceModel | None = None, **keys: Any) -> Street:
    """A street with no bench around it. The pictures do not depend on the surface."""
    model = model or SurfaceModel.ideal(1, 1, 0.005, 1)
    return Street(StreetSettings(**keys), Stage(model, Geometry(), seed, Place(Path("street"))))


def street_examples(count: int, seed: int = 0) -> Iterator[LabelledPicture]:
    """All three views of many streets, each with its own houses, traffic, light and noise."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        if index % _FRAMES_PER_STREET == 0:
            street = lone_street(
                _FIRST_SEED + int(rng.integers(2**31)),
                traffic=rng.uniform(0.3, 1),
                light=rng.uniform(0.35, 1.3),
                pixel_noise=rng.uniform(0, 8),
            )
        camera, time_s = index % street.camera_count, rng.uniform(0, 600)
        yield LabelledPicture(street.render(camera, time_s), street.boxes(camera, time_s)[0])
