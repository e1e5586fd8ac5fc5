"""The demo's sensing half: an object in the simulated room, and its shape beside the truth."""

from pathlib import Path
from typing import Any

from hil.files.output import check_new, new_file
from hil.studies.sensing.trial import Trial, run_trial
from hil.ui.report.page import Section, render
from hil.ui.report.sense import TRUTH, mesh_trace, scene_figure, shape_facts, shape_figure

VIEWS = 4


def run(folder: Path) -> list[Section]:
    return trial_sections(run_trial(folder, {"object": "armchair"}, overwrite=True, views=VIEWS))


def simulate_object(
    folder: Path,
    scene: dict[str, Any],
    surface: str,
    patterns: int,
    seed: int,
    overwrite: bool,
    views: int = 1,
) -> dict[str, Any]:
    """The same for any object, with a report of its own. Returns a summary."""
    report = folder / "report.html"
    check_new(report, overwrite)
    trial = run_trial(folder, scene, surface, patterns, seed, overwrite, views)
    with new_file(report, overwrite) as scratch:
        page = render("ris-hil sensing", "Simulated.", trial_sections(trial))
        scratch.write_text(page, encoding="utf-8")
    return {"run": str(trial.run), "report": str(report), **trial.shape.summary, **trial.scores}


def trial_sections(trial: Trial) -> list[Section]:
    assert trial.room.body is not None
    shape, scores, body = trial.shape, trial.scores, trial.room.body
    figures = [
        shape_figure(shape.region, shape.arrays["visible"], shape.arrays["complete"]),
        scene_figure(shape.region, "Truth", [mesh_trace(body.triangles_m, "the object", TRUTH)]),
    ]
    text = (
        "A simulated room with leakage, cable delay, drift and dead elements, measured through the "
        "board and analyser drivers: first empty, then with the object in it. By default "
        "the object is smooth metal among concrete walls, and returns little but glints and edges. "
        "Blue voxels echoed; orange ones are inferred by a trained network. Drag to turn the view. "
        + shape.summary["message"]
    )
    facts = {"True IoU": f"{scores['iou']:.2f}"}
    return [Section("Sensing an object's shape", text, facts | shape_facts(shape.summary), figures)]
