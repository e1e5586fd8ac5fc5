"""From a measurement to the whole shape, and its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hil.completion.complete import complete
from hil.completion.evidence import Evidence
from hil.errors import InputError
from hil.files.output import check_new, new_file
from hil.files.shapes import MESH_SUFFIXES, voxel_faces
from hil.rf.scattering import Layout
from hil.rf.voxels import Region
from hil.sensing import limits
from hil.sensing.inputs import read_choices, read_measurement
from hil.sensing.measurement import Measurement
from hil.sensing.result import Sensed
from hil.sensing.solve import ANY_BAND, find_visible
from hil.sensing.wideband.thresholding import local_max

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """`arrays` are indexed [x, y, z]. All are zero unless `summary["trusted"]`."""

    region: Region
    summary: dict[str, Any]
    arrays: dict[str, np.ndarray]


def reconstruct(
    measurement: Measurement, method: str = "auto", model: str | Path = "one-pass"
) -> Reconstruction:
    """The completion `model` is "one-pass", "diffusion", an ONNX file, or "none"."""
    layout, frequencies_hz = measurement.layout, measurement.frequencies_hz
    sensed = find_visible(measurement, method)
    visible, whole, probability = sensed.visible, sensed.visible, sensed.visible.astype(np.float32)
    if model != "none" and visible.any():
        completed = complete(evidence_of(layout, sensed), model)
        visible, whole, probability = completed.visible, completed.complete, completed.probability
    doubts = (limits.aliasing, limits.lacks_depth) if sensed.method in ANY_BAND else ()
    warnings = [doubt(layout, frequencies_hz) for doubt in doubts]
    summary = {
        "trusted": sensed.check.trusted,
        "message": " ".join(filter(None, [sensed.check.message, *warnings])),
        "explained": sensed.check.explained,
        "method": sensed.method,
        "model": str(model),
        "patterns": len(measurement.response),
        "frequencies": len(frequencies_hz),
        "visible_voxels": int(visible.sum()),
        "complete_voxels": int(whole.sum()),
        **layout.region.describe(),
        **limits.resolution(layout, frequencies_hz),
    }
    arrays = {"visible": visible, "complete": whole, "confidence": _confidence(sensed, visible)}
    arrays |= {"probability": probability, "strength": sensed.strength}
    return Reconstruction(layout.region, summary, arrays)


def _confidence(sensed: Sensed, visible: np.ndarray) -> np.ndarray:
    """An echo that was credited to the next voxel takes its confidence there."""
    nearby = local_max(sensed.confidence, np.ones(3, int))
    moved = np.where(visible, nearby, np.minimum(sensed.confidence, 0.5))
    return np.where(visible == sensed.visible, sensed.confidence, moved)


def evidence_of(layout: Layout, sensed: Sensed) -> Evidence:
    return Evidence.of(layout, sensed.visible, sensed.blocking, sensed.image, sensed.echoing)


def reconstruct_file(
    path: Path,
    out: Path,
    mesh: Path | None = None,
    *,
    method: str | None = None,
    model: str | Path | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write the grids to `out`, and the complete shape to `mesh`. Returns the summary.

    For a run, `method` and `model` default to its campaign's.
    """
    for target, suffixes in ((out, (".npz", ".mat")), (mesh, MESH_SUFFIXES)):
        if target is not None:
            if target.suffix.lower() not in suffixes:
                raise InputError(f"{target}: the name should end in {', '.join(suffixes)}.")
            if target.resolve() == path.resolve():
                raise InputError(f"{target} is the measurement itself. Choose another name.")
            check_new(target, overwrite)
    measurement = read_measurement(path)
    given = {name: str(value) for name, value in (("method", method), ("model", model)) if value}
    shape = reconstruct(measurement, **read_choices(path) | given)
    labels = {key: shape.summary[key] for key in ("trusted", "message", "method")}
    contents: dict[str, Any] = {**shape.arrays, **shape.region.describe(), **labels}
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
