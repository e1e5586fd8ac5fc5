"""Gather the shapes to train or score on."""

from pathlib import Path

import numpy as np

from hil.completion.grids import regrid
from hil.errors import InputError
from hil.files.shapes import SUFFIXES, Shape, Up, read_shape, read_shape_set

SIDE = 32
MAX_FILES = 100_000
HELD_OUT_EVERY = 20  # training leaves out every 20th shape, for making choices


def gather_shapes(path: Path, up: Up = "z") -> list[Shape]:
    """Every shape in a file, or under a folder, as a 32³ solid.

    In a folder, a shape's category is the first subfolder on its path, as in ModelNet and ShapeNet.
    """
    if not path.is_dir():
        return _read(path, up, "")
    files = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if not files:
        raise InputError(f"{path} holds no shape files. They end in {', '.join(SUFFIXES)}.")
    if len(files) > MAX_FILES:
        raise InputError(f"{path} holds {len(files)} shape files; the limit is {MAX_FILES}.")
    folders = [file.relative_to(path).parts[:-1] or ("",) for file in files]
    return [
        s for file, parts in zip(files, folders, strict=True) for s in _read(file, up, parts[0])
    ]


def _read(path: Path, up: Up, category: str) -> list[Shape]:
    shapes = (
        read_shape_set(path, up) if path.suffix.lower() == ".npz" else [read_shape(path, up=up)]
    )
    return [Shape(_reduced(s.solid), s.name, s.category or category) for s in shapes]


def _reduced(solid: np.ndarray) -> np.ndarray:
    if len(solid) == SIDE:
        return np.ascontiguousarray(solid)
    fill = regrid(solid, (SIDE,) * 3)
    # Under a half, so that a wall one fine voxel thick survives.
    return fill >= min(0.4, fill.max())
