"""How each family of ONNX detector wants its picture, and what its outputs mean.

layout         models                                 output, for 640 pixels
ultralytics    YOLO v3u, v5u, v8, 11, 26; our own     (1, 4 + classes, 8400)
end-to-end     YOLO26 end to end; exports with NMS    (1, 300, 6)
obb            oriented boxes, taken as upright ones  (1, 5 + classes, 8400) or (1, 300, 7)
yolov5         classic YOLOv3, v5, v6 and v7          (1, 25200, 5 + classes)
yolov3         ONNX Zoo YOLOv3 and its tiny form      boxes, scores and indices
yolox          YOLOX, also as yolox-decoded           (1, 8400, 5 + classes)
detr           DETR                                   (1, 100, 92) and (1, 100, 4)
rt-detr        RT-DETR and D-FINE                     (1, 300, 80) and (1, 300, 4); labels, boxes
                                                      and scores; or Ultralytics' (1, 300, ...)

`LAYOUTS` gives each one's input and least score. OpenCV Zoo's YOLOX needs colours = "rgb".
Segmentation and pose models give their boxes. Class names come from the `names` metadata, or are
COCO's if there are 80 or 91. Darknet and .pt files must be exported to ONNX first. With
HIL_DETR=detr.onnx, the tests run a pretrained DETR on real clips.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import cv2
import numpy as np

from hil.beam.detectors.boxes import centred

Size = tuple[int, int]  # width, height
Outputs = Sequence[np.ndarray]
_COCO_CLASSES = 80
_RT_DETR_OUTPUTS = {"labels": 2, "boxes": 3, "scores": 2}  # of its authors' export, with their axes
LETTERBOX_GREY = 114
_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (16, 32), (4, 8, 16, 32))  # the usual, P6, tiny and P2


class Candidates(NamedTuple):
    boxes: np.ndarray  # (N, 4) cx, cy, w, h in pixels of the network's input
    scores: np.ndarray  # (N, classes), or (N,) where the model has chosen the classes
    classes: np.ndarray | None = None


@dataclass(frozen=True)
class OnnxLayout:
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
    rows = outputs[0][0]  # masks and key points follow the first six columns
    return Candidates(centred(rows[:, :4]), rows[:, 4], rows[:, 5])


def _upright(boxes: np.ndarray, turns_rad: np.ndarray) -> np.ndarray:
    """The upright boxes around turned ones."""
    cos, sin = abs(np.cos(turns_rad))[:, None], abs(np.sin(turns_rad))[:, None]
    return np.hstack([boxes[:, :2], cos * boxes[:, [2, 3]] + sin * boxes[:, [3, 2]]])


def _oriented(outputs: Outputs, size: Size) -> Candidates:
    if outputs[0].shape[2] == 7:  # end to end; unlike the other tasks, with centres and sides
        rows = outputs[0][0]
        return Candidates(_upright(rows[:, :4], rows[:, 6]), rows[:, 4], rows[:, 5])
    boxes, rest, _ = _ultralytics(outputs, size)
    return Candidates(_upright(boxes, rest[:, -1]), rest[:, :-1])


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


def _are_shares(table: np.ndarray, columns: int) -> bool:
    return table.shape[-1] == columns and bool(((table >= 0) & (table <= 1)).all())


def _queries(outputs: Outputs, size: Size) -> tuple[np.ndarray, np.ndarray]:
    # With four classes both have one shape, but only logits leave 0..1.
    logits, boxes = outputs[:2] if _are_shares(outputs[1], 4) else outputs[1::-1]
    return boxes[0] * np.tile(size, 2), logits[0]


def _detr(outputs: Outputs, size: Size) -> Candidates:
    boxes, logits = _queries(outputs, size)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return Candidates(boxes, (odds / odds.sum(axis=1, keepdims=True))[:, :-1])


def _rt_detr(outputs: Outputs, size: Size) -> Candidates:
    """As Hugging Face exports it (two outputs), its authors (three), or Ultralytics (one)."""
    if len(outputs) == 2:
        boxes, logits = _queries(outputs, size)
        return Candidates(boxes, (1 + np.tanh(logits / 2)) / 2)
    if len(outputs) == 3:
        labels, edges, scores = sorted(outputs, key=lambda o: (o.dtype.kind == "f", -o.ndim))
        return Candidates(centred(edges[0]), scores[0], labels[0])
    rows = outputs[0][0]
    boxes = rows[:, :4] * np.tile(size, 2)
    # Ultralytics 8.4 gives the score and the class; earlier releases, a score for each class.
    if rows.shape[1] == 6 and (rows[:, 5] % 1 == 0).all():
        return Candidates(boxes, rows[:, 4], rows[:, 5])
    return Candidates(boxes, rows[:, 4:])


LAYOUTS = {
    "ultralytics": OnnxLayout(_ultralytics),
    "end-to-end": OnnxLayout(_end_to_end),
    "obb": OnnxLayout(_oriented),
    "yolov5": OnnxLayout(_with_objectness),
    "yolov3": OnnxLayout(_yolov3, fill=128, size=(416, 416)),
    "yolox": OnnxLayout(_yolox, "corner", colours="bgr", spread=(1, 1, 1)),
    "yolox-decoded": OnnxLayout(_with_objectness, "corner", colours="bgr", spread=(1, 1, 1)),
    "detr": OnnxLayout(
        _detr,
        "stretch",
        mean=(123.675, 116.28, 103.53),
        spread=(58.395, 57.12, 57.375),
        size=None,
        score=0.7,
    ),
    "rt-detr": OnnxLayout(_rt_detr, "stretch", score=0.5),
}


def recognise(
    outputs: Mapping[str, np.ndarray], size: Size, metadata: Mapping[str, str], named_classes: int
) -> str | None:
    """The layout that alone fits a model's outputs for a blank picture of `size`, if one does."""
    if metadata.get("task") == "obb":
        return "obb"
    if metadata.get("head") == "RTDETRDecoder":
        return "rt-detr"
    if {name: output.ndim for name, output in outputs.items()} == _RT_DETR_OUTPUTS:
        return "rt-detr"
    listed = list(outputs.values())
    if len(listed) == 3 and listed[2].dtype.kind == "i":
        return "yolov3" if listed[0].shape[-1:] + listed[2].shape[-1:] == (4, 3) else None
    tables = [output for output in listed if output.ndim == 3]
    rows, columns = ([table.shape[axis] for table in tables[:2]] for axis in (1, 2))
    if len(tables) > 1 and rows[0] == rows[1] and 4 in columns:
        return _by_queries(rows[0], sum(columns) - 4, named_classes)
    return _by_table(tables[0][0], size, metadata, named_classes) if tables else None


