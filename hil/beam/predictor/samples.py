"""Boxes with the beams that served them: what a model learns from and predicts for."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.files.tables import TextTable, read_table_blocks

MAX_BEAMS = 16_384
MAX_SAMPLES = 2_000_000
SAMPLES_FILE = "samples.csv"  # in an exported folder
BOX_COLUMNS = ("cx", "cy", "w", "h")
VELOCITY_COLUMNS = ("cx_per_s", "cy_per_s")
_VELOCITY_ROWS = 4  # earlier rows of a track that its velocity is fitted to
_VELOCITY_SPAN_S = 2.0


@dataclass(frozen=True)
class Samples:
    boxes: np.ndarray  # (N, 4) cx, cy, w, h in 0..1; NaN where unknown
    beams: np.ndarray | None = None  # (N,)
    powers: np.ndarray | None = None  # (N, beams), linear; NaN where not measured
    times_s: np.ndarray | None = None
    tracks: np.ndarray | None = None  # (N,) whole numbers; -1 for a row that is on no track
    cameras: np.ndarray | None = None  # (N,); None where there is one
    # The testbed's own sweeps come with these, measured more finely than rows can show.
    velocities: np.ndarray | None = None  # (N, 2) of the box, per second
    places: np.ndarray | None = None  # (N, 2) in the codebook

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Samples":
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if v is not None})

    @property
    def camera_of(self) -> np.ndarray:
        return np.zeros(len(self), int) if self.cameras is None else self.cameras

    @property
    def timed(self) -> bool:
        """Whether velocities are per second."""
        return self.times_s is not None or self.velocities is not None

    def features(self) -> np.ndarray:
        """(N, 6): the box, then its velocity: per second or, without times, per row of a track."""
        velocities = self._velocities() if self.velocities is None else self.velocities
        return np.column_stack([self.boxes, velocities])

    def _velocities(self) -> np.ndarray:
        """From rows that come earlier both in the file and in time: it never looks ahead."""
        velocities = np.full((len(self), 2), np.nan)
        if self.tracks is None:
            return velocities
        order = np.lexsort((self.tracks, self.camera_of))
        keys = np.column_stack([self.tracks, self.camera_of])[order]
        centres, rows = self.boxes[order, :2], np.arange(len(self))
        times = rows if self.times_s is None else self.times_s[order]
        span = _VELOCITY_ROWS if self.times_s is None else _VELOCITY_SPAN_S
        moved, elapsed = np.zeros((len(self), 2)), np.zeros((len(self), 1))
        for lag in range(1, _VELOCITY_ROWS + 1):
            step, shift = times - times[rows - np.minimum(rows, lag)], centres.copy()
            shift[lag:] -= centres[:-lag]
            same = (keys == np.roll(keys, lag, axis=0)).all(axis=1) & (keys[:, 0] >= 0)
            usable = same & (rows >= lag) & (step > 0) & (step <= span) & np.isfinite(shift[:, 0])
            moved[usable] += shift[usable]
            elapsed[usable, 0] += step[usable]
        velocities[order] = moved / np.where(elapsed > 0, elapsed, np.nan)
        return velocities


def read_samples(path: Path, labelled: bool) -> Samples:
    """A beam samples file. Unless `labelled`, its beams and powers are not even read."""
    blocks, count, track_numbers = [], 0, {"": -1}
    for table in read_table_blocks(path, ("cx", "cy")):
        if (count := count + len(table.rows)) > MAX_SAMPLES:
            raise InputError(f"{path}: this is past the limit of {MAX_SAMPLES:,} rows.")
        samples = _unlabelled(table, track_numbers)
        blocks.append(vars(_with_labels(samples, table) if labelled else samples))
    given = [name for name, column in blocks[0].items() if column is not None]
    return Samples(**{name: np.concatenate([block[name] for block in blocks]) for name in given})


def _unlabelled(table: TextTable, track_numbers: dict[str, int]) -> Samples:
    boxes = np.column_stack([_share_of_image(table, name) for name in BOX_COLUMNS])
    boxes[np.isnan(boxes[:, :2]).any(axis=1)] = np.nan
    moving = set(VELOCITY_COLUMNS) <= set(table.names)
    return Samples(
        boxes,
        velocities=table.matrix(VELOCITY_COLUMNS, allow_missing=True) if moving else None,
        times_s=table.numbers("time", allow_missing=True) if "time" in table.names else None,
        tracks=_tracks(table, track_numbers) if "track" in table.names else None,
        cameras=_whole(table, "camera", 16).astype(int) if "camera" in table.names else None,
    )


def _refuse_first(table: TextTable, name: str, wrong: np.ndarray, cause: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise table.error(row, name, f"{table.texts(name)[row]} {cause}")


def _share_of_image(table: TextTable, name: str) -> np.ndarray:
    if name not in table.names:
        return np.full(len(table.rows), np.nan)
    values = table.numbers(name, allow_missing=True)
    # Detectors let a box overhang the image a little.
    cause = "is outside 0..1. Divide pixels by the image's width or height."
    _refuse_first(table, name, (values < -0.25) | (values > 1.25), cause)
    return values


def _whole(table: TextTable, name: str, count: int, allow_missing: bool = False) -> np.ndarray:
    values = table.numbers(name, allow_missing)
    wrong = (values < 0) | (values >= count) | (values % 1 > 0)
    _refuse_first(table, name, wrong, f"is not a whole number from 0 to {count - 1}.")
    return values


def _tracks(table: TextTable, numbers: dict[str, int]) -> np.ndarray:
    """Names that are new are added to `numbers`."""
    names = (re.sub(r"[.,]0+$", "", text.lower()) for text in table.texts("track"))
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], int)


def _powers(table: TextTable) -> np.ndarray | None:
    named = {int(m[1]): m[0] for n in table.names if (m := re.fullmatch(r"power_(\d{1,6})", n))}
    if not named:
        return None
    if absent := set(range(len(named))) - named.keys():
        raise InputError(
            f"{table.path}: column power_{min(absent)} is missing. "
            "Beams count from 0, and each needs a column, even an empty one."
        )
    powers = table.matrix([named[beam] for beam in range(len(named))], allow_missing=True)
    for beam in np.flatnonzero((powers < 0).any(axis=0)).tolist():
        cause = "is negative. Powers are linear: turn dB into 10^(dB/10)."
        _refuse_first(table, named[beam], powers[:, beam] < 0, cause)
    return powers.astype(np.float32)


def _with_labels(samples: Samples, table: TextTable) -> Samples:
    """Rows with no box or no beam teach nothing, and are left out."""
    powers = _powers(table)
    if "beam" in table.names:
        beams = _whole(table, "beam", MAX_BEAMS if powers is None else powers.shape[1], True)
    elif powers is not None:
        beams = np.full(len(samples), np.nan)
    else:
        raise InputError(f"{table.path}: learning needs a column named beam, or power columns.")
    if powers is not None:
        heard = np.nan_to_num(powers)
        beams = np.where(np.isnan(beams) & heard.any(axis=1), heard.argmax(axis=1), beams)
    usable = np.isfinite(beams) & np.isfinite(samples.boxes[:, 0])
    return replace(samples, beams=np.nan_to_num(beams).astype(int), powers=powers)[usable]
