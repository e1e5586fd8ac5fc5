"""Views of an object on a turntable, brought back to where it stood at angle 0."""

from collections.abc import Mapping

import numpy as np

from hil.rf.voxels import Region, Triple, turn_about_y
from hil.sensing.result import Sensed

VIEWS_A_WITNESS = 6  # one more view must have seen an echo for each so many: ghosts do not turn


def turned_back(
    values: np.ndarray, region: Region, angle_deg: float, axis_m: np.ndarray
) -> np.ndarray:
    """A grid over the region, seen with the object turned about +y through `axis_m`."""
    from scipy.ndimage import map_coordinates

    region = region.with_grid(values.shape)
    seen_m = (region.centres_m - axis_m) @ turn_about_y(angle_deg).T + axis_m
    cells = ((seen_m - region.low_m) / region.voxel_m - 0.5).T
    back = map_coordinates(values.astype(np.float32), cells, order=1, mode="nearest")
    return (back * (region.index_of(seen_m) >= 0)).reshape(values.shape)


def fuse(views: Mapping[float, Sensed], axis_offset_m: Triple = (0, 0, 0)) -> Sensed:
    """What echoed from any side, about an axis so far from the region's centre.

    The verdict is the first view's.
    """
    first = next(iter(views.values()))
    if list(views) == [0]:
        return first
    region, axis_m = first.region, np.add(first.region.center_m, axis_offset_m)

    def gathered(name: str) -> np.ndarray:
        return np.array(
            [turned_back(getattr(s, name), region, at, axis_m) for at, s in views.items()]
        )

    def amplitude(name: str) -> np.ndarray:
        power = np.sum(gathered(name) ** 2, axis=0)
        return np.sqrt(power / (power.max() or 1))

    confidence = np.sort(gathered("confidence"), axis=0)[-1 - (len(views) - 1) // VIEWS_A_WITNESS]
    image = None if first.image is None else amplitude("image")
    strength = amplitude("strength")
    return Sensed(region, first.method, confidence > 0.5, confidence, strength, first.check, image)
