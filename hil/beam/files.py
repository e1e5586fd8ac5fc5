"""Fit a model from a file, and rank beams into one."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hil.beam.predictor.model import BeamModel, fit_model, is_run_file, load_model
from hil.beam.predictor.onnx_file import OnnxFile, is_onnx
from hil.beam.predictor.samples import BOX_COLUMNS, SAMPLES_FILE, Samples, read_samples
from hil.errors import InputError
from hil.files.onnx_models import require_torch
from hil.files.output import check_new, new_file

PathLike = str | os.PathLike[str]


def fit_file(
    source: PathLike,
    out: PathLike,
    *,
    beams: int | None = None,
    columns: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Learn from a samples file, a run file or an exported folder.

    `columns` is a 2D codebook's beams in a row. An `out` that ends in .onnx gets the set network.
    """
    source, out = Path(source), Path(out)
    check_new(out, overwrite)
    if is_onnx(out):
        require_torch()
    model = _fitted(source, beams, columns)
    summary = model.summary()
    if is_onnx(out):
        from hil.beam.predictor.set_network.predictor import trained_network

        with new_file(out, overwrite) as scratch:
            scratch.write_bytes(trained_network(model.views, model.shape, model.codebook))
        for camera in summary["cameras"].values():
            del camera["error_beams"]  # the regression's
    else:
        model.save(out, overwrite)
    return {"model": str(out), **summary}


def _fitted(source: Path, beams: int | None, columns: int | None) -> BeamModel:
    import scipy.linalg  # noqa: F401  (loaded now, so that its threads can be limited)

    codebook = None
    if source.is_dir() or is_run_file(source):
        if beams or columns:
            raise InputError(f"{source}: this knows its codebook. Leave out --beams, --columns.")
        if not source.is_dir():
            from hil.beam.sweeps import model_from_run

            return model_from_run(source)
        from hil.beam.dataset import read_about

        about = read_about(source)
        beams, columns, codebook = about.elevations * about.azimuths, about.azimuths, about.codebook
    samples = _samples(source, labelled=True)
    try:
        # The matrices are small: on a busy machine, threads make this ten times slower.
        with threadpool_limits(1, "blas"):
            return fit_model(samples, beams, columns, codebook)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _samples(source: Path, labelled: bool) -> Samples:
    return read_samples(source / SAMPLES_FILE if source.is_dir() else source, labelled)


def predict_file(
    model: PathLike, source: PathLike, out: PathLike, *, top: int = 3, overwrite: bool = False
) -> dict[str, Any]:
    """Write the columns beam_1 to beam_<top>, with a row for each row of the samples file."""
    check_new(Path(out), overwrite)
    ranker = OnnxFile(Path(model)) if is_onnx(Path(model)) else load_model(model)
    ranked = ranker.rank(_samples(Path(source), labelled=False), top)
    header = ",".join(f"beam_{rank + 1}" for rank in range(top))
    with new_file(Path(out), overwrite) as scratch, scratch.open("w", encoding="utf-8") as file:
        np.savetxt(file, ranked, "%d", ",", header=header, comments="")
    return {"ranked": str(out), "rows": len(ranked), "top": top}


def write_samples(samples: Samples, out: Path, overwrite: bool = False) -> None:
    columns: dict[str, Any] = dict(zip(BOX_COLUMNS, samples.boxes.T, strict=True))
    columns |= {"time": samples.times_s, "track": samples.tracks, "beam": samples.beams}
    if samples.powers is not None:
        columns |= {f"power_{beam}": powers for beam, powers in enumerate(samples.powers.T)}
    known = {k: v for k, v in columns.items() if v is not None and np.isfinite(v).any()}
    with new_file(out, overwrite) as scratch, scratch.open("w", encoding="utf-8") as file:
        rows = np.column_stack(list(known.values()))
        np.savetxt(file, rows, "%.10g", ",", header=",".join(known), comments="")
