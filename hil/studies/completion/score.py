"""Score a completion model end to end: measure, solve, complete, compare with the truth."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hil.completion.complete import complete
from hil.completion.model import NAMED, load_model
from hil.errors import InputError
from hil.files.shapes import Up
from hil.studies.completion.examples import Example
from hil.studies.completion.shapes import HELD_OUT_EVERY, gather_shapes
from hil.studies.completion.solved import solve_shapes
from hil.studies.executor import open_executor
from hil.studies.imaging.score import score_shapes, summarise
from hil.studies.sensing.scores import iou, shape_error

RESAMPLES = 2000


def score(
    shapes: Path,
    work: Path,
    *,
    model: str | Path = "one-pass",
    wideband: bool = False,
    grid: int | None = 10,
    views: int = 1,
    roughness: float = 0.0,
    walls: bool = False,
    every: int = 1,
    held_out: bool = False,
    up: Up = "z",
    seed: int = 1000,
    cluster: str | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Errors overall and by category, from 200 random patterns on the paper's bench.

    Results are kept in `work`, so a run resumes. `wideband` measures smooth objects at 16
    frequencies, from `views` sides, with `roughness` and `walls` as in the simulated room; a
    wideband model implies it. With no `grid`, benches vary at random. `held_out` scores only the
    shapes that training on the same file leaves out, and `every` only each so many.
    """
    wideband = wideband or (model not in NAMED and load_model(model, None).solver == "wideband")
    path = load_model(model, wideband).path
    chosen = gather_shapes(shapes, up)
    if held_out:
        chosen = chosen[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]
    if not (chosen := chosen[::every]):
        raise InputError(f"{shapes}: no shape to score; training holds out every 20th.")
    solids = [shape.solid for shape in chosen]
    if wideband:
        case = {"model": str(model), "grid": grid, "views": views, "roughness": roughness}
        case |= {"walls": walls, "digest": hashlib.sha256(path.read_bytes()).hexdigest()}
        with open_executor(cluster, workers) as executor:
            found = score_shapes(solids, work, executor, seed, **case)
        kinds = np.array([shape.category or "uncategorised" for shape in chosen])
        each = {str(kind): float(found["iou"][kinds == kind].mean()) for kind in np.unique(kinds)}
        return summarise(found) | {"iou_by_category": each}
    with open_executor(cluster, workers) as executor:
        examples = solve_shapes(solids, work, executor, wideband=False, seed=seed, grid=grid)
    kept = [n for n, example in enumerate(examples) if example.weight]
    if not kept:
        raise InputError(f"{shapes}: no shape to score; each must occupy 10 voxels or more.")
    marks = np.array([_marks(examples[n], model) for n in kept])
    categories = np.array([chosen[n].category or "uncategorised" for n in kept])
    picks = np.random.default_rng(0).integers(len(marks), size=(RESAMPLES, len(marks)))
    lower = 1 - marks[picks, 1].mean(axis=1) / np.maximum(marks[picks, 0].mean(axis=1), 1e-9)
    return _summary(marks) | {
        "lower_by_95_interval": np.quantile(lower, [0.025, 0.975]).tolist(),
        "categories": {
            str(name): _summary(marks[categories == name]) for name in np.unique(categories)
        },
    }


def _marks(example: Example, model: str | Path) -> Sequence[float]:
    truth, shape = example.occupied, complete(example.evidence, model)
    grids = shape.visible, shape.complete, example.evidence.visible
    return [*(shape_error(grid, truth) for grid in grids), iou(shape.complete, truth)]


def _summary(marks: np.ndarray) -> dict[str, Any]:
    visible_error, error, solver_error, overlap = marks.mean(axis=0).tolist()
    return {
        "objects": len(marks),
        "visible_error": visible_error,
        "error": error,
        "lower_by": 1 - error / max(visible_error, 1e-9),
        "solver_error": solver_error,
        "iou": overlap,
    }
