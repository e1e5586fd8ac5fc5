"""Which of a folder's traces belongs to each pattern of a list. Where two answers fit, neither."""

import re
from collections import Counter
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from itertools import pairwise, product
from pathlib import Path

from hil.errors import InputError
from hil.exchange.touchstone_reader import SUFFIX

# Each way to read a number in a name. "az_-30" has a sign for sure, but "az-30" and "az_m30" only
# may; "0.5" may be a fraction, and so may "0p5" and "0_5".
_SIGNS = (r"(?:(?<![a-z0-9])[-+])?", r"(?:[-+]|(?<![a-z])(?:minus|neg|[mnp]))?")
_FRACTIONS = ("", r"(?:[.,]\d+)?", r"(?:[.,p_]\d+)?")
_NAMES_FILES = re.compile(r"(file|trace|s\d+p|touchstone)([\s_-]*(name|number|no|nr|id|#))?\.?s?")
Numbering = dict[Path, Decimal]


def paired_files(
    folder: Path, listing: Path, columns: list[tuple[str, list[str]]], count: int
) -> list[Path]:
    """A file for each of `count` patterns. `columns` are the list's others: heading and cells."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")
    files = sorted(
        path
        for path in folder.iterdir()
        if SUFFIX.fullmatch(path.suffix) and not path.name.startswith("._")  # macOS leaves these
    )
    headed = [column for column in columns if _NAMES_FILES.fullmatch(column[0].lower())]
    ways = [way for _, cells in headed or columns if (way := _by_name(folder, files, cells))]
    if not ways:
        if len(files) != count and not headed:
            raise InputError(f"{folder} has {len(files)} traces, but {listing} {count} patterns.")
        ways = _by_number(folder, files, listing, headed or columns, bool(headed))
    if any(way != ways[0] for way in ways):
        raise InputError(
            f"{listing}: two of its columns could each say which trace is whose, and they "
            'disagree. Head the right one "file".'
        )
    if twice := [path for path, uses in Counter(ways[0]).items() if uses > 1]:
        raise InputError(f"{listing}: {twice[0].name} is given for two patterns.")
    return ways[0]


def _by_name(folder: Path, files: list[Path], cells: list[str]) -> list[Path] | None:
    """The files that a column names, with or without their suffix, in any letter case."""
    stems = Counter(path.stem.lower() for path in files)
    known = {path.stem.lower(): path for path in files if stems[path.stem.lower()] == 1}
    known |= {path.name.lower(): path for path in files} | {path.name: path for path in files}
    paths = [Path(cell.replace("\\", "/")) for cell in cells]
    if not any(
        SUFFIX.fullmatch(path.suffix) or (path.name.lower() in known and _number(cell) is None)
        for path, cell in zip(paths, cells, strict=True)
    ):
        return None
    found = []
    for path, cell in zip(paths, cells, strict=True):
        # A list may give the path that a file had on the instrument.
        file = folder / path if (folder / path).is_file() else None
        if not (file := file or known.get(path.name) or known.get(path.name.lower())):
            raise InputError(f"{folder}: the list names the trace {cell!r}, but no one file fits.")
        found.append(file)
    return found


def _by_number(
    folder: Path,
    files: list[Path],
    listing: Path,
    columns: list[tuple[str, list[str]]],
    headed: bool,
) -> list[list[Path]]:
    """By each column that holds the numbers in the names; with none, in the numbers' order."""
    numberings, ways, stray = _numberings(files), [], None
    for heading, cells in columns:
        values = [value for cell in cells if (value := _number(cell)) is not None]
        owners = [{number: path for path, number in each.items()} for each in numberings]
        whole = len(values) == len(cells) and (headed or len(set(values)) == len(values))
        fits = [[own[v] for v in values] for own in owners if whole and own.keys() >= set(values)]
        ways += fits
        # Trace numbers that count from elsewhere, or a column of which a cell is damaged.
        matched = max((len(own.keys() & set(values)) for own in owners), default=0)
        alike = (whole and _steps(values) == {1}) or 2 * matched > len(cells) > 1
        if not fits and (headed or (alike and values != sorted(values))):
            stray = heading or "with no heading"
    if stray and not ways:
        raise InputError(
            f"{listing}: the column {stray} seems to say which trace is whose, but its values are "
            f"not those in the names in {folder}. Give each row its file's name."
        )
    return ways or [_in_order(folder, files, listing, numberings)]


def _in_order(
    folder: Path, files: list[Path], listing: Path, numberings: list[Numbering]
) -> list[Path]:
    """Of readings that disagree, a count wins, and then one that alone has even steps."""
    if len(files) == 1:
        return files
    even = [each for each in numberings if len(_steps(list(each.values()))) == 1]
    counts = [each for each in even if _steps(list(each.values())) == {1}]
    for readings in (numberings, counts[:1], even):
        orders = [sorted(files, key=each.__getitem__) for each in readings]
        if orders and all(order == orders[0] for order in orders):
            return orders[0]
    raise InputError(
        f"{folder}: the names do not say which file comes first. Number the files, as in "
        f"trace_1.s2p, or give each row of {listing.name} its file's name beside the hex."
    )


def _numberings(files: list[Path]) -> list[Numbering]:
    """Each reading of the names in which they differ in one number, and no two are equal."""
    found = []
    for sign, fraction in product(_SIGNS, _FRACTIONS):
        names = (path.stem.lower().replace("−", "-") for path in files)
        pieces = [re.split(rf"({sign}\d+{fraction})", name) for name in names]
        if len({tuple(piece[::2]) for piece in pieces}) != 1:
            continue
        places = zip(*(map(_in_name, piece[1::2]) for piece in pieces), strict=True)
        differing = [numbers for numbers in places if len(set(numbers)) > 1 or len(files) == 1]
        if len(differing) == 1 and len(set(differing[0])) == len(files):
            found.append(dict(zip(files, differing[0], strict=True)))
    return found


def _in_name(text: str) -> Decimal:
    size = Decimal(".".join(re.findall(r"\d+", text)))
    return -size if text[0] in "-mn" else size


def _number(cell: str) -> Decimal | None:
    with suppress(InvalidOperation):
        value = Decimal(cell.strip("[]()°").replace(",", ".").replace("−", "-"))
        if value.is_finite() and abs(value.adjusted()) < 100:
            return value
    return None


def _steps(values: list[Decimal]) -> set[Decimal]:
    return {higher - lower for lower, higher in pairwise(sorted(values))}
