"""One S-parameter from each of a series of Touchstone files."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hil.errors import InputError
from hil.files.text import check_readable

MAX_FILE_BYTES = 100_000_000
_COMMENT = re.compile(rb"![^\r\n]*")


class Trace(NamedTuple):
    frequencies_hz: np.ndarray
    values: np.ndarray
    parameter: str
    ports: int
    impedance_ohm: float


class TraceReader:
    """scikit-rf reads the first file, and any later one that is not laid out exactly like it.

    An instrument saves thousands alike. From those, two columns are picked several times faster.
    """

    def __init__(self, first: Path, parameter: str | None) -> None:
        self._first_name = first.name
        self.first = _read_any(first, parameter)
        ports, count = self.first.ports, len(self.first.values)
        row, column = (int(digit) - 1 for digit in self.first.parameter[1:])
        pair = column * 2 + row if ports == 2 else row * ports + column
        self._column, self._stride = 1 + 2 * pair, 1 + 2 * ports**2
        self._layout, words = self._split(first)
        self._is_plain = False
        with suppress(ValueError):
            self._is_plain = (
                len(words) == count * self._stride
                and b"S" in self._layout[1]
                and np.allclose(self._pick(words), self.first.values, 1e-9, 0)
            )

    def read(self, path: Path) -> np.ndarray:
        if self._is_plain:
            layout, words = self._split(path)
            with suppress(ValueError):
                if layout == self._layout and np.abs(values := self._pick(words)).max() < 1e30:
                    return values
        trace, axis_hz = _read_any(path, self.first.parameter), self.first.frequencies_hz
        if len(trace.values) != len(axis_hz) or not np.allclose(
            trace.frequencies_hz, axis_hz, 1e-9
        ):
            raise InputError(f"{path}: its frequencies differ from those of {self._first_name}.")
        return trace.values

    def _split(self, path: Path) -> tuple[tuple, list[bytes]]:
        """What must be the same in every file, and the numbers as text."""
        check_readable(path, MAX_FILE_BYTES)
        options, _, body = _COMMENT.sub(b"", path.read_bytes()).lstrip().partition(b"\n")
        words = body.split()
        layout = path.suffix, options.upper().split(), len(words), words[:: self._stride]
        return layout, words

    def _pick(self, words: list[bytes]) -> np.ndarray:
        first, second = (
            np.array(list(map(float, words[start :: self._stride])))
            for start in (self._column, self._column + 1)
        )
        options = self._layout[1]
        if b"RI" in options:
            return first + 1j * second
        return (10 ** (first / 20) if b"DB" in options else first) * np.exp(1j * np.radians(second))


def _read_any(path: Path, parameter: str | None) -> Trace:
    # Not skrf.Network, which first tries to unpickle whatever it is given.
    from skrf.io.touchstone import Touchstone

    check_readable(path, MAX_FILE_BYTES)
    try:
        file = Touchstone(path)
        frequencies_hz, matrix = file.get_sparameter_arrays()
    except (ValueError, IndexError, KeyError, AttributeError) as error:
        raise InputError(f"{path}: cannot be read as Touchstone: {error}") from None
    ports = matrix.shape[1]
    parameter = (parameter or ("S21" if ports > 1 else "S11")).upper()
    if not re.fullmatch(rf"S[1-{min(ports, 9)}]{{2}}", parameter):
        raise InputError(f"{path}: a {ports}-port file has no {parameter}.")
    trace = matrix[:, int(parameter[1]) - 1, int(parameter[2]) - 1]
    if not len(trace) or not (np.abs(trace) < 1e30).all():
        raise InputError(f"{path}: {parameter} is empty or holds values that are not numbers.")
    return Trace(frequencies_hz, trace, parameter, ports, float(np.real(file.z0).flat[0]))
