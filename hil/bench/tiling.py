"""Several boards as one surface."""

import numpy as np

from hil.devices import Surface


def join_surfaces(boards: list[Surface]) -> Surface:
    (board,) = boards
    return board


def board_elements(boards: list[Surface]) -> list[np.ndarray]:
    """For each board, the number on the whole surface of each of its own elements."""
    (board,) = boards
    return [np.arange(board.model.element_count)]
