"""What a solver returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from hil.rf.voxels import Region, Triple

if TYPE_CHECKING:
    from hil.sensing.wideband.reweighting import EchoImage


@dataclass(frozen=True)
class SelfCheck:
    """How well a solution predicted measurements that it was not fitted to."""

    trusted: bool
    explained: float | None  # share of their power; None where the check was skipped
    message: str


UNCHECKED = SelfCheck(True, None, "Not checked against held-out measurements.")


@dataclass(frozen=True, eq=False)
class Sensed:
    """Grids are indexed [x, y, z] on the region's grid."""

    region: Region
    method: str
    visible: np.ndarray
    confidence: np.ndarray  # 0 to 1, that the voxel holds visible surface
    strength: np.ndarray  # 0 to 1, its echo beside the strongest
    check: SelfCheck = UNCHECKED
    image: np.ndarray | None = None  # wideband only: `strength` on a grid as fine as the bench sees
    echoing: np.ndarray | None = None  # wideband only: the parts of `visible` voxels that echoed
    blocking: np.ndarray | None = None  # voxel model only: silent, but known by their shadows
    # Wideband only: by angle, each view's whole image and what echoed in it, as the bench saw them.
    views: Mapping[float, tuple["EchoImage", "Sensed"]] = field(default_factory=dict)
    axis_offset_m: Triple = (0, 0, 0)  # from the region's centre to the axis that they turn about

    @classmethod
    def nothing(cls, region: Region, method: str, check: SelfCheck) -> "Sensed":
        zero = np.zeros(region.grid, np.float32)
        return cls(region, method, zero > 0, zero, zero, check)


def thresholded(region: Region, method: str, values: np.ndarray, bar: float) -> Sensed:
    """From a value at each voxel, of which those as large as `bar` are visible."""
    size = abs(values).reshape(region.grid).astype(np.float32)
    confidence = size**2 / (size**2 + bar**2)
    return Sensed(region, method, size >= bar, confidence, size / (size.max() or 1))
