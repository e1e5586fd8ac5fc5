"""Examples from the real solvers: simulate each shape's measurement, and keep what they return."""

import base64
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from hil.completion.evidence import Evidence
from hil.files.shapes import Shape
from hil.rf.scattering import Layout
from hil.sensing.solve import find_visible
from hil.sensing.whole_shape import evidence_of
from hil.sim.scenes.room.objects import Body
from hil.studies.completion.examples import Example
from hil.studies.completion.poses import WIDEBAND_SIDES, random_band, random_layout
from hil.studies.completion.shapes import SIDE
from hil.studies.executor import resumable_map
from hil.studies.sensing_setting import (
    MIN_VOXELS,
    WIDEBAND_HZ,
    measure_body,
    measure_voxels,
    paper_layout,
)

GROUP = 8  # shapes in a task, which share a bench and its cached channel
PATTERNS = 200
_EVIDENCE = [field.name for field in fields(Evidence)]


def solve_shapes(
    solids: Sequence[np.ndarray],
    folder: Path,
    executor: Executor,
    *,
    wideband: bool,
    seed: int,
    grid: int | None = 10,
) -> list[Example]:
    """One example for each 32³ solid; one of under 10 voxels has no weight.

    Objects fill the paper's region, with `grid` voxels a side. With no `grid`, the bench, the
    grid, the number of patterns and each object's size and place all vary.
    """
    tasks = [
        {
            "packed": base64.b64encode(
                np.packbits(solids[start : start + GROUP]).tobytes()
            ).decode(),
            "seed": [seed, wideband, start],
            "wideband": wideband,
            "grid": grid,
        }
        for start in range(0, len(solids), GROUP)
    ]
    examples = []
    for found in resumable_map(_solve, tasks, folder, executor):
        for n, (occupied, fine) in enumerate(zip(found["occupied"], found["fine"], strict=True)):
            arrays: dict[str, Any] = {name: found.get(f"{name}_{n}") for name in _EVIDENCE}
            weight = float(occupied.sum() >= MIN_VOXELS)
            examples.append(Example(Evidence(**arrays), occupied, fine, weight))
    return examples


def _solve(packed: str, seed: list[int], wideband: bool, grid: int | None) -> dict[str, np.ndarray]:
    solids = np.unpackbits(np.frombuffer(base64.b64decode(packed), np.uint8)).view(bool)
    layout, random = _layout(seed, wideband, grid), np.random.default_rng([*seed, 1])
    region = layout.region
    patterns = (
        PATTERNS if grid else random.choice([48, 64, 100, 150, 200, 200, 200, 200, 200, 300, 400])
    )
    reflection = 1j ** random.integers(4, size=(patterns, len(layout.elements_m)))
    band_hz = random_band(random) if wideband and not grid else WIDEBAND_HZ
    found: dict[str, np.ndarray] = {}
    truths, fine = [], []
    for n, solid in enumerate(solids.reshape(-1, SIDE, SIDE, SIDE)):
        heading_deg = random.uniform(0, 360)
        body = Body.filling(Shape(solid), region, heading_deg)
        if not grid and random.random() < 0.5:
            body = Body.inside(body.shape, region, heading_deg, random.uniform(0.7, 1), random)
        occupied = body.occupancy(region)
        if wideband:
            measurement, _ = measure_body(layout, body, reflection, random, band_hz)
        else:
            measurement = measure_voxels(layout, occupied, reflection, random)
        evidence = vars(evidence_of(layout, find_visible(measurement)))
        found |= {f"{name}_{n}": value for name, value in evidence.items() if value is not None}
        truths.append(occupied)
        fine.append(body.occupancy(region.with_grid(SIDE)))
    return found | {"occupied": np.array(truths), "fine": np.array(fine)}


def _layout(seed: list[int], wideband: bool, grid: int | None) -> Layout:
    if grid:
        return _paper(grid)
    return random_layout(np.random.default_rng(seed), WIDEBAND_SIDES if wideband else (8, 10, 12))


@lru_cache(maxsize=2)
def _paper(grid: int) -> Layout:
    return paper_layout(grid=grid)
