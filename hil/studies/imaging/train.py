"""Train the wideband model, and calibrate it on objects that it has not met."""

import copy
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hil.completion import images
from hil.completion.model import IMAGE_FORMAT
from hil.files.jsontext import to_json
from hil.files.onnx_models import to_onnx
from hil.studies.completion.export import write_halved
from hil.studies.completion.trainer import Trainer
from hil.studies.executor import resumable_map
from hil.studies.imaging import examples
from hil.studies.imaging.batches import Seen, decibels, draw_batch, seen_objects
from hil.studies.imaging.network import CELLS, FOLD, ShapeNetwork
from hil.studies.sensing.scores import iou

HELD_EVERY = 13  # blocks; those are for calibrating
SAVE_EVERY = 100  # steps
CALIBRATING = 1500  # objects, at most


def gather(
    solids: Sequence[np.ndarray], count: int, seed: int, folder: Path, executor: Executor
) -> tuple[list[Seen], list[Seen]]:
    """`count` objects to learn from, and some more that share no shape with them."""
    random, tasks, held = np.random.default_rng(seed), [], []
    spare = list(solids[HELD_EVERY - 1 :: HELD_EVERY])
    usual = [solid for number, solid in enumerate(solids, 1) if number % HELD_EVERY]
    size = min(count, examples.OBJECTS)
    for block in range(-(-count // size * HELD_EVERY // (HELD_EVERY - 1))):
        held.append(block % HELD_EVERY == 1)
        pool = spare if held[-1] else usual
        given = random.binomial(size, examples.GIVEN_SHARE) if pool else 0
        packed = examples.pack([pool[random.integers(len(pool))] for _ in range(given)])
        kind = examples.KINDS[block % len(examples.KINDS)] if count > size else "small"
        tasks.append({"packed": packed, "kind": kind, "count": size, "seed": [seed, block]})
    blocks = list(
        zip(resumable_map(examples.make_block, tasks, folder, executor), held, strict=True)
    )
    return seen_objects(b for b, h in blocks if not h), seen_objects(b for b, h in blocks if h)


def teach(
    trainer: Trainer,
    seen: list[Seen],
    steps: int,
    batch: int,
    half: bool,
    progress: Callable[[str], None],
) -> None:
    losses = []
    while trainer.step < steps:
        random = np.random.default_rng([trainer.seed, trainer.step])
        losses.append(
            trainer.learn(
                lambda network, random=random: network.loss(  # type: ignore[misc]
                    *draw_batch(seen, batch, random, trainer.device)
                ),
                steps,
                half,
            )
        )
        if trainer.step % SAVE_EVERY == 0 or trainer.step == steps:
            trainer.save()
            progress(f"step {trainer.step} of {steps}: loss {torch.stack(losses).mean():.3f}")
            losses.clear()


def runner(network: ShapeNetwork) -> Callable[..., np.ndarray]:
    """The network as a function of arrays, like its exported model's `run`."""
    network = copy.deepcopy(network).cpu().eval().requires_grad_(False)
    return lambda **told: network(
        **{name: torch.tensor(value, dtype=torch.float32) for name, value in told.items()}
    ).numpy()


def calibrate(run: Callable[..., np.ndarray], held: list[Seen]) -> dict[str, list[float]]:
    """Platt's scaling of the odds, and a line from the IoU that they imply to the true one."""
    from scipy.optimize import minimize
    from scipy.special import expit

    odds, truths = [], []
    for image, views, fill, bench in held[:CALIBRATING]:
        images_db = decibels(torch.from_numpy(image)).numpy()
        for count in {1, len(image)}:
            odds.append(images.mean_odds(run, images_db[:count], views[:count], bench))
            truths.append(fill[0] >= examples.FULL / 4)
    x, y = np.ravel(odds)[::7].astype(float), np.ravel(truths)[::7]
    fitted = minimize(
        lambda w: np.mean(np.logaddexp(0, w[0] * x + w[1]) - y * (w[0] * x + w[1])), [1, 0]
    )
    chances = expit(fitted.x[0] * np.array(odds) + fitted.x[1])
    implied = np.array([images.plain_iou(each, images.likeliest(each)) for each in chances])
    true = [iou(images.likeliest(each), t) for each, t in zip(chances, truths, strict=True)]
    line = np.linalg.lstsq(np.column_stack([implied, np.ones(len(true))]), true)[0]
    return {"odds": fitted.x.round(4).tolist(), "iou": line.round(4).tolist()}


def export(network: ShapeNetwork, path: Path, card: dict[str, Any]) -> None:
    inputs = {
        "images_db": torch.zeros(2, 3, *(images.SIDE,) * 3),
        "views": torch.zeros(2, 2),
        "bench": torch.zeros(images.BENCH_NUMBERS),
    }
    notes = {"format": IMAGE_FORMAT, "kind": "image", "cells": CELLS, "fold": FOLD}
    notes["card"] = to_json(card).decode()
    free = {name: {0: "views"} for name in ("images_db", "views")}
    write_halved(to_onnx(copy.deepcopy(network).cpu(), inputs, ["odds"], notes, free), path)
