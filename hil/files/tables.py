"""Delimited text as Excel, MATLAB, `numpy.savetxt` and Notepad save it."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.files.text import read_text

MAX_TABLE_BYTES = 600_000_000
_BLOCK_CELLS = 200_000
_LARGEST = 1e30  # SCPI instruments print 9.9e37 for overload, and 9.91e37 for no reading
_MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none")


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, match in enumerate(re.finditer(r"([^\r\n]*)(?:\r\n|\r|\n|$)", text), 1):
        yield number, match[1]


def _is_blank(line: str) -> bool:
    return not line.strip(' \t,;|"\xa0\x1a') or line[:4].lower() == "sep="


def is_comment(cells: Sequence[str]) -> bool:
    """A spreadsheet's #N/A or #VALUE! is a damaged value, and a board's #0X reply a pattern."""
    return cells[0].startswith(("#", "%")) and not re.match(r"#(N/A|0X|[A-Z/0]+[!?]$)", cells[0])


def _separator(text: str) -> str | None:
    """The mark that most of the first lines hold; None for columns set apart by blanks."""
    content = (line for _, line in _lines(text) if not _is_blank(line) and line[0] not in "#%")
    sample = [re.sub(r'"[^"]*"', "x", line).strip() for line in islice(content, 60)]

    def parts(mark: str, line: str) -> bool:
        """Beside another mark a comma is a decimal one, unless there are far more than cells."""
        return mark in line and (mark in "\t," or line.count(",") <= 2 * line.count(mark) + 1)

    return next((s for s in "\t;|," if 2 * sum(parts(s, n) for n in sample) > len(sample)), None)


def read_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """(line number, stripped cells) of each row that holds anything, less empty last cells."""
    text = read_text(path, MAX_TABLE_BYTES)
    separator = _separator(text)
    for number, line in _lines(text):
        if _is_blank(line):
            continue
        if '"' in line:
            try:
                quoted = csv.reader(
                    [line.strip(" ")], delimiter=separator or " ", skipinitialspace=True
                )
                cells = next(quoted)
            except csv.Error as error:
                raise InputError(f"{path}, line {number}: {error}.") from None
        else:
            cells = line.split(separator) if separator else line.strip(",; \t").split()
        cells = list(map(str.strip, cells))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


@dataclass(frozen=True)
class TextTable:
    """Rows under a header. Column names are in lower case, with _ for blanks and dashes."""

    path: Path
    names: list[str]
    lines: list[int]
    rows: list[list[str]]

    def error(self, row: int, name: str, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}, column {name}: {cause}")

    def texts(self, name: str) -> list[str]:
        column = self.names.index(name)
        return [row[column] if column < len(row) else "" for row in self.rows]

    def matrix(self, names: Sequence[str], allow_missing: bool = False) -> np.ndarray:
        """(rows, names): `numbers` for many columns, and quicker where all of them are plain."""
        place = {name: column for column, name in enumerate(self.names)}
        cells = itemgetter(*(place[name] for name in names))
        with suppress(ValueError, IndexError):
            if (abs(values := np.array(list(map(cells, self.rows)), float)) < _LARGEST).all():
                return values.reshape(-1, len(names))
        return np.column_stack([self.numbers(name, allow_missing) for name in names])

    def numbers(self, name: str, allow_missing: bool = False) -> np.ndarray:
        """A column of finite numbers, with NaN for empty cells where those are allowed."""
        texts = self.texts(name)
        with suppress(ValueError):
            if (abs(values := np.array(texts, float)) < _LARGEST).all():
                return values
        values = np.empty(len(texts))
        for row, text in enumerate(texts):
            if text.lower() in _MISSING:
                if not allow_missing:
                    raise self.error(row, name, "the value is missing.")
                values[row] = math.nan
                continue
            try:
                values[row] = value = float(text.replace(",", ".").replace("−", "-"))
            except ValueError:
                value = math.nan
            if not math.isfinite(value):
                wordy = row == 0 and not any(map(str.isdigit, "".join(self.rows[0])))
                hint = " If this is a row of units, delete it." * wordy
                raise self.error(row, name, f"{text[:40]!r} is not a number.{hint}")
            if abs(value) >= _LARGEST:
                raise self.error(row, name, f"{text[:40]} is an instrument's mark for no reading.")
        return values


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.lstrip("#%").strip().lower())


def read_table(path: Path, required: Sequence[str]) -> TextTable:
    """The table under the first row that names every required column; titles above are skipped."""
    return next(read_table_blocks(path, required, math.inf))


def read_table_blocks(
    path: Path, required: Sequence[str], most_cells: float = _BLOCK_CELLS
) -> Iterator[TextTable]:
    """That table in one or more blocks of rows, since a cell takes 60 bytes while it is text."""
    rows = read_rows(path)
    for number, header in islice(rows, 100):  # noqa: B007
        names = [column_name(cell) for cell in (header[1:] if header[0] in ("#", "%") else header)]
        if set(required) <= set(names):
            break
    else:
        raise InputError(f"{path}: no header row names the columns {', '.join(required)}.")
    if twice := {name for name, count in Counter(names).items() if name and count > 1}:
        raise InputError(f"{path}, line {number}: column {min(twice)} is named twice.")
    table = TextTable(path, names, [], [])
    for number, cells in rows:
        if is_comment(cells) or _repeats_header(cells, names):
            continue
        if len(cells) > len(names):
            raise InputError(
                f"{path}, line {number}: {len(cells)} values under {len(names)} column names. "
                "With decimal commas, separate the columns by semicolons."
            )
        if len(table.rows) * len(names) >= most_cells:
            yield table
            table = TextTable(path, names, [], [])
        table.lines.append(number)
        table.rows.append(cells)
    yield table


def _repeats_header(cells: list[str], names: list[str]) -> bool:
    """As in two files that were joined. The first comparison spares most rows the second."""
    return cells[0][:1].lower() == names[0][:1] and list(map(column_name, cells[:2])) == names[:2]
