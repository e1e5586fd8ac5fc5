"""A network with its optimisers, which can stop at any step and carry on later."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hil.errors import InputError
from hil.files.output import new_file
from hil.studies.completion.optimiser import Muon

FORMAT = 1
WARM_STEPS = 40
STEEPEST = 2.0  # the greatest norm of a gradient
COOLING = 0.75  # the share of the steps over which the learning rate falls to nothing


class Trainer:
    """`recipe` holds every setting that must not change between a stop and the restart."""

    def __init__(
        self, make: Callable[[], Any], seed: int, checkpoint: Path, recipe: dict[str, Any]
    ) -> None:
        torch.manual_seed(seed)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.network = make().to(self.device)
        self.network.to(memory_format=torch.channels_last_3d)
        weights = list(self.network.parameters())
        self._optimisers = [
            Muon([w for w in weights if w.ndim == 5], lr=0.02, weight_decay=0.03),
            torch.optim.AdamW([w for w in weights if w.ndim != 5], 4e-3, (0.9, 0.98), fused=True),
        ]
        self.seed = seed
        self._checkpoint, self._recipe = checkpoint, {"format": FORMAT, **recipe}
        self.step = 0
        if checkpoint.exists():
            self._restore()

    def learn(self, losses: Callable[[Any], Tensor], steps: int, half: bool) -> Tensor:
        """Take one step of `steps`, with `half` in bfloat16. Returns the mean of `losses`."""
        pace = min((self.step + 1) / WARM_STEPS, 1, (1 - self.step / steps) / COOLING)
        torch.manual_seed(self.seed * 2**32 + self.step)  # the same noise after a restart
        precision = torch.autocast(self.device.type, torch.bfloat16, enabled=half)
        self.network.train()
        self.network.zero_grad()
        with precision:
            loss = losses(self.network).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), STEEPEST)
        with precision:
            for optimiser in self._optimisers:
                for group in optimiser.param_groups:
                    group["lr"] = optimiser.defaults["lr"] * pace
                optimiser.step()
        self.step += 1
        return loss.detach()

    def save(self) -> None:
        state = {
            "recipe": self._recipe,
            "step": self.step,
            "network": self.network.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self._optimisers],
        }
        with new_file(self._checkpoint, overwrite=True) as scratch, scratch.open("wb") as file:
            torch.save(state, file)

    def _restore(self) -> None:
        advice = "Delete it to start again, or choose another output."
        try:
            state = torch.load(self._checkpoint, self.device, weights_only=True)
            recipe = dict(state["recipe"])
        except Exception:  # torch raises half a dozen kinds for a damaged file
            raise InputError(f"{self._checkpoint} is not a readable checkpoint. {advice}") from None
        changed = [name for name, value in self._recipe.items() if recipe.get(name) != value]
        if changed:
            raise InputError(
                f"{self._checkpoint} is from a run that differs in {', '.join(changed)}. {advice}"
            )
        self.step = state["step"]
        self.network.load_state_dict(state["network"])
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
