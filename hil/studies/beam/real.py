"""Score the beam model and the loop on real recordings, beside kNN and the no-camera baselines."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from hil.beam import baselines
from hil.beam.files import write_samples
from hil.beam.predictor.model import fit_model
from hil.beam.predictor.samples import Samples
from hil.studies.beam.deepsense import boxed, scenario5, scenario41
from hil.studies.beam.replay import replay

BEAMS = 64
_DRAWS = 20  # of a small training set


def convert(data: Path, out: Path, overwrite: bool = False) -> dict[str, Any]:
    """Write each scenario's split, with the frames that have a box, as samples files."""
    rows = {}
    for name, load in (("scenario5", scenario5), ("scenario41", scenario41)):
        for split, samples in zip(("train", "test"), map(boxed, load(data)), strict=True):
            write_samples(samples, out / f"{name}-{split}.csv", overwrite)
            rows[str(out / f"{name}-{split}.csv")] = len(samples)
    return rows


def nearest_neighbours(train: Samples, test: Samples) -> np.ndarray:
    """Beams ranked by the mean sweep, or else the votes, of the nearest box centres."""
    count = int(np.clip(round(np.sqrt(len(train)) / 2), 1, 20))
    near = KDTree(train.boxes[:, :2]).query(test.boxes[:, :2], list(range(1, count + 1)))[1]
    sweeps = np.eye(BEAMS)[train.beams] if train.powers is None else train.powers
    return np.argsort(-(sweeps / sweeps.max(axis=1, keepdims=True))[near].sum(axis=1), axis=1)


def _most_frequent(train: Samples, test: Samples) -> np.ndarray:
    return np.tile(np.argsort(-np.bincount(np.asarray(train.beams))), (len(test), 1))


def modelled(train: Samples, test: Samples) -> np.ndarray:
    return fit_model(train).rank(replace(test, beams=None, powers=None), 5)


def top_percent(ranked: np.ndarray, test: Samples) -> np.ndarray:
    """Top-1, top-3 and top-5 accuracy."""
    hits = ranked[:, :5] == np.asarray(test.beams)[:, None]
    return 100 * hits.cumsum(axis=1)[:, ::2].mean(axis=0)


def _accuracies(splits: Sequence[Samples], size: int | None = None) -> dict[str, str]:
    (train, test), rng = splits, np.random.default_rng(0)
    sets = [train[rng.choice(len(train), size, False)] for _ in range(_DRAWS)] if size else [train]
    methods = {"model": modelled, "kNN": nearest_neighbours, "most frequent": _most_frequent}
    means = {
        name: np.mean([top_percent(rank(some, test), test) for some in sets], axis=0)
        for name, rank in methods.items()
    }
    return {name: " / ".join(f"{top:.1f}" for top in mean) for name, mean in means.items()}


def power_and_probes(test: Samples, beams: np.ndarray, probes: np.ndarray) -> tuple[float, float]:
    """The mean over frames of the held beam's share of the best power, and of the probes."""
    powers = np.asarray(test.powers)
    shares = powers[np.arange(len(test)), beams] / powers.max(axis=1)
    return float(shares.mean()), float(probes.mean())


def _closed_loop(train: Samples, test: Samples) -> dict[str, str]:
    powers, shape = np.asarray(test.powers), (1, BEAMS)
    starts = np.diff(np.asarray(test.tracks), prepend=-1) != 0
    choices: dict[str, baselines.Choices] = {
        "loop": replay(fit_model(boxed(train)), test),
        "loop, tolerance 0.003": replay(fit_model(boxed(train)), test, 0.003),
        "most frequent": baselines.most_frequent(powers, np.asarray(train.beams), 3),
        "local search": baselines.local_search(powers, shape, 3, starts),
        "hierarchical sweep": baselines.hierarchical(powers, shape),
    }
    scored = {name: power_and_probes(test, *choice) for name, choice in choices.items()}
    return {name: f"{s:.2%} with {probes:.2f} probes" for name, (s, probes) in scored.items()}


def scores(data: Path) -> dict[str, Any]:
    every_frame = scenario5(data)
    near, remote = [boxed(split) for split in every_frame], scenario41(data)
    bare = [Samples(split.boxes * (1, 1, np.nan, np.nan), split.beams) for split in near]
    return {
        "top-1 / 3 / 5, %": {
            "scenario 5": _accuracies(near),
            "scenario 5, only cx, cy and beam": _accuracies(bare),
            "scenario 5, 200 samples": _accuracies(near, 200),
            "scenario 5, 20 samples": _accuracies(near, 20),
            "scenario 41": _accuracies(remote),
            "scenario 41, 200 samples": _accuracies(remote, 200),
        },
        "share of the best power, closed loop": {
            "scenario 5": _closed_loop(*near),
            "scenario 5, with the frames that lack a box": _closed_loop(*every_frame),
        },
    }
