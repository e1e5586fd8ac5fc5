"""Simple objects of our own, so that a simulated room needs no data."""

import numpy as np

from hil.files.shapes import Shape
from hil.rf.voxels import Region, Triple

SIDE = 48
_LEGS = [(x, z) for x in (-1, 1) for z in (-1, 1)]
# Each is a union of boxes: (centre, size) in the unit cube, with +y up and the front towards -z.
BOXES: dict[str, list[tuple[Triple, Triple]]] = {
    "armchair": [
        ((0, -0.22, 0), (0.9, 0.34, 0.8)),
        ((0, 0.14, 0.29), (0.9, 0.66, 0.22)),
        ((-0.36, 0.02, 0), (0.18, 0.2, 0.8)),
        ((0.36, 0.02, 0), (0.18, 0.2, 0.8)),
        *(((0.36 * x, -0.43, 0.31 * z), (0.1, 0.1, 0.1)) for x, z in _LEGS),
    ],
    "table": [
        ((0, 0.25, 0), (0.96, 0.1, 0.66)),
        *(((0.4 * x, -0.05, 0.25 * z), (0.1, 0.52, 0.1)) for x, z in _LEGS),
    ],
    "box": [((0, 0, 0), (0.96, 0.7, 0.6))],
}
NAMES = (*BOXES, "ball")


def built_in(name: str) -> Shape:
    return Shape(built_in_fill(name) > 0.5, name)


def built_in_fill(name: str) -> np.ndarray:
    """The filled share of each cell. A ball of whole cells would be rough."""
    points = Region((0, 0, 0), (1, 1, 1), (SIDE, SIDE, SIDE)).centres_m
    if name == "ball":
        fill = np.clip(0.5 + SIDE * (0.49 - np.linalg.norm(points, axis=1)), 0, 1)
    else:
        fill = np.any(
            [(2 * abs(points - at) < size).all(axis=1) for at, size in BOXES[name]], axis=0
        )
    return fill.reshape(SIDE, SIDE, SIDE).astype(np.float32)
