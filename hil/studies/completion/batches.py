"""Examples as a network takes them, made in bulk by other processes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from hil.completion.frame import CubeFrame
from hil.studies.completion.examples import Example, Examples
from hil.studies.completion.networks import NETWORKS

# Stacked by example: `fields` and `target` in bytes, with 255 for 1; `view`; `weight`.
Batch = dict[str, Tensor]
BLOCK = 400  # examples that one process makes at a time


def batch_from(examples: Iterable[Example], kind: str) -> Batch:
    rows = [_row(example, kind) for example in examples]
    return {name: torch.from_numpy(np.stack([row[name] for row in rows])) for name in rows[0]}


def joined(parts: Sequence[Batch]) -> Batch:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def picked(batch: Batch, rows: Tensor) -> Batch:
    return {name: values[rows] for name, values in batch.items()}


def moved(batch: Batch, device: torch.device) -> Batch:
    return {name: values.to(device) for name, values in batch.items()}


def _row(example: Example, kind: str) -> dict[str, np.ndarray]:
    """A network learns the caller's voxels, and the finer truth."""
    frame = CubeFrame(example.evidence, NETWORKS[kind].cells, NETWORKS[kind].fold)
    cubes = np.concatenate([frame.to_cube(t[None]) for t in (example.occupied, example.fine)])
    inputs = frame.inputs()
    return {
        "fields": _bytes(inputs["fields"]),
        "view": inputs["view"],
        "target": _bytes(frame.folded(cubes)),
        # The shape error counts wrong voxels for each occupied one.
        "weight": np.array(example.weight / (cubes[0].mean() + 0.003), np.float32),
    }


def _bytes(shares: np.ndarray) -> np.ndarray:
    return (shares * 255 + 0.5).astype(np.uint8)


class _Blocks(Dataset[Batch]):
    def __init__(self, examples: Examples, kind: str) -> None:
        self._examples, self._kind = examples, kind

    def __getitem__(self, order: tuple[list[int], int]) -> Batch:
        seed, count = order
        return batch_from(self._examples.draw(np.random.default_rng(seed), count), self._kind)


def supply(
    examples: Examples,
    kind: str,
    orders: Sequence[tuple[list[int], int]],
    workers: int,
    device: torch.device,
) -> Iterator[Batch]:
    """So many examples for each seed and count in `orders`, whatever the number of `workers`."""
    blocks = [
        [([*seed, start], min(BLOCK, count - start)) for start in range(0, count, BLOCK)]
        for seed, count in orders
    ]
    # The workers make the next order while this one is being learnt.
    ahead = math.ceil(max(map(len, blocks), default=1) / workers) + 1 if workers else None
    loader = DataLoader(
        _Blocks(examples, kind),
        batch_size=None,
        sampler=[block for order in blocks for block in order],
        num_workers=workers,
        prefetch_factor=ahead,
        worker_init_fn=_one_thread,
    )
    made = iter(loader)
    for order in blocks:
        yield joined([moved(block, device) for block in islice(made, len(order))])


def _one_thread(_worker: int) -> None:
    threadpool_limits(1)
