"""Pattern files: text, arrays, or the patterns of an earlier run."""

import re
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.files import arrays
from hil.files.pattern_codec import Codec
from hil.files.pattern_text import packed_rows, parse_row
from hil.files.text import check_readable

_RUN_SUFFIXES = (".h5", ".hdf5")
BINARY_SUFFIXES = (*arrays.SUFFIXES, *_RUN_SUFFIXES)
_BLOCK = 4096


@dataclass
class PatternList:
    """Held packed, so that a million patterns take little memory. Slice it to get an array."""

    path: Path
    codec: Codec
    packed: bytearray = field(default_factory=bytearray)
    lines: array = field(default_factory=lambda: array("I"))  # empty for an array file

    def __len__(self) -> int:
        return len(self.packed) // self.codec.row_bytes

    def __getitem__(self, rows: slice) -> np.ndarray:
        packed = np.frombuffer(self.packed, np.uint8).reshape(-1, self.codec.row_bytes)
        return self.codec.unpack(packed[rows])

    def error(self, index: int, cause: str) -> InputError:
        place = f"line {self.lines[index]}" if self.lines else f"pattern {index}"
        return InputError(f"{self.path}, {place}: {cause}.")


def read_patterns(path: Path, shape: tuple[int, int], state_count: int) -> PatternList:
    patterns = PatternList(path, Codec(shape, state_count))
    if path.suffix.lower() in _RUN_SUFFIXES:
        _read_run(patterns)
    elif path.suffix.lower() in arrays.SUFFIXES:
        _add_array(patterns, _read_array(path, patterns.codec))
    else:
        for line, packed in packed_rows(path, patterns.codec):
            patterns.lines.append(line)
            patterns.packed += packed
    if not len(patterns):
        raise InputError(
            f"{path}: no patterns found. Each row holds {patterns.codec.digits} hex digits, "
            f"or {patterns.codec.elements} states."
        )
    return patterns


def parse_pattern(text: str, codec: Codec) -> np.ndarray:
    """(rows, columns) states from one row of a pattern file, as somebody typed it."""
    try:
        packed = parse_row(re.findall(r"[^\s,;]+", text) or [""], codec)
    except ValueError as error:
        raise InputError(f"That is no pattern: {error}.") from None
    return codec.unpack(np.frombuffer(packed, np.uint8)[None])[0]


def write_patterns(path: Path, patterns: np.ndarray, state_count: int) -> None:
    codec = Codec((patterns.shape[1], patterns.shape[2]), state_count)
    path.write_text("".join(f"{row}\n" for row in codec.to_hex(patterns)), encoding="ascii")


def _read_run(patterns: PatternList) -> None:
    import h5py

    path = patterns.path
    check_readable(path, arrays.MAX_ARRAY_BYTES)
    try:
        with h5py.File(path, "r") as file:
            if file.attrs["status"] != "finished":  # its journal may hold more
                raise InputError(f"{path}: this run is unfinished. Resume it, or export it first.")
            _add_array(patterns, file["states"])
    except (OSError, KeyError):
        raise InputError(f"{path}: this is not a run file, or it is damaged.") from None


def _read_array(path: Path, codec: Codec) -> np.ndarray:
    found = arrays.read_arrays(path)
    names: list[str] = [name for name in ("states", "patterns") if name in found] or list(found)
    if len(names) != 1:
        raise InputError(f"{path}: expected one numeric array, or one that is called patterns.")
    values = found[names[0]]
    # MATLAB users stack matrices along the last axis; exports put the pattern first.
    if path.suffix.lower() == ".mat" and values.ndim == 3 and values.shape[:2] == codec.shape:
        if values.shape[1:] != codec.shape:
            values = np.moveaxis(values, 2, 0)
        elif names != ["states"]:
            raise InputError(
                f"{path}: with size {values.shape}, either the first or the last axis could count "
                "the patterns. Put that axis first, and call the variable states."
            )
    return values[None] if values.shape in (codec.shape, (codec.elements,)) else values


def _add_array(patterns: PatternList, values: Any) -> None:
    path, codec = patterns.path, patterns.codec
    if values.shape[1:] not in (codec.shape, (codec.elements,)):
        raise InputError(
            f"{path}: the array has shape {values.shape}, where patterns are "
            f"(count, {codec.shape[0]}, {codec.shape[1]}) or (count, {codec.elements})."
        )
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK].reshape(-1, codec.elements)
        valid = np.isin(block, np.arange(codec.state_count)).all(axis=1)
        try:
            codec.checked(block[valid.argmin()])
        except ValueError as error:
            raise patterns.error(start + int(valid.argmin()), str(error)) from None
        patterns.packed += codec.pack(block.real).tobytes()
