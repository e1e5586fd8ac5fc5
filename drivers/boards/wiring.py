"""Which output of a board's controller drives which diode, or which bit of which code."""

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
    # Where the tiles are chains that are clocked side by side: so many outputs of each in turn.
    interleave: int | None = Field(default=None, ge=1)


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
    width: int | None = Field(
        default=None, ge=1, le=32
    )  # outputs for a code, if more than its bits
    byte_order: Literal["big", "little"] = "big"  # of a code that takes several bytes
    polarisations_apart: bool = False  # the whole first layer and then the second, not in pairs


class Wiring:
    """Turns patterns into the levels of a controller's outputs, in the order they are sent."""

    def __init__(
        self,
        settings: WiringSettings,
        shape: tuple[int, ...],
        diodes: list[str] | None,
        bits: int = 1,
        offsets: np.ndarray | None = None,
        highest: int | None = None,
    ) -> None:
        """`shape` is a pattern's. Without `diodes`, a code is sent as a number of so many `bits`.

        A code plus its offset wraps round as a phase does, unless it must stop at the `highest`.
        """
        self.settings, self.shape, self.diodes = settings, shape, diodes
        self._offsets, self._highest = offsets, highest
        self._bits = len(diodes[0]) if diodes else bits
        self.width = settings.width or self._bits
        if self.width < self._bits:
            raise ValueError(f"width must be at least {self._bits}")
        self._dtype = np.min_scalar_type(len(diodes) - 1 if diodes else 2**bits - 1)
        self._words = self._state_of = None
        if diodes and (words := [int(code, 2) for code in diodes]) != list(range(2**self._bits)):
            self._words = np.array(words, np.min_scalar_type(max(words)))
            self._state_of = np.zeros(1 << self._bits, self._dtype)
            self._state_of[self._words] = np.arange(len(diodes))
        *_, rows, columns = shape
        lines = (
            1 if settings.control == "column" else rows,
            1 if settings.control == "row" else columns,
        )
        grid = np.arange(lines[0] * lines[1]).reshape(lines)
        # The control line of each element, and the line at each place in the chain (-1 for none).
        self.line_of = np.broadcast_to(grid, (rows, columns)).ravel()
        chain = _chain(settings, grid)
        layers = shape[0] if len(shape) == 3 else 1
        outputs = _outputs(settings, (layers, len(chain), self.width), grid.shape)
        self.output_count = settings.pad_before + outputs.size + settings.pad_after
        self.byte_count = -(-self.output_count // 8)
        self._bit_order: Literal["big", "little"] = (
            "big" if settings.bit_order == "msb" else "little"
        )
        place_of = np.argsort(chain)[(chain < 0).sum() :][self.line_of]
        # (rows, columns) place of each element in the order of sending, from 0.
        self.places = outputs[0].min(axis=1).argsort().argsort()[place_of].reshape(rows, columns)
        # (codes, bits) the output for each bit of each code of a flattened pattern, highest first.
        self._outputs = outputs[:, place_of, -self._bits :].reshape(-1, self._bits)
        self._weights = 1 << np.arange(self._bits)[::-1]
        # For each output, its code and the bit of that code; no bit where it drives nothing.
        self._sources = np.zeros(self.output_count, int)
        self._sources[self._outputs] = np.arange(len(self._outputs))[:, None]
        self._masks = np.zeros(self.output_count, np.min_scalar_type(self._weights[0]))
        self._masks[self._outputs] = self._weights

    def sent_codes(self, patterns: np.ndarray) -> np.ndarray:
        """(K, codes) with each element's offset added."""
        codes = patterns.reshape(-1, len(self._outputs))
        return codes if self._offsets is None else self._in_range(codes + self._offsets)

    def pattern_of(self, codes: np.ndarray) -> np.ndarray:
        """The reverse of `sent_codes`, for one pattern."""
        codes = codes.ravel() if self._offsets is None else codes.ravel() - self._offsets
        return self._in_range(codes.astype(int)).astype(self._dtype).reshape(self.shape)

    def _in_range(self, codes: np.ndarray) -> np.ndarray:
        return codes % 2**self._bits if self._highest is None else codes.clip(0, self._highest)

    def levels(self, patterns: np.ndarray) -> np.ndarray:
        """(K, outputs) of 0 and 1, for one pattern or K."""
        words = self.sent_codes(patterns)
        if self._words is not None:
            words = self._words.take(words)
        bits = words.take(self._sources, axis=1) & self._masks
        return (bits == 0 if self.settings.active_low else bits != 0).view(np.uint8)

    def pack(self, patterns: np.ndarray) -> bytes:
        """Eight outputs to a byte, and `byte_count` bytes to a pattern."""
        return np.packbits(self.levels(patterns), axis=1, bitorder=self._bit_order).tobytes()

    def states(self, levels: np.ndarray) -> np.ndarray:
        """The pattern that these outputs make. Diodes that form no state count as state 0."""
        bits = (levels ^ 1 if self.settings.active_low else levels).take(self._outputs)
        words = bits @ self._weights if self._bits > 1 else bits
        if self._state_of is not None:
            return self._state_of.take(words).reshape(self.shape)
        if self._offsets is None and self._highest is None:
            return words.astype(self._dtype).reshape(self.shape)
        return self.pattern_of(words)

    def unpack(self, data: bytes) -> np.ndarray:
        return self.states(np.unpackbits(np.frombuffer(data, np.uint8), bitorder=self._bit_order))


def _outputs(
    settings: WiringSettings, size: tuple[int, int, int], grid: tuple[int, ...]
) -> np.ndarray:
    """(layers, places in the chain, width) the output that carries each bit, highest first."""
    layers, places, width = size
    sent: np.ndarray = np.arange(layers * places * width).reshape(size)
    if settings.byte_order == "little":
        if width % 8:
            raise ValueError('byte_order = "little" needs a width of whole bytes')
        sent = sent.reshape(layers, places, -1, 8)[:, :, ::-1].reshape(size)
    if not settings.polarisations_apart:
        sent = sent.swapaxes(0, 1).reshape(1, places, -1)
    interleaved = any(tiles.interleave for tiles in settings.tiles)
    if settings.planes and interleaved:
        raise ValueError("planes and interleave cannot be combined")
    per_place = sent.shape[2]
    if settings.planes:
        sent = sent.swapaxes(1, 2)
    areas = [
        rows * columns
        for rows, columns in (settings.extent or grid, *(t.size for t in settings.tiles))
    ]
    for tiles, outer, inner in reversed([*zip(settings.tiles, areas, areas[1:], strict=False)]):
        if turn := tiles.interleave:
            if inner * per_place % turn:
                raise ValueError(f"interleave must divide a tile's {inner * per_place} outputs")
            sent = sent.reshape(-1, outer // inner, inner * per_place // turn, turn).swapaxes(1, 2)
    return settings.pad_before + sent.argsort(axis=None).reshape(size)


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
