"""Several boards, tiled, rotated or mirrored, as one surface."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hil.devices import SteppingSurface, Surface, UnattendedStepper
from hil.errors import InputError
from hil.rf.elements import StateTable
from hil.rf.surface import SurfaceModel, grid_positions

_SAME_PLACE_M = 0.002


@dataclass(frozen=True)
class _Mounted:
    """A board as it appears from the front of the whole surface."""

    board: Surface
    tile: tuple[int, int] | None = None
    position: tuple[float, float, float] | None = None
    rotation: float = 0.0  # clockwise
    mirror: bool = False  # left and right swapped, before the rotation

    @property
    def grid(self) -> np.ndarray:
        """The board's own number for the element at each place."""
        own = np.arange(self.board.model.element_count).reshape(self.board.model.shape)
        return np.rot90(own[:, ::-1] if self.mirror else own, -round(self.rotation / 90))

    @property
    def pitch_m(self) -> tuple[float, float]:
        x, y = self.board.model.pitch_m
        return (y, x) if self.rotation % 180 else (x, y)

    @property
    def neighbour_terms(self) -> tuple[complex, complex] | None:
        terms = self.board.model.neighbour_terms
        return terms[::-1] if terms and self.rotation % 180 else terms


def _mounted(board: Surface) -> _Mounted:
    return _Mounted(board, **getattr(board, "placement", {}))


def _ranks(values: np.ndarray) -> list[int]:
    rising = np.sort(values)
    starts = rising[1:][np.diff(rising) > _SAME_PLACE_M]
    return np.searchsorted(starts, values, side="right").tolist()


def _arrange(boards: list[Surface]) -> list[list[_Mounted]]:
    """The boards in rows, from the top left."""
    mounted = [_mounted(board) for board in boards]
    for key in ("tile", "position"):
        without = [m.board.name for m in mounted if getattr(m, key) is None]
        if 0 < len(without) < len(mounted):
            raise InputError(
                f"{without[0]} has no {key}. Give one to every [[surface]], or to none."
            )
    if mounted[0].tile is None and mounted[0].position is None:
        return [mounted]
    if mounted[0].tile is None:
        x, y, _ = np.array([m.position for m in mounted]).T
        tiles = list(zip(_ranks(-y), _ranks(x), strict=True))
    else:
        given = np.array([m.tile for m in mounted])
        tiles = list(map(tuple, (given - given.min(axis=0)).tolist()))
    at: dict[tuple[int, int], _Mounted] = {}
    for tile, board in zip(tiles, mounted, strict=True):
        if (other := at.setdefault(tile, board)) is not board:
            raise InputError(f"{other.board.name} and {board.board.name} are in the same place.")
    rows, columns = np.max(tiles, axis=0).astype(object) + 1
    if rows * columns != len(at):
        raise InputError(
            f"{len(at)} boards do not fill {rows} rows of {columns}. "
            "Give each a tile = [row, column], so that together they form a rectangle."
        )
    return [[at[row, column] for column in range(columns)] for row in range(rows)]


def _layout(boards: list[Surface]) -> tuple[tuple[int, int], list[np.ndarray]]:
    rows = _arrange(boards)
    for row in rows:
        for board, top in zip(row, rows[0], strict=True):
            if board.grid.shape != (row[0].grid.shape[0], top.grid.shape[1]):
                raise InputError(
                    f"{board.board.name} does not line up with its neighbours. Boards side by side "
                    "need as many rows, and one above another as many columns. Check its rotation."
                )
    ends = np.cumsum([board.model.element_count for board in boards])
    first = {id(b): end - b.model.element_count for b, end in zip(boards, ends, strict=True)}
    whole = np.block([[m.grid + first[id(m.board)] for m in row] for row in rows])
    return whole.shape, np.split(np.argsort(whole, axis=None), ends[:-1])


def _positions(boards: list[Surface], elements: list[np.ndarray]) -> np.ndarray:
    """Boards without a position touch, and the whole is centred on the origin."""
    rows = _arrange(boards)
    sizes = np.array([[np.multiply(m.grid.shape[::-1], m.pitch_m) for m in row] for row in rows])
    widths, heights = sizes[..., 0].max(axis=0), sizes[..., 1].max(axis=1)
    x, y = (np.cumsum(size) - size / 2 - size.sum() / 2 for size in (widths, heights))
    numbers = dict(zip(map(id, boards), elements, strict=True))
    positions = np.zeros((sum(map(len, elements)), 3))
    for r, row in enumerate(rows):
        for c, m in enumerate(row):
            centre = m.position or (x[c], -y[r], 0.0)
            offsets = grid_positions(m.grid.shape[0], m.grid.shape[1], m.pitch_m)
            positions[numbers[id(m.board)][m.grid.ravel()]] = offsets + centre
    return positions


