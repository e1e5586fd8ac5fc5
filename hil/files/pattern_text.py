"""Patterns in text files: which rows are titles, and what the others hold."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hil.errors import InputError
from hil.files.pattern_codec import Codec
from hil.files.tables import is_comment, read_rows

_HEX = re.compile(r"(?:[!#]?0x)?([0-9a-f]+)", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|true|false", re.IGNORECASE)
_EXPORT_HEADINGS = (["point", "pattern"], ["file", "pattern"])  # the first columns of our own lists
Row = tuple[int, list[str]]  # line number, cells


class ListedRow(NamedTuple):
    line: int
    pattern: list[str]  # the cells that spell it
    heading: list[str]
    cells: list[str]  # the whole row, with "" where the pattern stood


def listed_rows(path: Path, codec: Codec, boards: Sequence[np.ndarray] = ()) -> Iterator[ListedRow]:
    """Each pattern, apart from whatever stands beside it."""
    heading, rows = _split_heading(path, codec)
    columns = _element_columns(heading, codec)
    hex_column = next((n for n, name in enumerate(heading) if name.lower() == "pattern"), -1)
    digits = {codec.digits, *(_board_codec(board, codec).digits for board in boards)}
    start = list(islice(rows, math.prod(codec.shape[:-1])))
    rows = chain(start, rows)
    if _is_grid(start, codec):
        rows = _grids(path, rows, codec)
    for line, cells in rows:
        own = []
        if 0 <= hex_column < len(cells) and cells[hex_column].lower().startswith("0x"):
            own = [hex_column]
        elif columns:
            if not max(columns) < len(cells) <= len(heading):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} values under {len(heading)} column names."
                )
            own = columns
        # Beside other columns, such as a name or an angle, a short hex number could be any of them.
        elif 1 < len(cells) <= 7 + max(len(boards), 1) and min(digits) >= 8:
            own = [n for n, cell in enumerate(cells) if len(_hex_digits(cell)) in digits]
        pattern = [cells[column] for column in own] or cells
        for column in own:
            cells[column] = ""
        yield ListedRow(line, pattern, heading, cells if own else [])


def _hex_digits(cell: str) -> str:
    return match[1] if (match := _HEX.fullmatch(cell)) else ""


def _board_codec(board: np.ndarray, codec: Codec) -> Codec:
    return Codec((1, len(board)), codec.state_count)


def _split_heading(path: Path, codec: Codec) -> tuple[list[str], Iterator[Row]]:
    """The last row above the patterns, and the rows below it."""
    heading, rows = [""], (row for row in read_rows(path) if not is_comment(row[1]))
    for row in rows:
        is_first = "pattern" in heading and "pattern" not in row[1] and len(row[1]) == len(heading)
        if is_first or not _is_heading(row[1], codec):
            return heading, chain([row], rows)
        heading = row[1]
    return heading, rows


def _is_grid(rows: list[Row], codec: Codec) -> bool:
    height, width = math.prod(codec.shape[:-1]), codec.shape[-1]
    longest = max(2, len(str(codec.state_count)))  # of a state; a longer cell is a hex number
    return (
        min(height, width) > 1
        and [len(cells) for _, cells in rows] == [width] * height
        and not any(_HEX.fullmatch(cell) and len(cell) > longest for cell in rows[0][1])
    )


def _grids(path: Path, rows: Iterator[Row], codec: Codec) -> Iterator[Row]:
    """Patterns drawn as the board looks. Without gaps they could be a smaller board's list."""
    height, width, last_line = math.prod(codec.shape[:-1]), codec.shape[-1], -1
    while grid := list(islice(rows, height)):
        wrong = [line for line, cells in grid if len(cells) != width]
        if wrong or len(grid) < height or grid[0][0] == last_line + 1:
            raise InputError(
                f"{path}, line {wrong[0] if wrong else grid[0][0]}: a pattern is "
                f"{height * width} states in one row, or a grid of {height} rows of {width} "
                "with an empty line before the next grid."
            )
        last_line = grid[-1][0]
        yield grid[0][0], [cell for _, cells in grid for cell in cells]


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
    if cells[:2] in _EXPORT_HEADINGS:
        return True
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
        or len(re.findall("[0-9a-fA-F]", cell)) >= max(min(codec.digits / 2, 32), 0.8 * len(cell))
        for cell in cells
    )


