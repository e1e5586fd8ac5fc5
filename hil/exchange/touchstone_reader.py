"""One S-parameter from a Touchstone file, version 1 or 2 (IBIS Open Forum).

scikit-rf's reader is not used: it ends a two-port file where the frequency steps back, takes the
option line in one order only, and does not notice a file that was cut short.
"""

import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hil.errors import InputError
from hil.files.text import read_text

MAX_FILE_BYTES = 100_000_000
SUFFIX = re.compile(r"\.(?:[syzgh](\d+)p|ts)", re.IGNORECASE)
_UNITS_HZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}
_HIGHEST_HZ = 1e13
_NOISE_VALUES = 5  # in a row of noise parameters
_COMMENT = re.compile(r"![^\r\n]*")
Rows = list[tuple[int, list[str]]]  # line number, words


class Trace(NamedTuple):
    frequencies_hz: np.ndarray  # in the file's order
    values: np.ndarray
    parameter: str
    impedance_ohm: float


@dataclass
class _Options:
    unit: str = "ghz"
    kind: str = "s"
    form: str = "ma"
    ohms: tuple[float, ...] = (50.0,)


def read_trace(path: Path, parameter: str | None = None) -> Trace:
    """S21 by default, or S11 of one port. Y, Z, G and H data are converted."""
    try:
        return _trace(path, parameter)
    except ValueError as error:
        place = ", " if str(error).startswith("line ") else ": "
        raise InputError(f"{path}{place}{error}.") from None


def _trace(path: Path, parameter: str | None) -> Trace:
    options, keywords, rows = _sections(read_text(path, MAX_FILE_BYTES))
    ports = _ports(path, keywords)
    parameter = (parameter or ("S21" if ports > 1 else "S11")).upper()
    if not re.fullmatch(rf"S[1-{min(ports, 9)}]{{2}}", parameter):
        raise ValueError(f"a {ports}-port file has no {parameter}")
    if ports == 2 and not keywords:
        rows = _without_noise(rows)
    pair_of = _pair_numbers(ports, keywords)
    table = _NetworkData(rows, 3 + 2 * int(pair_of.max()))
    if (stated := keywords.get("number of frequencies")) and int(stated[0]) != table.count:
        raise ValueError(f"it holds {table.count} frequencies, but says that it has {stated[0]}")
    ohms = [float(word) for word in keywords.get("reference", [])] or list(options.ohms)
    if len(ohms) not in (1, ports):
        raise ValueError(f"it gives {len(ohms)} reference impedances for {ports} ports")
    row, column = (int(digit) - 1 for digit in parameter[1:])
    if options.kind == "s":
        values = table.pairs(pair_of[row, column], options.form)
    else:
        from skrf import network

        if options.kind in "gh" and ports != 2:
            raise ValueError("G and H parameters need two ports")
        matrix = np.array([[table.pairs(n, options.form) for n in some] for some in pair_of])
        # Version 1 gives them normalised, so in a system of one ohm.
        convert = getattr(network, f"{options.kind}2s")
        system_ohms = np.broadcast_to(ohms if keywords else 1.0, (table.count, ports))
        values = convert(np.moveaxis(matrix, 2, 0), system_ohms)[:, row, column]
    if not (np.abs(values) < 1e30).all():
        raise ValueError(f"{parameter} holds values that no instrument measured")
    listed, hertz = table.column(0), _UNITS_HZ[options.unit]
    if (bad := (listed < 0) | (listed > _HIGHEST_HZ / hertz)).any():
        cause = f"{listed[bad][0]:g} {options.unit} is no radio frequency. Check the option line"
        raise table.error(int(bad.argmax()) * table.width, cause)
    return Trace(listed * hertz, values, parameter, ohms[row % len(ohms)])


def _sections(text: str) -> tuple[_Options, dict[str, list[str]], Rows]:
    """The option line, the words under each keyword of version 2, and the network's rows."""
    options, section = None, "network data"
    keywords: dict[str, list[str]] = {}
    rows: Rows = []
    for number, line in enumerate(_COMMENT.sub("", text).rstrip("\x1a").splitlines(), 1):
        if not (words := line.split()):
            continue
        if words[0][0] == "[":
            name, _, rest = line.lower().partition("]")
            name = " ".join(re.findall(r"[a-z]+", name))
            if section != "begin information" or name == "end information":
                section, keywords[name] = name, rest.split()
        elif words[0][0] == "#":
            options = options or _options(number, line)  # later ones do not count
        elif section == "network data":
            rows.append((number, words))
        else:
            keywords[section] += line.lower().split()
    if options is None:
        raise ValueError('it has no option line, such as "# Hz S RI R 50", to give its units')
    if "mixed mode order" in keywords:
        raise ValueError("it holds mixed-mode parameters. Save single-ended ones")
    return options, keywords, rows


