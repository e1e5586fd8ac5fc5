"""Muon (Jordan and others, 2024) for convolution kernels, which torch's own does not take."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9


class Muon(torch.optim.Optimizer):
    """Momentum whose step has equal singular values. On a small budget it learns sooner."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        alike = defaultdict(list)
        for weight in weights:
            alike[weight.shape].append(weight)
        # Weights of one shape step together, since a GPU is slow to start each operation.
        groups = [{"params": group} for group in alike.values()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights, state = group["params"], self.state[group["params"][0]]
            slope = torch.stack([weight.grad.flatten(1) for weight in weights])
            momentum = state.setdefault("momentum", torch.zeros_like(slope))
            momentum.lerp_(slope, 1 - MOMENTUM)
            changes = _orthogonal(slope.lerp(momentum, MOMENTUM))
            for weight, change in zip(weights, changes, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(change.view(weight.shape), alpha=group["lr"])


def _orthogonal(matrices: Tensor) -> Tensor:
    """Newton-Schulz iteration on a stack of matrices, with no more rows than columns."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x
