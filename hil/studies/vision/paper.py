"""Jiang, Hindy and Alkhateeb, arXiv:2211.07563, on the simulated street: Table I, figures 5, 6."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hil.files.jsontext import to_json
from hil.files.onnx_models import open_session, require_torch
from hil.files.output import check_new, new_file
from hil.studies.detector.train_and_score import progress_bars
from hil.studies.vision.demand import mixture_epochs, regression_demand, train_mixture
from hil.studies.vision.scenes import CAMERAS, Scenes, make_scenes
from hil.studies.vision.scores import FEW_PROBES, nearest_to_paper, score_baselines, score_ranking

FORMAT = 1
VARIANTS = {
    "fully connected": "plain",
    "shared layers": "joined",
    "shared layers and sum": "summed",
}
_MIXTURE = "bells"
# Table I: accuracy and recall.
PUBLISHED = {
    "camera 4": dict(zip(VARIANTS, [(0.712, 0.701), (0.923, 0.876), (0.942, 0.921)], strict=True)),
    "camera 5": dict(zip(VARIANTS, [(0.326, 0.255), (0.921, 0.713), (0.929, 0.864)], strict=True)),
}
PUBLISHED_RATE = 0.974  # with 12 probes


def reproduce_paper(
    folder: Path, scenes: int, epochs: int, seed: int = 0, overwrite: bool = False
) -> dict[str, Any]:
    """Leaves the eight networks and results.json in `folder`; returns what that file holds."""
    check_new(folder / "results.json", overwrite)
    for camera in CAMERAS:
        for variant in [*VARIANTS.values(), _MIXTURE]:
            check_new(_model_path(folder, camera, variant), overwrite)
    require_torch()
    from hil.studies.vision.networks import train_variant

    cameras = {}
    with progress_bars() as bars:
        for camera, view in CAMERAS.items():
            task = bars.add_task(f"{camera}: scenes", total=scenes)
            made = make_scenes(view, scenes, seed, partial(bars.advance, task))
            methods = {}
            for name, variant in VARIANTS.items():
                path = _model_path(folder, camera, variant)
                advance = partial(bars.advance, bars.add_task(f"{camera}: {name}", total=epochs))
                with new_file(path, overwrite) as scratch:
                    curves = train_variant(variant, made, scratch, epochs, seed, advance)
                methods[name] = score_ranking(_scores(path, made), made) | {"curves": curves}
            path, passes = _model_path(folder, camera, _MIXTURE), mixture_epochs(epochs)
            advance = partial(bars.advance, bars.add_task(f"{camera}: bells", total=passes))
            with new_file(path, overwrite) as scratch:
                train_mixture(made, scratch, passes, seed, advance)
            methods |= score_ours(path, made)
            cameras[camera] = {
                "optimal_beams": int(made.targets.any(axis=0).sum()),
                "users_per_scene": len(made.rates) / (scenes - made.split),
                "exhaustive_rate": float(made.rates.max(axis=1).mean()),
                "methods": methods | score_baselines(made),
            }
    results = {
        "format": FORMAT,
        "scenes": scenes,
        "epochs": epochs,
        "seed": seed,
        "cameras": cameras,
    }
    with new_file(folder / "results.json", overwrite) as scratch:
        scratch.write_bytes(to_json(results))
    return results


def _scores(network: Path, scenes: Scenes) -> np.ndarray:
    return open_session(network).run(None, {"boxes": scenes.inputs[scenes.split :]})[0]


def score_ours(mixture: Path, scenes: Scenes) -> dict[str, dict[str, Any]]:
    scores = _scores(mixture, scenes)
    return {
        "sum of bells": score_ranking(scores, scenes),
        "sum of bells, as a set": score_ranking(scores, scenes, as_set=True),
        "regression, as a set": score_ranking(regression_demand(scenes), scenes, as_set=True),
    }


def table_one(results: dict[str, Any]) -> list[dict[str, Any]]:
    """A row for each camera and method, with the rate at the nearest to the paper's 12 probes."""
    rows = []
    for camera, found in results["cameras"].items():
        for method, scores in found["methods"].items():
            accuracy, recall = PUBLISHED[camera].get(method, (None, None))
            nearest = nearest_to_paper(scores["probes"])
            rates = dict(zip(scores["probes"], scores["rate"], strict=True))
            rows.append(
                {
                    "camera": camera,
                    "method": method,
                    "accuracy": scores["accuracy"],
                    "paper_accuracy": accuracy,
                    "recall": scores["recall"],
                    "paper_recall": recall,
                    "empty": scores["empty"],
                    "sector_accuracy": scores["sector_accuracy"],
                    "sector_recall": scores["sector_recall"],
                    "probes": scores["probes"][nearest],
                    "rate": scores["rate"][nearest],
                    "rate_with_8": rates.get(FEW_PROBES),
                }
            )
    return rows


def _model_path(folder: Path, camera: str, variant: str) -> Path:
    return folder / f"{camera.replace(' ', '')}-{variant}.onnx"
