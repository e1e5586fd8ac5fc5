"""Train a completion network: first on imitated solvers, then on the real ones as well."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from hil.completion.model import KINDS
from hil.errors import InputError
from hil.files.output import check_new, new_file
from hil.files.settings import suggest
from hil.files.shapes import Up
from hil.studies.completion_examples import Example, Examples
from hil.studies.completion_procedural import procedural_shapes
from hil.studies.completion_shapes import HELD_OUT_EVERY, gather_shapes
from hil.studies.completion_solved import solve_shapes
from hil.studies.executor import open_executor

BATCH = 32
SAVE_STEPS = 50
PROCEDURAL, PROCEDURAL_SHARE = 1400, 0.08
TUNING = 0.25  # the last share of the steps, which also sees the real solvers
WIDEBAND_SHARE = {"both": 0.27, "voxel": 0.0, "wideband": 1.0}
SOLVED_REPEATS = 5  # more often than this, and the network learns those examples by heart


def train(
    out: Path,
    shapes: Path | None = None,
    *,
    network: str = "one-pass",
    solver: str = "both",
    steps: int = 5000,
    solved: int = 1000,
    without: str | None = None,
    up: Up = "z",
    seed: int = 0,
    half: bool = False,
    cluster: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Callable[[str], None] = lambda line: None,
) -> dict[str, Any]:
    """Write an ONNX model to `out`, and return a summary. Called again after a stop, it resumes.

    `shapes` is a file or folder, of which every 20th shape is held out; with none, procedural
    shapes alone are used. `solver` is "voxel", "wideband" or "both": whose answers the model is
    for. `solved` measurements go through the real solvers. `without` leaves out a category.
    `half` trains in bfloat16, which is faster only on hardware that has it.
    """
    if network not in KINDS:
        raise InputError(f"Unknown network. {suggest(network, KINDS)}")
    if solver not in WIDEBAND_SHARE:
        raise InputError(f"Unknown solver. {suggest(solver, WIDEBAND_SHARE)}")
    if steps < 1 or solved < 0 or seed < 0:
        raise InputError("steps must be at least 1, and solved and seed at least 0.")
    if out.suffix != ".onnx":
        raise InputError(f"{out}: a model's name ends in .onnx.")
    check_new(out, overwrite)
    try:
        from hil.studies.completion_export import export
        from hil.studies.completion_learner import Learner
    except ModuleNotFoundError as error:
        raise InputError(f"Training needs {error.name}: pip install 'ris-hil[train]'.") from None

    own = [] if shapes is None else _own_solids(shapes, up, without)
    if without is not None and shapes is None:
        raise InputError("Procedural shapes have no categories to leave out.")
    solids = [*own, *procedural_shapes(PROCEDURAL if own else 4 * PROCEDURAL)]
    made = len(solids) - len(own)
    shares = np.repeat(
        [(1 - PROCEDURAL_SHARE) / max(len(own), 1), PROCEDURAL_SHARE / made], [len(own), made]
    )
    work = out.with_suffix(".work")
    digest = hashlib.sha256(np.packbits(np.array(own, bool)).tobytes()).hexdigest()[:16]
    recipe = {"network": network, "shapes": digest, "seed": seed}
    learner = Learner(network, seed, work / "checkpoint.pt", recipe)
    examples, real, losses = Examples(solids, shares), list[Example](), []
    resumed_at = learner.step
    progress(
        f"{len(own)} shapes and {made} procedural, on {learner.device}, from step {resumed_at}"
    )
    while learner.step < steps:
        if solved and not real and learner.step >= int((1 - TUNING) * steps):
            learner.save()
            progress(f"simulating and solving {solved} measurements")
            with open_executor(cluster, workers) as executor:
                real = _solved(own or solids, solved, solver, seed, work / "solved", executor)
        # Seeded by the step, so that a run gives the same batches wherever it was stopped.
        random = np.random.default_rng([seed, learner.step])
        share = min(SOLVED_REPEATS * len(real) / (TUNING * steps * BATCH), 0.8)
        batch = [real[n] for n in random.integers(len(real) or 1, size=round(share * BATCH))]
        paths = random.random(BATCH - len(batch)) < WIDEBAND_SHARE[solver]
        batch += [examples.draw(random, learner.step, wideband) for wideband in paths.tolist()]
        losses.append(learner.learn(batch, random, steps, half))
        if learner.step % SAVE_STEPS == 0 or learner.step == steps:
            learner.save()
            progress(f"step {learner.step} of {steps}: loss {np.mean(losses[-SAVE_STEPS:]):.3f}")
    card = recipe | {
        "shape_count": len(own),
        "solver": solver,
        "steps": learner.step,
        "solved": solved,
    }
    with new_file(out, overwrite) as scratch:
        export(learner.network, scratch, card | {"without": without})
    return card | {"model": out, "resumed_at": resumed_at, "device": str(learner.device)}


def _solved(
    solids: Sequence[np.ndarray],
    count: int,
    solver: str,
    seed: int,
    folder: Path,
    executor: Executor,
) -> list[Example]:
    """About half of `count` for each solver. Most are on the paper's bench."""
    examples = []
    parts = ((False, 10, 0.45), (False, None, 0.1), (True, 10, 0.2), (True, None, 0.25))
    for part, (wideband, grid, share) in enumerate(parts):
        if solver == ("voxel" if wideband else "wideband"):
            continue
        order = np.random.default_rng([seed, part]).permutation(len(solids))
        chosen = [solids[n] for n in np.resize(order, int(np.ceil(share * count))).tolist()]
        part_seed = len(parts) * seed + part
        examples += solve_shapes(
            chosen, folder, executor, wideband=wideband, seed=part_seed, grid=grid
        )
    return examples


def _own_solids(path: Path, up: Up, without: str | None) -> list[np.ndarray]:
    shapes = gather_shapes(path, up)
    categories = sorted({shape.category for shape in shapes})
    if without is not None and without not in categories:
        raise InputError(f"{path} has no such category. {suggest(without, categories)}")
    kept = [
        shape.solid
        for number, shape in enumerate(shapes, 1)
        if number % HELD_OUT_EVERY and shape.category != without
    ]
    if not kept:
        raise InputError(f"{path} holds nothing but {without}.")
    return kept
