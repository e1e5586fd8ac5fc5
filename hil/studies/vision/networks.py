"""The beam paper's network and its two ablations (sections IV-B and VI-A). Needs torch."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from hil.files.onnx_models import to_onnx
from hil.studies.vision.scenes import FEATURES, Scenes

_WIDTH, _BATCH, _RATE = 128, 32, 2e-3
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
        features = self.stack(boxes) * present
        return self.last(features.flatten(1) if self.variant == "joined" else features.sum(dim=1))


def train_variant(
    variant: str,
    scenes: Scenes,
    out: Path,
    epochs: int,
    seed: int,
    advance: Callable[[], object] = lambda: None,
) -> dict[str, list[float]]:
    """Write the network as ONNX, with its sigmoid; returns its learning curves."""
    torch.manual_seed(seed)
    inputs, targets = torch.from_numpy(scenes.inputs), torch.from_numpy(scenes.targets).float()
    split = scenes.split
    network = BeamSetNetwork(variant, inputs[:split], targets.shape[1])
    network.last.bias.data = targets[:split].mean(dim=0).logit(1e-4)
    optimiser = torch.optim.Adam(network.parameters(), _RATE, fused=True)
    # The released schedule, in proportion: a tenth of the rate at epochs 400 and 500 of 550.
    drops = [round(epochs * share / 550) for share in (400, 500)]
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, drops)
    parts = {"train": slice(min(split, _CURVE_SCENES)), "test": slice(split, None)}
    curves: dict[str, list[float]] = {"epoch": [], "train": [], "test": []}
    for epoch in range(1, epochs + 1):
        for batch in torch.randperm(split).split(_BATCH):
            optimiser.zero_grad()
            cross_entropy(network(inputs[batch]), targets[batch]).backward()
            optimiser.step()
        schedule.step()
        advance()
        if epoch in np.linspace(1, epochs, _CURVE_POINTS).round():
            curves["epoch"].append(epoch)
            with torch.no_grad():
                for name, part in parts.items():
                    curves[name].append(cross_entropy(network(inputs[part]), targets[part]).item())
    scored = nn.Sequential(network, nn.Sigmoid())
    model = to_onnx(scored, {"boxes": inputs[:2]}, ["scores"], free_axes={"boxes": {0: "scenes"}})
    out.write_bytes(model.SerializeToString())
    return curves
