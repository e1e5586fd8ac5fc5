"""How the true surface and its cables differ from their drawings."""

import math
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from hil.drivers.boards.profile import NeighbourSettings
from hil.errors import InputError
from hil.files.settings import Settings, suggest
from hil.files.units import Decibels, Degrees, Seconds
from hil.rf.orders import shuffles, turns
from hil.rf.surface import StateTable, SurfaceModel
from hil.sim.two_state_sum import TwoStateSum

_CURVE_ERRORS = 4  # independent ones, along the curve of a phase shifter or varactor
_MOST_SUMMED = 500_000  # elements times frequencies: 12 MB of coefficients
_SUMS_KEPT = 20  # more than the readings of a point

Index = Annotated[int, Field(ge=0)]


class Stuck(Settings):
    row: Index
    column: Index
    bit: Index | None = None  # one bit of the state's number; the whole element if absent
    at: Index = 0


class SurfaceFlaws(Settings):
    """Keys of the [simulation] table, and of a surface's own under [simulation.surfaces]."""

    dead_share: float = Field(0.0, ge=0, le=1)  # of the elements, stuck in state 0
    dead_board: Index | None = None
    stuck: list[Stuck] = []
    miswired: str | None = None  # a name from hil.rf.orders
    miswired_board: Index | None = None  # the whole surface if absent
    state_spread: Degrees = Field(5.0, ge=0, le=90)  # rms phase error of each element's states
    coupling: float = Field(0.0, ge=0, le=1)  # how far unlike neighbours pull an element
    neighbours: NeighbourSettings | None = None  # the true term, where it is not the profile's
    settling: Seconds = 1e-6

    @model_validator(mode="after")
    def _miswired_somehow(self) -> Self:
        if self.miswired_board is not None and self.miswired is None:
            raise ValueError("miswired_board needs `miswired`, to say how")
        return self


class FlawSettings(SurfaceFlaws):
    cable_delay: Seconds = 0.0
    cable_gain: Decibels = Field(0.0, ge=-200, le=200)
    drift: Degrees = 0.0  # of the cables' phase, each minute
    gain_drift: Decibels = 0.0  # each hour

    def for_surface(self, own: SurfaceFlaws | None, first: bool) -> Self:
        """Flaws that name an element or a board are the first surface's; the rest are shared."""
        local: dict[str, object] = {
            "dead_board": None,
            "stuck": [],
            "miswired": None,
            "miswired_board": None,
        }
        changes = {key: getattr(own, key) for key in own.model_fields_set} if own else {}
        return self.model_copy(update=changes if first else local | changes)


