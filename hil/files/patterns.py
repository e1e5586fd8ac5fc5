"""Pattern files: text, JSON, arrays, a Teensy codebook, or the patterns of an earlier run."""

import re
import struct
import zlib
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.files import arrays
from hil.files.pattern_codec import Codec
from hil.files.pattern_json import json_entries
from hil.files.pattern_text import ListedRow, StateError, listed_rows, packed_states, parse_row
from hil.files.tables import MAX_TABLE_BYTES
from hil.files.text import check_readable

_RUN_SUFFIXES = (".h5", ".hdf5")
BINARY_SUFFIXES = (*arrays.SUFFIXES, *_RUN_SUFFIXES, ".cbk")
_CODEBOOK_HEADER = struct.Struct("<8sII64sI28x")  # mark, masks, bytes in each, name, CRC-32
_TEENSY_SHAPE, _TEENSY_BYTES = (64, 80), 1280
_BLOCK_STATES = 1_000_000


@dataclass
class PatternList:
    """Held packed, so that a million patterns take little memory. Slice it to get an array."""

    path: Path
    codec: Codec
    packed: bytearray = field(default_factory=bytearray)
    lines: array = field(default_factory=lambda: array("I"))  # of a text file

    def __len__(self) -> int:
        return len(self.packed) // self.codec.row_bytes

    def __getitem__(self, rows: slice) -> np.ndarray:
        packed = np.frombuffer(self.packed, np.uint8).reshape(-1, self.codec.row_bytes)
        return self.codec.unpack(packed[rows])

    def error(self, index: int, cause: str) -> InputError:
        place = f"line {self.lines[index]}" if self.lines else f"pattern {index}"
        return InputError(f"{self.path}, {place}: {cause}.")


def read_patterns(
    path: Path,
    shape: tuple[int, ...],
    state_count: int,
    boards: Sequence[np.ndarray] = (),
    states_from: int | None = None,
) -> PatternList:
    """States count from 0, or from 1 if that alone fits the whole file, unless `states_from` says.

    `boards` gives, for each board of a tiled surface, the numbers of its elements.
    """
    codec = Codec(shape, state_count)
    try:
        patterns = _read(PatternList(path, codec), boards, states_from or 0, states_from == 1)
    except InputError as error:
        slip = error.__context__
        if states_from is not None or not (isinstance(slip, StateError) and slip.may_count_from_1):
            raise
        with suppress(InputError):
            return _read(PatternList(path, codec), boards, 1, False)
        raise InputError(
            f"{error} The file holds zeros too. If its states count from 1, set states_from = 1."
        ) from None
    if not len(patterns):
        raise InputError(
            f"{path}: no patterns found. Each row holds {codec.digits} hex digits, "
            f"or {codec.elements} states."
        )
    return patterns


def _read(
    patterns: PatternList, boards: Sequence[np.ndarray], first_state: int, allow_unset: bool
) -> PatternList:
    path, codec, suffix = patterns.path, patterns.codec, patterns.path.suffix.lower()
    if suffix in _RUN_SUFFIXES:
        _read_run(patterns)
    elif suffix == ".cbk":
        _read_codebook(patterns)
    elif suffix in arrays.SUFFIXES:
        _add_array(patterns, _read_array(path, codec), first_state, allow_unset)
    else:
        for index, row in enumerate(_rows(path, codec, boards)):
            if row.line:
                patterns.lines.append(row.line)
            try:
                patterns.packed += parse_row(row.pattern, codec, boards, first_state)
            except ValueError as error:
                raise patterns.error(index, str(error)) from None
    return patterns


def _rows(path: Path, codec: Codec, boards: Sequence[np.ndarray]) -> Iterator[ListedRow]:
    if path.suffix.lower() != ".json":
        return listed_rows(path, codec, boards)
    entries = json_entries(path, codec)
    keys = list(dict.fromkeys(key for _, beside in entries for key in beside))
    return (ListedRow(0, own, keys, [beside.get(k, "") for k in keys]) for own, beside in entries)


def other_columns(
    path: Path, codec: Codec, boards: Sequence[np.ndarray] = ()
) -> list[tuple[str, list[str]]]:
    """The heading and cells of each column that stands beside a list's patterns."""
    if path.suffix.lower() in BINARY_SUFFIXES:
        return []
    rows = [(row.heading, row.cells) for row in _rows(path, codec, boards)]
    heading, width = rows[0][0], max(len(cells) for _, cells in rows)
    # A heading that is too short may be a title, or may lack a name for the row numbers.
    heading = heading if len(heading) >= width else [""] * width
    columns = zip_longest(*(cells for _, cells in rows), fillvalue="")
    return [
        (name, list(cells)) for name, cells in zip(heading, columns, strict=False) if any(cells)
    ]