def parse_row(
    cells: list[str], codec: Codec, boards: Sequence[np.ndarray] = (), first_state: int = 0
) -> bytes:
    """Packed bits. `boards` gives, for each board of a tiled surface, its elements' numbers."""
    if len(cells) == 1 and len(cells[0]) == codec.elements != codec.digits and cells[0].isdigit():
        cells = list(cells[0])
    # A lone element's bare number is its state, as a beam's number is, and never hex.
    if len(cells) == codec.elements and (len(cells) > 1 or _NUMBER.fullmatch(cells[0])):
        return packed_states(_numbers(cells)[None], codec, first_state)
    digits = [_hex_digits(cell) for cell in cells[:64]]
    if len(cells) == 1 and len(digits[0]) == codec.digits:
        if int(digits[0][0], 16) >> (codec.elements * codec.bits - 4 * (codec.digits - 1)):
            raise ValueError(f"the number has more than {codec.elements * codec.bits} bits")
        return bytes.fromhex(digits[0].zfill(2 * codec.row_bytes))
    if len(cells) == len(boards) and all(digits):
        return _joined(cells, codec, boards)
    if len(long := [number for number in digits if len(number) >= 16]) > 1:
        raise ValueError(
            f"{len(long)} hex numbers, as for {len(long)} boards, where this surface has "
            f"{max(len(boards), 1)}. Tile the boards in the bench file, or keep one column"
        )
    if len(cells) > 1 and not long:
        raise ValueError(
            f"{len(cells)} values, where a pattern is {codec.elements} states "
            f"or one number of {codec.digits} hex digits"
        )
    if (found := len(max(digits, key=len))) == codec.digits:
        raise ValueError("beside so many columns, a pattern needs its 0x and the heading pattern")
    if found:
        raise ValueError(
            f"{found} hex digits, where a pattern has {codec.digits}. Keep leading zeros"
        )
    raise ValueError(f"{cells[0][:80]!r} is not a hex number")


def _joined(cells: list[str], codec: Codec, boards: Sequence[np.ndarray]) -> bytes:
    """One number for each board, in that board's own order of elements."""
    states = np.zeros(codec.elements, int)
    for cell, board in zip(cells, boards, strict=True):
        own = _board_codec(board, codec)
        states[board] = own.unpack(np.frombuffer(parse_row([cell], own), np.uint8)[None]).ravel()
    return codec.pack(states).tobytes()


class StateError(ValueError):
    """A pattern of a block holds a value that is no state."""

    def __init__(self, pattern: int, element: int, value: float, first: int, count: int) -> None:
        super().__init__(
            f"element {element + 1} has state {value:g}, where this surface has "
            f"states {first} to {first + count - 1}"
        )
        self.pattern, self.may_count_from_1 = pattern, first == 0 and value == count


def packed_states(values: np.ndarray, codec: Codec, first_state: int) -> bytes:
    """(patterns, elements) numbers, of which `first_state` is the lowest state."""
    states = np.nan_to_num(np.real(values).astype(float), nan=-1) - first_state
    bad = (states < 0) | (states >= codec.state_count) | (states % 1 != 0) | (np.imag(values) != 0)
    if bad.any():
        pattern, element = np.argwhere(bad)[0].tolist()
        raise StateError(pattern, element, values[pattern, element], first_state, codec.state_count)
    return codec.pack(states).tobytes()


def _numbers(cells: list[str]) -> np.ndarray:
    try:
        return np.array(cells, float)
    except ValueError:
        for element, cell in enumerate(cells, 1):
            if not _NUMBER.fullmatch(cell):
                raise ValueError(f"element {element} is {cell[:20]!r}, not a state") from None
        spelt = {"true": "1", "false": "0"}
        return np.array([spelt.get(c.lower(), c.replace(",", ".")) for c in cells], float)
