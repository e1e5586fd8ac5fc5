"""A network's schedule: rounds of new examples, then the real solvers' answers."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hil.studies.completion.batches import Batch, batch_from, joined, moved, picked, supply
from hil.studies.completion.examples import Example, Examples
from hil.studies.completion.trainer import Trainer

ROUND_BATCHES = 40  # of new examples
TUNING = 0.15  # the last share of the steps, which also sees the real solvers
SOLVED_REPEATS = 6  # more often than this, and the network learns those examples by heart


@dataclass(frozen=True)
class Schedule:
    kind: str
    steps: int
    batch: int
    repeats: int
    half: bool
    seed: int
    workers: int | None

    def teach(
        self, trainer: Trainer, examples: Examples, solve: Callable[[], list[Example]]
    ) -> Iterator[float]:
        """Yields each round's mean loss, once its checkpoint is saved.

        A round is seeded by its first step, so a run meets the same batches wherever it stopped.
        """
        length = ROUND_BATCHES * self.repeats
        rounds = [
            range(start, min(start + length, self.steps))
            for start in range(trainer.step, self.steps, length)
        ]
        orders = [([self.seed, r.start], self.batch * min(ROUND_BATCHES, len(r))) for r in rounds]
        # On a processor, learning is the slow part, and needs every core.
        cores = self.workers or os.cpu_count() or 1
        workers = 0 if trainer.device.type == "cpu" else cores - 1
        supplied = supply(examples, self.kind, orders, workers, trainer.device)
        tuned_from = int((1 - TUNING) * self.steps)
        solved: list[Example] | None = None
        for steps, new in zip(rounds, supplied, strict=True):
            if solved is None and steps[-1] >= tuned_from:
                solved = solve()
                real = moved(batch_from(solved, self.kind), trainer.device) if solved else {}
                each = SOLVED_REPEATS * len(solved) / (self.steps - tuned_from)
                real_count = int(min(np.ceil(each), 0.8 * self.batch))
            random, losses = np.random.default_rng([self.seed, steps.start]), []
            for step, rows in zip(steps, self._shuffled(new, random), strict=False):
                batch = picked(new, rows)
                if solved and step >= tuned_from:
                    drawn = torch.from_numpy(random.integers(len(solved), size=real_count))
                    batch = joined([picked(new, rows[real_count:]), picked(real, drawn)])
                losses.append(trainer.learn(partial(_losses, batch), self.steps, self.half))
            trainer.save()
            yield torch.stack(losses).mean().item()

    def _shuffled(self, batch: Batch, random: np.random.Generator) -> Tensor:
        """(steps, batch) rows, which hold each example `repeats` times."""
        weights = batch["weight"]
        rows = np.concatenate([random.permutation(len(weights)) for _ in range(self.repeats)])
        return torch.from_numpy(rows).to(weights.device).view(-1, self.batch)


def _losses(batch: Batch, network: Any) -> Tensor:
    return batch["weight"] * network.loss(
        batch["fields"] / 255, batch["view"], batch["target"] / 255
    )
