"""A shape as a list of separate things, which is all that a small bench can honestly give."""

from typing import Any

import numpy as np

from hil.rf.decibels import amplitude_db
from hil.rf.voxels import Region

MOST_TARGETS = 20


def list_targets(
    region: Region, whole: np.ndarray, visible: np.ndarray, strength: np.ndarray
) -> list[dict[str, Any]]:
    """Each connected part that echoed, strongest first: its centroid, size and echo."""
    from scipy.ndimage import find_objects, label, maximum

    parts, count = label(whole, np.ones((3, 3, 3)))
    echoes = np.atleast_1d(maximum(strength * visible, parts, np.arange(1, count + 1)))
    boxes, targets = find_objects(parts), []
    for part in np.argsort(-echoes)[: min(MOST_TARGETS, np.count_nonzero(echoes))]:
        low, high = np.transpose([(side.start, side.stop) for side in boxes[part]]) * region.voxel_m
        targets.append(
            {
                "position_m": region.centres_m[parts.ravel() == part + 1]
                .mean(axis=0)
                .round(3)
                .tolist(),
                "size_m": (high - low).round(3).tolist(),
                "strength_db": round(float(amplitude_db(echoes[part] / echoes.max())), 1),
            }
        )
    return targets
