"""An object with a smooth skin, as a level set: inside is where a field is above zero.

The skin is cut into facets where it crosses the lines of a fine grid. Each of the three families of
lines is weighted by how squarely it meets the skin, so that the sum over facets is a smooth
quadrature and their echoes cancel away from a glint, as a mirror's do.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hil.rf.voxels import Region, turn_about_y

FACETS_A_WAVELENGTH = 3.5  # with under 3, a face seen at a slant is a grating
MAX_SIDE = 256  # of the fine grid; a larger object's facets are further apart than they should be
SLANT = 0.4  # the cosine below which a family of lines leaves the skin to the other two
LIFT = 1.2  # grid steps from the skin to where a ray starts, so that it misses its own facet
MARGIN = 3  # empty grid steps around the object
SAMPLES = 6  # along each side of a voxel, to tell how much of it is filled


class Facets(NamedTuple):
    points_m: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3), outward
    areas_m2: np.ndarray  # (N,)

    def where(self, chosen: np.ndarray) -> "Facets":
        return Facets(*(values[chosen] for values in self))


@dataclass(frozen=True, eq=False)
class Solid:
    """`level` is sampled `step_m` apart about `center_m`, and turned by `heading_deg` about +y."""

    level: np.ndarray
    step_m: float
    own_facets: Facets  # before it is turned and moved
    center_m: np.ndarray
    heading_deg: float = 0.0

    @classmethod
    def smoothed(
        cls, fill: np.ndarray, size_m: ArrayLike, rounding: float, wavelength_m: float
    ) -> "Solid":
        """From the filled share of each cell of a box. A Gaussian of `rounding` cells blurs it."""
        from scipy.special import ndtr

        sizes_m = np.broadcast_to(size_m, 3)
        step_m = max(wavelength_m / FACETS_A_WAVELENGTH, float(sizes_m.max()) / MAX_SIDE)
        step_m = min(step_m, float(sizes_m.max()) / 24)
        level = fill.astype(np.float32)
        for side_m, cells in zip(sizes_m, fill.shape, strict=True):
            count = int(side_m / step_m) + 2 * MARGIN
            at_m = (np.arange(count) - (count - 1) / 2) * step_m
            edges_m = np.linspace(-side_m / 2, side_m / 2, cells + 1)[:, None]
            blur_m = max(rounding * side_m / cells, 0.6 * step_m)
            weights = np.diff(ndtr((edges_m - at_m) / blur_m), axis=0).round(6)
            level = np.tensordot(level, weights.astype(np.float32), (0, 0))
        level -= min(0.5, 0.7 * level.max())  # so that a thin sheet does not vanish
        return cls(level, step_m, _facets(level, step_m), np.zeros(3))

    def placed(self, center_m: ArrayLike, heading_deg: float) -> "Solid":
        return replace(self, center_m=np.array(center_m, float), heading_deg=heading_deg)

    def turned(self, angle_deg: float, axis_m: ArrayLike) -> "Solid":
        """As on a turntable whose upright axis passes through `axis_m`."""
        center_m = turn_about_y(angle_deg) @ (self.center_m - axis_m) + axis_m
        return self.placed(center_m, self.heading_deg + angle_deg)

    @cached_property
    def _turn(self) -> np.ndarray:
        return turn_about_y(self.heading_deg).astype(np.float32)

    @cached_property
    def facets(self) -> Facets:
        points_m, normals, areas_m2 = self.own_facets
        moved_m = points_m @ self._turn.T + self.center_m.astype(np.float32)
        return Facets(moved_m, normals @ self._turn.T, areas_m2)

    def _cells(self, points_m: np.ndarray) -> np.ndarray:
        own = (points_m - self.center_m.astype(np.float32)) @ (self._turn / self.step_m)
        return (own + (np.array(self.level.shape, np.float32) - 1) / 2).astype(np.float32)

    def lifted(self, facets: Facets) -> np.ndarray:
        return facets.points_m + np.float32(LIFT * self.step_m) * facets.normals

    def clear(self, starts_m: np.ndarray, ends_m: np.ndarray) -> np.ndarray:
        """Whether each straight line misses the object. Either end may be a single point."""
        return np.isinf(march(self.level, self._cells(starts_m), self._cells(ends_m)))

    def hits(self, starts_m: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of the unit rays meet the skin, and after how many metres those do."""
        from scipy.ndimage import map_coordinates

        starts, steps = self._cells(starts_m), rays @ self._turn
        found = march(self.level, starts, starts + sum(self.level.shape) * steps)
        met = np.flatnonzero(np.isfinite(found))
        along = found[met] + np.arange(-2, 3, dtype=np.float32)[:, None]
        cells = starts[met] + along[..., None] * steps[met]
        level = map_coordinates(self.level, cells.transpose(2, 0, 1), order=1, mode="nearest")
        enters = (level[:-1] <= 0) & (level[1:] > 0)
        ray = np.flatnonzero(enters.any(axis=0))
        first = enters.argmax(axis=0)[ray]
        before, after = level[first, ray], level[first + 1, ray]
        return met[ray], (along[first, ray] + before / (before - after)) * np.float32(self.step_m)

    def fill(self, region: Region) -> np.ndarray:
        """The share of each of the region's voxels that is inside."""
        x_m, y_m, z_m = region.with_grid(np.multiply(region.grid, SAMPLES)).axes_m
        plan_m = np.stack(np.broadcast_arrays(x_m[:, None], 0.0, z_m), axis=-1)
        last = np.array(self.level.shape) - 1
        i, _, k = np.clip(np.rint(self._cells(plan_m)), 0, last).astype(int).transpose(2, 0, 1)
        j = np.clip(np.rint((y_m - self.center_m[1]) / self.step_m + last[1] / 2), 0, last[1])
        columns = (self.level > 0)[:, j.astype(int)].reshape(last[0] + 1, -1, SAMPLES, last[2] + 1)
        counts = columns.sum(axis=2, dtype=np.uint8)[i, :, k]
        nx, ny, nz = region.grid
        counts = counts.reshape(nx, SAMPLES, nz, SAMPLES, ny).sum(axis=(1, 3), dtype=np.uint8)
        return counts.transpose(0, 2, 1) / np.float32(SAMPLES**3)


