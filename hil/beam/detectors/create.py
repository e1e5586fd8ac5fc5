"""Settings -> a detector, with the filters that all kinds share."""

from pathlib import Path

import numpy as np

from hil.beam.detectors.boxes import CLASS, SCORE, Detections, Detector, without_duplicates
from hil.beam.detectors.settings import DetectorSettings
from hil.devices import Frame
from hil.errors import InputError
from hil.files.settings import suggest

STREET_MODEL = Path(__file__).with_name("street.onnx")
_MAX_CANDIDATES = 3000  # bounds the time that a confused model can take


def create_detector(
    settings: DetectorSettings, camera: int = 0, patience_s: float = 0.0
) -> Detector:
    """For the camera of that number on the bench. A remote one is awaited for `patience_s`."""
    detector: Detector
    if settings.kind == "motion":
        from hil.beam.detectors.motion import MotionDetector

        detector = MotionDetector(settings.min_area)
    elif settings.kind == "aruco":
        from hil.beam.detectors.aruco import TagDetector

        detector = TagDetector(settings.dictionary)
    elif settings.kind == "zmq":
        from hil.beam.detectors.outside import OutsideBoxes

        detector = OutsideBoxes(str(settings.address), settings.keys, camera)
    elif settings.kind == "remote":
        from hil.beam.detectors.remote import RemoteDetector

        detector = RemoteDetector(str(settings.remote), settings.keys, camera, patience_s)
    else:
        from hil.beam.detectors.onnx_model import OnnxDetector

        detector = OnnxDetector(settings.model or STREET_MODEL, settings)
    try:
        return _Filtered(detector, settings)
    except InputError:
        detector.close()
        raise


def _class_numbers(wanted: list[int | str], detector: Detector) -> list[int]:
    numbers = {name.lower(): number for number, name in detector.names.items()}
    for name in wanted:
        if isinstance(name, str) and name.lower() not in numbers and not name.isdecimal():
            fix = suggest(name, numbers) if numbers else "It has no names, so give numbers."
            raise InputError(f'the detector has no class "{name}". {fix}')
    return [numbers[str(c).lower()] if str(c).lower() in numbers else int(c) for c in wanted]


class _Filtered:
    def __init__(self, detector: Detector, settings: DetectorSettings) -> None:
        self.names, self.close = detector.names, detector.close
        self._detector, self._settings = detector, settings
        self._classes = settings.classes and _class_numbers(settings.classes, detector)

    def detect(self, frame: Frame) -> Detections:
        boxes, captured_s = self._detector.detect(frame)
        boxes = boxes[boxes[:, SCORE] >= (self._settings.score or 0)]
        if self._classes:
            boxes = boxes[np.isin(boxes[:, CLASS], self._classes)]
        boxes = boxes[np.argsort(-boxes[:, SCORE], kind="stable")[:_MAX_CANDIDATES]]
        if self._settings.kind in ("onnx", "street"):
            boxes = without_duplicates(boxes, self._settings.overlap)
        return Detections(boxes[: self._settings.max_boxes], captured_s)
