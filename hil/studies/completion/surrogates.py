"""A surrogate of the voxel solver, mistakes included, that takes milliseconds.

A network needs a hundred times more examples than the real solver can give it.
"""

import numpy as np

from hil.completion.evidence import Evidence, sparse_shadows
from hil.files.shapes import Shape
from hil.rf.occlusion import Shadows
from hil.rf.scattering import Layout
from hil.sim.scenes.room.objects import Body
from hil.studies.completion.poses import Stance

Random = np.random.Generator
SCATTERERS = 1600  # that stand for the lit skin, on a grid too fine to trace


class VoxelSurrogate:
    """What the one-frequency solver finds on one bench. It is usually exact."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def evidence(self, pose: Stance, occupied: np.ndarray, random: Random) -> Evidence:
        layout, shadows = self.layout, sparse_shadows(self.layout)
        if shadows.region.grid != layout.region.grid:
            voxels = layout.region.index_of(_lit_skin(layout, pose, random, SCATTERERS)[0])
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
    layout: Layout, pose: Stance, random: Random, most: int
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
