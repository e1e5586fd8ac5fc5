"""The scan in a table or an array that a lab measured by other means."""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.files.arrays import read_arrays
from hil.files.settings import suggest
from hil.files.tables import TextTable, column_name, read_rows, read_table
from hil.rf.decibels import amplitude_of
from hil.tuning.characterise.scan import Scan, ScanAxis, check_size

_ANGLE = re.compile(
    r"(angle|azimuth|elevation|theta|phi|pan|tilt|az|el)(_?[\[(]?(deg\w*|°)[\])]?)?|.+_deg"
)
_LENGTH = re.compile(r"[xyz](_?[\[(]?m[\])]?)")
_LEVEL = re.compile(r"(.*[_\[(])?db[mi]?[\])]?")
_FREQUENCY = re.compile(r"(?:f(?:req\w*?)?_?[\[(]?)?([kmg]?)hz[\])]?")
_BEAM = re.compile(
    r"(beam|pattern|name|aim|steer(ing|ed)?|target)(_(id|name|number|angle|azimuth))?"
    r"(_?[\[(]?(deg\w*|°)[\])]?)?"
)
# Rows and columns that are no beams, by their whole name.
_IN_DB = r"(_?[\[(]?db[mi]?[\])]?)?:?"
_SUMMARY = re.compile(rf"((grand_|sub)?totals?|sum|mean|average|avg|median|std_?(dev)?){_IN_DB}")
_REFERENCES = {
    "plate": re.compile(rf"(metal_)?plate{_IN_DB}"),
    "nothing": re.compile(rf"(nothing|no_surface|no_ris|empty(_room)?){_IN_DB}"),
}
_HERTZ = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
_NUMBER = re.compile(r"[-+−]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?")
_ONE_NUMBER = re.compile(rf"[^\d+\-−]*({_NUMBER.pattern})\D*")
_LEAST_HZ, _MOST_HZ = 1e8, 1e13
_MOST_DB, _MOST_POSITION = 200, 1000  # SCPI gives 9.91e37 for no number; degrees or metres
_LEAST_HEADED_ANGLES = 5
_FORMS = (
    "Give a column angle_deg and then one of dB for each beam; or columns angle_deg, beam and db; "
    "or a row for each beam, with angles as the headings."
)


def scan_of_table(path: Path) -> Scan:
    """A "plate" and a "nothing" among the beams are the references, and a "total" is left out."""
    scan = _every_curve(path)
    names = list(map(column_name, scan.names))
    found = {
        key: beam
        for key, pattern in _REFERENCES.items()
        for beam, name in enumerate(names)
        if pattern.fullmatch(name)
    }
    sums = [beam for beam, name in enumerate(names) if _SUMMARY.fullmatch(name)]
    if not (beams := sorted({*range(len(names))} - {*sums, *found.values()})):
        return scan
    plate, nothing = (scan.values[:, found[key]] if key in found else None for key in _REFERENCES)
    return replace(
        scan,
        values=scan.values[:, beams],
        names=[scan.names[beam] for beam in beams],
        plate=plate,
        nothing=nothing,
        notes=scan.notes + _passed_over([scan.names[beam] for beam in sums]),
    )


def _passed_over(headings: list[str]) -> list[str]:
    return [f"Not read as beams: {'; '.join(headings[:6])}."] if headings else []


def _is_phase(name: str, names: list[str]) -> bool:
    return "phase" in name or (name.endswith("_deg") and f"{name[:-4]}_db" in names)


def _axes(names: list[str]) -> list[str]:
    """An angle that was steered to names the beam, unless nothing else moves."""
    placed = [n for n in names if _ANGLE.fullmatch(n) or _LENGTH.fullmatch(n)]
    placed = [name for name in placed if not _is_phase(name, names)]
    return [name for name in placed if not _BEAM.fullmatch(name)] or placed


def _every_curve(path: Path) -> Scan:
    for _, cells in islice(read_rows(path), 100):
        names = [column_name(cell) for cell in cells]
        if axes := _axes(names):
            return _by_stop(read_table(path, axes), dict(zip(names, cells, strict=True)), axes)
        if len(cells) > _LEAST_HEADED_ANGLES:
            numbers = [match[1] for cell in cells[1:] if (match := _ONE_NUMBER.fullmatch(cell))]
            if len(numbers) == len(cells) - 1 and not _NUMBER.fullmatch(cells[0]):
                angles = [float(text.replace(",", ".").replace("−", "-")) for text in numbers]
                return _by_beam(path, cells, np.array(angles))
            if 2 * len(numbers) > len(cells):  # the rows below it must not pass for a heading
                break
    raise InputError(f"{path}: no heading names an angle. {_FORMS}")


def _refuse(table: TextTable, names: list[str], wrong: np.ndarray, cause: str) -> None:
    for row, column in np.argwhere(wrong)[:1]:
        raise table.error(row, names[column], cause)


