"""Boxes that another program publishes over ZeroMQ."""

import time
from pathlib import Path

import msgspec
import numpy as np
import zmq

from hil.beam.detectors.boxes import Detections, clipped, no_boxes
from hil.devices import Frame
from hil.errors import DeviceFault
from hil.net.keys import load_keys
from hil.net.messages import Message
from hil.net.sockets import connect

TOPIC = "boxes"
MAX_BOXES = 1000
_UNWATCHED_S = 1.0  # what arrived during a longer pause is of unknown age
_SILENT_S = 5.0  # of watching with no valid message, after which the sender counts as lost
_DRAINED_AT_MOST = 10_000


class _Body(msgspec.Struct):
    boxes: list[list[float]] = []
    camera: int = 0
    age_s: float = 0.0  # from the picture's capture to sending


class OutsideBoxes:
    names: dict[int, str] = {}

    def __init__(self, address: str, keys: Path | None, camera: int) -> None:
        self.camera = camera
        self.refused = 0  # messages that held no valid boxes
        self._channel = connect(zmq.SUB, address, load_keys(keys) if keys else None, topics=[TOPIC])
        self._address, self._looked_s, self._silent_s = address, time.monotonic(), 0.0

    def detect(self, frame: Frame) -> Detections:
        """The newest boxes since the last call. Never waits for the sender."""
        nothing = newest = Detections(no_boxes(), frame.captured_s)
        paused_s, self._looked_s = time.monotonic() - self._looked_s, time.monotonic()
        for _ in range(_DRAINED_AT_MOST):
            if (message := self._channel.receive()) is None:
                break
            try:
                newest = self._parse(message, frame) or newest
            except (ValueError, msgspec.ValidationError):
                self.refused += 1
        self._silent_s = self._silent_s + min(paused_s, _UNWATCHED_S) if newest is nothing else 0.0
        if self._silent_s > _SILENT_S:
            raise DeviceFault(
                f"detector of camera {self.camera} ({self._address}): silent for {_SILENT_S:g} s, "
                f"with {self.refused} messages refused. Publish for every frame, empty ones too."
            )
        return newest if paused_s < _UNWATCHED_S else nothing

    def close(self) -> None:
        self._channel.close()

    def _parse(self, message: Message, frame: Frame) -> Detections | None:
        body = msgspec.convert(message.body, _Body)
        if body.camera != self.camera:
            return None
        given = np.asarray(message.arrays.get("boxes", body.boxes))
        given = given if given.size else no_boxes()
        if (
            given.dtype.kind != "f"
            or given.ndim != 2
            or len(given) > MAX_BOXES
            or not 4 <= given.shape[1] <= 6
            or not (abs(given[:, :5]) <= 2).all()  # pixels, where shares of the frame were due
            or not (abs(given[:, 5:]) < 2**24).all()
            or not 0 <= body.age_s < 60
        ):
            raise ValueError("not boxes")
        boxes = np.tile(np.array([0, 0, 0, 0, 1, 0], np.float32), (len(given), 1))
        boxes[:, : given.shape[1]] = given
        return Detections(clipped(boxes), frame.captured_s - body.age_s)
