"""From a batch of examples to what each network is asked, and how its answer is marked."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from hil.completion.diffusion import STEPS, VISITED, add_noise
from hil.completion.frame import Frame
from hil.studies.completion_examples import Example
from hil.studies.completion_networks import Denoiser, OnePass

Arrays = dict[str, np.ndarray]
FILL_WEIGHT = 0.3


def loss(
    network: OnePass | Denoiser, examples: Sequence[Example], random: np.random.Generator
) -> Tensor:
    """Cross-entropy for each truly occupied point, as the shape error counts wrong voxels.

    With that weight, a threshold near even odds gives the least expected error.
    """
    rows = [lesson(network, example, random) for example in examples]
    device = next(network.parameters()).device
    batch = {
        name: torch.from_numpy(np.stack([row[name] for row in rows], dtype=np.float32)).to(device)
        for name in rows[0]
    }
    target, weight = batch.pop("target"), batch.pop("weight")
    odds = network(**batch).float()
    wrong = binary_cross_entropy_with_logits(odds, target, reduction="none").sum(dim=(1, 2, 3))
    return (wrong * weight).sum() / len(rows)


def lesson(network: OnePass | Denoiser, example: Example, random: np.random.Generator) -> Arrays:
    """The network's inputs by name, its `target`, and a `weight` for each output channel."""
    frame = Frame(example.evidence, network.cells, network.fold)
    fill = frame.folded(frame.to_cube(example.fine[None])).clip(0, 1)
    points = fill.shape[-1]
    if isinstance(network, OnePass):
        occupied = frame.folded(frame.to_cube(example.occupied[None])).clip(0, 1)
        size = occupied.mean()
        target, weight = np.concatenate([occupied, fill], -1), np.repeat([1, FILL_WEIGHT], points)
        extra = {}
    else:
        size = fill.mean()
        target, weight = fill, np.ones(points)
        # Most steps are drawn from the range that sampling visits; the rest teach little.
        step = int(random.integers(0 if random.random() < 0.1 else VISITED[-1] - 50, STEPS))
        noise = random.standard_normal(fill.shape, np.float32)
        extra = {"noisy": add_noise(fill, noise, step), "step": np.array(step)}
    weight = weight * example.weight / ((size + 0.008) * fill.size)
    return frame.inputs() | extra | {"target": target, "weight": weight}
