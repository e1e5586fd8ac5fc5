"""Imitations of the two solvers, mistakes included, that take milliseconds.

A network needs a hundred times more examples than the real solvers can give it on two cores.
"""

import numpy as np

from hil.completion.evidence import Evidence, sparse_shadows
from hil.completion.grids import regrid, resample
from hil.files.shapes import Shape
from hil.rf.occlusion import Shadows
from hil.rf.scattering import Layout
from hil.sim.scenes.room_objects import Body

Random = np.random.Generator
IMAGE_SIDE = 20
SCATTERERS = 450


def mimic_voxel_solver(
    layout: Layout, posed: np.ndarray, occupied: np.ndarray, random: Random
) -> Evidence:
    shadows = sparse_shadows(layout)
    if shadows.region.grid != layout.region.grid:
        echoing = _echo_power(layout, posed, layout.region.grid, random, len(posed) ** 3) > 0
        return Evidence.of(layout, occupied & echoing)
    lit = shadows.paths(occupied).mean(axis=1).reshape(occupied.shape)
    visible = occupied & (lit > 0)
    exact = random.random() < 0.7
    if not exact:
        visible &= lit > random.exponential(0.08) * random.uniform(0.3, 1.7, lit.shape)
    if not exact and random.random() < 0.3:
        visible &= random.random(lit.shape) > random.uniform(0, 0.3)
        visible |= random.random(lit.shape) < random.exponential(2) / lit.size
    if random.random() < 0.1:
        return Evidence.of(layout, visible)
    slack = 0 if exact and random.random() < 0.8 else random.exponential(15)
    return Evidence.of(layout, visible, _explain_shadows(shadows, occupied, visible, slack, random))


def _explain_shadows(
    shadows: Shadows, occupied: np.ndarray, visible: np.ndarray, slack: float, random: Random
) -> np.ndarray:
    """A few silent voxels that would cast the true shadows. They need not be the true ones.

    Each may wrongly block up to `slack` paths.
    """
    table, grid = shadows.surface.table, visible.shape
    rows = np.flatnonzero(visible.ravel()[table.target])
    target, blocker, bits = table.target[rows], table.blocker[rows], table.bits[rows]
    hidden = table.hidden(occupied.ravel())
    unexplained = hidden & ~table.hidden(visible.ravel())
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


def mimic_wideband_solver(layout: Layout, posed: np.ndarray, random: Random) -> Evidence:
    """Speckled echoes from the lit skin, blurred to the bench's resolution, then thresholded."""
    fine = (IMAGE_SIDE,) * 3
    power = _echo_power(layout, posed, fine, random, SCATTERERS)
    power = power * random.exponential(1, fine) ** random.uniform(0.5, 1)
    power += power.mean() * random.exponential(0.004) * random.exponential(1, fine) ** 3
    steps = np.arange(IMAGE_SIDE)
    widths = random.uniform((0.35, 0.35, 0.4), (0.55, 0.55, 0.9)) * random.uniform(0.85, 1.3)
    power = resample(power, [np.exp(-(((steps[:, None] - steps) / w) ** 2) / 2) for w in widths])
    power /= power.max() + 1e-30
    found = power > np.sum(power**2) / (power.sum() + 1e-30) * random.uniform(0.04, 0.25)
    if random.random() < 0.7:  # the voxel behind an echo is more often the occupied one
        found[:, :, 1:] = found[:, :, :-1] & (found[:, :, 1:] | (random.random() < 0.5))
    visible = regrid(found, layout.region.grid) > random.uniform(0.1, 0.45)
    return Evidence.of(layout, visible, image=np.sqrt(power))


def _echo_power(
    layout: Layout, posed: np.ndarray, grid: tuple[int, ...], random: Random, most: int
) -> np.ndarray:
    """Power from at most `most` faces that both the receiver and the surface see, on `grid`."""
    region, side = layout.region, len(posed)
    low_m, high_m = layout.elements_m.min(axis=0), layout.elements_m.max(axis=0)
    ends_m = np.array(
        [layout.rx_m, low_m + 0.2 * (high_m - low_m), high_m - 0.2 * (high_m - low_m)]
    )
    # In the unit cube. Stretching the region to it keeps straight lines straight.
    ends = (ends_m - region.center_m) / region.size_m
    padded, faces = np.pad(posed, 1), []
    for axis, step in enumerate(np.eye(3)):
        edges = padded != np.roll(padded, 1, axis)
        cells = np.transpose(np.unravel_index(np.flatnonzero(edges), padded.shape))
        outward = np.where(padded[tuple(cells.T)], -1, 1)[:, None]
        points = (cells - 0.5 + step * (0.05 * outward - 0.5)) / side - 0.5
        faces.append(points[outward[:, 0] * (ends[0, axis] - points[:, axis]) > 0])
    points = np.concatenate(faces)
    points = points[random.permutation(len(points))[: 2 * most]]
    body = Body(Shape(posed), np.zeros(3), 1.0)
    points = points[body.clear(points, ends[:1])[:, 0]][:most]
    lit = body.clear(points, ends[1:]).mean(axis=1)
    distances = np.linalg.norm((points[:, None] - ends[:2]) * region.size_m, axis=2)
    cells = np.ravel_multi_index(((points + 0.5) * grid).astype(int).T, grid, mode="clip")
    return np.bincount(cells, lit**2 / distances.prod(axis=1), np.prod(grid)).reshape(grid)
