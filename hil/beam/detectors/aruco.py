"""Printed ArUco or AprilTag markers. A box's class is its tag's number."""

import cv2
import numpy as np

from hil.beam.detectors.boxes import CLASS, SCORE, Detections, centred
from hil.devices import Frame
from hil.errors import InputError
from hil.files.settings import suggest

_DICTIONARIES = {
    name.removeprefix("DICT_").lower(): getattr(cv2.aruco, name)
    for name in dir(cv2.aruco)
    if name.startswith("DICT_")
}


class TagDetector:
    names: dict[int, str] = {}

    def __init__(self, dictionary: str) -> None:
        key = dictionary.lower().removeprefix("dict_")
        if key not in _DICTIONARIES:
            raise InputError(
                f'unknown tag dictionary "{dictionary}". {suggest(key, _DICTIONARIES)}'
            )
        self._finder = cv2.aruco.ArucoDetector(
            cv2.aruco.getPredefinedDictionary(_DICTIONARIES[key])
        )

    def detect(self, frame: Frame) -> Detections:
        outlines, ids, _ = self._finder.detectMarkers(frame.image)
        boxes = np.zeros((len(outlines), 6), np.float32)
        if len(outlines):
            points = (np.reshape(outlines, (-1, 4, 2)) + 0.5) / frame.image.shape[1::-1]
            boxes[:, :4] = centred(np.hstack([points.min(axis=1), points.max(axis=1)]))
            boxes[:, SCORE], boxes[:, CLASS] = 1, ids.ravel()
        return Detections(boxes, frame.captured_s)

    def close(self) -> None:
        pass
