"""Score the product on smooth objects, from their echoes to the whole shape."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hil.rf.propagation import LIGHT_M_S
from hil.sensing.measurement import Measurement
from hil.sensing.reconstruct import Reconstruction, reconstruct
from hil.sim.scenes.room.optics import Material, Optics, speckle
from hil.sim.scenes.room.scene import walls_around
from hil.sim.scenes.room.solid import Solid
from hil.studies.executor import resumable_map
from hil.studies.imaging import benches, examples
from hil.studies.sensing.scores import iou, shape_error, surface_shares

ROUNDING = 0.7  # of a 32³ shape's voxel
SIZES = 0.75, 1.0  # of the largest that stays in the region as it turns
SNR_DB = 30.0
BANDS = (0.1, 0.3, 0.5, 0.7, 0.9)  # of probability, in judging its calibration


def score_shapes(
    solids: Sequence[np.ndarray], folder: Path, executor: Executor, seed: int, **case: Any
) -> dict[str, np.ndarray]:
    """The `marks` of each 32³ solid. `case` holds the other arguments of `score_shape`."""
    tasks = [
        {"packed": examples.pack([s]), "seed": [seed, n], **case} for n, s in enumerate(solids)
    ]
    found = resumable_map(score_shape, tasks, folder, executor)
    return {name: np.array([each[name] for each in found], float) for name in found[0]}


def score_shape(
    packed: str, seed: list[int], model: str = "one-pass", digest: str = "", **case: Any
) -> dict[str, Any]:
    """`case` is as for `measure_shape`. `digest` tells models apart."""
    measurement, truth, skin_m = measure_shape(examples.unpack(packed)[0], seed, **case)
    return marks(reconstruct(measurement, model=model), truth, skin_m)


def measure_shape(
    voxels: np.ndarray,
    seed: list[int],
    grid: int | None = 20,
    views: int = 1,
    roughness: float = 0.0,
    walls: bool = False,
) -> tuple[Measurement, np.ndarray, np.ndarray]:
    """On the paper's bench, or with no `grid` a random one. Also the truth, and the seen skin."""
    random = np.random.default_rng(seed)
    layout, frequencies_hz, reflection = benches.draw_bench("paper" if grid else "other", random)
    layout = replace(layout, region=layout.region.with_grid(grid or 20))
    solid = on_turntable(voxels, layout.region, frequencies_hz, random)
    optics = Optics(
        layout.elements_m, layout.rx_m, frequencies_hz, walls_around(layout) if walls else []
    )
    material, rough = Material(roughness, even=roughness == 1), speckle(solid, random)
    angles_deg, responses, skins_m = np.arange(views) * 360 / views, [], []
    for angle_deg in angles_deg:
        turned = solid.turned(angle_deg, layout.region.center_m)
        field, skin_m = optics.echo(turned, material, rough)
        field = (field + optics.room(turned) - optics.room()) * layout.feed(frequencies_hz)
        responses.append(examples.received(field, reflection, SNR_DB, random))
        skins_m.append(skin_m)
    every = np.tile(reflection, (views, 1)), np.concatenate(responses)
    measurement = Measurement(layout, frequencies_hz, *every, angles_deg.repeat(len(reflection)))
    skin_m = skins_m[0] if views == 1 else solid.facets.points_m
    return measurement, solid.fill(layout.region) >= 0.25, skin_m


def on_turntable(
    solid: np.ndarray, region: Any, frequencies_hz: np.ndarray, random: np.random.Generator
) -> Solid:
    """At a random size, heading and place."""
    cells = (np.argwhere(solid) + 0.5) / len(solid) - 0.5
    box = 2 * np.array([np.hypot(*cells.T[::2]).max(), abs(cells[:, 1]).max()]) + 1 / len(solid)
    room_m = np.array([min(region.size_m[::2]), region.size_m[1]])
    size_m = random.uniform(*SIZES) * (room_m / box).min()
    shift_m = (room_m - size_m * box)[[0, 1, 0]] * random.uniform(-0.5, 0.5, 3) * [0.7, 1, 0.7]
    smooth = Solid.smoothed(solid, size_m, ROUNDING, LIGHT_M_S / frequencies_hz.mean())
    return smooth.placed(region.center_m + shift_m, random.uniform(0, 360))


def marks(shape: Reconstruction, truth: np.ndarray, skin_m: np.ndarray) -> dict[str, Any]:
    """A refusal is an empty answer, and scores an IoU of 0."""
    visible, whole = shape.arrays["visible"], shape.arrays["complete"]
    precision, recall = surface_shares(shape.region, visible, skin_m, max(shape.region.size_m) / 10)
    expected = shape.summary["expected_iou"]
    probability = shape.arrays["probability"].ravel()
    band = np.digitize(probability, BANDS)
    return {
        "bands": [np.bincount(band, w, len(BANDS) + 1) for w in (None, probability, truth.ravel())],
        "iou": iou(whole, truth),
        "expected_iou": np.nan if expected is None else expected,
        "trusted": shape.summary["trusted"],
        "precision": precision,
        "f_score": 2 * precision * recall / max(precision + recall, 1e-12),
        "error": shape_error(whole, truth) if truth.any() else np.nan,
        "visible_error": shape_error(visible, truth) if truth.any() else np.nan,
    }


def summarise(found: Mapping[str, np.ndarray]) -> dict[str, Any]:
    trusted, overlap = found["trusted"] > 0, found["iou"]
    error, visible_error = (float(np.nanmean(found[name])) for name in ("error", "visible_error"))
    voxels, stated, occupied = found["bands"].sum(axis=0)
    return {
        "objects": len(overlap),
        "iou": float(overlap.mean()),
        "iou_95_margin": float(1.96 * overlap.std() / np.sqrt(len(overlap))),
        "expected_iou_off_by": float(np.mean(abs(found["expected_iou"] - overlap))),
        "probability_stated": (stated / np.maximum(voxels, 1)).round(3).tolist(),
        "probability_true": (occupied / np.maximum(voxels, 1)).round(3).tolist(),
        "refused": float(np.mean(~trusted)),
        "precise_of_trusted": float(
            np.sum(found["precision"][trusted] >= 0.8) / max(trusted.sum(), 1)
        ),
        "f_score": float(found["f_score"].mean()),
        "visible_error": visible_error,
        "error": error,
        "lower_by": 1 - error / max(visible_error, 1e-9),
    }
