"""Patterns in text files: which rows are titles, and what the others hold."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.files.pattern_codec import Codec
from hil.files.tables import is_comment, read_rows

_HEX = re.compile(r"(?:[!#]?0x)?([0-9a-f]+)", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|true|false", re.IGNORECASE)
_EXPORT_HEADINGS = (["point", "pattern"], ["file", "pattern"])  # the first columns of our own lists
Row = tuple[int, list[str]]  # line number, cells


def packed_rows(path: Path, codec: Codec) -> Iterator[tuple[int, bytes]]:
    """Each pattern's line number and packed bits."""
    heading, rows = _split_heading(path, codec)
    columns = _element_columns(heading, codec)
    hex_column = next((n for n, name in enumerate(heading) if name.lower() == "pattern"), -1)
    start = list(islice(rows, codec.shape[0]))
    rows = chain(start, rows)
    if _is_grid(start, codec):
        rows = _grids(path, rows, codec)
    for line, cells in rows:
        try:
            if 0 <= hex_column < len(cells) and cells[hex_column].lower().startswith("0x"):
                cells = [cells[hex_column]]
            elif columns:
                if not max(columns) < len(cells) <= len(heading):
                    raise ValueError(f"{len(cells)} values under {len(heading)} column names")
                cells = [cells[column] for column in columns]
            yield line, parse_row(cells, codec)
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}.") from None


def _split_heading(path: Path, codec: Codec) -> tuple[list[str], Iterator[Row]]:
    """The last row above the patterns, and the rows below it."""
    heading, rows = [""], (row for row in read_rows(path) if not is_comment(row[1]))
    for row in rows:
        if heading == ["pattern"] or not _is_heading(row[1], codec):
            return heading, chain([row], rows)
        heading = row[1]
    return heading, rows


def _is_grid(rows: list[Row], codec: Codec) -> bool:
    height, width = codec.shape
    return (
        min(height, width) > 1
        and [len(cells) for _, cells in rows] == [width] * height
        and not any(_HEX.fullmatch(cell) and len(cell) > 2 for cell in rows[0][1])
    )


def _grids(path: Path, rows: Iterator[Row], codec: Codec) -> Iterator[Row]:
    """Patterns drawn as the board looks. Without gaps they could be a smaller board's list."""
    (height, width), last_line = codec.shape, -1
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
        or len(re.findall("[0-9a-fA-F]", cell)) >= max(codec.digits / 2, 0.8 * len(cell))
        for cell in cells
    )


def parse_row(cells: list[str], codec: Codec) -> bytes:
    if len(cells) == 1 and len(cells[0]) == codec.elements != codec.digits and cells[0].isdigit():
        cells = list(cells[0])
    if len(cells) == codec.elements > 1:
        return codec.pack(codec.checked(_numbers(cells))).tobytes()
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
