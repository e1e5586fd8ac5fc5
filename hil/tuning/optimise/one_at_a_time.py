"""Greedy coordinate search, as labs do it: change one element or column, and keep each gain.

It starts with every element off, and goes on pass after pass until one brings nothing. Source: the
"elementwise" search of Tewes et al., "A comprehensive dataset of RIS-based channel measurements in
the 5GHz band", VTC2023-Spring.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.tuning.optimise.history import LISTED_STATES, History
from hil.tuning.optimise.objective import Objective
from hil.tuning.optimise.session import searching


def elements(session: Any, budget: int, **keys: Any) -> Any:
    """The best pattern of at most `budget`. `keys` are those of [optimise], such as `frequency`."""
    history = History(searching(session, budget, keys), budget)
    return _search(history, np.arange(history.lines.count))


def columns(session: Any, budget: int, **keys: Any) -> Any:
    """Like `elements`, with a whole column at a time."""
    history = History(searching(session, budget, keys), budget)
    _check_columns(history.objective)
    lines = history.lines
    parts = zip(lines.models, lines.leaders, lines.parts, strict=True)
    return _search(history, np.hstack([p.start + first % m.shape[1] for m, first, p in parts]))


def _check_elements(objective: Objective) -> None:
    for model in objective.models.values():
        model.coarse(LISTED_STATES)  # refuses a board that takes only its own beams


def _check_columns(objective: Objective) -> None:
    _check_elements(objective)
    for model in objective.models.values():
        grid = model.group_of.reshape(model.shape)
        if model.shape[1] > 1 and np.intersect1d(grid[:, 0], grid[:, -1]).size:
            raise InputError(f"{model.name} switches whole rows.")


vars(elements)["check"], vars(columns)["check"] = _check_elements, _check_columns


def _search(history: History, part_of: np.ndarray) -> Any:
    for choices in changes(history, part_of):
        if not history.left and len(history):
            break
        history.measure(choices)
    return history.answer(history.best_choice)


def changes(history: History, part_of: np.ndarray, once: bool = False) -> Iterator[np.ndarray]:
    """One choice at a time, each measured before the next is asked for."""
    lines = history.lines
    # State 0, unless that makes too many diodes conduct.
    yield lines.best(np.zeros((1, *lines.states.shape[1:])))
    before = -1
    while before != history.best:
        before = history.best
        for part in np.unique(part_of):
            start, members = history.best_choice, part_of == part
            for state in range(lines.state_counts[members].min()):
                choice = np.where(members, np.uint8(state), start)
                if (choice != start).any() and lines.allows(choice):
                    yield choice[None]
        if once:
            return
