"""Design patterns, measure objects with them in simulation, and score what comes out.

At one frequency the executor keeps only the solvers' answers. Completion is quick and is done
afterwards, so a new completion model needs no new solving.
"""

import base64
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from hil.completion.complete import complete
from hil.completion.evidence import Evidence
from hil.files.shapes import Shape
from hil.rf.scattering import Layout
from hil.rf.voxels import Region, Triple
from hil.sensing.design import design_patterns
from hil.sensing.design.predictor import ErrorPredictor
from hil.sensing.gamp import metasketch
from hil.sensing.measurement import Measurement
from hil.sensing.passes import reflections
from hil.sensing.voxel.solver import solve_voxels
from hil.sensing.whole_shape import whole_shape
from hil.sensing.wideband.reweighting import EchoModel, reweight
from hil.sensing.wideband.sparse_bayes import SparseBayes
from hil.sim.scenes.room.objects import Body
from hil.studies import sensing_setting as paper
from hil.studies.completion.shapes import SIDE
from hil.studies.executor import Result, resumable_map
from hil.studies.sensing.no_surface import sense_without_surface
from hil.studies.sensing.scores import f_score, iou, shape_error

GROUP = 12  # objects in a task. Each group has patterns of its own, so no lucky draw decides.
GAUGES = 16
PROPOSED, METASKETCH, NO_SURFACE = "proposed", "MetaSketch", "GAMP-Vision"
Packed = list[tuple[str, float]]  # each object's solid, as text, and its heading


@dataclass(frozen=True)
class Setting:
    """The paper's bench, with `side` elements a side."""

    design: str
    patterns: int
    side: int = 32
    grid: int = 10
    scheme: str = PROPOSED
    wideband: bool = False  # with few patterns only
    snr_db: float | None = None  # wideband, under random patterns; by default, the paper's noise
    center_m: Triple = (0.0, 0.0, 2.5)
    size_m: float = 3.0

    @property
    def layout(self) -> Layout:
        return _layout(self.side, self.grid, tuple(self.center_m), self.size_m)

    @property
    def frequencies_hz(self) -> np.ndarray:
        return paper.WIDEBAND_HZ if self.wideband else np.array([paper.PAPER_HZ])


@lru_cache(maxsize=2)
def _layout(side: int, grid: int, center_m: Triple, size_m: float) -> Layout:
    region = Region(center_m, (size_m,) * 3, (grid,) * 3)
    return replace(paper.paper_layout(side), region=region)


def run_trials(
    settings: Sequence[Setting],
    bodies: Sequence[Body],
    folder: Path,
    executor: Executor,
    seed: int,
    predictor: ErrorPredictor | None = None,
) -> list[Result]:
    """For each setting, `finish` of the same objects. Each body fills the region."""
    starts = range(0, len(bodies), GROUP)
    weights = predictor and _text(predictor.flat())
    tasks = [
        {
            "setting": asdict(setting),
            "objects": pack_objects(bodies[start : start + GROUP]),
            "seed": [seed, start],
            "predictor": weights if setting.design == "predictor" else None,
        }
        for setting in settings
        for start in starts
    ]
    found = iter(resumable_map(_trial, tasks, folder, executor))
    return [finish(setting, [next(found) for _ in starts]) for setting in settings]


def pack_objects(bodies: Sequence[Body]) -> Packed:
    return [(_text(np.packbits(body.shape.solid)), body.heading_deg) for body in bodies]


def _text(values: np.ndarray) -> str:
    return base64.b64encode(values.tobytes()).decode()


def _trial(
    setting: dict[str, Any], objects: Packed, seed: list[int], predictor: str | None
) -> Result:
    chosen = Setting(**setting)
    method: str | ErrorPredictor = chosen.design
    if predictor is not None:
        method = ErrorPredictor.from_flat(np.frombuffer(base64.b64decode(predictor), np.float32))
    model, rng = paper.paper_surface(chosen.side), np.random.default_rng([*seed, 1])
    frequencies_hz = chosen.frequencies_hz
    patterns = design_patterns(model, chosen.layout, frequencies_hz, chosen.patterns, method, rng)
    return sense_objects(chosen, reflections(model, patterns, frequencies_hz), objects, seed)


