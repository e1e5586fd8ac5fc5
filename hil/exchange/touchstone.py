"""Touchstone files, one for each point, out of a run and into one."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from hil.bench.bench import load_bench
from hil.campaign.patterns import from_file
from hil.campaign.records import pack_point
from hil.campaign.runner import summarise
from hil.campaign.storage import write_measured
from hil.errors import InputError
from hil.exchange.csv_file import cell
from hil.exchange.points import PER_POINT, Points
from hil.files.output import check_new
from hil.files.patterns import BINARY_SUFFIXES
from hil.files.tables import read_rows, read_table
from hil.files.text import check_readable

MAX_FILES = 100_000
MAX_FILE_BYTES = 100_000_000
_SUFFIX = re.compile(r".*\.s\d+p", re.IGNORECASE)
_TWO_PORT_ORDER = ("S11", "S21", "S12", "S22")


def file_names(points: Points, out: Path) -> list[str]:
    frequencies_hz = points.arrays["frequencies"]
    if len(points) > MAX_FILES or (np.diff(frequencies_hz) <= 0).any():
        raise InputError(
            f"{points.run.path}: Touchstone takes at most {MAX_FILES:,} points, each a trace "
            "against rising frequency. Export to .npz or SigMF."
        )
    digits = max(4, len(str(len(points))))
    return [f"{out.stem}_{index:0{digits}}{out.suffix}" for index in range(len(points))]


def write_files(points: Points, folder: Path, names: list[str], list_name: str) -> None:
    settings = points.run.header["devices"]["receiver"]["settings"]
    parameter = str(settings.get("parameter", "S21")).upper()
    order = _TWO_PORT_ORDER if names and names[0].lower().endswith("2p") else (parameter,)
    slot = parameter if parameter in order else "S21"
    line = " ".join(["%.15g", *("%.9g %.9g" if name == slot else "0 0" for name in order)]) + "\n"
    frequencies_hz = points.arrays["frequencies"]
    columns = [name for name in PER_POINT if name in points.arrays]
    with (folder / list_name).open("w", encoding="utf-8", newline="") as file:
        listing = csv.writer(file)
        listing.writerow(["file", "pattern", *columns])
        for name, row in zip(names, points.rows(), strict=True):
            table = np.column_stack([frequencies_hz, row["response"].real, row["response"].imag])
            (folder / name).write_text(
                f"! Pattern {row['pattern']}\n! Only {parameter} was measured.\n# Hz S RI R 50\n"
                + line * len(table) % tuple(table.ravel().tolist()),
                encoding="ascii",
            )
            listing.writerow([name, row["pattern"], *(cell(row[column]) for column in columns)])


def import_touchstone(
    folder: str | os.PathLike[str],
    patterns: str | os.PathLike[str],
    bench: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    parameter: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Make a run file of traces saved by an instrument. The bench file only names the surface."""
    check_new(Path(out), overwrite)
    described = load_bench(bench)
    described.close()
    source = from_file(Path(patterns), described.model)
    files = _files_in_order(Path(folder), Path(patterns))
    if len(files) != source.count:
        raise InputError(
            f"{folder} has {len(files)} traces, but {patterns} {source.count} patterns."
        )
    frequencies_hz, _, parameter, impedance = _read_trace(files[0], parameter)
    conditions = _conditions(Path(patterns))

    def traces() -> Iterator[bytes]:
        listed = (pattern for _, block in source.blocks() for pattern in block)
        for path, pattern, about in zip(files, listed, conditions, strict=False):
            axis_hz, trace, _, _ = _read_trace(path, parameter)
            if len(axis_hz) != len(frequencies_hz) or not np.allclose(
                axis_hz, frequencies_hz, 1e-9
            ):
                raise InputError(f"{path}: its frequencies differ from those of {files[0].name}.")
            yield pack_point(*about, pattern.tobytes(), trace.astype("<c8").tobytes())

    settings = {"parameter": parameter, "impedance_ohm": impedance}
    receiver = {"identity": "Touchstone", "settings": settings, "files": [f.name for f in files]}
    write_measured(Path(out), described, receiver, frequencies_hz, traces(), overwrite)
    return summarise(Path(out))


def _conditions(patterns: Path) -> Iterable[tuple[float, float, float, bytes]]:
    """Each point's time, angle, power and tag, from a list that has an export's columns."""
    if patterns.suffix.lower() in BINARY_SUFFIXES or next(read_rows(patterns))[1][2:] != [
        *PER_POINT
    ]:
        return repeat((np.nan, np.nan, np.nan, b"point"))
    table = read_table(patterns, ["pattern"])
    times, angles, powers = (table.numbers(n, allow_missing=True) for n in PER_POINT[:3])
    return zip(times, angles, powers, map(str.encode, table.texts("tag")), strict=True)


def _files_in_order(folder: Path, patterns: Path) -> list[Path]:
    """As the pattern list names them; failing that, by the one number that differs."""
    if patterns.suffix.lower() not in BINARY_SUFFIXES:
        named = [text for _, row in read_rows(patterns) for text in row if _SUFFIX.fullmatch(text)]
        if named:
            return [folder / name for name in named]
    files = [path for path in folder.iterdir() if _SUFFIX.fullmatch(path.name)]
    pieces = {path: re.split(r"(\d+)", path.stem.lower()) for path in files}
    numbers = np.array([[int(n) for n in p[1::2]] for p in pieces.values()], object)
    alike = len({tuple(p[::2]) for p in pieces.values()}) <= 1
    if len(files) > 1 and not (
        alike
        and (numbers != numbers[0]).any(axis=0).sum() == 1
        and len(set(map(tuple, numbers))) == len(files)
    ):
        raise InputError(
            f"{folder}: the names do not say which file comes first. Number the files, as in "
            f"trace_1.s2p, or give each row of {patterns.name} its file's name beside the hex."
        )
    return sorted(files, key=lambda path: [int(n) for n in pieces[path][1::2]])


def _read_trace(path: Path, parameter: str | None) -> tuple[np.ndarray, np.ndarray, str, float]:
    # Not skrf.Network, which first tries to unpickle whatever it is given.
    from skrf.io.touchstone import Touchstone

    check_readable(path, MAX_FILE_BYTES)
    try:
        file = Touchstone(path)
        frequencies_hz, matrix = file.get_sparameter_arrays()
    except (ValueError, IndexError, KeyError, AttributeError) as error:
        raise InputError(f"{path}: cannot be read as Touchstone: {error}") from None
    ports = matrix.shape[1]
    parameter = (parameter or ("S21" if ports > 1 else "S11")).upper()
    if not re.fullmatch(rf"S[1-{min(ports, 9)}]{{2}}", parameter):
        raise InputError(f"{path}: a {ports}-port file has no {parameter}.")
    trace = matrix[:, int(parameter[1]) - 1, int(parameter[2]) - 1]
    if not len(trace) or not (np.abs(trace) < 1e30).all():
        raise InputError(f"{path}: {parameter} is empty or holds values that are not numbers.")
    return frequencies_hz, trace, parameter, float(np.real(file.z0).flat[0])
