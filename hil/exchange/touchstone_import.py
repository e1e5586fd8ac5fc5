"""Make a run file from Touchstone files, one for each pattern."""

import os
from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from hil.bench.bench import load_bench
from hil.campaign.patterns import from_file
from hil.campaign.runner import summarise
from hil.campaign.schema import TAG_BYTES
from hil.campaign.store.storage import write_measured
from hil.errors import InputError
from hil.exchange.touchstone_reader import Trace, read_trace
from hil.exchange.trace_pairing import paired_files
from hil.files.output import check_new
from hil.files.pattern_codec import Codec
from hil.files.patterns import other_columns
from hil.files.tables import read_table

PER_POINT = ("time_s", "angle_deg", "power_dbm", "tag")


def import_touchstone(
    folder: str | os.PathLike[str],
    patterns: str | os.PathLike[str],
    bench: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    parameter: str | None = None,
    states_from: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Make a run file of traces saved by an instrument. The bench file only names the surface."""
    check_new(Path(out), overwrite)
    described = load_bench(bench)
    described.close()
    model = described.model
    source = from_file(Path(patterns), model, states_from)
    codec = Codec(model.pattern_shape, model.state_count)
    columns = other_columns(Path(patterns), codec, model.board_elements or ())
    files = paired_files(Path(folder), Path(patterns), columns, source.count)
    first = read_trace(files[0], parameter)
    if not first.values.any():
        raise InputError(
            f"{files[0]}: {first.parameter} is all zeros, so it was not measured. "
            "Choose another with --parameter."
        )
    conditions = _conditions(Path(patterns), [heading for heading, _ in columns])

    def traces() -> Iterator[tuple[Any, ...]]:
        listed = (pattern for _, block in source.blocks() for pattern in block)
        for path, pattern, about in zip(files, listed, conditions, strict=False):
            yield *about, pattern, _same_trace(path, first, files[0].name)

    settings = {"parameter": first.parameter, "impedance_ohm": first.impedance_ohm}
    receiver = {"identity": "Touchstone", "settings": settings, "files": [f.name for f in files]}
    write_measured(Path(out), described, receiver, first.frequencies_hz, traces(), overwrite)
    return summarise(Path(out))


def _conditions(patterns: Path, headings: list[str]) -> Iterable[tuple[float, float, float, str]]:
    """Each point's time, angle, power and tag, from the columns that an export gives them."""
    given = set(PER_POINT) & {heading.lower() for heading in headings}
    if not given or patterns.suffix.lower() == ".json":
        return repeat((np.nan, np.nan, np.nan, "point"))
    table = read_table(patterns, sorted(given))
    times, angles, powers = (
        table.numbers(name, allow_missing=True) if name in given else repeat(np.nan)
        for name in PER_POINT[:3]
    )
    texts = table.texts("tag") if "tag" in given else repeat("point")
    tags = (text.encode()[:TAG_BYTES].decode(errors="ignore") for text in texts)
    return zip(times, angles, powers, tags, strict=False)


def _same_trace(path: Path, first: Trace, first_name: str) -> np.ndarray:
    trace = read_trace(path, first.parameter)
    if len(trace.values) != len(first.values) or not np.allclose(
        trace.frequencies_hz, first.frequencies_hz, 1e-9
    ):
        raise InputError(f"{path}: its frequencies differ from those of {first_name}.")
    if trace.impedance_ohm != first.impedance_ohm:
        raise InputError(f"{path}: its reference impedance differs from that of {first_name}.")
    return trace.values
