"""Where samples lie in the codebook, seen as a grid of beams.

A place is a (column, row) on that grid. It need not be whole: a user can be between two beams.
"""

import math

import numpy as np

from hil.beam.codebook import beam_places

_CELL_SPREAD = 0.24  # the deviation at which a normal curve is as certain as one whole beam
_MAX_ROW_LENGTH = 256


def guess_shape(features: np.ndarray, beams: np.ndarray, count: int) -> tuple[int, int]:
    """(rows, columns) of a codebook known only by its indices.

    In a two-dimensional one, a small step up the image adds a whole row to the index. The right
    row length makes both column and row smooth functions of the box.
    """
    every = slice(None, None, max(1, len(beams) // 1000))
    x, y = (features[every, :2] - features[every, :2].mean(axis=0)).T
    beams = beams[every]
    degree = 1 if len(beams) < 40 else 3
    terms = [x**i * y**j for i in range(degree + 1) for j in range(degree + 1 - i)]
    design = np.column_stack(terms)
    lengths = np.array([count, *range(2, min(count // 2 + 1, _MAX_ROW_LENGTH) + 1)])
    places = np.concatenate(np.divmod(beams[:, None], lengths), axis=1)
    misses = abs(places - design @ np.linalg.lstsq(design, places)[0])
    spreads = np.maximum(1.25 * misses.mean(axis=0), _CELL_SPREAD)
    surprise = np.log(spreads).reshape(2, -1).sum(axis=0)
    # Among so many lengths one fits by chance, so two dimensions must be clearly better.
    surprise[0] -= 0.25 + 4 / len(beams)
    columns = int(lengths[surprise.argmin()])
    return math.ceil(count / columns), columns


def peak_places(beams: np.ndarray, powers: np.ndarray | None, shape: tuple[int, int]) -> np.ndarray:
    """(N, 2) centres of the lobes around the best beams; without powers, the beams' places."""
    grid = beam_places(shape)
    places = grid[beams]
    if powers is None:
        return places
    steps = np.array([(across, up) for across in range(-4, 5) for up in range(-2, 3)])
    near = places[:, None] + steps[abs(steps[:, 1]) < shape[0]]
    index = (near @ (1, shape[1])).astype(int)
    inside = (near >= 0).all(axis=2) & (near[..., 0] < shape[1]) & (index < powers.shape[1])
    heard = np.nan_to_num(np.take_along_axis(powers, index * inside, axis=1)) * inside
    weights = np.maximum(heard - 0.6 * heard.max(axis=1, keepdims=True), 0)
    total = weights.sum(axis=1, keepdims=True)
    centres = np.einsum("nk,nkd->nd", weights, near) / np.where(total > 0, total, 1)
    return np.where(total > 0, centres, places)
