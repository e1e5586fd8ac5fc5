"""Calibration sweeps as the run file holds them, and the samples that they yield."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hil.beam.predictor.association import carriers
from hil.beam.predictor.model import BeamModel, fit_model, model_from_arrays
from hil.beam.predictor.samples import Samples
from hil.beam.tracking.ground_plane import carriers_on_ground
from hil.campaign.store.runfile import open_run
from hil.errors import InputError


@dataclass(frozen=True)
class CalibrationSweep:
    """One user's part of a sweep."""

    number: int
    user: int
    time_s: float  # when the sweep passed its peak
    duration_s: float
    powers: np.ndarray  # (beams,)
    place: np.ndarray | None  # None where no peak stood out
    keys: np.ndarray  # (T, 2) camera and track of every object in view
    features: np.ndarray  # (T, 6) at `time_s`
    # With stills, each camera's: its `camera`, the image's `name` and `time_s`, and its `boxes`.
    pictures: list[dict[str, Any]] = field(default_factory=list)

    def to_note(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def from_note(cls, note: dict[str, Any]) -> "CalibrationSweep":
        arrays: dict[str, Any] = {
            "powers": np.array(note["powers"]),
            "place": note["place"] and np.array(note["place"]),
            "keys": np.array(note["keys"], int).reshape(-1, 2),
            "features": np.array(note["features"], float).reshape(-1, 6),
        }
        return cls(**note | arrays)


def carrier_rows(sweeps: list[CalibrationSweep]) -> dict[tuple[int, int], int]:
    """By a sweep's index and a camera, the row of the box that carried the radio, where known."""
    indices = [n for n, sweep in enumerate(sweeps) if sweep.place is not None]
    heard = [sweeps[n] for n in indices]
    places, found = np.array([sweep.place for sweep in heard]), {}
    for camera in sorted({n for sweep in heard for n in sweep.keys[:, 0].tolist()}):
        rows = [np.flatnonzero(sweep.keys[:, 0] == camera) for sweep in heard]
        boxes = [sweep.features[row] for sweep, row in zip(heard, rows, strict=True)]
        if (chosen := carriers(places, boxes)).max() < 0:  # as for a camera far from the surface
            tracks = [sweep.keys[row, 1] for sweep, row in zip(heard, rows, strict=True)]
            users = np.array([sweep.user for sweep in heard])
            chosen = carriers_on_ground(places[:, 0], users, boxes, tracks)
        for n in np.flatnonzero(chosen >= 0):
            found[indices[n], camera] = int(rows[n][chosen[n]])
    return found


def samples_of(sweeps: list[CalibrationSweep]) -> Samples | None:
    """A sample for each sweep and camera in which the box that carried the radio can be told."""
    pairs = [(sweeps[index], row) for (index, _), row in carrier_rows(sweeps).items()]
    if not pairs:
        return None
    keys = np.array([sweep.keys[row] for sweep, row in pairs])
    features = np.array([sweep.features[row] for sweep, row in pairs])
    powers = np.array([sweep.powers for sweep, _ in pairs])
    return Samples(
        features[:, :4],
        powers.argmax(axis=1),
        powers,
        tracks=keys[:, 1],
        cameras=keys[:, 0],
        velocities=features[:, 4:],
        places=np.array([sweep.place for sweep, _ in pairs]),
    )


def model_from_sweeps(
    sweeps: list[CalibrationSweep], samples: Samples | None, shape: tuple[int, int], identity: str
) -> BeamModel:
    if samples is None:
        heard = sum(sweep.place is not None for sweep in sweeps)
        raise InputError(
            f"a radio was heard in {heard} of {len(sweeps)} sweeps, and no box moved with it. "
            "Carry the radio across the view, and check that the detector sees what carries it. "
            "`hil resume` takes more sweeps."
        )
    return fit_model(samples, shape[0] * shape[1], shape[1], identity)


def model_from_run(path: str | os.PathLike[str]) -> BeamModel:
    """Learned from a calibration's sweeps, finished or not; or as a beam run left it."""
    with open_run(path) as run:
        sweeps = [CalibrationSweep.from_note(note) for note in run.notes("sweep")]
        if not sweeps:
            return model_from_arrays(run.need_result("model").arrays)
        codebook = run.need_result("codebook").summary
    rows, columns = codebook["shape"]
    try:
        return model_from_sweeps(sweeps, samples_of(sweeps), (rows, columns), codebook["identity"])
    except InputError as error:
        raise InputError(f"{Path(path)}: {error}") from None