def _options(number: int, line: str) -> _Options:
    """Its words come in any order, and each has a default."""
    options, text = _Options(), line.lower().replace("#", " ")
    if resistance := re.search(r"\br((?:\s+\+?[\d.]+(?:e[-+]?\d+)?)+)(?!\S)", text):
        options.ohms = tuple(map(float, resistance[1].split()))
        text = text.replace(resistance[0], " ")
    for word in text.split():
        if word in _UNITS_HZ:
            options.unit = word
        elif word in ("s", "y", "z", "g", "h"):
            options.kind = word
        elif word in ("ri", "ma", "db"):
            options.form = word
        else:
            raise ValueError(f"line {number}: {word[:20]!r} has no meaning in an option line")
    return options


def _ports(path: Path, keywords: dict[str, list[str]]) -> int:
    in_name = SUFFIX.fullmatch(path.suffix)
    stated = keywords.get("number of ports") or [(in_name and in_name[1]) or ""]
    if not (stated[0].isdecimal() and 1 <= int(stated[0]) <= 999):
        raise ValueError("neither [Number of Ports] nor a name such as .s2p gives its ports")
    return int(stated[0])


def _pair_numbers(ports: int, keywords: dict[str, list[str]]) -> np.ndarray:
    """(ports, ports): which of a frequency's pairs of numbers holds each parameter."""
    layout = "".join(keywords.get("matrix format", ["full"]))
    if layout in ("lower", "upper"):
        rows, columns = (np.tril_indices if layout == "lower" else np.triu_indices)(ports)
        numbers = np.empty((ports, ports), int)
        numbers[rows, columns] = numbers[columns, rows] = np.arange(len(rows))
        return numbers
    if layout != "full":
        raise ValueError("[Matrix Format] must be Full, Lower or Upper")
    order = "".join(keywords.get("two port data order", [])) if keywords else "21_12"
    if ports == 2 and order not in ("12_21", "21_12"):
        raise ValueError("without [Two-Port Data Order], S21 cannot be told from S12")
    numbers = np.arange(ports**2).reshape(ports, ports)
    return numbers.T if ports == 2 and order == "21_12" else numbers


def _without_noise(rows: Rows) -> Rows:
    """Version 1 marks noise parameters only by their short rows, which start no higher."""
    end = len(rows)
    while end and len(rows[end - 1][1]) == _NOISE_VALUES:
        end -= 1
    if 0 < end < len(rows) and float(rows[end][1][0]) <= float(rows[end - 1][1][0]):
        return rows[:end]
    return rows


class _NetworkData:
    """The network's numbers, `width` for each frequency. Only the columns asked for are parsed."""

    def __init__(self, rows: Rows, width: int) -> None:
        if not rows:
            raise ValueError("it holds no data")
        self._rows, self.width = rows, width
        self._words = list(chain.from_iterable(words for _, words in rows))
        self._ends = np.cumsum([len(words) for _, words in rows])
        self.count = -(-len(self._words) // width)
        # A frequency may run over several lines, but the next one starts a line.
        whole = np.isin(np.arange(1, self.count + 1) * width, self._ends)
        if not whole.all():
            raise self.error(
                int(whole.argmin()) * width,
                f"this frequency does not have its {width - 1} values. The file is cut short, or "
                "is for another number of ports",
            )

    def error(self, word: int, cause: str) -> ValueError:
        line = self._rows[int(np.searchsorted(self._ends, word, side="right"))][0]
        return ValueError(f"line {line}: {cause}")

    def column(self, start: int) -> np.ndarray:
        words = self._words[start :: self.width]
        try:
            values = np.array(list(map(float, words)))
        except ValueError:
            values = np.array([_number_or_nan(word) for word in words])
        if (bad := np.isnan(values) | (values == np.inf)).any():  # -inf dB is a true zero
            word = words[bad.argmax()][:20]
            hint = ". Save it with decimal points" if "," in word else ""
            place = start + int(bad.argmax()) * self.width
            raise self.error(place, f"{word!r} is not a number{hint}")
        return values

    def pairs(self, number: int, form: str) -> np.ndarray:
        first, second = self.column(1 + 2 * number), self.column(2 + 2 * number)
        with np.errstate(all="ignore"):  # the caller refuses what overflows
            if form == "ri":
                return first + 1j * second
            size = 10 ** (first / 20) if form == "db" else first
            return size * np.exp(1j * np.radians(second))


def _number_or_nan(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return np.nan
