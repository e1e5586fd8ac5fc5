"""An ONNX file as a predictor. The shape of its input says what it takes.

(N, 4) or (N, 6)        each box, with or without its velocity
(1, rows, classes + 4)  all boxes at once, as in equation 9 of arXiv:2211.07563
(1, 3, H, W)            the picture, as RGB in 0..1; or (1, H, W, 3)

An input of any float type is fed so; a picture of bytes, in 0..255. The answer is the first output.
A file that serves several cameras has a second input, `camera`. Any other serves camera 0.
"""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from hil.beam.detectors.boxes import CLASS, SCORE
from hil.beam.predictor.interface import BeamPredictor, PicturePredictor, PredictorSetup
from hil.beam.predictor.model import best_beams
from hil.beam.predictor.samples import Samples
from hil.errors import InputError
from hil.files.onnx_models import open_session, reason_of
from hil.files.versions import check_version

# Keys of the metadata that our own files carry.
VERSION_KEY, VERSION = "ris-hil beam network", 1
CODEBOOK_KEY, CAMERAS_KEY = "codebook", "cameras"
SCORED_KEY = "scored classes"  # present where a box's score stands in place of its class's 1
_BLOCK_ROWS = 2000
_TYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(float16)": np.float16,
    "tensor(uint8)": np.uint8,
}


def is_onnx(name: str | Path) -> bool:
    return Path(name).suffix.lower() == ".onnx"


def own_metadata(codebook: str | None, cameras: Iterable[int]) -> dict[str, object]:
    numbers = " ".join(map(str, cameras))
    return {VERSION_KEY: VERSION, CODEBOOK_KEY: codebook or "", CAMERAS_KEY: numbers}


class OnnxFile:
    """Called with a setup, it gives that camera's predictor."""

    def __init__(self, path: Path, name: str = "") -> None:
        self.name, self._session = name or str(path), open_session(path)
        metadata = self._session.get_modelmeta().custom_metadata_map
        check_version(self.name, int(metadata.get(VERSION_KEY, VERSION)), VERSION)
        self.codebook: str | None = metadata.get(CODEBOOK_KEY) or None
        self._cameras, self.scored = metadata.get(CAMERAS_KEY, "").split(), SCORED_KEY in metadata
        shapes: dict[str, list] = {each.name: each.shape for each in self._session.get_inputs()}
        self._by_camera = shapes.pop("camera", None) is not None
        self._input, sizes = next(iter(shapes.items()), ("", []))
        self.sizes = [size if isinstance(size, int) else 0 for size in sizes]  # 0 where free
        match self.sizes if len(shapes) == 1 else None:
            case [_, 4 | 6] | [0 | 1, 3, _, _] | [0 | 1, _, _, 3]:
                pass
            case [0 | 1, _, width] if width >= 4:
                pass
            case _:
                raise InputError(
                    f"{self.name} takes {shapes}. A predictor takes boxes as (N, 4) or (N, 6), a "
                    "set of them as (1, rows, classes + 4), or a picture as (1, 3, H, W)."
                )
        kind = next(each.type for each in self._session.get_inputs() if each.name == self._input)
        if kind not in _TYPES or (_TYPES[kind] is np.uint8 and len(self.sizes) < 4):
            raise InputError(f"{self.name} takes a {kind}. Export it with an input of floats.")
        self._type = _TYPES[kind]

    def __call__(self, setup: PredictorSetup) -> BeamPredictor | PicturePredictor:
        return (EachBox if len(self.sizes) == 2 else AllAtOnce)(self, setup.camera)

    def serves(self, camera: int) -> bool:
        return str(camera) in self._cameras if self._cameras else self._by_camera or camera == 0

    def rank(self, samples: Samples, top: int) -> np.ndarray:
        """(N, top) beams, best first; -1 for a row without a box."""
        if len(self.sizes) != 2:
            raise InputError(
                f"{self.name} takes whole pictures, and a samples file has one box a row."
            )
        features, cameras = samples.features(), samples.camera_of
        if samples.cameras is None and self._cameras:
            cameras = cameras + min(map(int, self._cameras))
        ranked = np.full((len(samples), top), -1)
        for camera in np.unique(cameras).tolist():
            rows = np.flatnonzero((cameras == camera) & np.isfinite(features[:, 0]))
            for start in range(0, len(rows), _BLOCK_ROWS):
                block = rows[start : start + _BLOCK_ROWS]
                if (scores := EachBox(self, camera).predict(features[block])) is None:
                    raise InputError(f"{self.name} does not serve camera {camera}.")
                if scores.ndim != 2 or scores.shape[1] < top or not np.isfinite(scores).all():
                    raise InputError(
                        f"{self.name} gives shape {scores.shape}. Ranking needs a finite score for "
                        f"each of {top} beams or more."
                    )
                ranked[block] = best_beams(scores, top)
        return ranked

    def run(self, values: np.ndarray, camera: int) -> np.ndarray:
        values = np.rint(255 * values) if self._type is np.uint8 else values
        feed = {self._input: values.astype(self._type)}
        feed |= {"camera": np.array(camera, np.int64)} if self._by_camera else {}
        try:
            return np.asarray(self._session.run(None, feed)[0], float)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InputError(
                f"{self.name} fails on an input of shape {values.shape}: {reason_of(error)}."
            ) from None


class EachBox:
    def __init__(self, file: OnnxFile, camera: int) -> None:
        self._file, self._camera = file, camera

    def predict(self, features: np.ndarray) -> np.ndarray | None:
        if not self._file.serves(self._camera):
            return None
        count, (batch, width) = len(features), self._file.sizes
        # A file that was exported for a fixed number of rows is given that many at a time.
        batch = batch or count
        values = np.pad(np.nan_to_num(features[:, :width]), ((0, -count % batch), (0, 0)))
        parts = [self._file.run(part, self._camera) for part in values.reshape(-1, batch, width)]
        answer = np.concatenate(parts)[:count]
        return answer[:, 0] if answer.shape[1:] == (1,) else answer


class AllAtOnce:
    def __init__(self, file: OnnxFile, camera: int) -> None:
        self._file, self._camera = file, camera

    def predict_picture(self, image: np.ndarray, boxes: np.ndarray) -> np.ndarray | None:
        if not self._file.serves(self._camera):
            return None
        values = self._set(boxes) if len(self._file.sizes) == 3 else self._pixels(image)
        return self._file.run(values[None], self._camera)

    def _set(self, boxes: np.ndarray) -> np.ndarray:
        _, rows, width = self._file.sizes
        return box_set(boxes, width - 4, rows or max(len(boxes), 1), self._file.scored)

    def _pixels(self, image: np.ndarray) -> np.ndarray:
        planar = self._file.sizes[1] == 3
        height, width = self._file.sizes[2:] if planar else self._file.sizes[1:3]
        size = width or image.shape[1], height or image.shape[0]
        pixels = cv2.resize(image, size, interpolation=cv2.INTER_AREA)[..., ::-1] / np.float32(255)
        return pixels.transpose(2, 0, 1) if planar else pixels


def box_set(boxes: np.ndarray, classes: int, rows: int, scored: bool = False) -> np.ndarray:
    """(rows, classes + 4): the best boxes of the known classes, one-hot first, then zeros."""
    boxes = boxes[boxes[:, CLASS] < classes][:rows] if classes else boxes[:rows]
    kinds = boxes[:, CLASS, None] == np.arange(classes)
    found = np.hstack([kinds * boxes[:, SCORE, None] if scored else kinds, boxes[:, :4]])
    return np.pad(found, ((0, rows - len(found)), (0, 0))).astype(np.float32)
