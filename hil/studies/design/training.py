"""Train the paper's error predictor on simulated settings (its section III-B)."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from hil.sensing.design.correlation import (
    STEPS,
    Correlations,
    descend,
    nearest_patterns,
    sub_regions,
)
from hil.sensing.design.predictor import WIDTHS, ErrorPredictor
from hil.sensing.passes import reflections
from hil.sim.scenes.room.objects import Body
from hil.studies.design.trials import Packed, Setting, finish, pack_objects, sense_objects
from hil.studies.executor import Result, resumable_map
from hil.studies.sensing_setting import PAPER_HZ, paper_surface

OBJECTS = 6  # whose mean error is a setting's label; the same ones throughout
SETTINGS_IN_A_REGION = 4  # which share its table of shadows
FEWEST, MOST = 16, 96  # patterns: the range in which the error falls
HELD_OUT_EVERY = 5  # regions
EPOCHS = 400


def label_settings(
    count: int, side: int, bodies: Sequence[Body], folder: Path, executor: Executor, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """(count, L + 1) correlations and (count,) errors, of random regions and patterns.

    The surface has `side` elements a side throughout: the correlations hardly tell its size.
    """
    settings, rng = list[Setting](), np.random.default_rng([seed, 3])
    while len(settings) < count:
        size_m = rng.uniform(2.4, 3.3)
        x, y, z = rng.uniform([-0.4, -0.4, 0.8], [0.4, 0.4, 1.3]).tolist()
        counts = FEWEST * (MOST / FEWEST) ** rng.random(SETTINGS_IN_A_REGION)
        settings += [
            Setting("labelled", round(n), side, center_m=(x, y, z + size_m / 2), size_m=size_m)
            for n in counts.tolist()
        ]
    objects = pack_objects(bodies[:OBJECTS])
    tasks = [
        {"setting": asdict(setting), "objects": objects, "seed": [seed, 4, index]}
        for index, setting in enumerate(settings[:count])
    ]
    found = resumable_map(_label, tasks, folder, executor)
    errors = [finish(s, [f])["error"].mean() for s, f in zip(settings, found, strict=False)]
    return np.array([f["correlations"] for f in found]), np.array(errors)


def _label(setting: dict[str, Any], objects: Packed, seed: list[int]) -> Result:
    """Random patterns all have much the same correlations, so most are pushed a random way."""
    chosen, rng = Setting(**setting), np.random.default_rng(seed)
    model, channel = paper_surface(chosen.side), chosen.layout.channel(PAPER_HZ)
    parts = sub_regions(chosen.layout.region.grid)
    weights = rng.normal(rng.uniform(-0.3, 1), 1, len(parts))
    phases = rng.uniform(0, 2 * np.pi, (chosen.patterns, model.element_count)).astype(np.float32)
    phases = descend(phases, [channel], parts, lambda _: weights, int(rng.integers(STEPS // 3)))
    patterns = nearest_patterns(model, np.exp(-1j * phases), PAPER_HZ)
    reflection = reflections(model, patterns, chosen.frequencies_hz)
    correlations = Correlations(reflection @ channel.T, parts).rms
    return sense_objects(chosen, reflection, objects, seed) | {"correlations": correlations}


def train_predictor(
    correlations: np.ndarray, errors: np.ndarray, seed: int
) -> tuple[ErrorPredictor, dict[str, float]]:
    """Least squares, stopped at the epoch that best predicts the held-out regions."""
    import torch

    features = np.log(correlations)
    mean, spread = features.mean(axis=0), features.std(axis=0) + 1e-6
    x, y = (torch.tensor(v, dtype=torch.float32) for v in ((features - mean) / spread, errors))
    held = np.arange(len(errors)) // SETTINGS_IN_A_REGION % HELD_OUT_EVERY == 0
    torch.manual_seed(seed)
    layers = [torch.nn.Linear(*widths) for widths in pairwise(WIDTHS)]
    network = torch.nn.Sequential(*(m for layer in layers for m in (layer, torch.nn.ReLU())))[:-1]
    optimiser = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=0.1)

    def snapshot() -> ErrorPredictor:
        weights = [layer.weight.detach().numpy().T.copy() for layer in layers]
        biases = [layer.bias.detach().numpy().copy() for layer in layers]
        # The first layer takes over the standardising.
        weights[0] = weights[0] / spread[:, None]
        biases[0] = biases[0] - mean @ weights[0]
        return ErrorPredictor(weights, biases)

    least, best = np.inf, snapshot()
    for _ in range(EPOCHS):
        squares = (network(x)[:, 0] - y) ** 2
        if (missed := squares[held].mean().item()) < least:
            least, best = missed, snapshot()
        optimiser.zero_grad()
        squares[~held].mean().backward()
        optimiser.step()
    guessed = np.sqrt(np.mean((errors[held] - errors[~held].mean()) ** 2))
    scores = {"settings": len(errors), "held_out_rms": least**0.5, "constant_rms": float(guessed)}
    return best, scores
