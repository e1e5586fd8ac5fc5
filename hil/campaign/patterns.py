"""Where a sweep's patterns come from. Every source is read a block at a time."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hil.files.patterns import PatternList, read_patterns
from hil.rf.surface import SurfaceModel

_BLOCK_ELEMENTS = 1 << 20


@dataclass(frozen=True)
class PatternSource:
    model: SurfaceModel
    count: int
    make: Callable[[int, int], np.ndarray]  # patterns from start to stop; the same at every call
    labels: Callable[[int, int], dict[str, np.ndarray]] = lambda start, stop: {}  # likewise

    @property
    def block_size(self) -> int:
        return max(1, _BLOCK_ELEMENTS // self.model.element_count)

    def pattern(self, number: int) -> np.ndarray:
        """The one that a sweep shows in that place. Random ones are drawn a block at a time."""
        start = number - number % self.block_size
        return self.make(start, min(start + self.block_size, self.count))[number - start].copy()

    def blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        size = self.block_size
        for start in range(0, self.count, size):
            yield start, self.make(start, min(start + size, self.count))

    def first_problem(self) -> tuple[int, str] | None:
        for start, block in self.blocks():
            if problem := self.model.first_problem(block):
                return start + problem[0], problem[1]
        return None


def from_file(path: Path, model: SurfaceModel, states_from: int | None = None) -> PatternSource:
    """Every pattern is checked against the board's states and wiring before any is used."""
    listed: PatternList = read_patterns(
        path, model.pattern_shape, model.state_count, model.board_elements or (), states_from
    )
    source = PatternSource(model, len(listed), lambda start, stop: listed[start:stop])
    if problem := source.first_problem():
        raise listed.error(*problem)
    return source


def load_patterns(
    path: str | os.PathLike[str], model: SurfaceModel, states_from: int | None = None
) -> np.ndarray:
    """A pattern file as a checked (K, rows, columns) array.

    Args:
        path: The file.
        model: The surface that must be able to show them, such as `bench.model`.
        states_from: 0 or 1, the number that the file gives to the first state.
    """
    source = from_file(Path(path), model, states_from)
    return source.make(0, source.count)
