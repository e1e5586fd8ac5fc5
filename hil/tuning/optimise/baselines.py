"""The searches that labs use: change one element or column, and keep the change if it helped."""

from collections.abc import Iterator

import numpy as np

from hil.tuning.optimise.history import History


def one_at_a_time(history: History, by_columns: bool, once: bool = False) -> Iterator[np.ndarray]:
    """From all off, in reading order, pass after pass until one brings nothing."""
    lines = history.lines
    columns = lines.leaders % lines.model.shape[1]
    part_of = columns if by_columns else np.arange(lines.count)
    # Under a limit on diodes, state 0 everywhere may be too many.
    off = np.zeros((1, lines.count), np.uint8)
    yield off if lines.allows(off[0]) else lines.best(np.zeros((1, *lines.states.shape[1:])))
    before = -1
    while before != history.best:
        before = history.best
        for part in np.unique(part_of):
            start, members = history.best_choice, part_of == part
            for state in range(lines.model.state_count):
                choice = np.where(members, np.uint8(state), start)
                if (choice != start).any() and lines.allows(choice):
                    yield choice[None]
        if once:
            return
