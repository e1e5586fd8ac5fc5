"""Make a run file from Touchstone files, one for each pattern."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from hil.bench.bench import load_bench
from hil.campaign.patterns import from_file
from hil.campaign.runner import summarise
from hil.campaign.store.records import TAG_BYTES, pack_point
from hil.campaign.store.storage import write_measured
from hil.errors import InputError
from hil.exchange.points import PER_POINT
from hil.exchange.touchstone_reader import TraceReader
from hil.files.output import check_new
from hil.files.patterns import BINARY_SUFFIXES
from hil.files.tables import is_comment, read_rows, read_table

_SUFFIX = re.compile(r".*\.s\d+p", re.IGNORECASE)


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
    reader = TraceReader(files[0], parameter)
    conditions = _conditions(Path(patterns))

    def traces() -> Iterator[bytes]:
        listed = (pattern for _, block in source.blocks() for pattern in block)
        for path, pattern, about in zip(files, listed, conditions, strict=False):
            yield pack_point(*about, pattern.tobytes(), reader.read(path).astype("<c8").tobytes())

    first = reader.first
    settings = {"parameter": first.parameter, "impedance_ohm": first.impedance_ohm}
    receiver = {"identity": "Touchstone", "settings": settings, "files": [f.name for f in files]}
    write_measured(Path(out), described, receiver, first.frequencies_hz, traces(), overwrite)
    return summarise(Path(out))


def _conditions(patterns: Path) -> Iterable[tuple[float, float, float, bytes]]:
    """Each point's time, angle, power and tag, from a list that has an export's columns."""
    heading = [] if patterns.suffix.lower() in BINARY_SUFFIXES else next(read_rows(patterns))[1]
    if heading[1:6] != ["pattern", *PER_POINT]:
        return repeat((np.nan, np.nan, np.nan, b"point"))
    table = read_table(patterns, ["pattern"])
    times, angles, powers = (table.numbers(n, allow_missing=True) for n in PER_POINT[:3])
    tags = (t.encode()[:TAG_BYTES].decode(errors="ignore").encode() for t in table.texts("tag"))
    return zip(times, angles, powers, tags, strict=True)


def _files_in_order(folder: Path, patterns: Path) -> list[Path]:
    """As the pattern list names them; failing that, by the one number that differs."""
    if patterns.suffix.lower() not in BINARY_SUFFIXES:
        rows = (cells for _, cells in read_rows(patterns) if not is_comment(cells))
        if named := [text for cells in rows for text in cells if _SUFFIX.fullmatch(text)]:
            return [folder / name.replace("\\", "/") for name in named]
    files = [path for path in folder.iterdir() if _SUFFIX.fullmatch(path.name)]
    files = [path for path in files if not path.name.startswith("._")]  # macOS leaves these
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
