"""An endless supply of training examples: every one a shape in a pose never seen before."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from hil.completion.evidence import Evidence
from hil.completion.grids import FILLED, regrid
from hil.studies.completion.poses import (
    VOXEL_SIDES,
    WIDEBAND_SIDES,
    random_band,
    random_layout,
    random_pose,
)
from hil.studies.completion.shapes import SIDE
from hil.studies.completion.surrogates import VoxelMimic, WidebandMimic
from hil.studies.sensing_setting import MIN_VOXELS, WIDEBAND_HZ, paper_layout

Random = np.random.Generator
Mimic = VoxelMimic | WidebandMimic
WIDEBAND_SHARE = {"both": 0.5, "voxel": 0.0, "wideband": 1.0}
PAPER_SHARE = 0.6  # of the examples; the rest are on random benches


@dataclass(frozen=True)
class Example:
    evidence: Evidence
    occupied: np.ndarray  # the truth on the evidence's grid
    fine: np.ndarray  # the truth on a finer grid over the same region
    weight: float = 1.0  # makes up for how often its shape is drawn


class Examples:
    """The error is scored per occupied voxel, so a slim shape counts for more than a bulky one.

    Slim shapes are drawn more often, which steadies the gradient; `weight` undoes the bias.
    """

    def __init__(self, solids: np.ndarray, shares: np.ndarray, solver: str) -> None:
        self._wideband_share = WIDEBAND_SHARE[solver]
        self._packed = np.packbits(solids.reshape(len(solids), -1), axis=1)
        favour = (solids.mean(axis=(1, 2, 3)) + 0.02) ** -0.5
        self._chances = shares * favour / (shares @ favour)
        self._weights = shares / shares.sum() / self._chances

    def draw(self, random: Random, count: int) -> Iterator[Example]:
        """They share one random bench for each solver, since a bench is slow to set up."""
        other = cache(partial(_random_bench, random))
        for index in random.choice(len(self._packed), count, p=self._chances):
            wideband, usual = (random.random(2) < (self._wideband_share, PAPER_SHARE)).tolist()
            grid = 20 if wideband and random.random() < 0.3 else 10
            solver = _paper(wideband, grid) if usual else other(wideband)
            loose = random.random() < (0.5 if not usual else 0.25 if wideband else 0.1)
            solid = np.unpackbits(self._packed[index]).view(bool).reshape((SIDE,) * 3)
            yield mimic(solver, solid, random, loose, self._weights[index])


def mimic(
    solver: Mimic, solid: np.ndarray, random: Random, loose: bool = False, weight: float = 1
) -> Example:
    region = solver.layout.region
    pose = random_pose(solid, region, random, loose)
    fine = pose.sampled(region, random.choice([32, 40, 50]))
    occupied = regrid(fine, region.grid) >= FILLED
    evidence = solver.evidence(pose, occupied, random)
    return Example(evidence, occupied, fine, weight if occupied.sum() >= MIN_VOXELS else 0.0)


def _random_bench(random: Random, wideband: bool) -> Mimic:
    if wideband:
        return WidebandMimic(random_layout(random, WIDEBAND_SIDES), random_band(random))
    return VoxelMimic(random_layout(random, VOXEL_SIDES))


@cache
def _paper(wideband: bool, grid: int) -> Mimic:
    layout = paper_layout(grid=grid)
    return WidebandMimic(layout, WIDEBAND_HZ) if wideband else VoxelMimic(layout)
