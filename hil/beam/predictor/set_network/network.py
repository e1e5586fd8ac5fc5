"""The network and its training. Needs torch."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# Tuned on seed 1 of the simulated street, and the training passes of DeepSense 6G scenario 5.
_WIDTHS = (32, 128, 128)  # the paper's
_BELL_COLUMNS = (0.7, 1.5, 4.0)  # each bell's deviation at the start, for 64 columns
_BELL_ROWS = 0.6
_LEAST_BEAMS = 0.25  # of a deviation
_WAVES = 3  # octaves of sines of cx
_EDGE = 0.01  # of the picture, within which a box counts as cut off
_CLASS_GAIN, _BOX_GAINS, _WAVE_GAIN = 0.3, (1.0, 1.0, 0.7, 0.7), 0.3  # spread of each input
_WILD = 4.0  # deviations at which an input is clipped
_BATCH, _RATE, _DECAY = 128, 6e-3, 0.1
_TINY = 1e-9


class MixtureSetNetwork(nn.Module):
    """(B, rows, classes + 4) boxes, padded with zeros -> (B, beams) scores."""

    centre: Tensor
    gain: Tensor

    def __init__(self, inputs: Tensor, targets: Tensor, shape: tuple[int, int]) -> None:
        super().__init__()
        self.shape, self.count, classes = shape, targets.shape[1], inputs.shape[2] - 4
        present = inputs.any(dim=2)
        spread = inputs[present].std(dim=0).nan_to_num()
        gains = torch.tensor([_CLASS_GAIN] * classes + [*_BOX_GAINS])
        self.register_buffer("centre", inputs[present].mean(dim=0))
        self.register_buffer("gain", gains / (spread + 0.01) * (spread > 0))
        sizes = [inputs.shape[2] + 2 * _WAVES + 2, *_WIDTHS]
        layers = [nn.Linear(*pair) for pair in pairwise(sizes)]
        self.stack = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))
        self.bells = nn.Linear(_WIDTHS[-1], 5 * len(_BELL_COLUMNS))
        self.bells.weight.data *= 0.1
        self.background = nn.Parameter(torch.full((self.count,), -7.0))
        self.favour = nn.Parameter(torch.zeros(self.count))
        # The bells start on a curve through the picture, fitted to each scene's mean box and beam.
        terms = (self._curve_terms(inputs) * present[..., None]).sum(dim=1)
        terms = terms / present.sum(dim=1, keepdim=True).clamp(min=1)
        beams = torch.arange(self.count)
        grid = torch.stack([beams % shape[1], beams // shape[1]], dim=1).float()
        places = targets @ grid / (targets.sum(dim=1, keepdim=True) + _TINY)
        gram = terms.T @ terms + 1e-3 * torch.eye(terms.shape[1])
        self.curve = nn.Parameter(torch.linalg.solve(gram, terms.T @ places) / shape[1] * 8)

    def _curve_terms(self, boxes: Tensor) -> Tensor:
        x, y = 2 * boxes[..., -4] - 1, 2 * (boxes[..., -3] - self.centre[-3])
        return torch.stack([torch.ones_like(x), x, x * x, x * x * x, y, x * y], dim=-1)

    def _encoded(self, boxes: Tensor) -> Tensor:
        cx, width = boxes[:, -4:-3], boxes[:, -2:-1]
        scaled = ((boxes - self.centre) * self.gain).clamp(-_WILD, _WILD)
        sizes = scaled[:, -2:] * (width > 0)  # a size of 0 is an unknown one
        turns = cx * math.pi * 2.0 ** torch.arange(1, _WAVES + 1)
        gaps = torch.cat([cx, 1 - cx], dim=1) - width / 2
        waves = _WAVE_GAIN * torch.cat([turns.sin(), turns.cos()], dim=1)
        return torch.cat([scaled[:, :-2], sizes, waves, (-gaps.relu() / _EDGE).exp()], dim=1)

    def each(self, boxes: Tensor) -> Tensor:
        """(N, beams): what each of (N, classes + 4) boxes adds to the sum."""
        (rows, columns), count = self.shape, len(_BELL_COLUMNS)
        found = self.bells(self.stack(self._encoded(boxes))).reshape(-1, 5, count, 1)
        across, wide, up, tall, height = found.unbind(dim=1)
        column, row = (self._curve_terms(boxes) @ self.curve * columns / 8).T[..., None, None]
        start = torch.tensor(_BELL_COLUMNS)[:, None] * max(columns / 64, 1)
        along = _bell(columns, column + across * start, start * wide.exp())
        upward = _bell(rows, row + up, _BELL_ROWS * tall.exp())
        upward = upward * (height - 1 - torch.arange(count)[:, None]).exp()
        return (upward.transpose(1, 2) @ along).flatten(1)[:, : self.count]

    def scores(self, summed: Tensor) -> Tensor:
        return summed * self.favour.exp() + self.background.exp()

    def forward(self, inputs: Tensor) -> Tensor:
        added = self.each(inputs.flatten(0, 1)).reshape(-1, inputs.shape[1], self.count)
        return self.scores((added * (inputs.abs().amax(dim=2, keepdim=True) > 0)).sum(dim=1))


def _bell(count: int, middle: Tensor, deviation: Tensor) -> Tensor:
    apart = (torch.arange(count) - middle) / (deviation + _LEAST_BEAMS)
    return (-(apart * apart).clamp(max=60) / 2).softmax(dim=2)  # denormal numbers are slow


class ByCamera(nn.Module):
    """(N, 4) boxes, each a set of one, and a camera's number -> (N, beams) scores."""

    def __init__(self, networks: dict[int, MixtureSetNetwork]) -> None:
        super().__init__()
        self.cameras, self.networks = list(networks), nn.ModuleList(networks.values())

    def forward(self, boxes: Tensor, camera: Tensor) -> Tensor:
        pairs = zip(self.cameras, self.networks, strict=True)
        return torch.stack([net(boxes[:, None]) * (camera == n) for n, net in pairs]).sum(dim=0)


