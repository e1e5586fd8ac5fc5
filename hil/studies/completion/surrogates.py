"""Imitations of the two solvers, mistakes included, that take milliseconds.

A network needs a hundred times more examples than the real solvers can give it.
"""

from dataclasses import replace

import numpy as np

from hil.completion.evidence import Evidence, sparse_shadows
from hil.files.shapes import Shape
from hil.rf.occlusion import Shadows
from hil.rf.scattering import Layout
from hil.sensing.result import UNCHECKED
from hil.sensing.wideband.lattice import Lattice, resolution_m
from hil.sensing.wideband.thresholding import find_surfaces
from hil.sim.scenes.room.objects import Body
from hil.studies.completion.poses import Pose

Random = np.random.Generator
SCATTERERS = 400
DRAWS = 6  # places to which each scatterer's power is blurred


class VoxelMimic:
    """What the one-frequency solver finds on one bench. It is usually exact."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def evidence(self, pose: Pose, occupied: np.ndarray, random: Random) -> Evidence:
        layout, shadows = self.layout, sparse_shadows(self.layout)
        if shadows.region.grid != layout.region.grid:
            voxels = layout.region.index_of(_lit_skin(layout, pose, random, 4 * SCATTERERS)[0])
            echoing = np.isin(np.arange(occupied.size), voxels).reshape(occupied.shape)
            return Evidence.of(layout, occupied & echoing)
        lit = shadows.paths(occupied).mean(axis=1).reshape(occupied.shape)
        visible = occupied & (lit > 0)
        exact = random.random() < 0.75
        if not exact:
            visible &= lit > random.exponential(0.08) * random.uniform(0.3, 1.7, lit.shape)
        if not exact and random.random() < 0.3:
            visible &= random.random(lit.shape) > random.uniform(0, 0.3)
            visible |= random.random(lit.shape) < random.exponential(2) / lit.size
        if random.random() < 0.1:
            return Evidence.of(layout, visible)
        slack = 0 if exact and random.random() < 0.8 else random.exponential(15)
        blocking = _explain_shadows(shadows, occupied, visible, slack, random)
        return Evidence.of(layout, visible, blocking)


class WidebandMimic:
    """Speckled echoes, blurred and noisy, go through the real solver's last step."""

    def __init__(self, layout: Layout, frequencies_hz: np.ndarray) -> None:
        self.layout, self._lattice = layout, Lattice(layout, frequencies_hz)
        points_m = self._lattice.points_m
        self._blur_m = np.minimum(resolution_m(layout, frequencies_hz, points_m), 1)
        few = replace(layout, elements_m=layout.elements_m[::13])
        self._gain = np.linalg.norm(few.echo_paths(points_m)[0], axis=1)

    def evidence(self, pose: Pose, occupied: np.ndarray, random: Random) -> Evidence:
        region, lattice, count = self.layout.region, self._lattice, self._lattice.count
        points_m, lit = (
            np.repeat(values, DRAWS, 0)
            for values in _lit_skin(self.layout, pose, random, SCATTERERS)
        )
        nearest = lattice.nearest(points_m)
        # A point that only part of the surface lights is less sharp across.
        blur_m = self._blur_m[nearest] / lit[:, None] ** [0.4, 0.4, 0]
        # A few measurements are poor: few patterns, a weak echo, antennas out of place.
        poor = random.random(2) * (random.random() < 0.15)
        width = random.uniform(0.2, 0.36) + 0.3 * poor[0]
        blurred_m = points_m + blur_m * random.normal(0, width, points_m.shape)
        # An echo from outside the region is mostly lost.
        outside_m = points_m - points_m.clip(region.low_m, region.high_m)
        kept = np.exp(-np.sum((2 * outside_m / blur_m) ** 2, axis=1))
        echo = np.bincount(lattice.nearest(blurred_m), kept * lit * self._gain[nearest] ** 2, count)
        floor = np.exp(random.uniform(-10.8, -7.8) + 2 * poor[1])  # a share of all the power
        echo = echo / (echo.sum() + 1e-30)
        found = (echo + 0.3 * floor) * random.exponential(1, count) ** random.uniform(1, 1.15)
        # The solver fits only the brightest points, and shrinks those not well above the noise.
        nearby = lattice.smooth(found)
        fitted = nearby > np.quantile(nearby, 1 - random.uniform(0.15, 0.3))
        found *= fitted * (nearby / (nearby + 1.5 * floor)) ** 2
        sensed = find_surfaces(
            lattice, self.layout, found / self._gain, floor / self._gain, UNCHECKED
        )
        return Evidence.of(self.layout, sensed.visible, image=sensed.image)


def _explain_shadows(
    shadows: Shadows, occupied: np.ndarray, visible: np.ndarray, slack: float, random: Random
) -> np.ndarray:
    """A few silent voxels that would cast the true shadows. They need not be the true ones.

    Each may wrongly block up to `slack` paths.
    """
    table, grid = shadows.surface.table, visible.shape
    rows = np.flatnonzero(visible.ravel()[table.target])
    target, blocker, bits = table.target[rows], table.blocker[rows], table.bits[rows]
    hidden = table.hidden(occupied.ravel(), rows)
    unexplained = hidden & ~table.hidden(visible.ravel(), rows)
    wrong = np.bincount(blocker, np.bitwise_count(bits & ~hidden[target]).sum(axis=1), visible.size)
    liking = (wrong <= slack) * random.uniform(0.3, 1, visible.size)
    blocking = np.zeros(visible.size, bool)
    while True:
        covers = np.bitwise_count(bits & unexplained[target]).sum(axis=1)
        worth = np.bincount(blocker, covers, visible.size) * liking
        best = worth.argmax()
        if not worth[best]:
            return blocking.reshape(grid)
        blocking[best] = True
        unexplained[target[blocker == best]] &= ~bits[blocker == best]


def _lit_skin(
    layout: Layout, pose: Pose, random: Random, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` points on the shape that the receiver sees, and how much surface lights each."""
    low_m, high_m = layout.elements_m.min(axis=0), layout.elements_m.max(axis=0)
    corners = np.array([[0.2, 0.2, 0], [0.2, 0.8, 0], [0.8, 0.2, 0], [0.8, 0.8, 0]])
    origin_m = layout.region.center_m + pose.offset_m
    ends_m = np.vstack([layout.rx_m, low_m + corners * (high_m - low_m)]) - origin_m
    ends = ends_m @ np.linalg.inv(pose.matrix).T  # in the shape's own cube
    padded, side, faces = np.pad(pose.solid, 1), len(pose.solid), []
    for axis, step in enumerate(np.eye(3)):
        edges = padded != np.roll(padded, 1, axis)
        cells = np.transpose(np.unravel_index(np.flatnonzero(edges), padded.shape))
        outward = np.where(padded[tuple(cells.T)], -1, 1)[:, None]
        points = (cells - 0.5 + step * (0.05 * outward - 0.5)) / side - 0.5
        faces.append(points[outward[:, 0] * (ends[0, axis] - points[:, axis]) > 0])
    points = np.concatenate(faces)
    points = points[random.permutation(len(points))[: 2 * most]]
    body = Body(Shape(pose.solid), np.zeros(3), 1.0)
    points = points[body.clear(points, ends[:1])[:, 0]][:most]
    lit = body.clear(points, ends[1:]).mean(axis=1)
    return points[lit > 0] @ pose.matrix.T + origin_m, lit[lit > 0]
