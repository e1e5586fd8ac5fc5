"""Export to Touchstone: a folder with a file for each point, and a list of their patterns."""

import csv
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from hil.campaign.schema import Field
from hil.errors import InputError
from hil.exchange.csv_file import cell
from hil.exchange.points import Points
from hil.files.output import check_new

MAX_FILES = 100_000
_LIST_NAME, _RESULTS_NAME = "patterns.csv", "results.json"


def placed_traces(points: Points, suffix: str) -> dict[str, Field]:
    """The traces of the first analyser that have a place in such a file, by that place."""
    first, *_ = traces = points.need_traces("Touchstone")
    receiver = points.run.schema.described[first.of]["receiver"]
    own = [t for t in traces if points.run.schema.described[t.of]["receiver"] == receiver]
    places = [place for line in _lines(suffix) for place in line]
    placed = {name: trace for trace in own if (name := _parameter(points, trace)) in places}
    return placed or {"S11" if len(places) == 1 else "S21": first}


def _lines(suffix: str) -> list[list[str]]:
    """The parameters on each line of one frequency. Two ports have an order of their own."""
    ports = range(1, int(suffix[2]) + 1)
    if len(ports) == 2:
        return [["S11", "S21", "S12", "S22"]]
    return [[f"S{row}{column}" for column in ports] for row in ports]


def _settings(points: Points, trace: Field) -> dict[str, Any]:
    receiver = points.run.schema.described[trace.of]["receiver"]
    return points.run.header["devices"][receiver]["settings"]


def _parameter(points: Points, trace: Field) -> str:
    named = points.run.schema.described[trace.of]["parameter"]
    return str(named or _settings(points, trace).get("parameter", "S21")).upper()


def write_folder(points: Points, out: Path, overwrite: bool) -> Path:
    """The folder is named after `out`. No file appears in it until all are written."""
    frequencies_hz = points.frequencies(points.need_traces("Touchstone")[0])
    if len(points) > MAX_FILES or (np.diff(frequencies_hz) <= 0).any():
        raise InputError(
            f"{points.run.path}: Touchstone takes at most {MAX_FILES:,} points, each a trace "
            "against rising frequency. Export to .npz or SigMF."
        )
    digits, folder = max(4, len(str(len(points)))), out.with_suffix("")
    names = [f"{out.stem}_{index:0{digits}}{out.suffix}" for index in range(len(points))]
    results = points.results_json()
    every = [*names, _LIST_NAME, *([_RESULTS_NAME] if results else [])]
    if merging := folder.exists():
        for name in sorted(set(every).intersection(os.listdir(folder))):
            check_new(folder / name, overwrite)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder if merging else folder.parent) as scratch:
        (written := Path(scratch, "files")).mkdir()
        _write_files(points, written, names, out.suffix.lower())
        if results:
            (written / _RESULTS_NAME).write_bytes(results)
        if merging:
            for name in every:
                (written / name).replace(folder / name)
        else:
            written.rename(folder)
    return folder


def _template(points: Points, suffix: str) -> tuple[bytes, list[Field]]:
    """A whole file, with gaps for its pattern and for real and imaginary parts; and whose."""
    placed, rows = placed_traces(points, suffix), _lines(suffix)
    traces = [placed[place] for row in rows for place in row if place in placed]
    values = "\n".join(" ".join("%.9g %.9g" if p in placed else "0 0" for p in r) for r in rows)
    lines = [
        "! Pattern %s",
        f"! This holds only {', '.join(_parameter(points, trace) for trace in traces)}.",
        f"# Hz S RI R {_settings(points, traces[0]).get('impedance_ohm', 50):g}",
        *(f"{frequency_hz:.15g} {values}" for frequency_hz in points.frequencies(traces[0])),
    ]
    return "".join(f"{line}\n" for line in lines).encode(), traces


def _write_files(points: Points, folder: Path, names: list[str], suffix: str) -> None:
    template, traces = _template(points, suffix)
    with (folder / _LIST_NAME).open("w", encoding="utf-8", newline="") as file:
        listing = csv.writer(file)
        listing.writerow(["file", *points.columns])
        for name, (cells, values) in zip(names, points.rows(traces), strict=True):
            parts = np.stack(values, axis=1, dtype=complex).view(float).ravel().tolist()
            with open(os.path.join(folder, name), "wb") as trace:
                trace.write(template % (cells[0].encode(), *parts))
            listing.writerow([name, *map(cell, cells)])
