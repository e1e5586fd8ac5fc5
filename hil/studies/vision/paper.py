"""Jiang, Hindy and Alkhateeb, arXiv:2211.07563, on the simulated street: Table I, figures 5, 6."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hil.files.jsontext import to_json
from hil.files.onnx_models import require_torch
from hil.files.output import check_new, new_file
from hil.studies.detector.scores import FAIR_SCORE
from hil.studies.detector.train_and_score import progress_bars
from hil.studies.vision.demand import regression_demand, soft_targets
from hil.studies.vision.scenes import CAMERAS, Scenes, make_scenes
from hil.studies.vision.scores import (
    FEW_PROBES,
    nearest_to_paper,
    score_baselines,
    score_oracle,
    score_ranking,
)

FORMAT = 1
VARIANTS = {
    "fully connected": "plain",
    "shared layers": "joined",
    "shared layers and sum": "summed",
}
_SOFT, _BELLS = "soft", "bells"
_SOFT_LONGER, _BELL_EPOCHS = 4, 40  # times the epochs; and at most so many. Tuned on seed 1
# Table I: accuracy and recall.
PUBLISHED = {
    "camera 4": dict(zip(VARIANTS, [(0.712, 0.701), (0.923, 0.876), (0.942, 0.921)], strict=True)),
    "camera 5": dict(zip(VARIANTS, [(0.326, 0.255), (0.921, 0.713), (0.929, 0.864)], strict=True)),
}
PUBLISHED_RATE = 0.974  # with 12 probes


def reproduce_paper(
    folder: Path, scenes: int, epochs: int, seed: int = 0, overwrite: bool = False
) -> dict[str, Any]:
    """Leaves the networks and results.json in `folder`; returns what that file holds."""
    check_new(folder / "results.json", overwrite)
    for camera in CAMERAS:
        for variant in [*VARIANTS.values(), _SOFT, _BELLS]:
            check_new(_model_path(folder, camera, variant), overwrite)
    require_torch()
    from hil.studies.vision.networks import write_network

    cameras = {}
    with progress_bars() as bars:

        def task(camera: str, name: str, total: int) -> Callable[[], object]:
            return partial(bars.advance, bars.add_task(f"{camera}: {name}", total=total))

        for camera, view in CAMERAS.items():
            made = make_scenes(view, scenes, seed, task(camera, "scenes", scenes))
            methods, networks = score_methods(made, epochs, seed, partial(task, camera))
            for variant, (network, taught) in networks.items():
                with new_file(_model_path(folder, camera, variant), overwrite) as scratch:
                    write_network(network, taught, scratch, scored=taught is made)
            cameras[camera] = {
                "optimal_beams": int(made.targets.any(axis=0).sum()),
                "users_per_scene": len(made.rates) / (scenes - made.split),
                "exhaustive_rate": float(made.rates.max(axis=1).mean()),
                "methods": methods,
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


def score_methods(
    scenes: Scenes, epochs: int, seed: int, task: Callable[[str, int], Callable[[], object]]
) -> tuple[dict[str, Any], dict[str, tuple[Any, Scenes]]]:
    """Each method's scores, and the networks worth keeping with the scenes that they were taught.

    After the paper's three, each row removes something that holds the method back.
    """
    from hil.beam.predictor.set_network.network import train_set_network
    from hil.studies.vision.networks import scores_of, train_variant

    methods, networks, plain, soft = {}, {}, scenes.thresholded(), soft_targets(scenes)
    for name, variant in VARIANTS.items():
        network, curves = train_variant(variant, plain, epochs, seed, task(name, epochs))
        methods[name] = score_ranking(scores_of(network, plain), plain) | {"curves": curves}
        networks[variant] = network, plain
    name, passes = "sum, soft labels", _SOFT_LONGER * epochs
    chances = 1 - np.exp(-soft)  # of one user or more
    network, _ = train_variant("summed", scenes, passes, seed, task(name, passes), chances)
    methods[name] = score_ranking(scores_of(network, scenes), scenes)
    networks[_SOFT] = network, scenes

    def bells(name: str, given: Scenes) -> tuple[Any, np.ndarray]:
        inputs, passes = given.inputs[: given.split], min(epochs, _BELL_EPOCHS)
        shape, advance = given.codebook_shape, task(name, passes)
        network = train_set_network(inputs, soft, shape, passes, seed, advance)
        return network, scores_of(network, given)

    network, scores = bells("bells", scenes)
    networks[_BELLS] = network, scenes
    methods["sum of bells"] = score_ranking(scores, scenes)
    methods["sum of bells, as a set"] = score_ranking(scores, scenes, as_set=True)
    for name, by_class in ("regression, as a set", False), ("regression by class", True):
        methods[name] = score_ranking(regression_demand(scenes, by_class), scenes, as_set=True)
    true = replace(scenes, inputs=scenes.true_inputs)
    for name, given in (
        ("true boxes in sight", true.thresholded(FAIR_SCORE)),
        ("all true boxes", true),
    ):
        methods[name] = score_ranking(bells(name, given)[1], scenes, as_set=True)
    methods["known channels"] = score_oracle(scenes)
    return methods | score_baselines(scenes), networks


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
                    "margin": scores["margin"][nearest],
                    "rate_with_8": rates.get(FEW_PROBES),
                }
            )
    return rows


def _model_path(folder: Path, camera: str, variant: str) -> Path:
    return folder / f"{camera.replace(' ', '')}-{variant}.onnx"
