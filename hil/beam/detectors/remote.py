"""A detector on another machine: the node's side of it, and the controller's."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hil.beam.detectors.boxes import Detections, Detector
from hil.beam.detectors.settings import DetectorSettings
from hil.devices import Context, Frame
from hil.errors import DeviceFault
from hil.net.remote import RemoteStage
from hil.net.service import Offer

_REJOIN_S = 2.0


class RemoteDetector:
    """While its node is away each frame is a `DeviceFault`. It rejoins by itself."""

    def __init__(self, address: str, keys: Path | None, camera: int, patience_s: float) -> None:
        table = {"remote": address, "device": f"detector{camera}"}
        table |= {"keys": str(keys.resolve())} if keys else {}
        self._stage = RemoteStage("detector", table, Context("detector", patience_s=patience_s))
        self._stage.open()
        self.names = {int(number): name for number, name in self._stage.names.items()}
        self._fault: str | None = None
        self._rejoin_s = 0.0

    def detect(self, frame: Frame) -> Detections:
        if self._fault and time.monotonic() < self._rejoin_s:
            raise DeviceFault(self._fault)
        try:
            if self._fault:
                self._stage.open()
                self._fault = None
            return Detections(self._stage.detect(frame), frame.captured_s)
        except DeviceFault as fault:
            self._fault, self._rejoin_s = str(fault), time.monotonic() + _REJOIN_S
            raise

    def close(self) -> None:
        self._stage.close()


class _Served:
    def __init__(self, settings: DetectorSettings, camera: int, limit_dbm: float | None) -> None:
        self._settings, self._camera = settings, camera
        self._detector: Detector | None = None

    def open(self) -> None:
        from hil.beam.detectors.create import create_detector

        self._detector = create_detector(self._settings, self._camera)
        self.names = self._detector.names

    def describe(self) -> dict[str, Any]:
        return {"identity": f"{self._settings.kind} detector", "settings": {}}

    def detect(self, frame: Frame) -> np.ndarray:
        assert self._detector is not None
        return self._detector.detect(frame).boxes

    def close(self) -> None:
        detector, self._detector = self._detector, None
        if detector is not None:
            detector.close()


def detector_offers(settings: DetectorSettings, cameras: int = 1) -> list[Offer]:
    """One for each camera, since a detector may remember earlier frames."""
    return [
        Offer(f"detector{camera}", "detector", partial(_Served, settings, camera))
        for camera in range(cameras)
    ]