def _amplitudes(table: TextTable, names: list[str], headings: list[str]) -> np.ndarray:
    """(rows, names)."""
    levels_db = table.matrix(names, allow_missing=True)
    _refuse(table, names, levels_db > _MOST_DB, "no level in dB is so high. Empty the cell.")
    if not (levels_db < 0).any() and not all("db" in heading.lower() for heading in headings):
        raise InputError(
            f"{table.path}: no level is negative. If they are in dB, say so in the headings."
        )
    return np.asarray(amplitude_of(levels_db))


def _unit(headings: list[str]) -> str:
    return "dBm" if all("dbm" in heading.lower() for heading in headings) else "dB"


def _by_beam(path: Path, heading: list[str], angles_deg: np.ndarray) -> Scan:
    """Its own reading of the rows, since -3 and 3 are one name to a `TextTable`."""
    rows = read_rows(path)
    next(row for row in rows if row[1] == heading)
    lines, cells = [*zip(*rows, strict=True)] or [(), ()]
    names = [f"{number} ({cell})" for number, cell in enumerate(heading, 1)]
    table = TextTable(path, names, list(lines), list(cells))
    if len(set(angles_deg)) < len(angles_deg) or max(map(len, cells), default=0) > len(names):
        raise InputError(f"{path}: each column needs an angle of its own as its heading.")
    check_size(len(angles_deg), len(cells), 1)
    values = _amplitudes(table, names[1:], heading[:1]).T[..., None]
    axes, unit = [ScanAxis("angle")], _unit(heading[:1])
    return Scan(
        axes, angles_deg[:, None], values, np.full(1, np.nan), table.texts(names[0]), False, unit
    )


def _by_stop(table: TextTable, headings: dict[str, str], axes: list[str]) -> Scan:
    """A row for each stop with a column for each beam, or a row for each value."""
    kept = [n for n, row in enumerate(table.rows) if not _sums_up(row, table.names.index(axes[0]))]
    table = replace(table, lines=[table.lines[n] for n in kept], rows=[table.rows[n] for n in kept])
    if not (count := len(table.rows)):
        raise InputError(f"{table.path} has no rows.")
    path = table.path
    positions = table.matrix(axes)
    _refuse(table, axes, abs(positions) > _MOST_POSITION, "no axis goes so far.")
    stops, stop_of = np.unique(positions.round(6), axis=0, return_inverse=True)
    frequencies_hz, column_of, used = np.full(1, np.nan), np.zeros(count, int), set(axes)
    for name in table.names:
        if match := _FREQUENCY.fullmatch(name):
            listed_hz = table.numbers(name) * _HERTZ[match[1]]
            frequencies_hz, column_of = np.unique(listed_hz, return_inverse=True)
            odd = ((listed_hz < _LEAST_HZ) | (listed_hz > _MOST_HZ))[:, None]
            _refuse(table, [name], odd, "not from 100 MHz to 10 THz. Check its unit and marks.")
            used.add(name)
        elif name in ("f", "freq", "frequency"):
            raise InputError(f"{path}: give the column {name} its unit, as in frequency_mhz.")
    naming = [name for name in table.names if _BEAM.fullmatch(name) and name not in axes]
    phases = [name for name in table.names if _is_phase(name, table.names)]
    rest = [name for name in table.names if name and name not in {*used, *naming, *phases}]
    levels = [name for name in rest if _LEVEL.fullmatch(name)]
    if {"re", "im"} <= set(rest):
        given, levels = table.matrix(["re", "im"], allow_missing=True) @ [[1], [1j]], ["re"]
    else:
        # Unless headings say dB, a level is told from a count or a remark by being negative.
        levels = levels or [n for n in rest if _has_negatives(table.texts(n))]
        if not levels or (naming and len(levels) > 1):
            raise InputError(f"{path}: it is not clear which column holds the level. {_FORMS}")
        given = _amplitudes(table, levels, levels)
        if phases := _phases_of(levels, phases):
            given = given * np.exp(1j * np.radians(table.matrix(phases, allow_missing=True)))
    numbers: dict[str, int] = {}
    texts = [", ".join(cells) for cells in zip(*map(table.texts, naming), strict=True)]
    beam_of = np.array(
        [[numbers.setdefault(text.casefold(), len(numbers))] for text in texts]
        or [list(range(len(levels)))]
    )
    first_spelt = {text.casefold(): text for text in reversed(texts)}
    names = [first_spelt[key] for key in numbers] or [headings[name] for name in levels]
    check_size(len(stops), len(names), len(frequencies_hz))
    values = np.full((len(stops), len(names), len(frequencies_hz)), np.nan, given.dtype)
    cells = np.ravel_multi_index((stop_of[:, None], beam_of, column_of[:, None]), values.shape)
    if len(firsts := np.unique(cells[:, 0], return_index=True)[1]) < count:
        again = int(np.setdiff1d(np.arange(count), firsts)[0])
        raise table.error(again, axes[0], "this beam has been at this position in an earlier row.")
    values.flat[cells] = given
    scan_axes = [_axis(name) for name in axes]
    notes = _passed_over([headings[n] for n in rest if n not in levels and len(levels) > 1])
    coherent = np.iscomplexobj(given)
    return Scan(
        scan_axes, stops, values, frequencies_hz, names, coherent, _unit(levels), notes=notes
    )