def _joined_model(boards: list[Surface]) -> SurfaceModel:
    shape, elements = _layout(boards)
    models = [board.model for board in boards]
    limits = [model.max_diodes_on for model in models if model.max_diodes_on is not None]
    if len({(m.diodes_on if limits else m.state_count, m.layers) for m in models}) > 1:
        raise InputError("The boards of one surface must have the same states. Check each profile.")
    if len({model.polarisation_deg for model in models}) > 1:
        raise InputError("Give every board of one surface the same polarisation.")
    order = np.argsort(np.concatenate(elements))
    in_own_order = len(boards) == 1 and (np.diff(order) == 1).all()
    if any(model.beams for model in models) and not in_own_order:
        raise InputError(
            "A board that takes only its own beams cannot be tiled, turned or mirrored."
        )
    board_of = np.repeat(np.arange(len(boards)), list(map(len, elements)))
    lines = np.concatenate([model.group_of for model in models]) * len(boards) + board_of
    terms = {_mounted(board).neighbour_terms for board in boards}
    return replace(
        models[0],
        name=" + ".join(dict.fromkeys(model.name for model in models)),
        shape=shape,
        positions_m=_positions(boards, elements),
        pitch_m=_mounted(boards[0]).pitch_m,
        states=_joined_states(models, order),
        groups=lines[order] if any(model.groups is not None for model in models) else None,
        boards=board_of[order] if len(boards) > 1 else None,
        max_diodes_on=min(limits, default=None),
        board_order=np.concatenate(elements),
        neighbour_terms=terms.pop() if len(terms) == 1 else None,
    )


def _joined_states(models: list[SurfaceModel], order: np.ndarray) -> StateTable:
    first = models[0].states
    if all(
        np.array_equal(model.states.values, first.values)
        and np.array_equal(model.states.frequencies_hz, first.frequencies_hz)
        and np.array_equal(model.states.knots, first.knots)
        for model in models
    ):
        return first
    frequencies_hz = np.unique(np.concatenate([model.states.frequencies_hz for model in models]))
    codes = np.unique(np.concatenate([model.states.knots for model in models]))
    size = len(codes), len(frequencies_hz)
    values = np.concatenate(
        [
            np.broadcast_to(m.states.at(frequencies_hz, codes), (m.element_count, *size))
            for m in models
        ]
    )
    return StateTable(frequencies_hz, values[order], codes if len(codes) < first.count else None)


def board_codes(boards: list[Surface]) -> list[np.ndarray]:
    """For each board, where each code of its own pattern is in the surface's flattened one."""
    shape, elements = _layout(boards)
    places = []
    for board, own in zip(boards, elements, strict=True):
        # A quarter turn swaps the two polarisations.
        layers = np.arange(board.model.layers)[:: -1 if _mounted(board).rotation % 180 else 1]
        flat = layers[:, None] * shape[0] * shape[1] + own
        places.append(flat.reshape(board.model.pattern_shape))
    return places


class TiledSurface:
    name = "surface"

    def __init__(self, boards: list[Surface]) -> None:
        self.boards = boards
        self.model = _joined_model(boards)
        self._elements = board_codes(boards)

    @property
    def switch_time_s(self) -> float:
        return max(board.switch_time_s for board in self.boards)

    @property
    def preloads(self) -> bool:
        return any(getattr(board, "preloads", False) for board in self.boards)

    @property
    def preload_time_s(self) -> float:
        rest_s = [b.switch_time_s - getattr(b, "preload_time_s", 0.0) for b in self.boards]
        return self.switch_time_s - max(rest_s)

    def open(self) -> None:
        for board in self.boards:
            board.open()

    def close(self) -> None:
        for board in self.boards:
            board.close()

    def describe(self) -> dict[str, Any]:
        parts = {board.name: board.describe() for board in self.boards}
        return {
            "identity": "; ".join(part["identity"] for part in parts.values()),
            "settings": {name: part["settings"] for name, part in parts.items()},
            "profile": "\n".join(dict.fromkeys(p.get("profile", "") for p in parts.values())),
        }

    def preload(self, pattern: np.ndarray) -> None:
        boards: list[Any] = self.boards
        for board, elements in zip(boards, self._elements, strict=True):
            if getattr(board, "preloads", False):
                board.preload(pattern.take(elements))

    def send(self, pattern: np.ndarray) -> None:
        for board, elements in zip(self.boards, self._elements, strict=True):
            board.send(pattern.take(elements))

    def wait(self) -> None:
        # Every acknowledgement first, where a driver allows it, so that the boards settle together.
        for board in self.boards:
            if hasattr(board, "await_latch"):
                board.await_latch()
        for board in self.boards:
            board.wait()

    def confirm(self) -> None:
        for board in self.boards:
            board.confirm()


class _TurnedStepper(TiledSurface):
    """One board that can step. Several cannot, since each would keep its own time."""

    def __init__(self, boards: list[Any]) -> None:
        super().__init__(boards)
        (board,) = boards
        self._board, self.step_table, self.pulse = board, board.step_table, board.pulse
        if isinstance(board, UnattendedStepper):
            self.start_table, self.await_table = board.start_table, board.await_table
        self.upload_time_s, self.entry_time_s = board.upload_time_s, board.entry_time_s

    @property
    def table_size(self) -> int:
        return self._board.table_size

    def load_table(self, patterns: np.ndarray) -> None:
        self._board.load_table(patterns.reshape(len(patterns), -1)[:, self._elements[0]])


def join_surfaces(boards: list[Surface]) -> Surface:
    """A board's `placement`, where it has one, holds its tile, position, rotation and mirror."""
    joined: Any = TiledSurface  # Any, since the protocol's switch time is not read-only
    if len(boards) == 1:
        lone = _mounted(boards[0])
        if not (lone.rotation or lone.mirror or lone.position):
            return boards[0]
        if isinstance(boards[0], SteppingSurface):
            joined = _TurnedStepper
    return joined(boards)
