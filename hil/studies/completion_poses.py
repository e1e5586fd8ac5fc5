"""Random benches, and random ways for a shape to stand in one."""

import numpy as np

from hil.rf.propagation import direction
from hil.rf.scattering import Layout
from hil.rf.surface import SurfaceModel
from hil.rf.voxels import Region, triple
from hil.studies.sensing_setting import PAPER_HZ, paper_layout

Random = np.random.Generator
VOXEL_SIDES = (6, 8, 8, 10, 10, 10, 10, 12, 12, 16, 20)
WIDEBAND_SIDES = (8, 10, 10, 10, 12, 16, 16, 20, 20, 20, 24)
STEP_HZ = 40e6  # fine enough that no region here aliases


def random_layout(random: Random, sides: tuple[int, ...]) -> Layout:
    """A bench that a lab might build. The region's longest side has one of `sides` voxels."""
    paper, side = paper_layout(), random.choice(sides)
    if random.random() < 0.3:
        return paper_layout(grid=side)
    shares = np.ones(3) if random.random() < 0.6 else random.uniform(0.5, 1, 3)
    grid = np.round(side * shares / shares.max())
    size_m = grid / side * random.uniform(2, 3.2)
    azimuth_deg = random.normal(0, 18)
    center_m = direction(azimuth_deg, random.normal(0, 12)) * random.uniform(2.3, 4.5)
    center_m[2] = max(center_m[2], size_m[2] / 2 + 0.6)
    # The receiver is usually on the surface's side of the object.
    apart_deg = random.normal(0, 40) if random.random() < 0.9 else random.uniform(-180, 180)
    away = direction(azimuth_deg + apart_deg, random.normal(0, 15))
    rx_m = center_m - away * random.uniform(2.8, 5)
    elements = int(random.choice([16, 24, 32, 32, 40]))
    surface = SurfaceModel.ideal(elements, elements, 0.05, 2, PAPER_HZ)
    region = Region(triple(center_m), triple(size_m), (side, side, side))
    if random.random() < 0.8:
        region = region.with_grid(grid)
    return Layout(surface.positions_m, paper.tx_m, rx_m, region)


def random_band(random: Random) -> np.ndarray:
    """Frequencies that span 240 to 840 MHz."""
    count = random.integers(7, 23)
    return PAPER_HZ + STEP_HZ * (np.arange(count) - (count - 1) / 2)


def pose(solid: np.ndarray, region: Region, random: Random, loose: bool) -> np.ndarray:
    """The shape stretched, mirrored and turned about +y, sampled on a fine grid over the region.

    It fills the region, unless `loose`: then it is smaller, and anywhere inside.
    """
    size_m, side = np.array(region.size_m), len(solid)
    extent = np.array([np.mean(solid.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))])
    stretch = np.exp(random.normal(0, 0.13, 3)) if random.random() < 0.6 else np.ones(3)
    stretch *= extent.max() / (stretch * extent).max()
    heading = random.uniform(0, 2 * np.pi)
    cos, sin = np.cos(heading), np.sin(heading)
    # Filling a cube, a turned shape loses its corners.
    scale_m, offset_m = size_m.max(), random.normal(0, 0.003, 3) * size_m
    if loose or size_m.min() < size_m.max():
        box = np.abs([[cos, 0, sin], [0, 1, 0], [sin, 0, cos]]) @ (extent * stretch)
        scale_m = (size_m / box).min() * (min(random.uniform(0.6, 1.2), 1) if loose else 1)
        if loose and random.random() < 0.7:
            offset_m += random.uniform(-0.5, 0.5, 3) * (size_m - box * scale_m)
    samples = random.choice([30, 32, 32, 40, 50])
    points_m = ((np.arange(samples) + 0.5) / samples - 0.5)[:, None] * size_m - offset_m
    x, y, z = points_m.T / scale_m
    across = (cos * x[:, None] - sin * z) * random.choice([-1, 1])
    along = sin * x[:, None] + cos * z
    i, j, k = (
        np.clip((position / factor + 0.5) * side + 1, 0, side + 1).astype(int)
        for position, factor in zip((across, y, along), stretch, strict=True)
    )
    return np.pad(solid, 1)[:, j].transpose(0, 2, 1)[i, k].transpose(0, 2, 1)
