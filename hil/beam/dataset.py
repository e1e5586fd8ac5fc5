"""A calibration's pictures, boxes and powers as a folder, in the manner of DeepSense 6G."""

import csv
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tomli_w
from pydantic import Field

from hil.beam.predictor.samples import BOX_COLUMNS, MAX_BEAMS, SAMPLES_FILE, VELOCITY_COLUMNS
from hil.beam.sweeps import CalibrationSweep, carrier_rows
from hil.campaign.store.runfile import Run, open_run
from hil.errors import InputError
from hil.files.output import copy_folder
from hil.files.settings import Settings, read_toml, validate
from hil.files.tables import read_table_blocks
from hil.files.versions import check_version

VERSION = 1
ABOUT = "dataset.toml"
_COLUMNS = (
    "sweep", "user", "camera", "time", "image", "boxes", "image_time",
    "track", *BOX_COLUMNS, *VELOCITY_COLUMNS, "beam",
)  # fmt: skip


class DatasetAbout(Settings):
    format: int
    codebook: str  # its identity
    elevations: int = Field(ge=1, le=MAX_BEAMS)
    azimuths: int = Field(ge=1, le=MAX_BEAMS)


def read_about(folder: Path) -> DatasetAbout:
    if not (folder / ABOUT).is_file():
        raise InputError(f"{folder} has no {ABOUT}. Give a folder that `hil beam export` wrote.")
    table, place = read_toml(folder / ABOUT)
    if isinstance(table.get("format"), int):
        check_version(folder / ABOUT, table["format"], VERSION)
    return validate(DatasetAbout, table, place)


def export_dataset(
    run_file: str | os.PathLike[str], out: str | os.PathLike[str], overwrite: bool = False
) -> dict[str, Any]:
    """A row for each sweep, user and camera of a calibration, finished or not."""
    out = Path(out)
    if out.is_file():
        raise InputError(f"{out} is a file. Give a folder's name.")
    with open_run(run_file) as run, tempfile.TemporaryDirectory() as scratch:
        if not (sweeps := [CalibrationSweep.from_note(note) for note in run.notes("sweep")]):
            raise InputError(f"{run.path} has no sweeps. Record some with `hil beam calibrate`.")
        folder, codebook = Path(scratch), run.need_result("codebook").summary
        identity, (elevations, azimuths) = codebook["identity"], codebook["shape"]
        about = DatasetAbout(
            format=VERSION, codebook=identity, elevations=elevations, azimuths=azimuths
        )
        (folder / ABOUT).write_text(tomli_w.dumps(about.model_dump()), encoding="utf-8")
        counts = dict.fromkeys(("rows", "with_picture", "with_radios_box"), 0)
        with (folder / SAMPLES_FILE).open("w", encoding="utf-8", newline="") as file:
            powers = [f"power_{beam}" for beam in range(elevations * azimuths)]
            writer = csv.DictWriter(file, [*_COLUMNS, *powers])
            writer.writeheader()
            for row, sweep in _rows(run, sweeps, folder):
                writer.writerow(row | dict(zip(powers, _cells(sweep.powers), strict=True)))
                for name, key in zip(counts, ("sweep", "image", "cx"), strict=True):
                    counts[name] += key in row
        copy_folder(folder, out, overwrite)
    return {"dataset": str(out), "beams": len(powers), **counts}


def _cells(values: np.ndarray) -> list[str]:
    return [f"{value:.7g}" for value in values.tolist()]


