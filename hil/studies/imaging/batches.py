"""Batches of examples, each with some of its views, slightly shifted."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hil.completion.images import FLOOR_DB, SIDE
from hil.studies.imaging.examples import FULL, STEP_DB

Random = np.random.Generator
Group = tuple[Tensor, Tensor, Tensor]
# The share of a batch that has each number of views, or one of several numbers.
GROUPS = ((20 / 32, [1]), (3 / 32, [2, 3]), (3 / 32, [4, 4, 5, 6]), (6 / 32, [8]))
FAVOUR = 0.6  # an object is drawn for one view by this power of how many it has
UPSIDE_DOWN = 0.07  # of the examples
HEIGHTS = [1, 5]  # which of the bench's numbers change sign with y


class Seen(NamedTuple):
    """One object. `bench` serves all its views, and the others have a row for each."""

    image: np.ndarray
    views: np.ndarray
    fill: np.ndarray
    bench: np.ndarray


def seen_objects(blocks: Iterable[Mapping[str, np.ndarray]]) -> list[Seen]:
    seen = []
    for block in blocks:
        starts = np.flatnonzero(np.diff(block["object"])) + 1
        parts = (np.split(block[name], starts) for name in ("image", "views", "fill"))
        seen += [Seen(i, v, f, block["bench"]) for i, v, f in zip(*parts, strict=True)]
    return seen


def draw_batch(
    seen: list[Seen], size: int, random: Random, device: torch.device
) -> tuple[list[Group], Tensor]:
    counts, groups, fills = np.array([len(each.image) for each in seen]), [], []
    for share, choices in GROUPS:
        views = min(int(random.choice(choices)), counts.max())
        chances = (counts >= views) * counts ** (FAVOUR if views == 1 else 0.0)
        chosen = random.choice(len(seen), max(round(share * size), 1), p=chances / chances.sum())
        varied = zip(*(_varied(seen[number], views, random) for number in chosen), strict=True)
        image, told, fill, bench = (torch.from_numpy(np.array(v)).to(device) for v in varied)
        gain_db = torch.randn(*image.shape[:2], 1, 1, 1, 1, device=device)
        groups.append((torch.where(image > 0, decibels(image) + gain_db, FLOOR_DB), told, bench))
        fills.append(fill / FULL)
    return groups, torch.cat(fills)


def decibels(image: Tensor) -> Tensor:
    return image * STEP_DB + FLOOR_DB


def _varied(seen: Seen, count: int, random: Random) -> Seen:
    """Some of the views. The truth is as one view saw it, which is usually among them."""
    rows = random.permutation(len(seen.image))[:count]
    if (count, len(seen.image)) == (4, 8) and random.random() < 0.5:
        rows = (rows[0] + 2 * np.arange(4)) % 8
    first = rows[0] if count == 1 or random.random() < 0.9 else random.integers(len(seen.image))
    image, views, fill, bench = (
        seen.image[rows],
        seen.views[rows],
        seen.fill[first],
        seen.bench.copy(),
    )
    views[:, 0] -= seen.views[first, 0]
    if random.random() < UPSIDE_DOWN:
        image, fill, bench[HEIGHTS] = image[..., ::-1, :], fill[:, ::-1], -bench[HEIGHTS]
    # Views that turn can be shifted only along their axis.
    for axis in (0, 1, 2) if count == 1 else (1,):
        shift = random.choice([-1, 0, 0, 1] if count == 1 else [-2, -1, 0, 0, 1, 2])
        source = np.clip(np.arange(SIDE) - shift, 0, SIDE - 1)
        lost = fill.take(np.setdiff1d(np.arange(SIDE), source), axis)
        if shift and image[:, 2].all() and not lost.any():
            image, fill = image.take(source, axis + 2), np.roll(fill, shift, axis)
    return Seen(image, views, fill, bench)
