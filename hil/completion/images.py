"""The whole shape from the echo images of one or more views, by a trained network.

The network sees each image in decibels, with no threshold, on a cube around the region. Its odds
are calibrated, and the expected IoU follows from them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hil.completion.grids import overlap, resample
from hil.completion.model import CompletionModel
from hil.rf.voxels import Region

SIDE = 20  # of the cube
BENCH_NUMBERS = 13
FLOOR_DB = -90.0  # stands for "outside the region"; an image's values stay above it
LEAST_FILLED = 0.3  # the probability that a voxel needs, however vague the answer
COARSER = 0.43  # by how much, for each doubling of the voxel, a quarter of it is easier to fill
SHIFTS = ((0, 0, 0), (1, 1, 0), (-1, 0, 1), (0, -1, -1))  # in voxels, one for each pass
MOST_REPEATED = 32  # views; more take one pass, for speed


@dataclass(frozen=True, eq=False)
class ImageEvidence:
    """As the network takes them: with the receiver towards +x, mirrored if need be."""

    images_db: np.ndarray  # [view, 3, x, y, z]: mean power, mean level, and back-projection
    views: np.ndarray  # [view, 2]: its angle in radians, and the logarithm of its noise
    bench: np.ndarray  # (BENCH_NUMBERS,)
    mirrored: bool


def cube_chances(evidence: ImageEvidence, model: CompletionModel) -> np.ndarray:
    """The calibrated probability that each of the cube's voxels is occupied."""
    from scipy.special import expit

    odds = mean_odds(model.run, evidence.images_db, evidence.views, evidence.bench)
    slope, offset = model.calibration["odds"]
    return expit(slope * odds + offset)[:: -1 if evidence.mirrored else 1]


def mean_odds(
    network: Callable[..., np.ndarray], images_db: np.ndarray, views: np.ndarray, bench: np.ndarray
) -> np.ndarray:
    """The log odds, averaged over a few poses of the cube, in which the network errs differently.

    The cube turns only by quarters that face some view, as it did in training.
    """
    angles = views[:, 0]
    facing = [q for q in range(4) if np.cos(angles + q * np.pi / 2).max() > 0.99] or [0]
    axes = [1] if angles.any() else [0, 1, 2]  # views that turn can shift only along their axis
    found = []
    for number, shift in enumerate(SHIFTS if len(views) <= MOST_REPEATED else SHIFTS[:1]):
        quarters, moved_db = facing[number % len(facing)], images_db
        for axis in axes:
            moved_db = moved_db.take(np.arange(SIDE) - shift[axis], axis + 2, mode="clip")
        turned = views + np.array([quarters * np.pi / 2, 0])
        odds = np.rot90(network(images_db=moved_db, views=turned, bench=bench), quarters, (2, 0))
        for axis in axes:
            odds = odds.take(np.arange(SIDE) + shift[axis], axis, mode="clip")
        found.append(odds)
    return np.mean(found, axis=0)


def on_grid(chances: np.ndarray, region: Region) -> np.ndarray:
    """From the cube to the region's own voxels."""
    from scipy.ndimage import map_coordinates

    spans = np.divide(region.size_m, max(region.size_m))
    wider = float(np.prod(spans / region.grid * SIDE) ** (1 / 3))
    if wider < 1:
        cells = (region.centres_m - region.center_m) / max(region.size_m) * SIDE + (SIDE - 1) / 2
        return map_coordinates(chances, cells.T, order=1, mode="nearest").reshape(region.grid)
    weights = [overlap(n, span, SIDE, 1.0) for n, span in zip(region.grid, spans, strict=True)]
    return resample(chances, weights).clip(0, 1) ** (1 / (1 + COARSER * float(np.log2(wider))))


def likeliest(probability: np.ndarray) -> np.ndarray:
    """The voxels to fill, for the greatest `plain_iou`."""
    ranked = np.sort(probability, axis=None)[::-1].astype(float)
    hits = np.cumsum(ranked)
    best = np.argmax(hits / (np.arange(1, len(hits) + 1) + hits[-1] - hits))
    return probability >= max(ranked[best], LEAST_FILLED)


def plain_iou(probability: np.ndarray, filled: np.ndarray) -> float:
    """The IoU to expect of `filled` if the voxels were independent. They err together."""
    return float(probability[filled].sum() / max(filled.sum() + probability[~filled].sum(), 1e-9))


def expected_iou(probability: np.ndarray, filled: np.ndarray, model: CompletionModel) -> float:
    slope, offset = model.calibration["iou"]
    return float(np.clip(slope * plain_iou(probability, filled) + offset, 0, 1))
