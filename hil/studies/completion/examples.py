"""An endless supply of training examples: every one a shape in a pose never seen before."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from hil.completion.evidence import Evidence
from hil.completion.grids import FILLED, regrid
from hil.studies.completion.poses import (
    VOXEL_SIDES,
    random_layout,
    random_stance,
)
from hil.studies.completion.shapes import SIDE
from hil.studies.completion.surrogates import VoxelSurrogate
from hil.studies.sensing_setting import MIN_VOXELS, paper_layout

Random = np.random.Generator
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

    def __init__(self, solids: np.ndarray, shares: np.ndarray) -> None:
        self._packed = np.packbits(solids.reshape(len(solids), -1), axis=1)
        favour = (solids.mean(axis=(1, 2, 3)) + 0.02) ** -0.5
        self._chances = shares * favour / (shares @ favour)
        self._weights = shares / shares.sum() / self._chances

    def draw(self, random: Random, count: int) -> Iterator[Example]:
        """They share one random bench, since a bench is slow to set up."""
        other = cache(lambda: VoxelSurrogate(random_layout(random, VOXEL_SIDES)))
        for index in random.choice(len(self._packed), count, p=self._chances):
            usual = random.random() < PAPER_SHARE
            solver, loose = (
                _paper() if usual else other(),
                random.random() < (0.1 if usual else 0.5),
            )
            solid = np.unpackbits(self._packed[index]).view(bool).reshape((SIDE,) * 3)
            yield imitate(solver, solid, random, loose, self._weights[index])


def imitate(
    solver: VoxelSurrogate,
    solid: np.ndarray,
    random: Random,
    loose: bool = False,
    weight: float = 1,
) -> Example:
    region = solver.layout.region
    pose = random_stance(solid, region, random, loose)
    fine = pose.sampled(region, random.choice([32, 40, 50]))
    occupied = regrid(fine, region.grid) >= FILLED
    evidence = solver.evidence(pose, occupied, random)
    return Example(evidence, occupied, fine, weight if occupied.sum() >= MIN_VOXELS else 0.0)


@cache
def _paper() -> VoxelSurrogate:
    return VoxelSurrogate(paper_layout())
