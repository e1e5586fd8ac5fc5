"""From a measurement to the whole shape, and its files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.files.output import check_new, new_file
from hil.files.plugins import is_reference
from hil.files.shapes import MESH_SUFFIXES, voxel_faces
from hil.rf.voxels import Region
from hil.sensing import limits
from hil.sensing.inputs import read_with_choices
from hil.sensing.measurement import Measurement
from hil.sensing.result import Sensed
from hil.sensing.solve import VOXEL_MODEL, Solver, find_visible
from hil.sensing.targets import list_targets
from hil.sensing.whole_shape import WholeShape, about_found_axis, whole_shape
from hil.sensing.wideband.thresholding import local_max

FORMAT_VERSION = 1
VAGUE, GOOD, ENOUGH_VIEWS = 0.4, 0.8, 8  # two levels of expected IoU, and views, for the advice
NO_DIFFUSION = "The diffusion model is for one frequency, so one-pass completed this shape."
GHOSTS = (
    "No shape: every echo lies where the model finds no object, as one does that came by way of a "
    "wall. Turn the object, or move it from the walls."
)


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """`arrays` are indexed [x, y, z]. All are zero unless `summary["trusted"]`."""

    region: Region
    summary: dict[str, Any]
    arrays: dict[str, np.ndarray]


def reconstruct(
    measurement: Measurement,
    method: str = "auto",
    model: str | Path = "one-pass",
    solver: Solver | None = None,
) -> Reconstruction:
    """Find what echoed, check it, and infer the rest.

    Args:
        measurement: From `read_measurement`.
        method: A solver's name, or "module:function".
        model: The completion: "one-pass", "diffusion", an ONNX file, or "none".
        solver: A function of the measurement, to use in place of the one that `method` names.
    """
    layout, frequencies_hz = measurement.layout, measurement.frequencies_hz
    sensed = about_found_axis(measurement, find_visible(measurement, method, solver), model)
    shape = whole_shape(measurement, sensed, model)
    if sensed.check.trusted and shape.expected_iou is not None and not shape.visible.any():
        sensed = Sensed.nothing(
            layout.region, sensed.method, replace(sensed.check, trusted=False, message=GHOSTS)
        )
        shape = whole_shape(measurement, sensed, model)
    views, notes = len(measurement.views()), [sensed.check.message]
    if model == "diffusion" and sensed.image is not None:
        model, notes = "one-pass", [*notes, NO_DIFFUSION]
    if sensed.check.trusted and sensed.method not in VOXEL_MODEL:
        notes += [
            doubt(layout, frequencies_hz) or "" for doubt in (limits.aliasing, limits.lacks_depth)
        ]
        notes += [shape.note, _moved_axis(sensed), _advice(shape, views)]
    summary = {
        "trusted": sensed.check.trusted,
        "message": " ".join(filter(None, notes)),
        "explained": sensed.check.explained,
        "expected_iou": shape.expected_iou if sensed.check.trusted else 0.0,
        "method": sensed.method,
        "model": str(model),
        "patterns": len(measurement.response),
        "views": views,
        **({"axis_m": _axis_m(sensed)} if views > 1 else {}),
        "frequencies": len(frequencies_hz),
        "visible_voxels": int(shape.visible.sum()),
        "complete_voxels": int(shape.complete.sum()),
        "targets": list_targets(
            layout.region,
            shape.complete,
            shape.visible,
            local_max(sensed.strength, np.ones(3, int)),
        ),
        **layout.region.describe(),
        **limits.resolution(layout, frequencies_hz),
    }
    arrays = {"visible": shape.visible, "complete": shape.complete}
    arrays |= {"confidence": _confidence(sensed, shape.visible), "probability": shape.probability}
    return Reconstruction(layout.region, summary, arrays | {"strength": sensed.strength})


def _axis_m(sensed: Sensed) -> list[float]:
    return np.add(sensed.region.center_m, sensed.axis_offset_m).round(3).tolist()


def _moved_axis(sensed: Sensed) -> str:
    if not (off_m := np.linalg.norm(sensed.axis_offset_m)):
        return ""
    return (
        f"The views put the turntable's axis at {_axis_m(sensed)}, {off_m:.2f} m from roi_center, "
        "and are fused about that. The shape is rougher than it could be: measure the axis, and "
        "centre the region on it."
    )


def _advice(shape: WholeShape, views: int) -> str:
    if shape.expected_iou is None:
        return ""
    advice = f"Expect an IoU of about {shape.expected_iou:.2f} with the true shape."
    if shape.expected_iou < VAGUE:
        advice += " Rely on the targets' positions, not on their outlines."
    if shape.expected_iou < GOOD and views < ENOUGH_VIEWS:
        advice += f" More views would help: turn the object to {ENOUGH_VIEWS} angles."
    return advice


def _confidence(sensed: Sensed, visible: np.ndarray) -> np.ndarray:
    """An echo that was credited to the next voxel takes its confidence there."""
    nearby = local_max(sensed.confidence, np.ones(3, int))
    moved = np.where(visible, np.maximum(nearby, 0.51), np.minimum(sensed.confidence, 0.5))
    return np.where(visible == sensed.visible, sensed.confidence, moved)


def reconstruct_file(
    path: Path,
    out: Path,
    mesh: Path | None = None,
    *,
    method: str | None = None,
    model: str | Path | None = None,
    cable_delay_s: float | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write the grids to `out`, and the complete shape to `mesh`. Returns the summary.

    For a run, `method` and `model` default to its campaign's, and `cable_delay_s` replaces its own.
    """
    for target, suffixes in ((out, (".npz", ".mat")), (mesh, MESH_SUFFIXES)):
        if target is not None:
            if target.suffix.lower() not in suffixes:
                raise InputError(f"{target}: the name should end in {', '.join(suffixes)}.")
            if target.resolve() == path.resolve():
                raise InputError(f"{target} is the measurement itself. Choose another name.")
            check_new(target, overwrite)
    measurement, chosen = read_with_choices(path, cable_delay_s)
    given = {name: str(value) for name, value in (("method", method), ("model", model)) if value}
    if is_reference(chosen.get("method", "")) and not method:
        raise InputError(
            f"{path} was solved by {chosen['method']}, and reading a run runs no code that it "
            "names. Give that, or auto, as --method."
        )
    chosen = {"method": "auto", "model": "one-pass"} | chosen | given
    shape = reconstruct(measurement, chosen["method"], chosen["model"])
    labels = {key: shape.summary[key] for key in ("trusted", "message", "method")}
    contents: dict[str, Any] = {**shape.arrays, **shape.region.describe(), **labels}
    expected = shape.summary["expected_iou"]
    contents |= {"expected_iou": np.nan if expected is None else expected}
    contents |= {"format_version": FORMAT_VERSION}
    with new_file(out, overwrite) as scratch, scratch.open("wb") as file:
        if out.suffix.lower() == ".mat":
            from scipy.io import savemat

            savemat(file, contents, do_compression=True)
        else:
            np.savez_compressed(file, **contents)
    if mesh is not None and (shape.arrays["complete"].any() or mesh.exists()):
        write_mesh(mesh, shape.region, shape.arrays["complete"], overwrite)
    return shape.summary


def write_mesh(path: Path, region: Region, occupied: np.ndarray, overwrite: bool = False) -> None:
    """The voxels' outer faces, in metres, in the surface's axes."""
    from trimesh import Trimesh

    corners_m = voxel_faces(occupied).reshape(-1, 3) * region.voxel_m + region.low_m
    with new_file(path, overwrite) as scratch:
        Trimesh(corners_m, np.arange(len(corners_m)).reshape(-1, 3)).export(scratch)
