"""A box in front of the surface, cut into voxels. Grids are indexed [x, y, z]."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

Triple = tuple[float, float, float]


def triple(values: ArrayLike) -> Triple:
    x, y, z = np.broadcast_to(np.asarray(values, float), 3).tolist()
    return x, y, z


def lattice(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> np.ndarray:
    """(points, 3): every combination of the coordinates, with z running fastest."""
    return np.stack(np.meshgrid(x, y, z, indexing="ij"), axis=-1).reshape(-1, 3)


def turn_about_y(angle_deg: float) -> np.ndarray:
    """The matrix of a turn about the vertical. A positive angle takes +z towards +x."""
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    return np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])


@dataclass(frozen=True)
class Region:
    center_m: Triple
    size_m: Triple
    grid: tuple[int, int, int]

    @property
    def count(self) -> int:
        return math.prod(self.grid)

    @property
    def voxel_m(self) -> np.ndarray:
        return np.divide(self.size_m, self.grid)

    @property
    def low_m(self) -> np.ndarray:
        return np.subtract(self.center_m, np.divide(self.size_m, 2))

    @property
    def high_m(self) -> np.ndarray:
        return self.low_m + self.size_m

    @property
    def axes_m(self) -> list[np.ndarray]:
        """The voxel centres along x, y and z."""
        return [
            low + (np.arange(count) + 0.5) * step
            for low, count, step in zip(self.low_m, self.grid, self.voxel_m, strict=True)
        ]

    @cached_property
    def centres_m(self) -> np.ndarray:
        """(voxels, 3), in the order of a flattened grid."""
        return lattice(*self.axes_m)

    def with_grid(self, grid: ArrayLike) -> "Region":
        x, y, z = np.broadcast_to(grid, 3).astype(int).tolist()
        return replace(self, grid=(x, y, z))

    def index_of(self, points_m: np.ndarray) -> np.ndarray:
        """The flat index of the voxel that holds each of (..., 3) points; -1 outside."""
        cell = np.floor((points_m - self.low_m) / self.voxel_m).astype(int)
        inside = ((cell >= 0) & (cell < self.grid)).all(axis=-1)
        return np.where(inside, cell @ [self.grid[1] * self.grid[2], self.grid[2], 1], -1)

    def describe(self) -> dict[str, tuple[float, ...]]:
        """Under the names that measurement files use."""
        return {"roi_center": self.center_m, "roi_size": self.size_m, "grid": self.grid}
