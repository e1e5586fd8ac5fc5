"""The beam model: a view for each camera, tied to one codebook."""

import io
import math
import os
import sys
import zipfile
import zlib
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from hil.beam.codebook import beam_places
from hil.beam.predictor.camera_regression import CameraRegression
from hil.beam.predictor.codebook_grid import guess_shape, peak_places
from hil.beam.predictor.nearest_neighbours import NeighbourVote
from hil.beam.predictor.samples import MAX_BEAMS, Samples
from hil.beam.predictor.view import MIN_SAMPLES, CameraModel, fit_view
from hil.errors import InputError
from hil.files.jsontext import from_json, to_json
from hil.files.output import new_file
from hil.files.text import check_readable
from hil.files.versions import check_version

FORMAT, VERSION = "ris-hil beam model", 1
MAX_MODEL_BYTES = 1_000_000_000
MAX_USED = 30_000  # samples of one camera; more would cost time and add nothing
_KEPT_POWERS = 500_000
_BLOCK_CHANCES = 1_000_000


@dataclass(frozen=True)
class BeamModel:
    count: int  # of beams
    shape: tuple[int, int]  # rows and columns of the codebook
    views: dict[int, CameraModel]  # by camera
    sweep_places: np.ndarray  # (S, 2) and
    sweep_powers: np.ndarray  # (S, beams) of some whole sweeps, which show the beams' shapes
    timed: bool = True  # whether velocities are per second, or per row
    codebook: str | None = None  # its identity, where the testbed measured the sweeps
    sweep_boxes: np.ndarray | None = None  # (S, 7): each sweep's camera and features, if known

    @classmethod
    def blank(cls, shape: tuple[int, int], codebook: str) -> "BeamModel":
        count = math.prod(shape)
        return cls(count, shape, {}, np.zeros((0, 2)), np.zeros((0, count)), True, codebook)

    def for_loop(self, shape: tuple[int, int]) -> "BeamModel":
        """Fitted again if its samples gave no times, or showed another shape of codebook."""
        if (self.shape, self.count, self.timed) == (shape, math.prod(shape), True):
            return self
        views = self.views.values()
        features = np.concatenate([view.features for view in views])
        samples = Samples(
            features[:, :4],
            np.concatenate([view.votes.beams[:, 0] for view in views]),
            cameras=np.repeat(list(self.views), [len(view.features) for view in views]),
            velocities=features[:, 4:] * self.timed,
        )
        refitted = fit_model(samples, math.prod(shape), shape[1], self.codebook)
        powers = self.sweep_powers
        places = peak_places(powers.argmax(axis=1), powers, shape)
        return replace(refitted, sweep_places=places, sweep_powers=powers, sweep_boxes=None)

    def rank(self, samples: Samples, top: int) -> np.ndarray:
        """(N, top) beams, best first. A row without a box gets those that win most often."""
        if not 1 <= top <= self.count:
            raise InputError(
                f"The model knows {self.count} beams, so it cannot rank {top}. If the codebook has "
                "more than the samples showed, fit again with --beams."
            )
        features = samples.features()
        if self.timed != samples.timed:
            features[:, 4:] = np.nan
        cameras = samples.camera_of
        if samples.cameras is None:
            cameras = cameras + min(self.views)
        ranked = np.empty((len(samples), top), int)
        for camera in np.unique(cameras).tolist():
            if camera not in self.views:
                raise InputError(f"The model has no samples from camera {camera}.")
            view, boxed = self.views[camera], np.isfinite(features[:, 0])
            wins = np.bincount(view.votes.beams[:, 0], minlength=self.count)
            ranked[(cameras == camera) & ~boxed] = best_beams(wins[None], top)
            rows = np.flatnonzero((cameras == camera) & boxed)
            step = max(1, _BLOCK_CHANCES // max(self.count, 500))
            for start in range(0, len(rows), step):
                block = rows[start : start + step]
                ranked[block] = best_beams(view.chances(features[block]), top)
        return ranked

    def summary(self) -> dict[str, Any]:
        cameras = {
            f"camera {camera}": {
                "samples": len(view.features),
                "error_beams": round(float(view.mapping.scatter[0]), 2),
            }
            for camera, view in self.views.items()
        }
        return {"beams": self.count, "codebook_shape": self.shape, "cameras": cameras}

    def arrays(self) -> dict[str, np.ndarray]:
        about = {name: getattr(self, name) for name in ("count", "shape", "timed", "codebook")}
        about |= {"format": FORMAT, "version": VERSION, "cameras": list(self.views)}
        arrays = {
            "about": np.frombuffer(to_json(about), np.uint8),
            "sweep_places": self.sweep_places,
            "sweep_powers": self.sweep_powers,
        }
        if self.sweep_boxes is not None:
            arrays["sweep_boxes"] = self.sweep_boxes
        for camera, view in self.views.items():
            arrays[f"{camera}.features"] = view.features
            for name, part in (("mapping", view.mapping), ("votes", view.votes)):
                for field in fields(part):
                    arrays[f"{camera}.{name}.{field.name}"] = np.array(getattr(part, field.name))
        return arrays

    def to_bytes(self) -> bytes:
        """As a model file holds it."""
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **self.arrays())
        return file.getvalue()

    def save(self, path: Path, overwrite: bool = False) -> None:
        with new_file(path, overwrite) as scratch:
            scratch.write_bytes(self.to_bytes())