def sense_objects(
    setting: Setting, reflection: np.ndarray, objects: Packed, seed: list[int]
) -> Result:
    """Grids stacked by object. As in the paper, every pattern is fitted, and none is checked."""
    layout, rows, model = setting.layout, [], None
    solver = SparseBayes(layout, setting.frequencies_hz, reflection) if setting.wideband else None
    for index, (packed, heading_deg) in enumerate(objects):
        solid = np.unpackbits(np.frombuffer(base64.b64decode(packed), np.uint8)).view(bool)
        rng = np.random.default_rng([*seed, 2, index])
        body = Body.filling(Shape(solid.reshape((SIDE,) * 3)), layout.region, heading_deg)
        occupied = body.occupancy(layout.region)
        if solver is None:
            row = _sense_voxels(setting, occupied, reflection, rng)
            row["visible_iou"] = iou(row["visible"], layout.shadows.visible(occupied))
        else:
            response, surface_m = _measure_band(setting, body, reflection, rng)
            sensed = solver.image(response, check=False)
            view = Measurement(layout, setting.frequencies_hz, reflection, response)
            model = model or EchoModel(view)
            sensed = replace(sensed, views={0.0: (reweight(model, [response])[0], sensed)})
            row = {
                "visible": sensed.visible,
                "answer": whole_shape(view, sensed, "one-pass").complete,
            }
            row["f_score"] = f_score(layout.region, sensed.visible, surface_m)
        rows.append(row | {"occupied": occupied})
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _measure_band(
    setting: Setting, body: Body, reflection: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The responses, and the visible points of the surface."""
    # Some random patterns go first, to set a noise level that does not depend on the design.
    gauges = 1j ** rng.integers(4, size=(GAUGES, reflection.shape[1]))
    both, surface_m = paper.measure_body(setting.layout, body, np.vstack([gauges, reflection]), rng)
    gauged, response = np.split(both.response, [GAUGES])
    if setting.snr_db is not None:
        power = np.mean(abs(gauged) ** 2) / 10 ** (setting.snr_db / 10)
        noise = rng.standard_normal((len(response), 2 * response.shape[1])).view(complex)
        response = response + np.sqrt(power / 2) * noise
    return response, surface_m


def _sense_voxels(
    setting: Setting, occupied: np.ndarray, reflection: np.ndarray, rng: np.random.Generator
) -> dict[str, Any]:
    layout, none = setting.layout, np.zeros_like(occupied)
    if setting.scheme == NO_SURFACE:
        visible = sense_without_surface(layout, occupied, setting.patterns, rng)
        return {"visible": visible, "blocking": none}
    measurement = paper.measure_voxels(layout, occupied, reflection, rng)
    sensed = (
        metasketch(measurement)
        if setting.scheme == METASKETCH
        else solve_voxels(measurement, check=False)
    )
    blocking = none if sensed.blocking is None else sensed.blocking
    return {"visible": sensed.visible, "blocking": blocking}


def finish(setting: Setting, parts: Sequence[Result]) -> Result:
    """Joins the groups. Adds each object's `answer` and `error`."""
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    answers = joined.get("answer", joined["visible"])
    if setting.scheme != METASKETCH and not setting.wideband:
        seen = zip(joined["visible"], joined["blocking"], strict=True)
        answers = np.array([complete(Evidence.of(setting.layout, *each)).complete for each in seen])
    truths = joined["occupied"]
    errors = [shape_error(a, t) if t.any() else 1.0 for a, t in zip(answers, truths, strict=True)]
    return joined | {"answer": answers, "error": np.array(errors)}