def _by_queries(queries: int, logits: int, named_classes: int) -> str | None:
    """Only DETR has a logit for no object. Its many kin differ in that, and in their input."""
    if queries == 100 and logits == 1 + (named_classes or 91):
        return "detr"
    return "rt-detr" if (queries, logits) == (300, _COCO_CLASSES) else None


def _by_table(
    table: np.ndarray, size: Size, metadata: Mapping[str, str], named_classes: int
) -> str | None:
    (rows, columns), grids = table.shape, _grids(size)
    if columns in grids or (named_classes and rows == 4 + named_classes and rows < columns):
        return "ultralytics"
    if rows % 3 == 0 and rows // 3 in grids:
        return "yolov5"
    in_pixels = not _are_shares(table[:, :4], 4)
    if rows in grids and in_pixels:
        if (table[:, 4] == 1).all():  # YOLOv6, which is fed as YOLOv5 is
            return "yolov5"
        if abs(table[:, :4]).max() < 20:  # offsets of a cell or two, and logarithms of sides
            return "yolox"
        # With another count, the fifth column may as well be the first class.
        return "yolox-decoded" if columns == 5 + (named_classes or _COCO_CLASSES) else None
    if rows in grids or rows > 1000 or columns < 5:
        return None
    by_ultralytics = "task" in metadata
    if in_pixels or not table.any():  # suppression leaves nothing of a blank picture
        return "end-to-end" if columns == 6 or by_ultralytics else None
    return "rt-detr" if by_ultralytics else None
