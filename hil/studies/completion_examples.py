"""An endless supply of training examples: every one a shape in a pose never seen before."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hil.completion.evidence import Evidence
from hil.completion.grids import FILLED, regrid
from hil.rf.scattering import Layout
from hil.studies.completion_mimic import mimic_voxel_solver, mimic_wideband_solver
from hil.studies.completion_poses import VOXEL_SIDES, WIDEBAND_SIDES, pose, random_layout
from hil.studies.sensing_setting import MIN_VOXELS, paper_layout

Random = np.random.Generator
PAPER_SHARE = {False: 0.8, True: 0.5}  # of voxel and of wideband examples; the rest, other benches
BENCHES = 5  # for each path at a time. Each is replaced in turn, as its shadows are slow to table
BENCH_STEPS = 200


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

    def __init__(self, solids: Sequence[np.ndarray], shares: np.ndarray) -> None:
        self._solids = solids
        favour = np.array([solid.mean() + 0.02 for solid in solids]) ** -0.5
        self._chances = shares * favour / (shares @ favour)
        self._weights = shares / shares.sum() / self._chances

    def draw(self, random: Random, step: int, wideband: bool) -> Example:
        """`step` only picks which benches are in use."""
        index = random.choice(len(self._solids), p=self._chances)
        usual = random.random() < PAPER_SHARE[wideband]
        bench = step * BENCHES // BENCH_STEPS + int(random.integers(BENCHES))
        layout = _PAPER if usual else _bench(bench, wideband)
        loose = random.random() < (0.3 if wideband else 0.07 if usual else 0.4)
        return mimic(layout, self._solids[index], random, wideband, loose, self._weights[index])


def mimic(
    layout: Layout,
    solid: np.ndarray,
    random: Random,
    wideband: bool,
    loose: bool,
    weight: float = 1,
) -> Example:
    fine = pose(solid, layout.region, random, loose)
    occupied = regrid(fine, layout.region.grid) >= FILLED
    if wideband:
        evidence = mimic_wideband_solver(layout, fine, random)
    else:
        evidence = mimic_voxel_solver(layout, fine, occupied, random)
    return Example(evidence, occupied, fine, weight if occupied.sum() >= MIN_VOXELS else 0.0)


_PAPER = paper_layout()


@lru_cache(maxsize=4 * BENCHES)
def _bench(number: int, wideband: bool) -> Layout:
    random = np.random.default_rng([number, wideband])
    return random_layout(random, WIDEBAND_SIDES if wideband else VOXEL_SIDES)
