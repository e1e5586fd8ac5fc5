"""A surface as the algorithms know it: where its elements are and what each state reflects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class StateTable:
    """Reflection coefficients against frequency, held constant beyond the table's ends."""

    frequencies_hz: np.ndarray  # (T,), rising
    values: np.ndarray  # (states, T) complex, or (elements, states, T) once calibrated

    @classmethod
    def ideal(cls, count: int) -> "StateTable":
        """State s delays the phase by s / count of a turn, without loss."""
        return cls(np.zeros(1), np.exp(-2j * np.pi * np.arange(count) / count)[:, None])

    def at(self, frequencies_hz: ArrayLike) -> np.ndarray:
        """`values` with F frequencies as the last axis, interpolated in amplitude and phase."""
        steps = np.arange(len(self.frequencies_hz))
        position = np.interp(np.atleast_1d(frequencies_hz), self.frequencies_hz, steps)
        below = position.astype(int)
        low, high = self.values[..., below], self.values[..., np.minimum(below + 1, steps[-1])]
        share = position - below
        phase = np.angle(low) + share * np.angle(high * low.conj())
        return ((1 - share) * abs(low) + share * abs(high)) * np.exp(1j * phase)


@dataclass(frozen=True, eq=False)
class SurfaceModel:
    """Per-element arrays run row by row from the top left, seen from the front."""

    name: str
    shape: tuple[int, int]  # rows, columns
    positions_m: np.ndarray  # (elements, 3)
    pitch_m: tuple[float, float]  # along x, along y
    states: StateTable
    frequency_hz: float | None = None  # the design frequency, where it is known
    # (elements,) Elements with the same number share one control line, as on a board that
    # switches whole columns. None when each element has its own.
    groups: np.ndarray | None = None
    boards: np.ndarray | None = None  # (elements,) which board holds each; None for one board
    diodes_on: tuple[int, ...] | None = None  # conducting diodes in each state
    max_diodes_on: int | None = None  # for each board

    @classmethod
    def ideal(
        cls, rows: int, columns: int, pitch_m: float, bits: int, frequency_hz: float | None = None
    ) -> "SurfaceModel":
        pitch = (pitch_m, pitch_m)
        positions = grid_positions(rows, columns, pitch)
        states = StateTable.ideal(2**bits)
        return cls("ideal", (rows, columns), positions, pitch, states, frequency_hz)

    @property
    def element_count(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def state_count(self) -> int:
        return self.states.values.shape[-2]

    @property
    def code_dtype(self) -> np.dtype:
        return np.min_scalar_type(self.state_count - 1)

    @property
    def pattern_shape(self) -> tuple[int, ...]:
        return self.shape

    @cached_property
    def group_of(self) -> np.ndarray:
        """(elements,) control line of each element, numbered from 0 without gaps."""
        if self.groups is None:
            return np.arange(self.element_count)
        return np.unique(self.groups, return_inverse=True)[1]

    @cached_property
    def board_of(self) -> np.ndarray:
        return np.zeros(self.element_count, int) if self.boards is None else self.boards

    @cached_property
    def _group_leaders(self) -> np.ndarray:
        return np.unique(self.group_of, return_index=True)[1]

    def state_reflections(self, frequencies_hz: ArrayLike) -> np.ndarray:
        """(elements, states, F), read-only."""
        table = self.states.at(frequencies_hz)
        return np.broadcast_to(table, (self.element_count, *table.shape[-2:]))

    def reflection(self, patterns: np.ndarray, frequencies_hz: ArrayLike) -> np.ndarray:
        """(K, elements, F) for (K, rows, columns) patterns."""
        flat = patterns.reshape(-1, self.element_count)
        return self.state_reflections(frequencies_hz)[np.arange(self.element_count), flat]

    def first_problem(self, patterns: np.ndarray) -> tuple[int, str] | None:
        """The first of (K, rows, columns) patterns that the board cannot take, and why."""
        flat = patterns.reshape(-1, self.element_count)
        if flat.size and (flat.max() >= self.state_count or flat.min() < 0):
            index, element = np.argwhere((flat < 0) | (flat >= self.state_count))[0]
            return int(index), (
                f"state {flat[index, element]} of element {element + 1} is out of range; "
                f"{self.name} has states 0 to {self.state_count - 1}"
            )
        if self.groups is not None:
            split = (flat != flat[:, self._group_leaders[self.group_of]]).any(axis=1)
            if split.any():
                return int(split.argmax()), (
                    f"{self.name} switches whole rows or columns, and this pattern splits one"
                )
        if self.max_diodes_on is not None:
            lit = np.asarray(self.diodes_on)[flat]
            boards = np.unique(self.board_of)
            load = np.max([lit[:, self.board_of == board].sum(axis=1) for board in boards], axis=0)
            if (over := load > self.max_diodes_on).any():
                return int(over.argmax()), (
                    f"{load[over.argmax()]} diodes would conduct; "
                    f"{self.name} allows {self.max_diodes_on}"
                )
        return None

    def best_patterns(self, merit: np.ndarray) -> np.ndarray:
        """(K, rows, columns) patterns that the wiring allows, with the most summed merit.

        `merit` is (K, elements, states), real: the worth of each element taking each state.
        """
        if self.groups is not None:
            members = self.group_of == np.arange(len(self._group_leaders))[:, None]
            merit = members.astype(merit.dtype) @ merit
        chosen = merit.argmax(axis=2)
        if self.max_diodes_on is not None:
            for board in np.unique(self.board_of):
                here = self.board_of[self._group_leaders] == board
                chosen[:, here] = self._within_supply(merit[:, here], here)
        return chosen[:, self.group_of].astype(np.uint8).reshape(-1, *self.shape)

    def _within_supply(self, merit: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Put a price on each conducting diode, and bisect for the lowest that keeps the limit."""
        diodes = np.bincount(self.group_of)[groups, None] * np.asarray(self.diodes_on)
        rows = np.arange(len(diodes))
        # Unequal prices break ties, which would otherwise switch many elements off at once.
        cost = diodes * (1 + 1e-6 * rows[:, None])
        low, high = np.zeros(len(merit)), np.ptp(merit, axis=(1, 2)) + 1e-30
        for _ in range(40):
            price = (low + high) / 2
            chosen = (merit - price[:, None, None] * cost).argmax(axis=2)
            fits = diodes[rows, chosen].sum(axis=1) <= self.max_diodes_on
            low, high = np.where(fits, low, price), np.where(fits, price, high)
        return (merit - 1.000001 * high[:, None, None] * cost).argmax(axis=2)

    def random_patterns(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.max_diodes_on is not None:
            return self.best_patterns(
                rng.normal(size=(count, self.element_count, self.state_count))
            )
        states = rng.integers(self.state_count, size=(count, len(self._group_leaders)), dtype="u1")
        return states[:, self.group_of].reshape(count, *self.shape)


def grid_positions(rows: int, columns: int, pitch_m: tuple[float, float]) -> np.ndarray:
    """(rows * columns, 3) centres in the x-y plane, about the origin, with row 0 on top."""
    x = (np.arange(columns) - (columns - 1) / 2) * pitch_m[0]
    y = ((rows - 1) / 2 - np.arange(rows)) * pitch_m[1]
    return np.stack([np.tile(x, rows), np.repeat(y, columns), np.zeros(rows * columns)], axis=1)