def _rows(
    run: Run, sweeps: list[CalibrationSweep], folder: Path
) -> Iterator[tuple[dict[str, Any], CalibrationSweep]]:
    carriers = carrier_rows(sweeps)
    cameras = {n for sweep in sweeps for n in sweep.keys[:, 0].tolist()}
    cameras |= {picture["camera"] for sweep in sweeps for picture in sweep.pictures}
    for index, sweep in enumerate(sweeps):
        pictures = {picture["camera"]: picture for picture in sweep.pictures}
        for camera in sorted(cameras) or [0]:
            row: dict[str, Any] = {"sweep": sweep.number, "user": sweep.user, "camera": camera}
            row["time"] = f"{sweep.time_s - sweeps[0].time_s:.4f}"
            if sweep.place is not None:
                row["beam"] = sweep.powers.argmax()
            if (own := carriers.get((index, camera))) is not None:
                row["track"] = sweep.keys[own, 1]
                row |= zip(BOX_COLUMNS + VELOCITY_COLUMNS, _cells(sweep.features[own]), strict=True)
            if picture := pictures.get(camera):
                # Named by numbers alone: no text of a run file reaches a path.
                row |= _write_picture(run, picture, folder, f"camera{camera:d}-{index:06}")
                row["image_time"] = f"{picture['time_s'] - sweeps[0].time_s:.4f}"
            yield row, sweep


def _write_picture(run: Run, picture: dict[str, Any], folder: Path, stem: str) -> dict[str, str]:
    paths = {"image": f"images/{stem}.jpg", "boxes": f"labels/{stem}.txt"}
    for path in paths.values():
        (folder / path).parent.mkdir(exist_ok=True)
    (folder / paths["image"]).write_bytes(run.file["images"][picture["name"]][:].tobytes())
    np.savetxt(folder / paths["boxes"], np.reshape(picture["boxes"], (-1, 5)), "%d" + " %.5f" * 4)
    return paths


class BeamDataset:
    """An exported folder's rows in which a radio was heard, for `torch.utils.data.DataLoader`.

    Each item has `camera`, `beam`, `powers` (beams,) and the radio's `box` (4,), which is NaN where
    it could not be told. With `pictures`, rows without one are left out, and an item also has
    `image` (3, H, W), RGB in 0..1, and `boxes` (most, 5): class, cx, cy, w, h, padded with zeros.
    """

    def __init__(self, folder: str | os.PathLike[str], pictures: bool = True) -> None:
        self._folder, about = Path(folder), read_about(Path(folder))
        self.shape = about.elevations, about.azimuths
        names = [f"power_{beam}" for beam in range(about.elevations * about.azimuths)]
        self._items: list[dict[str, Any]] = []
        self._images: list[str] = []
        labels = []
        for table in read_table_blocks(self._folder / SAMPLES_FILE, [*_COLUMNS, *names]):
            beams, cameras = table.numbers("beam", True), table.numbers("camera")
            boxes, powers = table.matrix(BOX_COLUMNS, True), table.matrix(names, True)
            for n, paths in enumerate(zip(table.texts("image"), table.texts("boxes"), strict=True)):
                if np.isfinite(beams[n]) and (paths[0] or not pictures):
                    item = {"box": boxes[n].astype("f4"), "powers": powers[n].astype("f4")}
                    self._items.append(item | {"camera": int(cameras[n]), "beam": int(beams[n])})
                    if pictures:
                        self._images.append(paths[0])
                        labels.append((self._folder / paths[1]).read_text("utf-8").split())
        if pictures and not self._items:
            raise InputError(
                f"{self._folder} has no pictures of a radio. Calibrate with --stills, or pass "
                "pictures=False."
            )
        self._boxes = np.zeros((len(labels), max(map(len, labels), default=0)), np.float32)
        for boxes, words in zip(self._boxes, labels, strict=True):
            boxes[: len(words)] = words

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> dict[str, Any]:
        if not self._images:
            return self._items[index]
        path = self._folder / self._images[index]
        if (image := cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)) is None:
            raise InputError(f"{path} is not a readable picture.")
        image = np.ascontiguousarray(image[..., ::-1].transpose(2, 0, 1), np.float32) / 255
        return self._items[index] | {"image": image, "boxes": self._boxes[index].reshape(-1, 5)}
