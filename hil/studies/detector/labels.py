"""Pictures with their boxes, and folders of them in the YOLO format."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from hil.beam.detectors.boxes import clipped
from hil.errors import InputError
from hil.files.text import check_readable, read_text

MAX_CLASSES = 1000
_MAX_LABEL_BYTES, _MAX_IMAGE_BYTES = 1_000_000, 100_000_000
_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"}
_NAME_FILES = ("classes.txt", "obj.names", "labels/classes.txt")


class LabelledPicture(NamedTuple):
    image: np.ndarray  # BGR
    boxes: np.ndarray  # (N, 6), as a detector gives them


def shrunk(example: LabelledPicture, longest_side: int) -> LabelledPicture:
    """Scaled as `fit_image` will scale a frame in use."""
    scale = longest_side / max(example.image.shape[:2])
    size = [max(1, round(scale * side)) for side in example.image.shape[1::-1]]
    return LabelledPicture(cv2.resize(example.image, size), example.boxes.copy())


def read_label_file(path: Path) -> np.ndarray:
    """One box a line: class, cx, cy, w, h, and perhaps a score."""
    rows = []
    for number, line in enumerate(read_text(path, _MAX_LABEL_BYTES).splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        try:
            kind, cx, cy, w, h, score = map(float, words + ["1"] * (len(words) == 5))
        except ValueError:
            raise InputError(
                f"{path}, line {number}: write class, cx, cy, w and h with spaces between them "
                "and decimal points, such as 0 0.52 0.4 0.1 0.25."
            ) from None
        if not (kind.is_integer() and 0 <= kind < MAX_CLASSES):
            raise InputError(
                f"{path}, line {number}: the class must be a whole number below {MAX_CLASSES}."
            )
        if not all(0 <= value <= 1.01 for value in (cx, cy, w, h, score)):
            raise InputError(
                f"{path}, line {number}: values must lie in 0..1. Divide pixels by the picture's "
                "width and height."
            )
        rows.append([cx, cy, w, h, 1, kind])
    return clipped(np.reshape(rows, (-1, 6)))


def read_class_names(folder: Path) -> dict[int, str]:
    for path in (folder / name for name in _NAME_FILES):
        if path.is_file():
            lines = read_text(path, _MAX_LABEL_BYTES).strip().splitlines()
            return {number: line.strip() for number, line in enumerate(lines)}
    return {}


def read_labelled_folder(folder: Path) -> Iterator[LabelledPicture]:
    """In the order of their names. A picture with no label file shows nothing of interest."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")
    pictures = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _IMAGE_SUFFIXES and not path.name.startswith(".")
    ]
    for path in sorted(pictures, key=_natural_order):
        check_readable(path, _MAX_IMAGE_BYTES)
        stored = np.fromfile(path, np.uint8)  # imread cannot open every Windows path
        image = cv2.imdecode(stored, cv2.IMREAD_COLOR) if stored.size else None
        if image is None:
            raise InputError(f"{path}: this is not a picture that OpenCV can read. Remove it.")
        parts = ("labels" if p.lower() == "images" else p for p in path.relative_to(folder).parts)
        places = [place.with_suffix(".txt") for place in (path, folder.joinpath(*parts))]
        label = next(filter(Path.is_file, places), None)
        yield LabelledPicture(
            image, read_label_file(label) if label else np.zeros((0, 6), np.float32)
        )


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix())