def parse_pattern(text: str, codec: Codec) -> np.ndarray:
    """(rows, columns) states from one row of a pattern file, as somebody typed it."""
    try:
        packed = parse_row(re.findall(r"[^\s,;]+", text) or [""], codec)
    except ValueError as error:
        raise InputError(f"That is no pattern: {error}.") from None
    return codec.unpack(np.frombuffer(packed, np.uint8)[None])[0]


def write_patterns(path: Path, patterns: np.ndarray, state_count: int) -> None:
    codec = Codec(patterns.shape[1:], state_count)
    path.write_text("".join(f"{row}\n" for row in codec.to_hex(patterns)), encoding="ascii")


def _read_run(patterns: PatternList) -> None:
    import h5py

    from hil.files.sealed import HDF5_ERRORS, check_seal

    path = patterns.path
    check_readable(path, arrays.MAX_ARRAY_BYTES)
    check_seal(path)
    try:
        with h5py.File(path, "r") as file:
            if file.attrs["status"] != "finished":  # its journal may hold more
                raise InputError(f"{path}: this run is unfinished. Resume it, or export it first.")
            _add_array(patterns, file["states"], 0)
    except HDF5_ERRORS:
        raise InputError(f"{path}: this is not a run file, or it is damaged.") from None


def _read_array(path: Path, codec: Codec) -> np.ndarray:
    found = arrays.read_arrays(path)
    names: list[str] = [name for name in ("states", "patterns") if name in found] or list(found)
    if len(names) != 1:
        raise InputError(f"{path}: expected one numeric array, or one that is called patterns.")
    values = found[names[0]]
    # MATLAB users stack matrices along the last axis; exports put the pattern first.
    if path.suffix.lower() == ".mat" and values.shape[:-1] == codec.shape:
        if values.shape[1:] != codec.shape:
            values = np.moveaxis(values, -1, 0)
        elif names != ["states"]:
            raise InputError(
                f"{path}: with size {values.shape}, either the first or the last axis could count "
                "the patterns. Put that axis first, and call the variable states."
            )
    return values[None] if values.shape in (codec.shape, (codec.elements,)) else values


def _add_array(
    patterns: PatternList, values: Any, first_state: int, allow_unset: bool = False
) -> None:
    path, codec = patterns.path, patterns.codec
    if values.shape[1:] not in (codec.shape, (codec.elements,)):
        raise InputError(
            f"{path}: the array has shape {values.shape}, where this surface's patterns are "
            f"(count, {', '.join(map(str, codec.shape))}) or (count, {codec.elements})."
        )
    for start in range(0, len(values), step := _BLOCK_STATES // codec.elements + 1):
        block = values[start : start + step].reshape(-1, codec.elements)
        if allow_unset:  # MATLAB fills the pages that were skipped with zeros
            block = np.where(block.any(axis=1, keepdims=True), block, first_state)
        try:
            patterns.packed += packed_states(block, codec, first_state)
        except StateError as error:
            raise patterns.error(start + error.pattern, str(error)) from None


def _read_codebook(patterns: PatternList) -> None:
    """A Teensy controller's .cbk file: masks as they go down its wires."""
    path, codec, size = patterns.path, patterns.codec, _CODEBOOK_HEADER.size
    check_readable(path, MAX_TABLE_BYTES)
    data = path.read_bytes()
    mark, count, length, _, crc = _CODEBOOK_HEADER.unpack(data[:size].ljust(size))
    if (mark, count * length, crc) != (b"RISCBK01", len(data) - size, zlib.crc32(data[size:])):
        raise InputError(f"{path}: this is not a Teensy codebook, or it is damaged.")
    if (length, codec.shape, codec.state_count) != (_TEENSY_BYTES, _TEENSY_SHAPE, 2):
        raise InputError(
            f"{path}: a codebook can be read only for the 64 x 80 panel of teensy-codebook, with "
            f"masks of {_TEENSY_BYTES} bytes. Here they have {length}, and the surface is "
            f"{' x '.join(map(str, codec.shape))}."
        )
    # Mask, row of 2 x 2 cells, corner of a cell, spare or used round, tile row, tile column.
    rounds = np.frombuffer(data, np.uint8, offset=size).reshape(count, 8, 4, 2, 4, 5, 1)
    if (spare := rounds[:, :, :, 0].any(axis=(1, 2, 3, 4, 5))).any():
        raise patterns.error(int(spare.argmax()), "it sets bits that drive no element")
    for block in np.array_split(rounds[:, :, :, 1], count // 1000 + 1):
        # A byte's bits are a tile's columns of cells. Corners go anticlockwise from the top left.
        cells = np.unpackbits(block, axis=-1)[:, :, [[0, 3], [1, 2]]]
        _add_array(patterns, cells.transpose(0, 4, 1, 2, 5, 6, 3).reshape(-1, *_TEENSY_SHAPE), 0)
