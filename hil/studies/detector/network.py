"""The small detector: a convolutional network that marks centres and measures out to the edges.

It is exported in the Ultralytics layout, so other programs can run it too.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDE = 4  # input pixels to a cell of the output
_REACH_PX = 12.0  # of an untrained network, from a centre to each edge


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class CentreNetwork(nn.Module):
    """(B, 3, H, W) RGB in 0..1 -> for each cell a centre logit, 4 log reaches, class logits."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(3, 16, 2), _layer(16, 32, 2))
        self.middle = nn.Sequential(_layer(32, 48, 2), _layer(48, 48))
        self.coarse = _layer(48, 64, 2)
        self.context = nn.ModuleList(_layer(64, 64, dilation=d) for d in (1, 2, 3))
        self.to_middle, self.to_fine = nn.Conv2d(64, 48, 1), _layer(48, 32)
        self.mix, self.head = _layer(32, 32), nn.Conv2d(32, 5 + class_count, 1)
        self.head.state_dict()["bias"][0] = -4  # centres are rare

    def forward(self, images: Tensor) -> Tensor:
        fine = self.fine(images - 0.5)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        for layer in self.context:
            coarse = coarse + layer(coarse)
        middle = middle + functional.interpolate(self.to_middle(coarse), scale_factor=2)
        fine = fine + functional.interpolate(self.to_fine(middle), scale_factor=2)
        return self.head(self.mix(fine))


def cell_edges(maps: Tensor) -> Tensor:
    """(B, 4, rows, columns) left, top, right and bottom of each cell's box, in input pixels."""
    rows, columns = (torch.arange(int(n)) for n in maps.shape[2:])
    centres = (torch.stack(torch.meshgrid(columns, rows, indexing="xy")) + 0.5) * STRIDE
    reach = _REACH_PX * maps[:, 1:5].clamp(max=6).exp()
    return torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], dim=1)


class Decoded(nn.Module):
    """(1, 4 + classes, cells): cx, cy, w, h, then scores that are zero away from a peak."""

    def __init__(self, network: CentreNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        maps = self.network(images)
        centre, kinds, edges = maps[:, :1], maps[:, 5:], cell_edges(maps)
        score = centre.sigmoid() * (centre >= functional.max_pool2d(centre, 3, 1, 1))
        # An unsure class should not hide the object, so the best class gets the whole score.
        scores = score * (kinds - kinds.amax(dim=1, keepdim=True)).exp()
        low, high = edges[:, :2], edges[:, 2:]
        return torch.cat([(low + high) / 2, high - low, scores], dim=1).flatten(2)


def loss(maps: Tensor, heat: Tensor, edges: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
    """CenterNet's focal loss on the centres; IoU and class losses on the cells around them."""
    logit, peaks = maps[:, 0], heat == 1
    chance = logit.sigmoid()
    focal = torch.where(
        peaks,
        -((1 - chance) ** 2) * functional.logsigmoid(logit),
        -((1 - heat) ** 4) * chance**2 * functional.logsigmoid(-logit),
    )
    near = weights > 0
    found, wanted = cell_edges(maps).permute(0, 2, 3, 1)[near], edges[near]
    low, high = torch.maximum(found, wanted)[:, :2], torch.minimum(found, wanted)[:, 2:]
    shared = (high - low).clamp(min=0.01).prod(dim=1)
    areas = sum((box[:, 2:] - box[:, :2]).prod(dim=1) for box in (found, wanted))
    misfit = -torch.log(shared / (areas - shared))
    kinds = maps[:, 5:].permute(0, 2, 3, 1)[near]
    mislabel = functional.cross_entropy(kinds, classes[near], reduction="none")
    total = focal.sum() + (weights[near] * (3 * misfit + 0.5 * mislabel)).sum()
    return total / peaks.sum().clamp(min=1)