def train_set_network(
    inputs: np.ndarray,
    targets: np.ndarray,
    shape: tuple[int, int],
    epochs: int,
    seed: int = 0,
    advance: Callable[[], object] = lambda: None,
) -> MixtureSetNetwork:
    """For (scenes, rows, classes + 4) boxes, and (scenes, beams) shares of users in each beam."""
    boxes, wanted = torch.tensor(inputs).float(), torch.tensor(targets).float()
    present, threads = boxes.any(dim=2), torch.get_num_threads()
    torch.set_num_threads(1)  # the matrices are small: on a busy machine, threads only wait
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            network = MixtureSetNetwork(boxes, wanted, shape)
            direct = [network.curve, network.background, network.favour]
            layers = [*network.stack.parameters(), *network.bells.parameters()]
            groups: list[dict[str, Any]] = [{"params": direct, "weight_decay": 0}]
            groups += [{"params": layers, "weight_decay": _DECAY}]
            optimiser = torch.optim.AdamW(groups, fused=True)
            steps = max(epochs * math.ceil(len(boxes) / _BATCH), 20)
            schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, steps, pct_start=0.1)
            for _ in range(epochs):
                for batch in torch.randperm(len(boxes)).split(_BATCH):
                    scene, row = present[batch].nonzero().T  # padding would double the work
                    added = network.each(boxes[batch[scene], row])
                    summed = torch.zeros(len(batch), network.count).index_add(0, scene, added)
                    scores = network.scores(summed)
                    optimiser.zero_grad()
                    (scores - wanted[batch] * (scores + _TINY).log()).sum(dim=1).mean().backward()
                    nn.utils.clip_grad_norm_(network.parameters(), 5.0, foreach=True)
                    optimiser.step()
                    schedule.step()
                advance()
    finally:
        torch.set_num_threads(threads)
    return network.eval()
