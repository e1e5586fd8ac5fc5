"""Export to CSV: a row for each point, and a real and an imaginary column for each frequency."""

import csv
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
    return "" if math.isnan(value) else round(value, 6)


def write_csv(points: Points, path: Path) -> None:
    names = points.per_point
    frequencies_hz = points.arrays["frequencies"]
    distinct = len(np.unique(frequencies_hz)) == len(frequencies_hz)
    labels = [f"{f:.15g}Hz" for f in frequencies_hz] if distinct else range(len(frequencies_hz))
    values = [f"{part}_{label}" for label in labels for part in ("re", "im")]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow(["point", "pattern", *names, *values])
        row_start = csv.writer(file, lineterminator=",")
        for index, row in enumerate(points.rows()):
            row_start.writerow([index, row["pattern"], *(cell(row[name]) for name in names)])
            # The JSON encoder prints exact numbers ten times faster than Python does.
            pairs = np.asarray(row["response"], complex).view(float)
            file.write(to_json(pairs)[1:-1].decode() + "\r\n")
