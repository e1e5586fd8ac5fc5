"""Delimited text as Excel, MATLAB, `numpy.savetxt` and Notepad save it."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.files.text import read_text

MAX_TABLE_BYTES = 600_000_000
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
    # A comma comes last, since beside another mark it is a decimal comma.
    return next((s for s in "\t;|," if 2 * sum(s in line for line in sample) > len(sample)), None)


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
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


@dataclass(frozen=True)
class Table:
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

    def numbers(self, name: str, allow_missing: bool = False) -> np.ndarray:
        """A column of finite numbers, with NaN for empty cells where those are allowed."""
        texts = self.texts(name)
        with suppress(ValueError):
            if np.isfinite(values := np.array(texts, float)).all():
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
                raise self.error(row, name, f"{text[:40]!r} is not a number.")
        return values


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.lstrip("#%").strip().lower())


def read_table(path: Path, required: Sequence[str]) -> Table:
    """The table under the first row that names every required column; titles above are skipped."""
    rows = read_rows(path)
    for number, cells in islice(rows, 100):  # noqa: B007
        names = [_column_name(cell) for cell in (cells[1:] if cells[0] in ("#", "%") else cells)]
        if set(required) <= set(names):
            break
    else:
        raise InputError(f"{path}: no header row names the columns {', '.join(required)}.")
    if twice := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{path}, line {number}: column {min(twice)} is named twice.")
    table = Table(path, names, [], [])
    for number, cells in rows:
        if is_comment(cells) or [_column_name(c) for c in cells[:2]] == names[:2]:
            continue
        if len(cells) > len(names):
            raise InputError(
                f"{path}, line {number}: {len(cells)} values under {len(names)} column names. "
                "With decimal commas, separate the columns by semicolons."
            )
        table.lines.append(number)
        table.rows.append(cells)
    return table
