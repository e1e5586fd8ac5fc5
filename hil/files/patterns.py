"""Pattern files: a pattern a row, as one hex number or one state for each element."""

import re
from array import array
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.files.arrays import SUFFIXES, read_arrays
from hil.files.tables import is_comment, read_rows

_HEX = re.compile(r"(?:[!#]?0x)?([0-9a-f]+)", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|true|false", re.IGNORECASE)
_BLOCK = 4096


@dataclass(frozen=True)
class Codec:
    """A pattern as one number: the top left element is the most significant."""

    shape: tuple[int, int]
    state_count: int

    @cached_property
    def bits(self) -> int:
        return max(1, (self.state_count - 1).bit_length())

    @cached_property
    def elements(self) -> int:
        return self.shape[0] * self.shape[1]

    @cached_property
    def digits(self) -> int:
        return -(-self.elements * self.bits // 4)

    @cached_property
    def row_bytes(self) -> int:
        return -(-self.digits // 2)

    def pack(self, patterns: np.ndarray) -> np.ndarray:
        flat = np.asarray(patterns, np.uint8).reshape(-1, self.elements, 1)
        bits = np.unpackbits(flat, axis=2)[..., -self.bits :].reshape(len(flat), -1)
        padded = np.zeros((len(flat), 8 * self.row_bytes), np.uint8)
        padded[:, -bits.shape[1] :] = bits
        return np.packbits(padded, axis=1)

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        bits = np.unpackbits(packed, axis=1)[:, -self.elements * self.bits :]
        planes = bits.reshape(len(packed), *self.shape, self.bits)
        states: np.ndarray = planes[..., 0].copy()
        for plane in range(1, self.bits):
            states = states << 1 | planes[..., plane]
        return states

    def to_hex(self, patterns: np.ndarray) -> list[str]:
        # With the prefix, a spreadsheet does not take an all-digit pattern for a number.
        return [f"0x{row.tobytes().hex().upper()[-self.digits :]}" for row in self.pack(patterns)]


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
    if path.suffix.lower() in SUFFIXES:
        _read_array(patterns)
    else:
        _read_text(patterns)
    if not len(patterns):
        raise InputError(
            f"{path}: no patterns found. Each row holds {patterns.codec.digits} hex digits, "
            f"or {patterns.codec.elements} states."
        )
    return patterns


def parse_pattern(text: str, codec: Codec) -> np.ndarray:
    """(rows, columns) states from one row of a pattern file, as somebody typed it."""
    try:
        packed = _parse_row(re.findall(r"[^\s,;]+", text) or [""], codec)
    except ValueError as error:
        raise InputError(f"That is no pattern: {error}.") from None
    return codec.unpack(np.frombuffer(packed, np.uint8)[None])[0]


def write_patterns(path: Path, patterns: np.ndarray, state_count: int) -> None:
    codec = Codec((patterns.shape[1], patterns.shape[2]), state_count)
    path.write_text("".join(f"{row}\n" for row in codec.to_hex(patterns)), encoding="ascii")


def _checked_states(values: np.ndarray, codec: Codec) -> np.ndarray:
    bad = ~np.isin(values, np.arange(codec.state_count))
    if bad.any():
        element = int(bad.argmax())
        raise ValueError(
            f"element {element + 1} has state {values.flat[element]:g}, where this surface has "
            f"states 0 to {codec.state_count - 1}"
        )
    return values.real


def _read_text(patterns: PatternList) -> None:
    codec, heading, columns = patterns.codec, [""], list[int]()
    for line, cells in read_rows(patterns.path):
        if is_comment(cells):
            continue
        if not patterns.lines and heading != ["pattern"] and _is_heading(cells, codec):
            heading, columns = cells, _element_columns(cells, codec)
            continue
        patterns.lines.append(line)
        try:
            if columns and not max(columns) < len(cells) <= len(heading):
                raise ValueError(f"{len(cells)} values under {len(heading)} column names")
            patterns.packed += _parse_row([cells[n] for n in columns] or cells, codec)
        except ValueError as error:
            raise patterns.error(-1, str(error)) from None


def _element_columns(heading: list[str], codec: Codec) -> list[int]:
    """Where a header that numbers the elements, as e1, e2 or r0c0, r0c1, puts each of them."""
    numbered = {
        column: found for column, c in enumerate(heading) if (found := re.findall(r"\d+", c))
    }
    if len(numbered) != codec.elements:
        return []
    if all(len(found) == 1 for found in numbered.values()):
        return sorted(numbered, key=lambda column: int(numbered[column][0]))
    return list(numbered)


def _is_heading(cells: list[str], codec: Codec) -> bool:
    """A title or column names. A damaged pattern must never pass for one."""
    counted = cells[-codec.elements :]
    if codec.elements > codec.state_count and any(
        counted == [str(n + first) for n in range(codec.elements)] for first in (0, 1)
    ):
        return True
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    if numbers == len(cells) or 2 * numbers > max(codec.elements / 2, len(cells)):
        return False
    if len(cells) == 1 and _HEX.fullmatch(cells[0]):
        return False
    return not any(
        cell.lower().startswith(("0x", "!0x", "#"))
        or (len(cells) == 1 and len(cell) == codec.digits > 16 and cell.isalnum())
        or len(re.findall("[0-9a-fA-F]", cell)) >= max(codec.digits / 2, 0.8 * len(cell))
        for cell in cells
    )


def _parse_row(cells: list[str], codec: Codec) -> bytes:
    if len(cells) == 1 and len(cells[0]) == codec.elements != codec.digits and cells[0].isdigit():
        cells = list(cells[0])
    if len(cells) == codec.elements > 1:
        return codec.pack(_checked_states(_numbers(cells), codec)).tobytes()
    matches = [match[1] for cell in cells[:8] if (match := _HEX.fullmatch(cell))]
    whole = [digits for digits in matches if len(digits) == codec.digits]
    # Beside other columns, such as a name or an angle, a short hex number could be any of them.
    if len(whole) == 1 and (len(cells) == 1 or (codec.digits >= 8 and len(cells) <= 8)):
        if int(whole[0][0], 16) >> (codec.elements * codec.bits - 4 * (codec.digits - 1)):
            raise ValueError(f"the number has more than {codec.elements * codec.bits} bits")
        return bytes.fromhex(whole[0].zfill(2 * codec.row_bytes))
    if len(cells) > 1:
        raise ValueError(
            f"{len(cells)} values, where a pattern is {codec.elements} states "
            f"or one number of {codec.digits} hex digits"
        )
    if matches:
        raise ValueError(
            f"{len(matches[0])} hex digits, where a pattern has {codec.digits}. Keep leading zeros"
        )
    raise ValueError(f"{cells[0][:80]!r} is not a hex number")


def _numbers(cells: list[str]) -> np.ndarray:
    try:
        return np.array(cells, float)
    except ValueError:
        for element, cell in enumerate(cells, 1):
            if not _NUMBER.fullmatch(cell):
                raise ValueError(f"element {element} is {cell[:20]!r}, not a state") from None
        spelt = {"true": "1", "false": "0"}
        return np.array([spelt.get(c.lower(), c.replace(",", ".")) for c in cells], float)


def _read_array(patterns: PatternList) -> None:
    path, codec = patterns.path, patterns.codec
    arrays = read_arrays(path)
    names: list[str] = [name for name in ("states", "patterns") if name in arrays] or list(arrays)
    if len(names) != 1:
        raise InputError(f"{path}: expected one numeric array, or one that is called patterns.")
    values = arrays[names[0]]
    # MATLAB users stack matrices along the last axis; exports put the pattern first.
    if path.suffix.lower() == ".mat" and values.ndim == 3 and values.shape[:2] == codec.shape:
        if values.shape[1:] != codec.shape:
            values = np.moveaxis(values, 2, 0)
        elif names != ["states"]:
            raise InputError(
                f"{path}: with size {values.shape}, either the first or the last axis could count "
                "the patterns. Put that axis first, and call the variable states."
            )
    if values.shape in (codec.shape, (codec.elements,)):
        values = values[None]
    if values.shape[1:] not in (codec.shape, (codec.elements,)):
        raise InputError(
            f"{path}: the array has shape {values.shape}, where patterns are "
            f"(count, {codec.shape[0]}, {codec.shape[1]}) or (count, {codec.elements})."
        )
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK].reshape(-1, codec.elements)
        valid = np.isin(block, np.arange(codec.state_count)).all(axis=1)
        try:
            _checked_states(block[valid.argmin()], codec)
        except ValueError as error:
            raise patterns.error(start + int(valid.argmin()), str(error)) from None
        patterns.packed += codec.pack(block.real).tobytes()
