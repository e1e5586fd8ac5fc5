"""From an image of echo power to the voxels that hold a surface."""

from dataclasses import replace

import numpy as np

from hil.rf.scattering import Layout
from hil.rf.voxels import triple
from hil.sensing.result import SelfCheck, Sensed
from hil.sensing.wideband.lattice import Lattice

# Tuned for the F-score of rough training shapes, on the paper's bench.
FAINTEST = 0.1  # of the typical echo's power
RIDGE = 0.22  # of the power nearby; below it, a voxel is only on the flank of an echo
OVER_NOISE = 0.25  # of the noise in a back-projection; the fit has far less
FILL = 0.25  # of a coarse voxel
BEHIND = 0.5  # of a step in depth


def find_surfaces(
    lattice: Lattice, layout: Layout, power: np.ndarray, floor: np.ndarray, check: SelfCheck
) -> Sensed:
    """`power` and its noise `floor` are given at the lattice's points."""
    # Decide on a grid about as fine as the resolution, however coarse the user's is.
    region = layout.region
    detail_m = np.median(lattice.steps_m, axis=0)
    split = np.ceil(region.voxel_m / detail_m).astype(int)
    # An object lies behind its surface, so each voxel is judged by the echoes just in front of it.
    away = _unit(region.center_m - layout.elements_m.mean(axis=0))
    away += _unit(region.center_m - layout.rx_m)
    shifted_m = triple(region.center_m - _unit(away) * BEHIND * detail_m[2])
    fine = replace(region, center_m=shifted_m).with_grid(split * region.grid)
    image = lattice.resample(power, fine)
    nearby = local_max(image, np.maximum(1, np.round(detail_m / fine.voxel_m)).astype(int))
    ranked = np.sort(image, axis=None)
    typical = ranked[np.searchsorted(np.cumsum(ranked, dtype=float), ranked.sum() / 2)]
    bar = np.maximum(FAINTEST * typical, OVER_NOISE * lattice.resample(floor, fine))
    margin = image / (np.maximum(bar, RIDGE * nearby) + 1e-30)

    def pooled(values: np.ndarray) -> np.ndarray:
        blocks = values.reshape(np.stack([region.grid, split], axis=1).ravel())
        return blocks.transpose(0, 2, 4, 1, 3, 5).reshape(*region.grid, -1)

    echoing = margin > 1
    # A coarse voxel counts when enough of it does, or when it holds the peak of an echo.
    peak = pooled(margin * (image == nearby)).max(axis=3)
    margin = np.maximum(np.quantile(pooled(margin), 1 - FILL, axis=3, method="higher"), peak)
    confidence = (margin**2 / (1 + margin**2)).astype(np.float32)
    strength = _amplitude(pooled(image).max(axis=3))
    amplitude = _amplitude(lattice.resample(power, region.with_grid(np.maximum(fine.grid, 20))))
    visible = confidence > 0.5
    echoing &= np.kron(visible, np.ones(split, bool))
    return Sensed(region, "wideband", visible, confidence, strength, check, amplitude, echoing)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) or 1)


def _amplitude(power: np.ndarray) -> np.ndarray:
    return np.sqrt(power / (power.max() or 1))


def local_max(volume: np.ndarray, reach: np.ndarray) -> np.ndarray:
    for axis, steps in enumerate(reach):
        count = volume.shape[axis]
        shifts = np.clip(np.arange(count) + np.arange(-steps, steps + 1)[:, None], 0, count - 1)
        volume = np.maximum.reduce([volume.take(shift, axis) for shift in shifts])
    return volume
