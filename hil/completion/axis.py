"""A turntable's axis, from where the network puts the object in each view alone.

Seen from above, with places as complex numbers z + jx, the object's middle circles the axis a:

    middle(angle) = a + b e^(j angle)

Least squares gives a. To a mirror's echoes, an axis that is too near looks like a thicker object,
so the network's guess of the depth limits this to a voxel or so. A tape measure does better.
"""

from typing import NamedTuple

import numpy as np

from hil.completion.images import SIDE, ImageEvidence
from hil.completion.model import CompletionModel

LEAST_VIEWS, MOST_VIEWS = 4, 12
MOST_LOPSIDED = 0.4  # the length of the views' mean direction; they must surround the object
# Set on 70 training shapes from eight views, half of them on a displaced turntable.
LEAST_VOXELS, LEAST_ERRORS = 1.7, 4.0  # an offset must pass both, to outweigh the stated axis
BODY = 0.3  # of the greatest probability; fainter voxels do not count towards the middle


class AxisFit(NamedTuple):
    offset: np.ndarray  # (3,) voxels from the cube's centre
    displaced: bool  # beyond what the fit could be wrong by


def fit_axis(evidence: ImageEvidence, model: CompletionModel) -> AxisFit | None:
    """None where the views are too few, or lie to one side."""
    order = np.argsort(evidence.views[:, 0] % (2 * np.pi))
    chosen = order[:: -(-len(order) // MOST_VIEWS)]
    turns = np.exp(1j * evidence.views[chosen, 0])
    if len(chosen) < LEAST_VIEWS or abs(turns.mean()) > MOST_LOPSIDED:
        return None
    middles = np.array([_middle(evidence, view, model) for view in chosen])
    terms = np.column_stack([np.ones(len(turns)), turns])
    (axis, _), (squares,), *_ = np.linalg.lstsq(terms, middles)
    error = np.sqrt(squares / (2 * len(turns) * (len(turns) - 2)))
    offset = np.array([-axis.imag if evidence.mirrored else axis.imag, 0, axis.real])
    return AxisFit(offset, bool(abs(axis) > max(LEAST_VOXELS, LEAST_ERRORS * error)))


def _middle(evidence: ImageEvidence, view: int, model: CompletionModel) -> complex:
    from scipy.special import expit

    unturned = evidence.views[[view]] * [0, 1]
    odds = model.run(images_db=evidence.images_db[[view]], views=unturned, bench=evidence.bench)
    chances = expit(model.calibration["odds"][0] * odds.astype(float))
    plan = np.sum(chances * (chances >= BODY * chances.max()), axis=1)
    along = np.arange(SIDE) - (SIDE - 1) / 2
    return complex(np.sum(plan * (along + 1j * along[:, None])) / plan.sum())