def best_beams(scores: np.ndarray, top: int) -> np.ndarray:
    some = np.argpartition(-scores, top - 1, axis=1)[:, :top]
    order = np.argsort(-np.take_along_axis(scores, some, axis=1), axis=1, kind="stable")
    return np.take_along_axis(some, order, axis=1)


def fit_model(
    samples: Samples,
    count: int | None = None,
    columns: int | None = None,
    codebook: str | None = None,
) -> BeamModel:
    """From labelled samples. The codebook's size and row length are worked out unless given."""
    assert samples.beams is not None
    cameras = np.flatnonzero(np.bincount(samples.camera_of) >= MIN_SAMPLES).tolist()
    if not cameras:
        raise InputError(f"a camera needs {MIN_SAMPLES} samples with a box and a beam; 20 do well.")
    seen = int(samples.beams.max()) + 1 if samples.powers is None else samples.powers.shape[1]
    count = count or seen
    if not seen <= count <= MAX_BEAMS:
        raise InputError(f"the codebook must have {seen} to {MAX_BEAMS} beams, not {count}.")
    timed = samples.timed
    samples = _chosen(samples, cameras)
    features, beams, powers = samples.features(), np.asarray(samples.beams), samples.powers
    if columns:
        shape = math.ceil(count / columns), min(columns, count)
    else:
        fullest = samples.camera_of == np.bincount(samples.camera_of).argmax()
        shape = guess_shape(features[fullest], beams[fullest], count)
    places = peak_places(beams, powers, shape) if samples.places is None else samples.places
    grid, views = beam_places(shape)[:count], {}
    for camera in cameras:
        own = samples[rows := samples.camera_of == camera]
        views[camera] = fit_view(
            features[rows], places[rows], beams[rows], own.powers, own.tracks, grid
        )
    kept = np.zeros(0, int)
    if powers is not None and seen == count:
        whole = np.flatnonzero(np.isfinite(powers).all(axis=1) & powers.any(axis=1))
        kept = whole[:: len(whole) * count // _KEPT_POWERS + 1]
    sweeps = np.zeros((0, count)) if powers is None else powers[kept]
    boxes = np.column_stack([samples.camera_of, features])[kept]
    return BeamModel(count, shape, views, places[kept], sweeps, timed, codebook, boxes)


def _chosen(samples: Samples, cameras: list[int]) -> Samples:
    """Up to MAX_USED of each camera, in order of time, with velocities from all of them."""
    order = np.arange(len(samples))
    if samples.times_s is not None:
        order = np.argsort(samples.times_s, kind="stable")
    ordered, chosen = replace(samples, powers=None)[order], []
    for camera in cameras:
        rows = np.flatnonzero(ordered.camera_of == camera)
        chosen.append(np.random.default_rng(0).permutation(rows)[:MAX_USED])
    rows = np.sort(np.concatenate(chosen))
    return replace(samples[order[rows]], velocities=ordered.features()[rows, 4:])


def model_from_arrays(arrays: Any) -> BeamModel:
    about = from_json(arrays["about"].tobytes())
    if about["format"] != FORMAT:
        raise ValueError(about["format"])
    check_version("The beam model", about["version"], VERSION)

    def part(kind: type, prefix: str) -> Any:
        return kind(*(arrays[f"{prefix}.{field.name}"][()] for field in fields(kind)))

    views = {
        n: CameraModel(
            arrays[f"{n}.features"],
            part(CameraRegression, f"{n}.mapping"),
            part(NeighbourVote, f"{n}.votes"),
        )
        for n in about["cameras"]
    }
    sweeps = arrays["sweep_places"], arrays["sweep_powers"]
    rows, columns = about["shape"]
    boxes = arrays.get("sweep_boxes")
    return BeamModel(
        about["count"], (rows, columns), views, *sweeps, about["timed"], about["codebook"], boxes
    )


def is_run_file(path: Path) -> bool:
    check_readable(path, sys.maxsize)
    with path.open("rb") as file:
        return file.read(4) == b"\x89HDF"


def load_model(path: str | os.PathLike[str]) -> BeamModel:
    """From a model file, or the model that a beam or beam_calibrate run ended with."""
    path = Path(path)
    if is_run_file(path):
        from hil.campaign.store.runfile import open_run

        with open_run(path) as run:
            return model_from_arrays(run.need_result("model").arrays)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_MODEL_BYTES:
                raise InputError(f"{path}: past the limit of {MAX_MODEL_BYTES / 1e6:g} MB.")
        with np.load(path) as arrays:
            return model_from_arrays(arrays)
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, EOFError):
        raise InputError(
            f"{path}: this is not a beam model, or it is damaged. Make one with `hil beam fit`."
        ) from None