class Flaws:
    def __init__(
        self,
        settings: FlawSettings,
        model: SurfaceModel,
        rng: np.random.Generator,
        measured: StateTable | None = None,
    ) -> None:
        """`measured` replaces the model's states, and already holds a real surface's spread."""
        self.settings, self.drawn = settings, model
        self.model = model
        if measured is not None:  # a link's own contributions, on which the profile's term is void
            self.model = replace(model, states=measured, neighbour_terms=None)
        elif settings.neighbours:
            self.model = replace(model, neighbour_terms=settings.neighbours.terms)
        self.neighbours = self.model.neighbours
        cables = settings.cable_delay, settings.cable_gain, settings.drift, settings.gain_drift
        self.has_cables = any(cables)
        count = model.element_count
        self.dead = np.zeros(count, bool)
        self.dead[rng.permutation(count)[: round(settings.dead_share * count)]] = True
        if settings.dead_board is not None:
            self.dead[self._board(settings.dead_board, "dead_board")] = True
        self._kept, self._forced = self._stuck_bits()
        self._driver = self._drivers()
        spread = np.radians(settings.state_spread)
        if measured is not None and "state_spread" not in settings.model_fields_set:
            spread = 0.0
        # Each diode state has an error of its own. A curve's error changes smoothly along it.
        self._listed = self.model.states.codes is None
        codes = self.model.states.spread(
            model.state_count if self._listed else _CURVE_ERRORS, model.frequency_hz or 0.0
        )
        errors = np.exp(spread * rng.normal(size=(count, len(codes), 2)) @ [0.5, 1j])
        self._errors = StateTable(np.zeros(1), errors[..., None], codes)
        self._first_rows = np.arange(count) * model.state_count
        self._cached: tuple[bytes, np.ndarray] = (b"", np.zeros(0))
        self._ones = np.ones(count, np.complex64)
        plain = self._listed and not settings.coupling
        self._two_state = plain and (model.state_count, model.layers) == (2, 1)
        self._sums: dict[tuple[int, bytes], tuple[np.ndarray, TwoStateSum]] = {}

    def _board(self, number: int, key: str) -> np.ndarray:
        elements = np.flatnonzero(self.model.board_of == number)
        if not elements.size:
            raise InputError(f"simulation.{key}: there is no board {number}. They count from 0.")
        return elements

    def _stuck_bits(self) -> tuple[np.ndarray, np.ndarray]:
        """For each element, the bits of its code that it obeys, and those that are always set."""
        (rows, columns), top = self.model.shape, self.model.state_count - 1
        every = (1 << top.bit_length()) - 1
        kept, forced = np.where(self.dead, 0, every), np.zeros(len(self.dead), int)
        for stuck in self.settings.stuck:
            mask = every if stuck.bit is None else 1 << min(stuck.bit, 16)
            value = stuck.at * (mask & -mask)
            fits = (
                mask <= every
                and value <= mask
                and (np.arange(top + 1) & ~mask | value).max() <= top
            )
            if stuck.row >= rows or stuck.column >= columns or not fits:
                raise InputError(f"simulation.stuck: {self.model.name} has no {stuck}.")
            element = stuck.row * columns + stuck.column
            if not self.dead[element]:
                kept[element] &= ~mask
                forced[element] = forced[element] & ~mask | value
        return kept, forced

    def _drivers(self) -> np.ndarray:
        """For each site, the element of the pattern that it obeys."""
        driver = np.arange(self.model.element_count)
        name, board = self.settings.miswired, self.settings.miswired_board
        if name is not None:
            part = driver.copy() if board is None else self._board(board, "miswired_board")
            rows = len(np.unique(part // self.model.shape[1]))
            orders = turns(rows, len(part) // rows) | shuffles(rows, len(part) // rows)
            if name not in orders:
                raise InputError(f"simulation.miswired: unknown order. {suggest(name, orders)}")
            driver[part[orders[name]]] = part
        return driver

    def scattered(
        self, states: np.ndarray, frequencies_hz: np.ndarray, paths: np.ndarray, first: int
    ) -> np.ndarray:
        """(F,) sum of path * reflection. Its own elements are the `paths` from `first` on."""
        own = paths[first : first + self.model.element_count]
        if paths.flags.writeable or not self._two_state or own.size > _MOST_SUMMED:
            # A product is much quicker than `sum`.
            return self._ones @ (own * self.reflection(states, frequencies_hz))
        if (known := self._sums.get(key := (id(paths), frequencies_hz.tobytes()))) is None:
            if len(self._sums) >= _SUMS_KEPT:
                self._sums.clear()
            table = self._table(frequencies_hz).reshape(len(own), 2, -1)
            # Holding the array keeps its id from being used again.
            known = self._sums[key] = paths, TwoStateSum(own, table, self.neighbours)
        return known[1](states.take(self._driver))

    def reflection(self, states: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
        """(..., M, F) true reflection at each site, for flattened patterns as latched."""
        model = self.model
        codes = states.reshape(-1, model.layers, model.element_count)
        reflection = self.alone(codes, frequencies_hz)
        if self.settings.coupling:
            reflection = self._coupled(reflection)
        if self.neighbours:
            reflection += self.neighbours.added(reflection, -2)
        return model.seen(reflection).reshape(*states.shape[:-1], *reflection.shape[-2:])

    def alone(self, codes: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
        """(..., M, F) at each site for (..., M) codes, if neighbours did nothing to each other."""
        codes = codes.take(self._driver, axis=-1)
        if self._listed:
            return self._table(frequencies_hz).take(self._first_rows + codes, axis=0)
        codes = codes & self._kept | self._forced
        drawn = self.model.states.reflect(codes, frequencies_hz)
        return (drawn * self._errors.reflect(codes, 0.0)).astype(np.complex64)

    def _table(self, frequencies_hz: np.ndarray) -> np.ndarray:
        """(elements * states, F) what each element does when it is told each state."""
        if self._cached[0] != frequencies_hz.tobytes():
            table = self.model.state_reflections(frequencies_hz) * self._errors.values
            acts_as = np.arange(table.shape[1]) & self._kept[:, None] | self._forced[:, None]
            table = np.take_along_axis(table.astype(np.complex64), acts_as[..., None], 1)
            self._cached = frequencies_hz.tobytes(), table.reshape(-1, len(frequencies_hz))
        return self._cached[1]

    def _coupled(self, reflection: np.ndarray) -> np.ndarray:
        """A state table is measured on a uniform surface, so only unlike neighbours change it.

        The change is a product of two reflections, which no sum over elements can describe.
        """
        own = reflection.reshape(-1, *self.model.shape, reflection.shape[-1])
        around = np.pad(own, ((0, 0), (1, 1), (1, 1), (0, 0)), "edge")
        above, below = around[:, :-2, 1:-1], around[:, 2:, 1:-1]
        mean = (above + below + around[:, 1:-1, :-2] + around[:, 1:-1, 2:]) / 4
        return (own * (1 + self.settings.coupling * (mean - own))).reshape(reflection.shape)

    def cables(self, frequencies_hz: np.ndarray, time_s: float | np.ndarray) -> np.ndarray:
        settings = self.settings
        gain_db = settings.cable_gain + settings.gain_drift * time_s / 3600
        common = gain_db * math.log(10) / 20 - 1j * math.radians(settings.drift) * time_s / 60
        return np.exp(common - 2j * math.pi * settings.cable_delay * frequencies_hz)
