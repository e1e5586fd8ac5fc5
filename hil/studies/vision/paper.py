"""Jiang, Hindy and Alkhateeb, arXiv:2211.07563, on the simulated street: Table I, figures 5, 6."""

from functools import partial
from pathlib import Path
from typing import Any

from hil.files.jsontext import to_json
from hil.files.onnx_models import open_session
from hil.files.output import check_new, new_file
from hil.studies.detector.train_and_score import progress_bars, require_torch
from hil.studies.vision.scenes import CAMERAS, make_scenes
from hil.studies.vision.scores import nearest_to_paper, score_baselines, score_ranking

FORMAT = 1
VARIANTS = {
    "fully connected": "plain",
    "shared layers": "joined",
    "shared layers and sum": "summed",
}
# Table I: accuracy and recall.
PUBLISHED = {
    "camera 4": dict(zip(VARIANTS, [(0.712, 0.701), (0.923, 0.876), (0.942, 0.921)], strict=True)),
    "camera 5": dict(zip(VARIANTS, [(0.326, 0.255), (0.921, 0.713), (0.929, 0.864)], strict=True)),
}
PUBLISHED_RATE = 0.974  # with 12 probes


def reproduce_paper(
    folder: Path, scenes: int, epochs: int, seed: int = 0, overwrite: bool = False
) -> dict[str, Any]:
    """Leaves the six networks and results.json in `folder`; returns what that file holds."""
    check_new(folder / "results.json", overwrite)
    for camera in CAMERAS:
        for variant in VARIANTS.values():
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
                scores = open_session(path).run(None, {"boxes": made.inputs[made.split :]})[0]
                methods[name] = score_ranking(scores, made) | {"curves": curves}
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


def table_one(results: dict[str, Any]) -> list[dict[str, Any]]:
    """A row for each camera and method, with the rate at the nearest to the paper's 12 probes."""
    rows = []
    for camera, found in results["cameras"].items():
        for method, scores in found["methods"].items():
            accuracy, recall = PUBLISHED[camera].get(method, (None, None))
            nearest = nearest_to_paper(scores["probes"])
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
                }
            )
    return rows


def _model_path(folder: Path, camera: str, variant: str) -> Path:
    return folder / f"{camera.replace(' ', '')}-{variant}.onnx"