def _sums_up(cells: list[str], angle: int) -> bool:
    """A spreadsheet's last row, which has a word or nothing for its angle."""
    if _NUMBER.fullmatch("".join(cells[angle : angle + 1])):
        return False
    return any(_SUMMARY.fullmatch(column_name(cell)) for cell in cells)


def _phases_of(levels: list[str], phases: list[str]) -> list[str]:
    """The column of each level's phase in degrees, or none unless all are certain."""
    phases = [name for name in phases if "rad" not in name]
    if len(levels) == len(phases) == 1:
        return phases
    stems = {re.sub(r"phase|deg\w*|[\W_]", "", name): name for name in phases}
    own = [stems.get(re.sub(r"db[mi]?\W*$|[\W_]", "", name), "") for name in levels]
    return own if all(own) else []


def _has_negatives(texts: list[str]) -> bool:
    return any(text[0] in "-−" for text in texts if _NUMBER.fullmatch(text))


def _axis(name: str) -> ScanAxis:
    if _ANGLE.fullmatch(name):
        return ScanAxis(re.sub(r"_?[\[(]?(deg\w*|°)[\])]?$", "", name))
    return ScanAxis(name[0], "m")


def scan_of_arrays(path: Path, array: str, dimensions: list[str]) -> Scan:
    """`dimensions` says what each axis of that array is: the name of an array of angles, such as
    rx_deg, or of positions, such as x_m; `frequencies`, in hertz; `beam`, or `beam=NAME` with the
    angles aimed at; or a number, which picks one entry."""
    arrays = read_arrays(path)

    def named(name: str, length: int | None = None) -> np.ndarray:
        if name.lower() not in arrays:
            raise InputError(f'{path} has no numeric array "{name}". {suggest(name, arrays)}')
        if length not in (None, arrays[name.lower()].size):
            raise InputError(f"{path}: {name} does not have the {length} values of its axis.")
        return (
            arrays[name.lower()] if length is None else arrays[name.lower()].astype(float).ravel()
        )

    values = named(array)
    if len(dimensions) != values.ndim:
        raise InputError(
            f"{path}: {array} has shape {values.shape}. Name each axis in --dimensions."
        )
    if values.dtype.kind != "c" and "db" not in array.lower():
        raise InputError(f"{path}: {array} must be complex, or have db in its name.")
    axes, lines, kinds, picks = [], [], [], []
    frequencies_hz, aims = np.full(1, np.nan), None
    for name, length in zip(dimensions, values.shape, strict=True):
        kind, _, given = name.lower().partition("=")
        picks.append(int(name) if name.isdecimal() and int(name) < length else slice(None))
        if kind == "beam":
            aims = named(given, length) if given else None
        elif kind.startswith("freq"):
            kind, frequencies_hz = "frequency", named(name, length)
        elif _ANGLE.fullmatch(kind) or _LENGTH.fullmatch(kind):
            axes.append(_axis(kind))
            lines.append(named(name, length))
        elif isinstance(picks[-1], int):
            continue
        else:
            raise InputError(f"{path}: {name} is no angle, position, frequency, beam or entry.")
        kinds.append(kind)
    if (
        len(set(kinds)) < len(kinds)
        or not axes
        or any(len(set(line)) < len(line) for line in lines)
    ):
        raise InputError(f"{path}: name an axis of distinct positions, and no axis twice.")
    if frequencies_hz.min() < 9e3:
        raise InputError(f"{path}: the frequencies must be in hertz.")
    values = values[tuple(picks)]
    for kind in ("beam", "frequency"):  # each goes last in turn
        values = np.moveaxis(values, kinds.index(kind), -1) if kind in kinds else values[..., None]
        kinds = [other for other in kinds if other != kind] + [kind]
    values = values.reshape(-1, *values.shape[-2:])
    check_size(*values.shape)
    stops = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, len(axes))
    coherent = values.dtype.kind == "c"
    names = [f"pattern {beam}" for beam in range(values.shape[1])]
    values = np.array(values if coherent else amplitude_of(values))
    scan = Scan(axes, stops, values, frequencies_hz, names, coherent, _unit([array]))
    if aims is None:
        return scan
    padded = np.column_stack([aims, np.full((len(aims), len(axes) - 1), np.nan)])
    return replace(scan, aims=padded, names=[f"{aim:g}°" for aim in aims])
