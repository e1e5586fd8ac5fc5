"""The beam paper's measures: equation 12, and the rate kept with k probes (section VI-C)."""

from typing import Any

import numpy as np

from hil.beam import baselines
from hil.studies.vision.covering import covering_order, greedy_cover, mutual_service
from hil.studies.vision.scenes import Scenes

PROBE_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)
PAPER_PROBES = 12
THRESHOLD = 0.5
_STRIDE = 4
_COVERING = 24  # probes, past which the order hardly matters
FEW_PROBES = 8
SECTORS = 8  # the paper's released networks tell only 6 and 8 beams apart


def set_scores(predicted: np.ndarray, wanted: np.ndarray) -> dict[str, float]:
    """Equation 12 for (scenes, beams) masks. An empty prediction has an accuracy of zero."""
    hits, sizes = (predicted & wanted).sum(axis=1), predicted.sum(axis=1)
    return {
        "accuracy": float(np.mean(hits / np.maximum(sizes, 1))),
        "recall": float(np.mean(hits / wanted.sum(axis=1))),
        "empty": float(np.mean(sizes == 0)),
    }


def table_scores(chances: np.ndarray, scenes: Scenes) -> dict[str, float]:
    """`set_scores` for the beams, and for sectors about as coarse as the paper's task."""
    wanted = scenes.targets[scenes.split :]
    by_sector = len(wanted), scenes.codebook_shape[0], SECTORS, -1
    any_chance = 1 - (1.0 - chances).reshape(by_sector).prod(axis=(1, 3))
    coarse = set_scores(any_chance > THRESHOLD, wanted.reshape(by_sector).sum(axis=(1, 3)) > 0)
    return set_scores(chances > THRESHOLD, wanted) | {f"sector_{k}": v for k, v in coarse.items()}


def rate_share(rates: np.ndarray, chosen: np.ndarray) -> float:
    """Mean rate of the users' chosen beams, over the mean rate of an exhaustive search."""
    return float(rates[np.arange(len(rates)), chosen].mean() / rates.max(axis=1).mean())


def score_ranking(scores: np.ndarray, scenes: Scenes, as_set: bool = False) -> dict[str, Any]:
    """For (test scenes, beams) scores. A scene's users all choose among the same k beams.

    Those are the k best, as in the paper, or else chosen `as_set` to cover all the users.
    """
    order = covering_order(scores, mutual_service(scenes.earlier_rates), _COVERING * as_set)
    return table_scores(scores, scenes) | _score_order(order, scenes)


def score_oracle(scenes: Scenes) -> dict[str, Any]:
    """A greedy set for a scene's users, had their channels been known."""
    each = np.split(scenes.rates, np.flatnonzero(np.diff(scenes.user_scenes)) + 1)
    order = np.array([greedy_cover(rates, rates.sum(axis=0), _COVERING) for rates in each])
    return table_scores(scenes.targets[scenes.split :], scenes) | _score_order(order, scenes)


def _score_order(order: np.ndarray, scenes: Scenes) -> dict[str, Any]:
    ranks = np.argsort(order, axis=1)[scenes.user_scenes]
    choices = [np.where(ranks < k, scenes.rates, -1).argmax(axis=1) for k in PROBE_COUNTS]
    return _rates(choices, list(PROBE_COUNTS), scenes)


def _rates(choices: list[np.ndarray], probes: list[float], scenes: Scenes) -> dict[str, Any]:
    """With the 95% margin of each share, as a ratio of two means over the scenes."""
    shares = [rate_share(scenes.rates, chosen) for chosen in choices]
    best, users, margins = scenes.rates.max(axis=1), np.arange(len(scenes.rates)), []
    for share, chosen in zip(shares, choices, strict=True):
        misses = np.bincount(scenes.user_scenes, scenes.rates[users, chosen] - share * best)
        margins.append(float(1.96 * np.linalg.norm(misses) / best.sum()))
    return {"probes": probes, "rate": shares, "margin": margins}


def score_baselines(scenes: Scenes) -> dict[str, dict[str, Any]]:
    """Without a camera. Their predicted set is the beams that they end up holding."""
    rates, shape = scenes.rates, scenes.codebook_shape
    # Each user's sweep of the frame before comes free, which flatters the local search.
    pairs = np.stack([scenes.rates_before, rates], axis=1).reshape(-1, rates.shape[1])
    starts = np.arange(len(pairs)) % 2 == 0
    earlier_best = scenes.earlier_rates.argmax(axis=1)
    frequent = [baselines.most_frequent(rates, earlier_best, k)[0] for k in PROBE_COUNTS]
    local = [baselines.local_search(pairs, shape, k, starts)[0][1::2] for k in PROBE_COUNTS]
    stepped, spent = baselines.hierarchical(rates, shape, _STRIDE)
    users = len(rates) / (scenes.user_scenes[-1] + 1)
    shared = shape[1] // _STRIDE  # the first stage of the hierarchy serves every user
    # Probes are counted for a scene. A search around one user's beam serves no other user.
    return {
        "most frequent beams": _score_choices(frequent, list(PROBE_COUNTS), scenes),
        "local search": _score_choices(local, [k * users for k in PROBE_COUNTS], scenes),
        "hierarchical sweep": _score_choices(
            [stepped], [shared + users * float(spent.mean() - shared)], scenes
        ),
    }


def _score_choices(
    choices: list[np.ndarray], probes: list[float], scenes: Scenes
) -> dict[str, Any]:
    held = np.zeros_like(scenes.targets[scenes.split :])
    held[scenes.user_scenes, choices[nearest_to_paper(probes)]] = True
    return table_scores(held, scenes) | _rates(choices, probes, scenes)


def nearest_to_paper(probes: list[float]) -> int:
    return int(np.abs(np.subtract(probes, PAPER_PROBES)).argmin())
