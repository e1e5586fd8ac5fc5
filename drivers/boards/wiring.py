"""Which output of a board's controller drives which diode."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from hil.files.settings import Settings

Corner = Literal["top-left", "top-right", "bottom-left", "bottom-right"]
Side = Annotated[int, Field(ge=1, le=512)]


class Walk(Settings):
    """A path over a grid, seen from the front."""

    order: Literal["rows", "columns"] = "rows"
    start: Corner = "top-left"
    serpentine: bool = False

    def over(self, grid: np.ndarray) -> np.ndarray:
        """The cells of the first two axes, in the order they are visited."""
        grid = grid[:: -1 if "bottom" in self.start else 1, :: -1 if "right" in self.start else 1]
        grid = (grid.swapaxes(0, 1) if self.order == "columns" else grid).copy()
        if self.serpentine:
            grid[1::2] = grid[1::2, ::-1]
        return grid.reshape(-1, *grid.shape[2:])


class Tiles(Walk):
    size: tuple[Side, Side]  # rows and columns of one tile


class WiringSettings(Walk):
    control: Literal["element", "row", "column"] = "element"
    # Tiles within tiles, the largest first. The walk above goes over the smallest.
    tiles: Annotated[list[Tiles], BeforeValidator(lambda v: [v] if isinstance(v, dict) else v)] = []
    extent: tuple[Side, Side] | None = None  # rows and columns wired, if more than are fitted
    # Element numbers, from 1, in the order they are sent; 0 is an output that drives nothing.
    chain: list[int] | None = None
    planes: bool = False  # every element's first diode, then every element's second, and so on
    active_low: bool = False
    bit_order: Literal["msb", "lsb"] = "msb"  # which bit of a byte is the earliest output
    pad_before: int = Field(default=0, ge=0, le=100_000)  # outputs that drive nothing
    pad_after: int = Field(default=0, ge=0, le=100_000)


class Wiring:
    """Turns patterns into the levels of a controller's outputs, in the order they are sent."""

    def __init__(self, settings: WiringSettings, shape: tuple[int, int], diodes: list[str]) -> None:
        self.settings, self.shape, self.width = settings, shape, len(diodes[0])
        self.diodes = diodes
        rows, columns = shape
        lines = (
            1 if settings.control == "column" else rows,
            1 if settings.control == "row" else columns,
        )
        grid = np.arange(lines[0] * lines[1]).reshape(lines)
        # The control line of each element, and the line at each place in the chain (-1 for none).
        self.line_of = np.broadcast_to(grid, shape).ravel()
        self.chain = _chain(settings, grid)
        self._levels = np.array([list(map(int, code)) for code in diodes], np.uint8)
        self._levels ^= settings.active_low
        self._sources = np.unique(self.line_of, return_index=True)[1][self.chain]
        self._unused = np.flatnonzero(self.chain < 0)
        self._places = np.argsort(self.chain)[len(self._unused) :][self.line_of]
        self._weights = 1 << np.arange(self.width)[::-1]
        self._state_of = np.zeros(1 << self.width, np.uint8)
        self._state_of[self._levels @ self._weights] = np.arange(len(diodes))
        self.output_count = settings.pad_before + len(self.chain) * self.width + settings.pad_after
        self.byte_count = -(-self.output_count // 8)
        self._bit_order: Literal["big", "little"] = (
            "big" if settings.bit_order == "msb" else "little"
        )

    @property
    def places(self) -> np.ndarray:
        """(rows, columns) place of each element in the chain, from 0."""
        return self._places.reshape(self.shape)

    def levels(self, patterns: np.ndarray) -> np.ndarray:
        """(K, outputs) of 0 and 1, for one pattern or K."""
        settings = self.settings
        states = patterns.reshape(-1, len(self.line_of)).take(self._sources, axis=1)
        levels = self._levels.take(states, axis=0)
        if len(self._unused):
            levels[:, self._unused] = settings.active_low
        levels = (levels.swapaxes(1, 2) if settings.planes else levels).reshape(len(states), -1)
        if settings.pad_before or settings.pad_after:
            padded = np.full((len(states), self.output_count), settings.active_low, np.uint8)
            padded[:, settings.pad_before : self.output_count - settings.pad_after] = levels
            return padded
        return levels

    def pack(self, patterns: np.ndarray) -> bytes:
        """Eight outputs to a byte, and `byte_count` bytes to a pattern."""
        return np.packbits(self.levels(patterns), axis=1, bitorder=self._bit_order).tobytes()

    def states(self, levels: np.ndarray) -> np.ndarray:
        """The pattern that these outputs make. Diodes that form no state count as state 0."""
        levels = levels[self.settings.pad_before :][: len(self.chain) * self.width]
        if self.settings.planes:
            levels = levels.reshape(self.width, -1).T
        codes = levels.reshape(-1, self.width) @ self._weights
        return self._state_of.take(codes.take(self._places)).reshape(self.shape)

    def unpack(self, data: bytes) -> np.ndarray:
        return self.states(np.unpackbits(np.frombuffer(data, np.uint8), bitorder=self._bit_order))


def _chain(settings: WiringSettings, grid: np.ndarray) -> np.ndarray:
    if settings.chain is not None:
        if settings.model_fields_set & {"order", "start", "serpentine", "tiles", "extent"}:
            raise ValueError("chain replaces order, start, serpentine, tiles and extent")
        if sorted(number for number in settings.chain if number) != list(range(1, grid.size + 1)):
            raise ValueError(f"chain must name each number from 1 to {grid.size} once")
        return np.array(settings.chain) - 1
    spare = np.subtract(settings.extent or grid.shape, grid.shape)
    if spare.min() < 0:
        raise ValueError(f"extent must be at least {list(grid.shape)}")
    # The last axis counts the pieces that the grid has been cut into so far, in their order.
    pieces = np.pad(grid, [(0, spare[0]), (0, spare[1])], constant_values=-1)[..., None]
    for tiles in settings.tiles:
        (rows, columns), (height, width, count) = tiles.size, pieces.shape
        if height % rows or width % columns:
            raise ValueError(f"tiles of {rows} x {columns} do not fill {height} x {width}")
        cut = pieces.reshape(height // rows, rows, width // columns, columns, count).swapaxes(1, 2)
        pieces = np.moveaxis(tiles.over(cut), 0, -1).reshape(rows, columns, -1)
    return settings.over(pieces).T.ravel()
