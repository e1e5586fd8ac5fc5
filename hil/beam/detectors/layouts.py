"""How each family of ONNX detector wants its picture, and what its outputs mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import cv2
import numpy as np

from hil.beam.detectors.boxes import centred

Size = tuple[int, int]  # width, height
Outputs = Sequence[np.ndarray]
LETTERBOX_GREY = 114
_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (16, 32), (4, 8, 16, 32))  # the usual, P6, tiny and P2


class Candidates(NamedTuple):
    boxes: np.ndarray  # (N, 4) cx, cy, w, h in pixels of the network's input
    scores: np.ndarray  # (N, classes), or (N,) where the model has chosen the classes
    classes: np.ndarray | None = None


@dataclass(frozen=True)
class Layout:
    decode: Callable[[Outputs, Size], Candidates]
    fit: Literal["centre", "corner", "stretch"] = "centre"
    fill: int = LETTERBOX_GREY
    colours: Literal["rgb", "bgr"] = "rgb"
    mean: tuple[float, ...] = (0, 0, 0)  # in grey levels, taken off before dividing by `spread`
    spread: tuple[float, ...] = (255, 255, 255)
    size: Size | None = (640, 640)  # for a model that takes any; None is the frame's own
    score: float = 0.25


def fit_image(
    image: np.ndarray, size: Size, fit: str = "centre", fill: int = LETTERBOX_GREY
) -> tuple[np.ndarray, np.ndarray]:
    """The image at `size`, and where the frame lies in it: left, top, width, height."""
    height, width = image.shape[:2]
    scale = min(size[0] / width, size[1] / height)
    inner = (max(1, round(width * scale)), max(1, round(height * scale)))
    inner = size if fit == "stretch" else inner
    spare_x, spare_y = size[0] - inner[0], size[1] - inner[1]
    left, top = (spare_x // 2, spare_y // 2) if fit == "centre" else (0, 0)
    scaled = cv2.resize(image, inner)
    padded = cv2.copyMakeBorder(
        scaled, top, spare_y - top, left, spare_x - left, cv2.BORDER_CONSTANT, value=(fill,) * 3
    )
    return padded, np.array([left, top, *inner], np.float32)


@cache
def _grids(size: Size) -> dict[int, np.ndarray]:
    """By their count, the column, row and stride of the cells that a YOLO of this size may have."""
    grids = (
        np.array(
            [
                (column, row, stride)
                for stride in strides
                for row in range(-(-size[1] // stride))
                for column in range(-(-size[0] // stride))
            ],
            np.float32,
        )
        for strides in _STRIDES
    )
    return {len(grid): grid for grid in grids}


def _ultralytics(outputs: Outputs, size: Size) -> Candidates:
    rows = outputs[0][0] if outputs[0].shape[1] in _grids(size) else outputs[0][0].T
    return Candidates(rows[:, :4], rows[:, 4:])


def _end_to_end(outputs: Outputs, size: Size) -> Candidates:
    *edges, scores, classes = outputs[0][0].T
    return Candidates(centred(np.stack(edges, axis=1)), scores, classes)


def _with_objectness(outputs: Outputs, size: Size) -> Candidates:
    rows = next(output for output in outputs if output.ndim == 3)[0]
    return Candidates(rows[:, :4], rows[:, 4:5] * rows[:, 5:])


def _yolox(outputs: Outputs, size: Size) -> Candidates:
    raw, scores, _ = _with_objectness(outputs, size)
    grid = _grids(size)[len(raw)]
    sides = np.exp(raw[:, 2:].clip(max=20))
    return Candidates(np.hstack([raw[:, :2] + grid[:, :2], sides]) * grid[:, 2:], scores)


def _yolov3(outputs: Outputs, size: Size) -> Candidates:
    boxes, scores, chosen = outputs
    _, classes, rows = chosen.reshape(-1, 3).T
    sparse = np.zeros((len(rows), scores.shape[1]), np.float32)
    sparse[np.arange(len(rows)), classes] = scores[0, classes, rows]
    return Candidates(centred(boxes[0, rows][:, [1, 0, 3, 2]]), sparse)


def _queries(outputs: Outputs, size: Size) -> tuple[np.ndarray, np.ndarray]:
    logits, boxes = outputs[:2] if outputs[1].shape[2] == 4 else outputs[1::-1]
    return boxes[0] * np.tile(size, 2), logits[0]


def _detr(outputs: Outputs, size: Size) -> Candidates:
    boxes, logits = _queries(outputs, size)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return Candidates(boxes, (odds / odds.sum(axis=1, keepdims=True))[:, :-1])


def _rt_detr(outputs: Outputs, size: Size) -> Candidates:
    boxes, logits = _queries(outputs, size)
    return Candidates(boxes, (1 + np.tanh(logits / 2)) / 2)


LAYOUTS = {
    "ultralytics": Layout(_ultralytics),
    "end-to-end": Layout(_end_to_end),
    "yolov5": Layout(_with_objectness),
    "yolov3": Layout(_yolov3, fill=128, size=(416, 416)),
    "yolox": Layout(_yolox, "corner", colours="bgr", spread=(1, 1, 1)),
    "yolox-decoded": Layout(_with_objectness, "corner", colours="bgr", spread=(1, 1, 1)),
    "detr": Layout(
        _detr,
        "stretch",
        mean=(123.675, 116.28, 103.53),
        spread=(58.395, 57.12, 57.375),
        size=None,
        score=0.7,
    ),
    "rt-detr": Layout(_rt_detr, "stretch", score=0.5),
}


def recognise(outputs: Outputs, size: Size, named_classes: int) -> str | None:
    """The layout that alone fits the outputs for a picture of `size`, if there is one."""
    if len(outputs) == 3 and outputs[2].dtype.kind == "i":
        return "yolov3"
    tables = [output for output in outputs if output.ndim == 3]
    if not tables:
        return None
    _, rows, columns = tables[0].shape
    if len(tables) > 1 and tables[1].shape[1] == rows and 4 in (columns, tables[1].shape[2]):
        classes = columns + tables[1].shape[2] - 4
        return "detr" if rows == 100 else "rt-detr" if (rows, classes) == (300, 80) else None
    grids = _grids(size)
    if columns in grids or (named_classes and rows == 4 + named_classes):
        return "ultralytics"
    if rows % 3 == 0 and rows // 3 in grids:
        return "yolov5"
    if rows in grids and columns not in (84, 4 + named_classes):  # those have no objectness
        # Raw centres are offsets of a cell or two; decoded ones cover the picture.
        return "yolox-decoded" if tables[0][0, :, 0].max() > size[0] / 2 else "yolox"
    return "end-to-end" if columns == 6 and rows <= 1000 else None
