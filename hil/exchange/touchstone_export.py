"""Export to Touchstone: a folder with a file for each point, and a list of their patterns."""

import csv
import os
import tempfile
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.exchange.csv_file import cell
from hil.exchange.points import Points
from hil.files.output import check_new

MAX_FILES = 100_000
_LIST_NAME = "patterns.csv"
_TWO_PORT_ORDER = ("S11", "S21", "S12", "S22")


def write_folder(points: Points, out: Path, overwrite: bool) -> Path:
    """The folder is named after `out`. No file appears in it until all are written."""
    if len(points) > MAX_FILES or (np.diff(points.arrays["frequencies"]) <= 0).any():
        raise InputError(
            f"{points.run.path}: Touchstone takes at most {MAX_FILES:,} points, each a trace "
            "against rising frequency. Export to .npz or SigMF."
        )
    digits, folder = max(4, len(str(len(points)))), out.with_suffix("")
    names = [f"{out.stem}_{index:0{digits}}{out.suffix}" for index in range(len(points))]
    if merging := folder.exists():
        for name in sorted({*names, _LIST_NAME}.intersection(os.listdir(folder))):
            check_new(folder / name, overwrite)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder if merging else folder.parent) as scratch:
        (written := Path(scratch, "files")).mkdir()
        _write_files(points, written, names, _template(points, out.suffix.lower()))
        if merging:
            for name in (*names, _LIST_NAME):
                (written / name).replace(folder / name)
        else:
            written.rename(folder)
    return folder


def _template(points: Points, suffix: str) -> bytes:
    """A whole file, with gaps for its pattern and then for each real and imaginary part."""
    settings = points.run.header["devices"]["receiver"]["settings"]
    parameter = str(settings.get("parameter", "S21")).upper()
    order = _TWO_PORT_ORDER if suffix == ".s2p" else (parameter,)
    slot = parameter if parameter in order else "S21"
    values = " ".join("%.9g %.9g" if name == slot else "0 0" for name in order)
    lines = [
        "! Pattern %s",
        f"! Only {parameter} was measured.",
        f"# Hz S RI R {settings.get('impedance_ohm', 50):g}",
        *(f"{frequency_hz:.15g} {values}" for frequency_hz in points.arrays["frequencies"]),
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def _write_files(points: Points, folder: Path, names: list[str], template: bytes) -> None:
    columns = points.per_point
    with (folder / _LIST_NAME).open("w", encoding="utf-8", newline="") as file:
        listing = csv.writer(file)
        listing.writerow(["file", "pattern", *columns])
        for name, row in zip(names, points.rows(), strict=True):
            parts = np.asarray(row["response"], complex).view(float).tolist()
            with open(os.path.join(folder, name), "wb") as trace:
                trace.write(template % (row["pattern"].encode(), *parts))
            listing.writerow([name, row["pattern"], *(cell(row[column]) for column in columns)])