def _facets(level: np.ndarray, step_m: float) -> Facets:
    flat, strides = level.ravel(), np.array(level.strides) // level.itemsize
    inside, parts = flat > 0, []
    for axis, stride in enumerate(strides):
        low = np.flatnonzero(inside[:-stride] != inside[stride:])
        share = (flat[low] / (flat[low] - flat[low + stride]))[:, None]
        slopes = [
            flat.take(at[:, None] - strides, mode="clip")
            - flat.take(at[:, None] + strides, mode="clip")
            for at in (low, low + stride)
        ]
        normals = (1 - share) * slopes[0] + share * slopes[1]
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20
        squarely = np.maximum(abs(normals) - np.float32(SLANT), 0) ** 2
        areas = squarely[:, axis] / (squarely.sum(axis=1) * abs(normals[:, axis]) + 1e-20)
        cells = np.transpose(np.unravel_index(low, level.shape)) + share * np.eye(3)[axis]
        points_m = ((cells - (np.array(level.shape) - 1) / 2) * step_m).astype(np.float32)
        parts.append(Facets(points_m, normals, areas * np.float32(step_m**2)).where(areas > 0))
    return Facets(*map(np.concatenate, zip(*parts, strict=True)))


def march(level: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Grid steps along each line until it is first inside; infinite if it never is."""
    starts, ends = (np.ascontiguousarray(v.T) for v in np.broadcast_arrays(starts, ends))
    length = np.linalg.norm(ends - starts, axis=0)
    steps = (ends - starts) / (length + np.float32(1e-9))
    last = np.array(level.shape, np.float32)[:, None] - 1
    # Each ray is followed only while it is within the grid.
    slope = np.where(steps == 0, np.float32(1e-9), steps)
    walls = -starts / slope, (last - starts) / slope
    at = np.maximum(np.minimum(*walls).max(axis=0), 0)
    end = np.minimum(np.maximum(*walls).min(axis=0), length)
    found, rays = np.full(len(at), np.inf, np.float32), np.flatnonzero(at < end)
    stride = 1.5 * np.arange(8, dtype=np.float32)[:, None]
    while len(rays):
        along = np.minimum(at[rays] + stride, end[rays])
        x, y, z = (starts[:, None, rays] + steps[:, None, rays] * along + 0.5).astype(np.int32)
        inside = level.take((x * level.shape[1] + y) * level.shape[2] + z, mode="clip") > 0
        found[rays] = np.where(inside, along, np.inf).min(axis=0)
        at += 1.5 * len(stride)
        rays = rays[np.isinf(found[rays]) & (at[rays] < end[rays])]
    return found
