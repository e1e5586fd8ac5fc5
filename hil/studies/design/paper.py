"""The sensing paper's Figure 4, and the same comparison for real objects over a band."""

import itertools
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.files.output import new_file
from hil.files.shapes import Shape, Up
from hil.sim.scenes.room.objects import Body
from hil.studies.completion.procedural import procedural_shapes
from hil.studies.completion.shapes import gather_shapes
from hil.studies.design.intervals import Estimate, estimate, saving
from hil.studies.design.training import OBJECTS, label_settings, train_predictor
from hil.studies.design.trials import METASKETCH, NO_SURFACE, PROPOSED, Setting, run_trials
from hil.studies.executor import Result
from hil.studies.sensing_setting import paper_layout, paper_objects

DESIGNS = ("random", "correlation", "predictor", "graded")
BASELINE = "correlation"
SCHEMES = (PROPOSED, METASKETCH, NO_SURFACE)
BAND_DESIGNS = (BASELINE, "beams")
BAND_SNRS_DB = (None, -5.0)
BAND_MARKS = ("f_score", "error")
SAVING, DIFFERENCE = "correlation's patterns for each one", "mean, less correlation's"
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
    band_counts: tuple[int, ...] = (16, 24, 32, 48, 64, 96)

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

    def compare(
        self, settings: list[Setting], baseline: list[Setting], name: str = "error"
    ) -> dict[str, Estimate]:
        """A design beside correlation minimisation, on the same objects and numbers of patterns."""
        counts = [setting.patterns for setting in settings]
        ours, theirs = self.marks(settings, name), self.marks(baseline, name)
        sign = 1 if name == "error" else -1
        return {
            SAVING: saving(counts, sign * theirs, sign * ours),
            DIFFERENCE: estimate((ours - theirs).mean(axis=0)),
        } | {
            f"with {count} patterns, less correlation's with {2 * count}": estimate(
                row - theirs[counts.index(2 * count)]
            )
            for count, row in zip(counts, ours, strict=True)
            if 2 * count in counts
        }

    def compare_design(self, name: str) -> dict[str, Estimate]:
        return self.compare(self.scope.design(name), self.scope.design(BASELINE))

    def compare_beams(self, snr_db: float | None, mark: str) -> dict[str, Estimate]:
        baseline, beams = (self.scope.band(name, snr_db) for name in BAND_DESIGNS)
        return self.compare(beams, baseline, mark)

    def error_lower_than(self, scheme: str) -> Estimate:
        """The share by which the proposed scheme's is lower, on the paper's grid."""
        at = self.scope.grids.index(PAPER_GRID)
        errors = self.marks([self.scope.scheme(name)[at] for name in (PROPOSED, scheme)])
        return estimate(errors, lambda means: float(1 - means[0] / max(means[1], 1e-9)))

    @property
    def headlines(self) -> dict[str, dict[str, Estimate]]:
        return (
            {"error lower than": {name: self.error_lower_than(name) for name in SCHEMES[1:]}}
            | {f"{name}: error": self.compare_design(name) for name in DESIGNS if name != BASELINE}
            | {
                f"beams, {band_name(snr_db)}: {mark}": self.compare_beams(snr_db, mark)
                for snr_db, mark in itertools.product(BAND_SNRS_DB, BAND_MARKS)
            }
        )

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
    labels = label_settings(scope.settings, scope.sides[-1], labelling, work, executor, scope.seed)
    predictor, training = train_predictor(*labels, scope.seed)
    with new_file(folder / "predictor.npz", overwrite=True) as scratch:
        predictor.save(scratch)
    half = scored[: -(-len(scored) // 2)]
    bands = itertools.product(BAND_DESIGNS, BAND_SNRS_DB)
    stages = [
        *((f"Design {name}", scope.design(name), scored) for name in DESIGNS),
        *((f"Scheme {name}", scope.scheme(name), half) for name in SCHEMES),
        *(
            (f"Design {name}, {side} elements a side", scope.design(name, side), half)
            for side, name in itertools.product(scope.sides[:-1], DESIGNS)
        ),
        *(
            (f"Design {name}, {band_name(snr)}", scope.band(name, snr), scored)
            for name, snr in bands
        ),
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
