"""The set network beside the loop's own predictor, on the real DeepSense 6G recordings."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hil.beam.predictor.model import fit_model
from hil.beam.predictor.samples import Samples
from hil.beam.predictor.set_network.predictor import running_network
from hil.studies.beam.deepsense import boxed, scenario5, scenario41
from hil.studies.beam.real import top_percent

_FEW, _DRAWS = 200, 5  # samples in a small training set, and how many such sets
_PROBES = 3


def network_scores(data: Path) -> dict[str, Any]:
    found, rng = {}, np.random.default_rng(0)
    splits = {"scenario 5": map(boxed, scenario5(data)), "scenario 41": scenario41(data)}
    for name, (train, test) in splits.items():
        few = [train[np.sort(rng.choice(len(train), _FEW, False))] for _ in range(_DRAWS)]
        for sets in [train], few:
            found[f"{name}, {len(sets[0])} samples"] = _scores(sets, test)
    return {f"top-1 / 3 / 5, and the share of the best power with {_PROBES} probes, %": found}


def _scores(sets: list[Samples], test: Samples) -> dict[str, str]:
    asked, scores = replace(test, beams=None, powers=None), []
    for model in map(fit_model, sets):
        rankers = running_network(model.views, model.shape), model
        scores.append([_percent(ranker.rank(asked, 5), test) for ranker in rankers])
    means = [" / ".join(f"{value:.1f}" for value in mean) for mean in np.mean(scores, axis=0)]
    return dict(zip(("set network", "regression"), means, strict=True))


def _percent(ranked: np.ndarray, test: Samples) -> list[float]:
    found = list(top_percent(ranked, test))
    if test.powers is not None:
        held = np.take_along_axis(test.powers, ranked[:, :_PROBES], axis=1).max(axis=1)
        found.append(100 * np.mean(held / test.powers.max(axis=1)))
    return found
