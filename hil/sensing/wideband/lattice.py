"""The points at which a wideband image is worked out: as dense as the bench can resolve.

Resolution across worsens with distance, so the lattice is a stack of planes whose spacing widens.
It does not depend on the grid that the user asks for, which only sets how the result is drawn.
"""

import math
from functools import cached_property, lru_cache

import numpy as np

from hil.rf.propagation import wavenumber
from hil.rf.scattering import Layout
from hil.rf.voxels import Region

DEPTH = 0.8  # the step in depth, as a share of the resolution
LEAST_STEPS, FINEST = 6, 0.4  # across a small region; but no finer than this share of the usual
NEIGHBOUR = 0.25  # the weight in a local mean of the next point along an axis


def resolution_m(layout: Layout, frequencies_hz: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """(points, 3) along x, y and z: one turn of phase across all the paths that reach a point."""
    elements_m = layout.elements_m
    outward = points_m[:, None] - elements_m[:: max(1, len(elements_m) // 200) | 1]
    back = points_m - layout.rx_m
    gradient = outward / np.linalg.norm(outward, axis=2, keepdims=True)
    gradient += (back / np.linalg.norm(back, axis=1, keepdims=True))[:, None]
    k = wavenumber(frequencies_hz)
    spread = np.sqrt(np.mean(k**2) * gradient.var(axis=1) + k.var() * gradient.mean(axis=1) ** 2)
    # An even spread of wavenumbers is sqrt(12) times as wide as its standard deviation.
    return 2 * np.pi / np.maximum(math.sqrt(12) * spread, 1e-3)


def _steps_m(layout: Layout, frequencies_hz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some depths through the region, and the lattice's (depths, 3) steps there."""
    region = layout.region
    depths_m = np.linspace(region.low_m[2], region.high_m[2], 33)
    # The finest detail at each depth lies on the line nearest to the surface's axis.
    nearest_m = np.clip(layout.elements_m.mean(axis=0), region.low_m, region.high_m)[:2]
    line_m = np.column_stack([np.tile(nearest_m, (len(depths_m), 1)), depths_m])
    steps_m = resolution_m(layout, frequencies_hz, line_m) * [1, 1, DEPTH]
    # A small region gets some points, but not so many alike that a fit cannot choose among them.
    steps_m = np.clip(np.divide(region.size_m, LEAST_STEPS), steps_m * FINEST, steps_m)
    return depths_m, np.minimum(steps_m, region.size_m)


def rough_count(layout: Layout, frequencies_hz: np.ndarray) -> int:
    """Of a lattice's points, without building one that may be far too large."""
    steps_m = _steps_m(layout, frequencies_hz)[1]
    return int(np.prod(layout.region.size_m / steps_m + 1, axis=1).mean())


class Lattice:
    """`inside` is a 3D array of flags; `points_m` lists the flagged points in C order."""

    def __init__(self, layout: Layout, frequencies_hz: np.ndarray) -> None:
        region, self._origin_m = layout.region, layout.elements_m.mean(axis=0)[:2]
        depths_m, steps_m = _steps_m(layout, frequencies_hz)
        planes = np.concatenate([[0], np.cumsum(np.diff(depths_m) / steps_m[1:, 2])])
        wanted = np.linspace(0, planes[-1], math.ceil(planes[-1]) + 1)
        self.depths_m = np.interp(wanted, planes, depths_m)
        self.steps_m = np.stack([np.interp(self.depths_m, depths_m, s) for s in steps_m.T], axis=1)
        across_m = self.steps_m[:, :2]
        self._low = np.round((region.low_m[:2] - self._origin_m) / across_m).astype(int)
        self._high = np.round((region.high_m[:2] - self._origin_m) / across_m).astype(int)
        self._first = self._low.min(axis=0)
        self.count = int((self._high - self._low + 1).prod(axis=1).sum())
        self._resampling = lru_cache(maxsize=8)(self._all_weights)

    @cached_property
    def inside(self) -> np.ndarray:
        x, y = (np.arange(self._first[a], self._high[:, a].max() + 1)[:, None] for a in (0, 1))
        along_x = (x >= self._low[:, 0]) & (x <= self._high[:, 0])
        along_y = (y >= self._low[:, 1]) & (y <= self._high[:, 1])
        return along_x[:, None] & along_y

    @cached_property
    def points_m(self) -> np.ndarray:
        cells = np.argwhere(self.inside)
        across_m = (cells[:, :2] + self._first) * self.steps_m[cells[:, 2], :2] + self._origin_m
        return np.column_stack([across_m, self.depths_m[cells[:, 2]]])

    def nearest(self, points_m: np.ndarray) -> np.ndarray:
        """The index in `points_m` of the point that is closest to each of the given ones."""
        z = np.searchsorted((self.depths_m[1:] + self.depths_m[:-1]) / 2, points_m[:, 2])
        across = np.round((points_m[:, :2] - self._origin_m) / self.steps_m[z, :2]).astype(int)
        x, y = (np.clip(across, self._low[z], self._high[z]) - self._first).T
        return self._numbers[x, y, z]

    @cached_property
    def _numbers(self) -> np.ndarray:
        return (np.cumsum(self.inside) - 1).reshape(self.inside.shape)

    def volume(self, values: np.ndarray | float) -> np.ndarray:
        """The points' values in a 3D array, with zeros outside the region."""
        volume = np.zeros(self.inside.shape, np.float32)
        volume[self.inside] = values
        return volume

    def smooth(self, values: np.ndarray) -> np.ndarray:
        """The local mean of a value at each point, over about one resolution cell."""
        return neighbourhood_sum(self.volume(values), NEIGHBOUR)[self.inside] / self._neighbours

    @cached_property
    def _neighbours(self) -> np.ndarray:
        return neighbourhood_sum(self.volume(1.0), NEIGHBOUR)[self.inside]

    def resample(self, values: np.ndarray, region: Region) -> np.ndarray:
        """The mean of the values over each of the region's voxels, interpolated linearly."""
        x, y, z = self._resampling(region)
        planes = x @ np.moveaxis(self.volume(values), 2, 0).copy() @ y.transpose(0, 2, 1)
        return (np.moveaxis(planes, 0, 2) @ z.T).astype(np.float32)

    def _all_weights(self, region: Region) -> list[np.ndarray]:
        return [
            self._across(region, 0),
            self._across(region, 1),
            _weights(self.depths_m, region, 2),
        ]

    def _across(self, region: Region, axis: int) -> np.ndarray:
        """(planes, voxels, points): `_weights` along x or y, which differ from plane to plane."""
        weights = np.zeros((len(self.depths_m), region.grid[axis], self.inside.shape[axis]))
        for z, step_m in enumerate(self.steps_m[:, axis]):
            used = np.arange(self._low[z, axis], self._high[z, axis] + 1)
            knots_m = used * step_m + self._origin_m[axis]
            weights[z][:, used - self._first[axis]] = _weights(knots_m, region, axis)
        return weights.astype(np.float32)


def neighbourhood_sum(volume: np.ndarray, weight: float) -> np.ndarray:
    """Each value plus those around it, which count `weight` times for each axis they differ on."""
    for _ in range(3):
        source = np.moveaxis(volume, 0, 2)
        volume = source.copy()
        volume[..., 1:] += weight * source[..., :-1]
        volume[..., :-1] += weight * source[..., 1:]
    return volume


def _weights(knots_m: np.ndarray, region: Region, axis: int) -> np.ndarray:
    """(voxels, knots): how much each knot's value counts in each voxel's mean along one axis."""
    count = region.grid[axis]
    fine = 2 * -(-len(knots_m) // count)
    samples_m = region.with_grid(count * fine).axes_m[axis]
    position = np.interp(samples_m, knots_m, np.arange(len(knots_m)))
    tents = np.maximum(1 - abs(position[:, None] - np.arange(len(knots_m))), 0)
    return tents.reshape(count, fine, -1).mean(axis=1)
