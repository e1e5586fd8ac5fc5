"""What a solver returns."""

from dataclasses import dataclass

import numpy as np

from hil.rf.voxels import Region


@dataclass(frozen=True)
class Check:
    """How well a solution predicted measurements that it was not fitted to."""

    trusted: bool
    explained: float | None  # share of their power; None where the check was skipped
    message: str


UNCHECKED = Check(True, None, "Not checked against held-out measurements.")


@dataclass(frozen=True, eq=False)
class Sensed:
    """Grids are indexed [x, y, z] on the region's grid."""

    region: Region
    method: str
    visible: np.ndarray
    confidence: np.ndarray  # 0 to 1, that the voxel holds visible surface
    strength: np.ndarray  # 0 to 1, its echo beside the strongest
    check: Check = UNCHECKED
    image: np.ndarray | None = None  # wideband only: `strength` on a grid as fine as the bench sees
    echoing: np.ndarray | None = None  # wideband only: the parts of `visible` voxels that echoed
    blocking: np.ndarray | None = None  # voxel model only: silent, but known by their shadows

    @classmethod
    def nothing(cls, region: Region, method: str, check: Check) -> "Sensed":
        zero = np.zeros(region.grid, np.float32)
        return cls(region, method, zero > 0, zero, zero, check)
