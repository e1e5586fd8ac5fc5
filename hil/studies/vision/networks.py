"""The beam paper's network and its two ablations (sections IV-B and VI-A). Needs torch."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from hil.beam.predictor.onnx_file import SCORED_KEY, own_metadata
from hil.files.onnx_models import to_onnx
from hil.studies.vision.scenes import FEATURES, Scenes

_WIDTH = 128
# Tuned on seed 1, for the summing network.
_BATCH, _RATE, _DECAY = 128, 1e-2, 0.03
# The spread that each input is scaled to: the class, then cx, cy, w, h. Telling 64 azimuths apart
# takes steep functions of cx, which inputs in 0..1 reach only after very long training.
_INPUT_GAINS = [0.125] * (FEATURES - 4) + [4, 1, 0.25, 0.25]
_CURVE_POINTS = 30
_CURVE_SCENES = 2000  # of the training set, enough to draw its loss


def _stack(inputs: int) -> nn.Sequential:
    """The released layers, up to the last: inputs-32-128-128."""
    layers = [nn.Linear(inputs, 32), nn.Linear(32, _WIDTH), nn.Linear(_WIDTH, _WIDTH)]
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight)
    nn.init.normal_(layers[0].bias)  # spreads the first layer's bends across the picture
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))


class BeamSetNetwork(nn.Module):
    """(B, rows, FEATURES) boxes, padded with zeros -> (B, beams) logits.

    The last shared layer is linear, so it commutes with the sum and merges with the layer that
    follows a concatenation. Applying it once, after combining, gives the same function for less.
    Padding is masked, so that the output does not depend on how much of it there is.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, variant: str, inputs: Tensor, beams: int) -> None:
        super().__init__()
        self.variant, rows = variant, inputs.shape[1]
        boxes = inputs[inputs.any(dim=2)]
        self.register_buffer("centre", boxes.mean(dim=0))
        spread = boxes.std(dim=0).nan_to_num(1) + 1e-3
        self.register_buffer("spread", spread / torch.tensor(_INPUT_GAINS))
        self.stack = _stack(rows * FEATURES if variant == "plain" else FEATURES)
        self.last = nn.Linear(rows * _WIDTH if variant == "joined" else _WIDTH, beams)

    def forward(self, inputs: Tensor) -> Tensor:
        present = inputs.abs().amax(dim=2, keepdim=True) > 0
        boxes = (inputs - self.centre) / self.spread * present
        if self.variant == "plain":
            return self.last(self.stack(boxes.flatten(1)))
        if self.training:  # padding would double the work, but a mask does not export
            rows = present[..., 0]
            features = torch.zeros(*rows.shape, _WIDTH).index_put((rows,), self.stack(boxes[rows]))
        else:
            features = self.stack(boxes) * present
        return self.last(features.flatten(1) if self.variant == "joined" else features.sum(dim=1))


def train_variant(
    variant: str,
    scenes: Scenes,
    epochs: int,
    seed: int,
    advance: Callable[[], object] = lambda: None,
    soft: np.ndarray | None = None,
) -> tuple[nn.Module, dict[str, list[float]]]:
    """The network with its sigmoid, and its learning curves. `soft` replaces the hard labels."""
    torch.manual_seed(seed)
    inputs, targets = torch.tensor(scenes.inputs).float(), torch.tensor(scenes.targets).float()
    split = scenes.split
    taught = targets[:split] if soft is None else torch.from_numpy(soft)
    network = BeamSetNetwork(variant, inputs[:split], targets.shape[1])
    network.last.weight.data *= 0.1
    network.last.bias.data = taught.mean(dim=0).logit(1e-4)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_DECAY, fused=True)
    steps = max(epochs * math.ceil(split / _BATCH), 20)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, steps, pct_start=0.1)
    parts = {"train": slice(min(split, _CURVE_SCENES)), "test": slice(split, None)}
    curves: dict[str, list[float]] = {"epoch": [], "train": [], "test": []}
    for epoch in range(1, epochs + 1):
        for batch in torch.randperm(split).split(_BATCH):
            optimiser.zero_grad()
            cross_entropy(network(inputs[batch]), taught[batch]).backward()
            optimiser.step()
            schedule.step()
        advance()
        if epoch in np.linspace(1, epochs, _CURVE_POINTS).round():
            curves["epoch"].append(epoch)
            with torch.no_grad():
                for name, part in parts.items():
                    curves[name].append(cross_entropy(network(inputs[part]), targets[part]).item())
    return nn.Sequential(network, nn.Sigmoid()).eval(), curves


def write_network(network: nn.Module, scenes: Scenes, out: Path, scored: bool) -> None:
    """As ONNX, which the loop takes as a predictor for this camera and codebook."""
    metadata = own_metadata(scenes.codebook, [scenes.camera]) | ({SCORED_KEY: 1} if scored else {})
    examples = {"boxes": torch.tensor(scenes.inputs[:2]).float()}
    model = to_onnx(network, examples, ["scores"], metadata, {"boxes": {0: "scenes"}})
    out.write_bytes(model.SerializeToString())


def scores_of(network: nn.Module, scenes: Scenes) -> np.ndarray:
    """(test scenes, beams)."""
    with torch.no_grad():
        return network(torch.tensor(scenes.inputs[scenes.split :]).float()).numpy()
