"""Train a completion network: the wideband model, or one for the voxel solver's answers."""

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
from hil.studies.completion.examples import Example, Examples
from hil.studies.completion.procedural import procedural_shapes
from hil.studies.completion.shapes import HELD_OUT_EVERY, gather_shapes
from hil.studies.completion.solved import solve_shapes
from hil.studies.executor import open_executor

PROCEDURAL, PROCEDURAL_SHARE = 1400, 0.1
MAX_BATCH = 4096
SOLVERS = ("wideband", "voxel", "both")
SOLVED, IMAGED = 1000, 8000  # objects that go through the solvers, unless told
# Whether wideband; the grid on the paper's bench, or None for random benches; and the share.
# Most go to the wideband solver, which has no surrogate.
SOLVED_PARTS = ((False, 10, 3), (False, None, 2), (True, 10, 8), (True, 20, 2), (True, None, 5))


def train(
    out: Path,
    shapes: Path | None = None,
    *,
    network: str = "one-pass",
    solver: str | None = None,
    steps: int = 5000,
    batch: int = 32,
    repeats: int = 1,
    solved: int | None = None,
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
    for. By default a one-pass model is for "wideband", and learns from its whole images. Each
    example is learnt `repeats` times, which keeps a GPU busy. `solved` measurements go through the
    real solvers. `without` leaves out a category. `half` trains in bfloat16, which is faster only
    on hardware that has it.
    """
    if network not in KINDS:
        raise InputError(f"Unknown network. {suggest(network, KINDS)}")
    solver = solver or ("wideband" if network == "one-pass" else "voxel")
    if solver not in SOLVERS:
        raise InputError(f"Unknown solver. {suggest(solver, SOLVERS)}")
    imaging = solver == "wideband"
    solved = (IMAGED if imaging else SOLVED) if solved is None else solved
    if imaging and network != "one-pass":
        raise InputError("Diffusion learns from the voxel solver. Give --solver voxel or both.")
    if solver != "voxel" and not solved:
        raise InputError("A model learns wideband images from the solver, so solved cannot be 0.")
    if min(steps, repeats) < 1 or min(solved, seed) < 0:
        raise InputError("steps and repeats must be at least 1, and solved and seed at least 0.")
    if not 2 <= batch <= MAX_BATCH:
        raise InputError(f"batch must be from 2 to {MAX_BATCH}, not {batch}.")
    if without is not None and shapes is None:
        raise InputError("Procedural shapes have no categories to leave out.")
    if out.suffix != ".onnx":
        raise InputError(f"{out}: a model's name ends in .onnx.")
    check_new(out, overwrite)
    try:
        from hil.studies.completion.export import export
        from hil.studies.completion.networks import NETWORKS
        from hil.studies.completion.schedule import Schedule
        from hil.studies.completion.trainer import Trainer
        from hil.studies.imaging import train as images
        from hil.studies.imaging.network import ShapeNetwork
    except ModuleNotFoundError as error:
        raise InputError(f"Training needs {error.name}: pip install 'ris-hil[train]'.") from None

    own = [] if shapes is None else _own_solids(shapes, up, without)
    work = out.with_suffix(".work")
    digest = hashlib.sha256(np.packbits(np.array(own, bool)).tobytes()).hexdigest()[:16]
    recipe = {"network": "image" if imaging else network, "shapes": digest, "seed": seed}
    make = ShapeNetwork if imaging else NETWORKS[network]
    trainer = Trainer(make, seed, work / "checkpoint.pt", recipe)
    resumed_at, device = trainer.step, str(trainer.device)
    progress(f"{len(own)} shapes and procedural ones, on {device}, from step {resumed_at}")
    card = recipe | {"shape_count": len(own), "batch": batch, "solver": solver}
    card |= {"repeats": repeats, "solved": solved, "without": without}
    if imaging:
        progress(f"simulating and imaging {solved} objects")
        with open_executor(cluster, workers) as executor:
            solids = own or list(procedural_shapes(solved))
            seen, held = images.gather(solids, solved, seed, work / "imaged", executor)
        images.teach(trainer, seen, steps, batch, half, progress)
        card["calibration"] = images.calibrate(images.runner(trainer.network), held)
    else:
        made = list(procedural_shapes(PROCEDURAL if own else 4 * PROCEDURAL))
        shares = [(1 - PROCEDURAL_SHARE) / len(own) for _ in own]
        shares += [PROCEDURAL_SHARE / len(made)] * len(made)

        def solve() -> list[Example]:
            progress(f"simulating and solving {solved} measurements")
            with open_executor(cluster, workers) as executor:
                return _solved(own or made, solved, solver, seed, work / "solved", executor)

        examples = Examples(np.array(own + made), np.array(shares))
        schedule = Schedule(network, steps, batch, repeats, half, seed, workers)
        for loss in schedule.teach(trainer, examples, solve if solved else list):
            progress(f"step {trainer.step} of {steps}: loss {loss:.3f}")
    card["steps"] = trainer.step
    with new_file(out, overwrite) as scratch:
        (images.export if imaging else export)(trainer.network, scratch, card)
    return card | {"model": out, "resumed_at": resumed_at, "device": device}


def _solved(
    solids: Sequence[np.ndarray],
    count: int,
    solver: str,
    seed: int,
    folder: Path,
    executor: Executor,
) -> list[Example]:
    parts = [part for part in SOLVED_PARTS if solver == "both" or not part[0]]
    total, examples = sum(share for _, _, share in parts), []
    for part, (wideband, grid, share) in enumerate(parts):
        order = np.random.default_rng([seed, part]).permutation(len(solids))
        chosen = [solids[n] for n in np.resize(order, int(np.ceil(share / total * count))).tolist()]
        part_seed = len(SOLVED_PARTS) * seed + part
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
