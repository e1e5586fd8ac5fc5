"""The whole shape from the echo images of one or more views, by a trained network.

The network sees each image in decibels, with no threshold, on a cube around the region. Its odds
are calibrated, and the expected IoU follows from them.
"""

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

    odds = model.run(images_db=evidence.images_db, views=evidence.views, bench=evidence.bench)
    slope, offset = model.calibration["odds"]
    return expit(slope * odds + offset)[:: -1 if evidence.mirrored else 1]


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
