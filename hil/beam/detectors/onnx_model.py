"""Any ONNX detector of a known layout, run by onnxruntime."""

import ast
from pathlib import Path
from typing import Any

import numpy as np

from hil.beam.detectors.boxes import Detections, clipped
from hil.beam.detectors.coco import coco_names
from hil.beam.detectors.layouts import LAYOUTS, Candidates, OnnxLayout, Size, fit_image, recognise
from hil.beam.detectors.settings import DetectorSettings
from hil.devices import Frame
from hil.errors import InputError
from hil.files.onnx_models import open_session, reason_of
from hil.files.versions import check_version

MAX_SIDE = 4096
FORMAT_KEY, FORMAT = "hil_detector", "1"  # in the metadata of the models that we train
_OWN_SCORE = 0.35  # suits those models
_MAX_DETR_SIDE = 1333  # DETR was trained on nothing larger
_ADVICE = "Export the model as ONNX; .pt and Darknet files cannot be read."
_BOXLESS_TASKS = ("classify", "semantic", "depth")  # of Ultralytics
_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
    "tensor(bool)": np.bool_,
}


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text[:100_000])
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


class OnnxDetector:
    def __init__(self, path: Path, settings: DetectorSettings) -> None:
        self.path, self.settings = path, settings
        self._session = open_session(path, settings.threads, _ADVICE)
        self._inputs = self._session.get_inputs()
        metadata = self._session.get_modelmeta().custom_metadata_map
        if (found := metadata.get(FORMAT_KEY, FORMAT)).isdecimal():
            check_version(path, int(found), int(FORMAT))
        if (task := metadata.get("task")) in _BOXLESS_TASKS:
            raise InputError(f"{path}: its task is {task}, which finds no boxes. Use a detector.")
        names = _literal(metadata.get("names", ""))
        names = dict(enumerate(names)) if isinstance(names, list) else names
        self.names: dict[int, str] = (
            {int(k): str(v) for k, v in names.items() if str(k).isdecimal()}
            if isinstance(names, dict)
            else {}
        )
        self._size = self._fixed_size() or settings.size or _trained_size(metadata)
        trial_size = self._size or (640, 640)
        blank = np.zeros((1, 3, *trial_size[::-1]), np.float32)
        outputs = self._run(blank)
        name: str | None = settings.layout
        if name == "auto":
            keys = [output.name for output in self._session.get_outputs()]
            named = dict(zip(keys, outputs, strict=True))
            name = recognise(named, trial_size, metadata, len(self.names))
        shapes = ", ".join(str(output.shape) for output in outputs)
        if name is None:
            raise InputError(
                f"{path}: outputs of shape {shapes} do not show which family this model is. "
                f"Set layout to one of: {', '.join(LAYOUTS)}."
            )
        self._layout = LAYOUTS[name]
        usual = _OWN_SCORE if FORMAT_KEY in metadata else self._layout.score
        self._least_score = usual if settings.score is None else settings.score
        self._class_count = max(self.names, default=-1) + 1 or None
        try:
            boxes, scores, classes = self._decode(outputs, trial_size)
            if not _is_plausible(boxes, scores, classes):
                raise ValueError
        except (ValueError, LookupError, StopIteration):
            raise InputError(
                f'{path}: outputs of shape {shapes} do not fit layout = "{name}". '
                "Set another layout, or export the model with its class names."
            ) from None
        self.names = self.names or coco_names(scores.shape[1] if classes is None else 0)

    def _decode(self, outputs: list[np.ndarray], size: Size) -> Candidates:
        """Segmentation and pose models put further columns after the classes."""
        found = self._layout.decode(outputs, size)
        if found.classes is not None:
            return found
        masks = sum(output.shape[1] for output in outputs[1:2] if output.ndim == 4)
        return found._replace(scores=found.scores[:, : self._class_count or -masks or None])

    def detect(self, frame: Frame) -> Detections:
        layout = self._layout
        size = self._size or layout.size or _frame_size(frame.image)
        image, window = fit_image(frame.image, size, layout.fit, layout.fill)
        boxes, scores, classes = self._decode(self._run(self._tensor(image, layout)), size)
        least = self._least_score
        if classes is None:
            found = np.flatnonzero(scores.max(axis=1) >= least)
            classes, scores = scores[found].argmax(axis=1), scores[found].max(axis=1)
        else:
            found = np.flatnonzero(scores >= least)
            classes, scores = classes[found], scores[found]
        placed = (boxes[found] - [*window[:2], 0, 0]) / np.tile(window[2:], 2)
        return Detections(clipped(np.column_stack([placed, scores, classes])), frame.captured_s)

    def close(self) -> None:
        pass

    def _tensor(self, image: np.ndarray, layout: OnnxLayout) -> np.ndarray:
        planes = image.transpose(2, 0, 1)
        planes = planes[::-1] if (self.settings.colours or layout.colours) == "rgb" else planes
        tensor = planes.astype(np.float32, order="C")
        tensor -= np.array(layout.mean, np.float32)[:, None, None]
        tensor /= np.array(layout.spread, np.float32)[:, None, None]
        return tensor[None]

    def _fixed_size(self) -> Size | None:
        shapes = [i.shape for i in self._inputs if len(i.shape) == 4]
        if len(shapes) != 1 or any(i.type not in _TYPES for i in self._inputs):
            found = ", ".join(f"{i.type} {i.shape}" for i in self._inputs)
            raise InputError(
                f"{self.path}: a detector takes one float picture of shape (1, 3, height, width), "
                f"but this model takes {found or 'nothing'}. Export it again."
            )
        height, width = shapes[0][2:]
        if not (isinstance(width, int) and isinstance(height, int) and min(width, height) > 0):
            return None
        if max(width, height) > MAX_SIDE:
            raise InputError(
                f"{self.path}: its input is past the limit of {MAX_SIDE} pixels a side."
            )
        if self.settings.size not in (None, (width, height)):
            raise InputError(f"{self.path} takes only {width} x {height} pixels. Remove size.")
        return width, height

    def _run(self, tensor: np.ndarray) -> list[np.ndarray]:
        feeds: dict[str, np.ndarray] = {}
        for spec in self._inputs:
            value = tensor
            if (
                spec.name == "orig_target_sizes"
            ):  # RT-DETR scales its boxes to this width and height
                value = np.array([tensor.shape[:1:-1]])
            elif len(spec.shape) == 2:  # and YOLOv3 to this height and width
                value = np.array([tensor.shape[2:]])
            elif len(spec.shape) == 3:  # DETR's mask of the pixels that are not padding
                sides = zip(spec.shape[1:], tensor.shape[2:], strict=True)
                value = np.ones([1, *(own if isinstance(own, int) else n for own, n in sides)])
            feeds[spec.name] = value.astype(_TYPES[spec.type], copy=False)
        try:
            outputs = [np.asarray(output) for output in self._session.run(None, feeds)]
        except Exception as error:
            raise InputError(
                f"{self.path}: it fails on a picture of shape {tensor.shape} ({reason_of(error)}). "
                "Set size to what it was exported for, with a batch of 1."
            ) from None
        return [o.astype(np.float32) if o.dtype == np.float16 else o for o in outputs]


def _trained_size(metadata: dict[str, str]) -> Size | None:
    match _literal(metadata.get("imgsz", "")):
        case [int(height), int(width)] if (
            32 <= min(height, width) <= max(height, width) <= MAX_SIDE
        ):
            return width, height
    return None


def _is_plausible(boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray | None) -> bool:
    """Whether decoding gave boxes in pixels, chances, and whole classes."""
    return bool(
        boxes.shape == (len(scores), 4)
        and scores.shape[1:] != (0,)
        and not ((scores < -1e-3) | (scores > 1.001)).any()
        and not 0 < abs(boxes).max(initial=0) < 2
        and (classes is None or (classes % 1 == 0).all())
    )


def _frame_size(image: np.ndarray) -> Size:
    height, width = image.shape[:2]
    scale = min(1, _MAX_DETR_SIDE / max(height, width))
    return round(width * scale), round(height * scale)
