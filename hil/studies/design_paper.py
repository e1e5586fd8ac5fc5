"""The sensing paper's Figure 4, and the same comparison for real objects over a band."""

import itertools
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.files.output import new_file
from hil.files.shapes import Shape, Up
from hil.sim.scenes.room_objects import Body
from hil.studies.completion_procedural import procedural_shapes
from hil.studies.completion_shapes import gather_shapes
from hil.studies.design_intervals import Estimate, estimate, saving
from hil.studies.design_training import OBJECTS, label_settings, train_predictor
from hil.studies.design_trials import METASKETCH, NO_SURFACE, PROPOSED, Setting, run_trials
from hil.studies.executor import Result
from hil.studies.sensing_setting import paper_layout, paper_objects

DESIGNS = ("random", "correlation", "predictor", "graded")
BASELINE = "correlation"
SCHEMES = (PROPOSED, METASKETCH, NO_SURFACE)
BAND_SNRS_DB = (None, -5.0)
SCHEME_PATTERNS = 200
PAPER_GRID = 10


@dataclass(frozen=True)
class Scope:
    objects: int = 36  # for each design on the largest surface; other points have half as many
    settings: int = 60
    seed: int = 0
    grids: tuple[int, ...] = (6, 8, PAPER_GRID, 12)
    sides: tuple[int, ...] = (8, 16, 32)
    counts: tuple[int, ...] = (16, 24, 32, 48, 64, 96, 128)
    band_counts: tuple[int, ...] = (48, 96, 192)

    def scheme(self, name: str) -> list[Setting]:
        design = "graded" if name == PROPOSED else BASELINE if name == METASKETCH else "random"
        return [Setting(design, SCHEME_PATTERNS, self.sides[-1], grid, name) for grid in self.grids]

    def design(self, name: str, side: int | None = None) -> list[Setting]:
        side = side or self.sides[-1]
        counts = self.counts if side == self.sides[-1] else self.counts[1::2]
        return [Setting(name, count, side) for count in counts]

    def band(self, name: str, snr_db: float | None) -> list[Setting]:
        first = Setting(name, 0, self.sides[-1], wideband=True, snr_db=snr_db)
        return [replace(first, patterns=count) for count in self.band_counts]


@dataclass(frozen=True, eq=False)
class Figure:
    scope: Scope
    source: str
    categories: list[str]  # of the objects, in order
    results: dict[Setting, Result]
    training: dict[str, float]

    def marks(self, settings: list[Setting], name: str = "error") -> np.ndarray:
        """(settings, objects)."""
        return np.array([self.results[setting][name] for setting in settings])

    def curve(self, settings: list[Setting], name: str = "error") -> list[Estimate]:
        return [estimate(row) for row in self.marks(settings, name)]

    @cached_property
    def headlines(self) -> dict[str, dict[str, Estimate]]:
        scope, at = self.scope, self.scope.grids.index(PAPER_GRID)
        errors = {name: self.marks(scope.design(name)) for name in DESIGNS}
        baseline, others = errors[BASELINE], [name for name in DESIGNS if name != BASELINE]
        savings = {name: saving(scope.counts, baseline, errors[name]) for name in others}
        for snr_db in BAND_SNRS_DB:
            missed = (
                1 - self.marks(scope.band(n, snr_db), "f_score") for n in (BASELINE, "graded")
            )
            savings[f"graded, {band_name(snr_db)}"] = saving(scope.band_counts, *missed)
        return {
            "error_lower_than": {
                name: estimate(
                    self.marks([scope.scheme(n)[at] for n in (PROPOSED, name)]),
                    lambda means: float(1 - means[0] / max(means[1], 1e-9)),
                )
                for name in SCHEMES[1:]
            },
            "mean_error_less_that_of_correlation": {
                name: estimate((errors[name] - baseline).mean(axis=0)) for name in others
            },
            "patterns_of_correlation_for_each_of": savings,
            "graded_with_half_less_correlation_with": {
                f"{count} patterns": estimate(
                    errors["graded"][scope.counts.index(count // 2)] - row
                )
                for count, row in zip(scope.counts, baseline, strict=True)
                if count / 2 in scope.counts
            },
        }

    @property
    def summary(self) -> dict[str, Any]:
        """Every estimate is its value, then its 95% interval."""
        points = [
            vars(setting)
            | {name: list(estimate(marks)) for name, marks in result.items() if marks.ndim == 1}
            for setting, result in self.results.items()
        ]
        headlines = {
            title: {name: list(value) for name, value in group.items()}
            for title, group in self.headlines.items()
        }
        return headlines | {"predictor": self.training, "points": points}


def band_name(snr_db: float | None) -> str:
    return "wideband" if snr_db is None else f"wideband at {snr_db:g} dB SNR"


def reproduce_figure(
    folder: Path,
    shapes: Path | None,
    train: Path | None,
    executor: Executor,
    scope: Scope,
    up: Up = "z",
    progress: Callable[[str], None] = lambda line: None,
) -> Figure:
    """Keeps each task's result in `folder`, and writes the error predictor there."""
    if find_spec("torch") is None:
        raise InputError("Training the error predictor needs torch: pip install 'ris-hil[train]'.")
    if shapes and train and shapes.resolve() == train.resolve():
        raise InputError(f"{train}: the predictor must learn from other shapes than are scored.")
    scored = _bodies(shapes, scope.objects, up, 2 * scope.seed)
    labelling, work = _bodies(train, OBJECTS, up, 2 * scope.seed + 1), folder / "tasks"
    progress(f"Labelling {scope.settings} settings")
    labels = label_settings(scope.settings, labelling, work, executor, scope.seed)
    predictor, training = train_predictor(*labels, scope.seed)
    with new_file(folder / "predictor.npz", overwrite=True) as scratch:
        predictor.save(scratch)
    half = scored[: -(-len(scored) // 2)]
    bands = itertools.product((BASELINE, "graded"), BAND_SNRS_DB)
    stages = [
        *((f"Design {name}", scope.design(name), scored) for name in DESIGNS),
        *((f"Scheme {name}", scope.scheme(name), half) for name in SCHEMES),
        *(
            (f"Design {name}, {side} elements a side", scope.design(name, side), half)
            for side, name in itertools.product(scope.sides[:-1], DESIGNS)
        ),
        *((f"Design {name}, {band_name(snr)}", scope.band(name, snr), half) for name, snr in bands),
    ]
    results: dict[Setting, Result] = {}
    for index, (title, settings, bodies) in enumerate(stages, 1):
        progress(f"{title} ({index} of {len(stages)})")
        found = run_trials(settings, bodies, work, executor, scope.seed, predictor)
        results |= dict(zip(settings, found, strict=True))
    categories = [body.shape.category for body in scored]
    return Figure(
        scope, shapes.name if shapes else "procedural shapes", categories, results, training
    )


def _bodies(path: Path | None, count: int, up: Up, seed: int) -> list[Body]:
    """Up to `count` shapes, taken at random, each at a random heading."""
    if path is None:
        shapes = [Shape(solid) for solid in procedural_shapes(count + 4, 1_000_000 + seed)]
    else:
        shapes = gather_shapes(path, up)
    order = np.random.default_rng(seed).permutation(len(shapes))
    placed = paper_objects((shapes[n] for n in order), paper_layout().region, seed)
    bodies = [body for body, _ in itertools.islice(placed, count)]
    if not bodies:
        raise InputError(f"{path}: no shape to use; each must occupy 10 voxels or more.")
    return bodies
