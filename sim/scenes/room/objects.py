"""Where an object stands; and a rough one as scatterers, shadowed by rays through its solid.

The solvers know none of this: no voxel grid, no occlusion threshold, no common phase.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hil.files.shapes import Shape, area_vectors, sample_surface
from hil.rf.propagation import phasors, wavenumber
from hil.rf.scattering import Layout
from hil.rf.voxels import Region, lattice, turn_about_y

PATCHES = 6  # along each side of the surface; the elements of one patch share their shadows
DENSITY = 2.0  # scatterers for each square wavelength
MAX_SCATTERERS = 200_000


@dataclass(frozen=True, eq=False)
class Body:
    """A shape whose unit cube is scaled to `size_m`, turned about +y and moved to `center_m`."""

    shape: Shape
    center_m: np.ndarray
    size_m: float
    heading_deg: float = 0.0

    @classmethod
    def filling(cls, shape: Shape, region: Region, heading_deg: float) -> "Body":
        """As large as the region before it is turned, so its corners may stick out."""
        return cls(shape, np.array(region.center_m), min(region.size_m), heading_deg)

    @classmethod
    def inside(
        cls,
        shape: Shape,
        region: Region,
        heading_deg: float,
        share: float = 1.0,
        rng: np.random.Generator | None = None,
    ) -> "Body":
        """`share` of the largest size that fits once turned; centred, unless `rng` shifts it."""
        unit = cls(shape, np.zeros(3), 1.0, heading_deg)
        low, high = unit.triangles_m.min(axis=(0, 1)), unit.triangles_m.max(axis=(0, 1))
        size_m = share * float((region.size_m / np.maximum(high - low, 1e-9)).min())
        slack_m = region.size_m - size_m * (high - low)
        shift_m = 0.0 if rng is None else slack_m * rng.uniform(-0.5, 0.5, 3)
        center_m = region.center_m - size_m * (low + high) / 2 + shift_m
        return replace(unit, center_m=center_m, size_m=size_m)

    def turned(self, angle_deg: float, axis_m: ArrayLike) -> "Body":
        """As on a turntable whose upright axis passes through `axis_m`."""
        center_m = turn_about_y(angle_deg) @ (self.center_m - axis_m) + axis_m
        return replace(self, center_m=center_m, heading_deg=self.heading_deg + angle_deg)

    @cached_property
    def _turn(self) -> np.ndarray:
        return turn_about_y(self.heading_deg)

    @cached_property
    def triangles_m(self) -> np.ndarray:
        corners = self.shape.triangles.reshape(-1, 3)
        return (corners @ self._turn.T * self.size_m + self.center_m).reshape(-1, 3, 3)

    @cached_property
    def _padded(self) -> np.ndarray:
        return np.pad(self.shape.solid, 1)

    def _cells(self, points_m: np.ndarray) -> np.ndarray:
        """(3, points) coordinates in the padded solid."""
        unit = self._turn.T @ (points_m - self.center_m).T / self.size_m
        return ((unit + 0.5) * len(self.shape.solid) + 1).astype(np.float32)

    def _filled(self, cells: np.ndarray) -> np.ndarray:
        side = len(self._padded)
        x, y, z = np.clip(cells, 0, side - 1).astype(np.int32)
        return self._padded.take((x * side + y) * side + z)

    def occupancy(self, region: Region) -> np.ndarray:
        """The truth on the region's grid: voxels of which a quarter or more is filled."""
        fine = np.maximum(2, -(-48 // np.array(region.grid)))
        filled = self._filled(self._cells(region.with_grid(fine * region.grid).centres_m))
        blocks = np.stack([region.grid, fine], axis=1).ravel()
        return filled.reshape(blocks).mean(axis=(1, 3, 5)) >= 0.25

    def clear(self, points_m: np.ndarray, viewpoints_m: np.ndarray) -> np.ndarray:
        """(points, viewpoints): whether the straight line between the two misses the solid."""
        start = np.repeat(self._cells(points_m), len(viewpoints_m), axis=1)
        step = np.tile(self._cells(viewpoints_m), len(points_m)) - start
        length = np.linalg.norm(step, axis=0)
        step /= length
        # Each ray is followed only while it is within the solid's cube.
        slope = np.where(step == 0, np.float32(1e-9), step)
        walls = (1 - start) / slope, (len(self._padded) - 1 - start) / slope
        at = np.maximum(np.minimum(*walls).max(axis=0), 0)
        end = np.minimum(np.maximum(*walls).min(axis=0), length)
        clear, rays = np.ones(len(at), bool), np.flatnonzero(at < end)
        stride = 0.6 * np.arange(8, dtype=np.float32)[:, None]
        while len(rays):
            cells = start[:, None, rays] + step[:, None, rays] * (at[rays] + stride)
            clear[rays] = ~self._filled(cells).any(axis=0)
            at += 0.6 * len(stride)
            rays = rays[clear[rays] & (at[rays] < end[rays])]
        return clear.reshape(len(points_m), len(viewpoints_m))


class Scatterers(NamedTuple):
    points_m: np.ndarray  # (S, 3)
    strength_m: np.ndarray  # (S,) complex: the root of each one's radar cross-section
    lit: np.ndarray  # (S, patches): whether each patch of the surface reaches it


def patches(elements_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres of patches that tile the surface, and which of them holds each element."""
    low, high = elements_m.min(axis=0), elements_m.max(axis=0)
    x, y = (np.linspace(low[a], high[a], 2 * PATCHES + 1)[1::2] for a in (0, 1))
    centres_m = lattice(x, y, elements_m[:, 2].mean())
    return centres_m, np.linalg.norm(elements_m[:, None] - centres_m, axis=2).argmin(axis=1)


def surface_scatterers(
    body: Body, layout: Layout, wavelength_m: float, rng: np.random.Generator
) -> Scatterers:
    """The part of the body's skin that both the receiver and some of the surface can see."""
    area_m2 = np.linalg.norm(area_vectors(body.triangles_m), axis=1).sum()
    count = int(np.clip(DENSITY * area_m2 / wavelength_m**2, 500, MAX_SCATTERERS))
    points_m, normals = sample_surface(body.triangles_m, count, rng)
    to_rx = layout.rx_m - points_m
    to_rx /= np.linalg.norm(to_rx, axis=1, keepdims=True)
    lift_cells = 0.02
    if body.shape.mesh is not None:
        # Meshes are often wound at random, and their faces lie within the cells of their solid.
        normals *= np.sign((normals * to_rx).sum(axis=1, keepdims=True))
        lift_cells = 1.8
    lifted_m = points_m + normals * lift_cells * body.size_m / len(body.shape.solid)
    facing = (normals * to_rx).sum(axis=1)
    seen = np.flatnonzero(facing > 0)
    seen = seen[body.clear(lifted_m[seen], layout.rx_m[None])[:, 0]]
    centres_m = patches(layout.elements_m)[0]
    lit = body.clear(lifted_m[seen], centres_m)
    lit &= np.einsum("spa,sa->sp", centres_m - points_m[seen, None], normals[seen]) > 0
    strength_m = np.sqrt(area_m2 / count / 2) * rng.standard_normal(2 * count).view(complex)
    kept = lit.any(axis=1)
    return Scatterers(points_m[seen[kept]], strength_m[seen[kept]], lit[kept])


def echoes(scatterers: Scatterers, layout: Layout, frequencies_hz: np.ndarray) -> np.ndarray:
    """(M, F): transmitter -> each element -> all scatterers -> receiver, up to a constant gain."""
    patch_of = patches(layout.elements_m)[1]
    k = wavenumber(frequencies_hz).astype(np.float32)
    steps_hz = np.diff(frequencies_hz)
    even = len(k) > 2 and np.ptp(steps_hz) < 1e-6 * abs(steps_hz[0])
    total = np.zeros((len(k), len(patch_of)), np.complex64)
    for block in layout.blocks(len(scatterers.points_m)):
        amplitude, length_m = layout.echo_paths(scatterers.points_m[block])
        amplitude *= scatterers.lit[block][:, patch_of]
        strength_m = scatterers.strength_m[block].astype(np.complex64)
        waves = phasors(k[0] * length_m, amplitude)
        turn = phasors(np.float32(wavenumber(steps_hz[0])) * length_m) if even else None
        for index in range(len(k)):
            if index and turn is not None:
                waves *= turn
            elif index:
                waves = phasors(k[index] * length_m, amplitude)
            total[index] += strength_m @ waves
    return total.T * layout.feed(frequencies_hz)
