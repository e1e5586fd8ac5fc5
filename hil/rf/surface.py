"""A surface as the algorithms know it: where its elements are and what each state reflects."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hil.errors import InputError
from hil.rf.elements import StateTable
from hil.rf.neighbours import Neighbours
from hil.rf.quantisation import SEARCH_STATES, by_line, searched_codes, within_supply

# A measured table serves this share of the frequency beyond its ends. Over as much, the phase
# between the Open Source RIS's states moves by up to 45 degrees.
BAND_MARGIN = 0.02
_BLOCK_VALUES = 2_000_000


class StoredBeams(NamedTuple):
    """All that a board can show, where it takes only a beam's number or angle."""

    patterns: np.ndarray  # (beams, rows, columns)
    angles_deg: np.ndarray | None  # (beams, 2) azimuth and elevation, where they are known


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
    layers: int = 1  # of codes: one for each polarisation that is switched on its own
    polarisation_deg: float = 0.0  # of the antennas, from that of the first layer
    # (elements,) Each board's elements in its own order, one board after another.
    board_order: np.ndarray | None = None
    beams: StoredBeams | None = None
    neighbour_terms: tuple[complex, complex] | None = None  # k_x and k_y of `hil.rf.neighbours`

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
        return self.states.count

    @cached_property
    def code_dtype(self) -> np.dtype:
        return np.min_scalar_type(self.state_count - 1)

    @property
    def pattern_shape(self) -> tuple[int, ...]:
        return self.shape if self.layers == 1 else (self.layers, *self.shape)

    @cached_property
    def group_of(self) -> np.ndarray:
        """(elements,) control line of each element, numbered from 0 without gaps."""
        if self.groups is None:
            return np.arange(self.element_count)
        return np.unique(self.groups, return_inverse=True)[1]

    @cached_property
    def board_of(self) -> np.ndarray:
        return np.zeros(self.element_count, int) if self.boards is None else self.boards

    @property
    def board_elements(self) -> tuple[np.ndarray, ...] | None:
        """For each board, the number on the surface of each of its own elements."""
        if self.board_order is None:
            return None
        return tuple(np.split(self.board_order, np.cumsum(np.bincount(self.board_of))[:-1]))

    @cached_property
    def neighbours(self) -> Neighbours | None:
        if not any(terms := self.neighbour_terms or (0, 0)):
            return None
        return Neighbours.of(self.positions_m, self.pitch_m, terms)

    @cached_property
    def _group_leaders(self) -> np.ndarray:
        return np.unique(self.group_of, return_index=True)[1]

    def check_band(self, frequencies_hz: ArrayLike) -> None:
        """Refuse a band whose middle a measured table of states does not reach."""
        low_hz, high_hz = self.states.frequencies_hz[[0, -1]]
        middle_hz = float(np.median(np.asarray(frequencies_hz)))
        outside = middle_hz < low_hz * (1 - BAND_MARGIN) or middle_hz > high_hz * (1 + BAND_MARGIN)
        if low_hz > 0 and outside:  # ideal states are given at 0 Hz, and hold everywhere
            raise InputError(
                f"The states of {self.name} were measured from {low_hz / 1e6:g} to "
                f"{high_hz / 1e6:g} MHz, so they are not known at {middle_hz / 1e6:g} MHz. "
                "Check the frequency, and the column mhz of the profile's table."
            )

    def reflect(self, codes: np.ndarray, frequencies_hz: ArrayLike) -> np.ndarray:
        """(..., elements, F) for (..., elements) codes, with the neighbour term."""
        alone = self.states.reflect(codes, frequencies_hz)
        return alone + self.neighbours.added(alone, -2) if self.neighbours else alone

    def reflection(self, patterns: np.ndarray, frequencies_hz: ArrayLike) -> np.ndarray:
        """(K, elements, F) that the antennas see, for K patterns."""
        codes = patterns.reshape(-1, self.layers, self.element_count)
        return self.seen(self.reflect(codes, frequencies_hz))

    def seen(self, of_layers: np.ndarray) -> np.ndarray:
        """(K, ...) from each layer's (K, layers, ...) reflection, by Malus's law."""
        if self.layers == 1:
            return of_layers[:, 0]
        share = float(np.cos(np.radians(self.polarisation_deg)) ** 2)
        return share * of_layers[:, 0] + (1 - share) * of_layers[:, 1]

    def state_reflections(self, frequencies_hz: ArrayLike) -> np.ndarray:
        """(elements, states, F), read-only. Ask it of a `coarse` model where states are many."""
        table = self.states.at(frequencies_hz, np.arange(self.state_count))
        return np.broadcast_to(table, (self.element_count, *table.shape[-2:]))

    def coarse(self, count: int) -> tuple["SurfaceModel", np.ndarray]:
        """A model of one layer and at most `count` well-spread states, and the code of each.

        `patterns(codes[chosen])` turns that model's patterns into this one's.
        """
        if self.beams is not None:
            raise InputError(
                f"{self.name} takes only its own {len(self.beams.patterns)} beams, and this job "
                "sets single elements. Sweep the beams instead."
            )
        table = self.states
        codes = table.spread(count, self.frequency_hz or float(np.median(table.frequencies_hz)))
        codes = codes.astype(self.code_dtype)
        if len(codes) == self.state_count and self.layers == 1 and table.codes is None:
            return self, codes
        diodes_on = self.diodes_on and tuple(self.layers * self.diodes_on[code] for code in codes)
        table = StateTable(table.frequencies_hz, table.at(table.frequencies_hz, codes))
        return replace(self, states=table, diodes_on=diodes_on, layers=1), codes

    def patterns(self, codes: np.ndarray) -> np.ndarray:
        """K patterns from a code for each element, the same in every layer.

        The elements then reflect alike, whatever the antennas' polarisation.
        """
        codes = codes.astype(self.code_dtype, copy=False).reshape(-1, 1, self.element_count)
        return codes.repeat(self.layers, axis=1).reshape(-1, *self.pattern_shape)

    def first_problem(self, patterns: np.ndarray) -> tuple[int, str] | None:
        """The first of K patterns that the board cannot take, and why."""
        flat = patterns.reshape(-1, self.layers, self.element_count)
        signed = flat.dtype.kind != "u"
        if flat.size and (flat.max() >= self.state_count or (signed and flat.min() < 0)):
            index, layer, element = np.argwhere((flat < 0) | (flat >= self.state_count))[0]
            return int(index), (
                f"state {flat[index, layer, element]} of element {element + 1} is out of range; "
                f"{self.name} has states 0 to {self.state_count - 1}"
            )
        if self.beams is not None and None in (numbers := list(map(self.beam_number, flat))):
            return numbers.index(None), (
                f"{self.name} takes only its own {len(self.beams.patterns)} beams, and this "
                "pattern is none of them"
            )
        if self.groups is not None:
            split = (flat != flat[..., self._group_leaders[self.group_of]]).any(axis=(1, 2))
            if split.any():
                return int(split.argmax()), (
                    f"{self.name} switches whole rows or columns, and this pattern splits one"
                )
        if self.max_diodes_on is not None:
            lit = np.asarray(self.diodes_on)[flat].sum(axis=1)
            boards = np.unique(self.board_of)
            load = np.max([lit[:, self.board_of == board].sum(axis=1) for board in boards], axis=0)
            if (over := load > self.max_diodes_on).any():
                return int(over.argmax()), (
                    f"{load[over.argmax()]} diodes would conduct; "
                    f"{self.name} allows {self.max_diodes_on}"
                )
        return None

    def beam_number(self, pattern: np.ndarray) -> int | None:
        """Which of `beams` this is."""
        return self._beam_numbers.get(pattern.astype(self.code_dtype).tobytes())

    @cached_property
    def _beam_numbers(self) -> dict[bytes, int]:
        assert self.beams
        stored = self.beams.patterns.astype(self.code_dtype)
        return {pattern.tobytes(): number for number, pattern in reversed([*enumerate(stored)])}

    def nearest(self, wanted: np.ndarray, frequency_hz: float) -> np.ndarray:
        """For (K, elements) complex weights, the allowed patterns that maximise the sum of
        Re(conj(wanted) * reflection)."""
        if self.beams is not None:
            stored = self.reflection(self.beams.patterns, frequency_hz)[..., 0]
            return self.beams.patterns[(wanted.conj() @ stored.T).real.argmax(axis=1)]
        size = max(1, _BLOCK_VALUES // (self.element_count * min(self.state_count, SEARCH_STATES)))
        blocks = (wanted[at : at + size].conj() for at in range(0, max(len(wanted), 1), size))
        if self.state_count > SEARCH_STATES and self.max_diodes_on is None:
            codes = [searched_codes(self.states, frequency_hz, b, self._line_of) for b in blocks]
            return self.patterns(np.concatenate(codes)[:, self.group_of])
        states = self.state_reflections(frequency_hz)[..., 0]
        return np.concatenate([self.best_patterns((b[..., None] * states).real) for b in blocks])

    @property
    def _line_of(self) -> np.ndarray | None:
        return None if self.groups is None else self.group_of

    def best_patterns(self, merit: np.ndarray) -> np.ndarray:
        """The K patterns that the wiring allows, with the most summed merit.

        `merit` is (K, elements, states), real: the worth of each element taking each state.
        """
        if self.beams is not None:
            stored = self.beams.patterns.reshape(-1, self.element_count)
            worth = merit[:, np.arange(self.element_count), stored].sum(axis=2)
            return self.beams.patterns[worth.argmax(axis=1)]
        merit = by_line(merit, self._line_of)
        chosen = merit.argmax(axis=2)
        if self.max_diodes_on is not None:
            diodes = np.outer(np.bincount(self.group_of) * self.layers, np.asarray(self.diodes_on))
            for board in np.unique(self.board_of):
                here = self.board_of[self._group_leaders] == board
                chosen[:, here] = within_supply(merit[:, here], diodes[here], self.max_diodes_on)
        return self.patterns(chosen[:, self.group_of])

    def random_patterns(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.beams is not None:
            return self.beams.patterns[rng.integers(len(self.beams.patterns), size=count)]
        if self.max_diodes_on is not None:
            return self.best_patterns(
                rng.normal(size=(count, self.element_count, self.state_count))
            )
        size = count * self.layers, len(self._group_leaders)
        states = rng.integers(self.state_count, size=size, dtype=self.code_dtype)
        return states[:, self.group_of].reshape(count, *self.pattern_shape)


def model_to_arrays(model: SurfaceModel) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A model as JSON and arrays, to store or send."""
    facts: dict[str, Any] = {
        "name": model.name,
        "shape": list(model.shape),
        "pitch_m": list(model.pitch_m),
        "frequency_hz": model.frequency_hz,
        "diodes_on": model.diodes_on and list(model.diodes_on),
        "max_diodes_on": model.max_diodes_on,
    }
    if model.layers > 1:
        facts |= {"layers": model.layers, "polarisation_deg": model.polarisation_deg}
    if model.neighbour_terms:
        facts["neighbour_terms"] = [[term.real, term.imag] for term in model.neighbour_terms]
    arrays = {
        "elements": model.positions_m,
        "state_frequencies": model.states.frequencies_hz,
        "state_reflections": model.states.values,
        "state_codes": model.states.codes,
        "groups": model.groups,
        "boards": model.boards,
        "board_order": model.board_order,
        "beam_patterns": model.beams and model.beams.patterns,
        "beam_angles_deg": model.beams and model.beams.angles_deg,
    }
    return facts, {name: array for name, array in arrays.items() if array is not None}


def model_from_arrays(facts: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> SurfaceModel:
    (rows, columns), (along_x_m, along_y_m) = facts["shape"], facts["pitch_m"]
    stored = arrays.get("beam_patterns")
    return SurfaceModel(
        name=facts["name"],
        shape=(rows, columns),
        positions_m=arrays["elements"],
        pitch_m=(along_x_m, along_y_m),
        states=StateTable(
            arrays["state_frequencies"], arrays["state_reflections"], arrays.get("state_codes")
        ),
        frequency_hz=facts["frequency_hz"],
        groups=arrays.get("groups"),
        boards=arrays.get("boards"),
        diodes_on=facts["diodes_on"] and tuple(facts["diodes_on"]),
        max_diodes_on=facts["max_diodes_on"],
        layers=facts.get("layers", 1),
        polarisation_deg=facts.get("polarisation_deg", 0.0),
        board_order=arrays.get("board_order"),
        beams=None if stored is None else StoredBeams(stored, arrays.get("beam_angles_deg")),
        neighbour_terms=neighbour_terms_in(facts),
    )


def neighbour_terms_in(facts: Mapping[str, Any]) -> tuple[complex, complex] | None:
    pairs = facts.get("neighbour_terms")
    return (complex(*pairs[0]), complex(*pairs[1])) if pairs else None


def grid_positions(rows: int, columns: int, pitch_m: tuple[float, float]) -> np.ndarray:
    """(rows * columns, 3) centres in the x-y plane, about the origin, with row 0 on top."""
    x = (np.arange(columns) - (columns - 1) / 2) * pitch_m[0]
    y = ((rows - 1) / 2 - np.arange(rows)) * pitch_m[1]
    return np.stack([np.tile(x, rows), np.repeat(y, columns), np.zeros(rows * columns)], axis=1)
