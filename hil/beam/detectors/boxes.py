"""What every detector gives: (N, 6) float32 rows of cx, cy, w, h in 0..1, score and class."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from hil.devices import Frame

W, H, SCORE, CLASS = range(2, 6)


class Detections(NamedTuple):
    boxes: np.ndarray  # best first
    captured_s: float  # of the picture in which they were found, on the bench's clock


class Detector(Protocol):
    """Serves one camera, from one thread at a time."""

    names: dict[int, str]  # of the classes, where they are known

    def detect(self, frame: Frame) -> Detections: ...

    def close(self) -> None: ...


def no_boxes() -> np.ndarray:
    return np.zeros((0, 6), np.float32)


def corners(boxes: np.ndarray) -> np.ndarray:
    """(N, 4) left, top, right, bottom."""
    return np.hstack([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2])


def centred(edges: np.ndarray) -> np.ndarray:
    """(N, 4) cx, cy, w, h from left, top, right, bottom."""
    return np.hstack([(edges[:, :2] + edges[:, 2:4]) / 2, edges[:, 2:4] - edges[:, :2]])


def clipped(boxes: np.ndarray) -> np.ndarray:
    """The part of each box that lies in the frame. Boxes with no such part are dropped."""
    boxes = boxes[np.isfinite(boxes).all(axis=1)]
    boxes = np.hstack([centred(corners(boxes).clip(0, 1)), boxes[:, 4:]]).astype(np.float32)
    return boxes[(boxes[:, W] > 0) & (boxes[:, H] > 0)]


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(len(first), len(second)) intersection over union."""
    a, b = corners(first)[:, None], corners(second)
    sides = np.minimum(a[..., 2:], b[:, 2:]) - np.maximum(a[..., :2], b[:, :2])
    shared = sides.clip(0).prod(axis=2)
    areas = (first[:, W] * first[:, H])[:, None] + second[:, W] * second[:, H]
    return shared / np.maximum(areas - shared, 1e-12)


def without_duplicates(boxes: np.ndarray, overlap: float) -> np.ndarray:
    """Non-maximum suppression across classes, since one object should start one track."""
    rectangles = np.hstack([corners(boxes)[:, :2], boxes[:, 2:4]]).astype(float)
    kept = cv2.dnn.NMSBoxes(rectangles.tolist(), boxes[:, SCORE].tolist(), 0.0, overlap)
    return boxes[np.asarray(kept, int)]


def draw_boxes(image: np.ndarray, boxes: np.ndarray, names: Mapping[int, str]) -> np.ndarray:
    drawn, colour = image.copy(), (60, 220, 60)
    edges = (corners(boxes) * np.tile(image.shape[1::-1], 2)).round().astype(int).tolist()
    for (left, top, right, bottom), box in zip(edges, boxes, strict=True):
        label = f"{names.get(int(box[CLASS]), int(box[CLASS]))} {box[SCORE]:.2f}"
        cv2.rectangle(drawn, (left, top), (right, bottom), colour)
        cv2.putText(drawn, label, (left, max(top - 3, 10)), cv2.FONT_HERSHEY_SIMPLEX, 0.4, colour)
    return drawn
