"""Export to CSV: a row for each point, and a real and an imaginary column for each frequency."""

import csv
import io
import math
from pathlib import Path
from typing import Any

import numpy as np

from hil.exchange.points import Points
from hil.files.jsontext import to_json


def cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet would run such text as a formula.
        return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return "" if math.isnan(value) else value


def write_csv(points: Points, path: Path) -> None:
    headings = ["point", *points.columns]
    for trace in points.traces:
        frequencies_hz = points.frequencies(trace)
        distinct = len(np.unique(frequencies_hz)) == len(frequencies_hz)
        labels = [f"{f:.15g}Hz" for f in frequencies_hz] if distinct else range(len(frequencies_hz))
        prefix = "" if trace.name == "response" else f"{trace.name}_"
        headings += [f"{prefix}{part}_{label}" for label in labels for part in ("re", "im")]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow(headings)
        # With both characters in its line ending, the writer quotes a text that holds either.
        line = io.StringIO()
        row_start = csv.writer(line)
        for index, (cells, traces) in enumerate(points.rows(points.traces)):
            row_start.writerow([index, *map(cell, cells)])
            file.write(line.getvalue()[:-2])
            line.truncate(line.seek(0))
            for values in traces:
                # The JSON encoder prints exact numbers ten times faster than Python does.
                file.write("," + to_json(np.asarray(values, complex).view(float))[1:-1].decode())
            file.write("\r\n")
