"""The DeepSense 6G roadside recordings as beam samples.

Measurements: Alkhateeb et al., arXiv:2211.09769. Boxes: Imran, Charan and Alkhateeb,
arXiv:2302.06736 and 2402.14766. Powers: Morais and Alkhateeb, arXiv:2205.09054.
"""

import json
import re
from pathlib import Path

import numpy as np

from hil.beam.predictor.samples import Samples
from hil.errors import InputError
from hil.files.tables import read_table

_SPLITS = ("train", "val", "test")
_PASS_GAP_S = 2.0


def _rows(folder: Path, name: str, columns: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Those columns of the three files, and then the split that each row is from."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Give the folder that holds vision-beam/.")
    rows = []
    for split in _SPLITS:
        table = read_table(folder / name.format(split), columns)
        rows += [(*row, split) for row in zip(*map(table.texts, columns), strict=True)]
    return rows


def _seconds(text: str) -> float:
    hours, minutes, seconds = re.findall(r"(\d+)-(\d+)-(\d+(?:\.\d+)?)", text)[0]
    return 3600 * int(hours) + 60 * int(minutes) + float(seconds)


def scenario5(data: Path) -> tuple[Samples, Samples]:
    """Training and test passes, in time order. A frame in which no car was detected has no box."""
    folder = data / "vision-beam" / "scenario5"
    boxed = _rows(folder, "scenario5_{}_bbox_single_sample.csv", ("unti1_rgb", "unit1_centers"))
    boxes = {image: json.loads(box) for image, box, _ in boxed}
    columns = ("index", "unit1_rgb", "unit1_beam_index", "seq_index", "time_stamp[utc]")
    frames = sorted(_rows(folder, "scenario5_{}.csv", columns), key=lambda row: int(row[0]))
    _, images, labels, passes, stamps, _ = zip(*frames, strict=True)
    samples = Samples(
        np.array([boxes.get(image, [np.nan] * 4) for image in images]),
        beams=np.array(labels, int) - 1,
        # The power columns run the other way from the labels.
        powers=np.load(folder / "scenario5_unit1_pwr_60ghz_1-2300.npy")[:, ::-1],
        times_s=np.array([_seconds(s) + int(re.findall(r"\d+", s)[3]) / 1000 for s in stamps]),
        tracks=np.array(passes, int),
    )
    tested = np.array(passes, int) % 4 == 0
    return samples[~tested], samples[tested]


def scenario41(data: Path) -> tuple[Samples, Samples]:
    """The remote camera of unit 3: the source's training and test blocks, in time order."""
    folder = data / "vision-beam" / "scenario41-unit3"
    rows = _rows(folder, "bbox_unit3_beam_pred_{}.csv", ("img_path", "bbox", "beam_index"))
    images, centres, labels, splits = zip(*sorted(rows), strict=True)
    times_s = np.array([_seconds(image) for image in images])
    samples = Samples(
        np.array([[*json.loads(centre), np.nan, np.nan] for centre in centres]),
        beams=np.array(labels, int),
        times_s=times_s,
        tracks=np.cumsum(np.diff(times_s, prepend=0) > _PASS_GAP_S),
    )
    return samples[np.array(splits) == "train"], samples[np.array(splits) == "test"]


def boxed(samples: Samples) -> Samples:
    return samples[np.isfinite(samples.boxes[:, 0])]
