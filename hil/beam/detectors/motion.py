"""Moving things before a fixed camera. Needs no model, and merges objects that touch."""

import cv2
import numpy as np

from hil.beam.detectors.boxes import Detections, centred, no_boxes
from hil.devices import Frame

_WORKING_WIDTH = 320
_MEMORY_FRAMES = 300
_THRESHOLD = 40  # squared distance from the background, in its own standard deviations
_SHADOW = 0.7  # a patch that keeps its hue and this much of its brightness is a shadow
_UPSET_SHARE = 0.4  # when this much of the view changes at once, the camera has moved
_BACKGROUND_SHARE = 0.7  # of the time; long, slow vehicles must not become background
_GAP = np.ones((3, 3), np.uint8)


class MotionDetector:
    names = {0: "moving"}

    def __init__(self, min_area: float) -> None:
        self.min_area = min_area
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._background = cv2.createBackgroundSubtractorMOG2(_MEMORY_FRAMES, _THRESHOLD)
        self._background.setShadowThreshold(_SHADOW)
        self._background.setBackgroundRatio(_BACKGROUND_SHARE)
        self._reference: np.ndarray | None = None

    def detect(self, frame: Frame) -> Detections:
        height, width = frame.image.shape[:2]
        size = _WORKING_WIDTH, max(8, round(_WORKING_WIDTH * height / width))
        small = cv2.resize(frame.image, size)
        first = self._reference is None
        changed = self._background.apply(self._at_steady_exposure(small))
        moving = (changed == 255).view(np.uint8)  # shadows are marked with a lower value
        if first:
            return Detections(no_boxes(), frame.captured_s)
        if cv2.countNonZero(moving) > _UPSET_SHARE * moving.size:
            self._start_afresh()
            return Detections(no_boxes(), frame.captured_s)
        moving = cv2.morphologyEx(cv2.medianBlur(moving, 3), cv2.MORPH_CLOSE, _GAP)
        blobs = cv2.connectedComponentsWithStats(moving)[2][1:]
        blobs = blobs[blobs[:, cv2.CC_STAT_AREA] >= self.min_area * moving.size]
        boxes = np.zeros((len(blobs), 6), np.float32)
        edges = np.hstack([blobs[:, :2], blobs[:, :2] + blobs[:, 2:4]])
        boxes[:, :4] = centred(edges) / np.tile(size, 2)
        boxes[:, 4] = blobs[:, 4] / blobs[:, 2:4].prod(axis=1)  # how well the blob fills its box
        return Detections(boxes, frame.captured_s)

    def close(self) -> None:
        pass

    def _at_steady_exposure(self, image: np.ndarray) -> np.ndarray:
        """Undo automatic exposure. Most of the view stands still, so the median change is that."""
        sample = image[::8, ::8].astype(np.float32) + 1
        if self._reference is None or self._reference.shape != sample.shape:
            self._reference = sample
        gain = float(np.median(self._reference / sample))
        self._reference += (sample - self._reference) / _MEMORY_FRAMES
        return cv2.convertScaleAbs(image, alpha=gain)
