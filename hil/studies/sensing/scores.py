"""How a reconstruction is scored against the truth."""

import numpy as np

from hil.rf.voxels import Region

F_SCORE_M = 0.3


def iou(answer: np.ndarray, truth: np.ndarray) -> float:
    either = (answer | truth).sum()
    return float((answer & truth).sum() / either) if either else 1.0


def shape_error(answer: np.ndarray, truth: np.ndarray) -> float:
    """Wrong voxels for each truly occupied one. An empty answer scores 1."""
    return float((answer ^ truth).sum() / truth.sum())


def f_score(
    region: Region, visible: np.ndarray, surface_m: np.ndarray, within_m: float = F_SCORE_M
) -> float:
    """The harmonic mean of the two `surface_shares`."""
    precision, recall = surface_shares(region, visible, surface_m, within_m)
    return 2 * precision * recall / max(precision + recall, 1e-12)


def surface_shares(
    region: Region, visible: np.ndarray, surface_m: np.ndarray, within_m: float = F_SCORE_M
) -> tuple[float, float]:
    """Of the reported centres, those near the visible surface (precision); and the reverse."""
    from scipy.spatial import KDTree

    centres_m = region.centres_m[visible.ravel()]
    if not len(centres_m) or not len(surface_m):
        return 0.0, 0.0
    precision = np.mean(KDTree(surface_m).query(centres_m)[0] <= within_m)
    return float(precision), float(np.mean(KDTree(centres_m).query(surface_m)[0] <= within_m))
