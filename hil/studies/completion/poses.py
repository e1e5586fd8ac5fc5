"""Random benches, and random ways for a shape to stand in one."""

from dataclasses import dataclass

import numpy as np

from hil.rf.propagation import direction
from hil.rf.scattering import Layout
from hil.rf.voxels import Region, triple
from hil.studies.sensing_setting import PAPER_HZ, paper_layout, paper_surface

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
    surface = paper_surface(int(random.choice([16, 24, 32, 32, 40])))
    region = Region(triple(center_m), triple(size_m), (side, side, side))
    if random.random() < 0.8:
        region = region.with_grid(grid)
    return Layout(surface.positions_m, paper.tx_m, rx_m, region)


def random_band(random: Random) -> np.ndarray:
    """Frequencies that span 240 to 840 MHz."""
    count = random.integers(7, 23)
    return PAPER_HZ + STEP_HZ * (np.arange(count) - (count - 1) / 2)


@dataclass(frozen=True, eq=False)
class Stance:
    """A solid in a region: `matrix` takes its centred unit cube to metres, +y staying up."""

    solid: np.ndarray
    matrix: np.ndarray
    offset_m: np.ndarray  # from the region's centre

    def sampled(self, region: Region, samples: int) -> np.ndarray:
        """Whether each point of a grid over the region, `samples` a side, is inside the solid."""
        side, inverse = len(self.solid), np.linalg.inv(self.matrix)
        along = ((np.arange(samples) + 0.5) / samples - 0.5)[:, None]
        x, y, z = (along * region.size_m - self.offset_m).T
        across, deep = (inverse[row, 0] * x[:, None] + inverse[row, 2] * z for row in (0, 2))
        i, j, k = (
            np.clip((position + 0.5) * side + 1, 0, side + 1).astype(int)
            for position in (across, inverse[1, 1] * y, deep)
        )
        return np.pad(self.solid, 1)[:, j].transpose(0, 2, 1)[i, k].transpose(0, 2, 1)


def random_stance(solid: np.ndarray, region: Region, random: Random, loose: bool) -> Stance:
    """The shape distorted, mirrored and turned about +y.

    It fills the region, unless `loose`: then it is smaller, and anywhere inside.
    """
    if random.random() < 0.03:
        solid = np.rot90(solid, axes=(1, random.choice([0, 2])))  # on its side
    if random.random() < 0.4:
        solid = warped(solid, random)
    size_m = np.array(region.size_m)
    extent = np.array([np.mean(solid.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))])
    stretch = np.exp(random.normal(0, 0.13, 3)) if random.random() < 0.6 else np.ones(3)
    stretch *= extent.max() / (stretch * extent).max()
    heading = random.uniform(0, 2 * np.pi)
    cos, sin = np.cos(heading), np.sin(heading)
    matrix = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]) * stretch
    matrix[:, 0] *= random.choice([-1, 1])
    # Filling a cube, a turned shape loses its corners.
    scale_m, offset_m = size_m.max(), random.normal(0, 0.002, 3) * size_m
    if loose or size_m.min() < size_m.max():
        box = abs(matrix) @ extent
        scale_m = (size_m / box).min() * (min(random.uniform(0.55, 1.25), 1) if loose else 1)
        if loose and random.random() < 0.7:
            offset_m += random.uniform(-0.5, 0.5, 3) * (size_m - box * scale_m)
    return Stance(solid, matrix * scale_m, offset_m)


def warped(solid: np.ndarray, random: Random) -> np.ndarray:
    """In the same box, with other proportions: a higher seat, say, or thicker arms."""
    for axis, others in enumerate(((1, 2), (0, 2), (0, 1))):
        first, last = np.flatnonzero(solid.any(axis=others))[[0, -1]]
        along = np.linspace(0, 1, last - first + 1)
        # Across, only the second harmonic, which keeps a shape symmetric.
        lean, bulge = random.uniform(-0.45, 0.45, 2) * [axis == 1, 1]
        along += (lean * np.sin(np.pi * along) + bulge * np.sin(2 * np.pi * along) / 2) / np.pi
        layers = np.arange(len(solid))
        layers[first : last + 1] = first + np.round(along * (last - first))
        solid = solid.take(layers, axis)
    return solid
