"""Cancel a link. No model is exact enough for a deep null, so it only guides small steps."""

from collections.abc import Iterator

import numpy as np

from hil.tuning.optimise.history import History
from hil.tuning.optimise.posterior import Belief

_PAIRED = 160  # changes among which the best pair is sought
_PHASES = np.exp(2j * np.pi * np.arange(48) / 48)
_PATIENCE = 64  # steps without a deeper null


def descend(
    history: History, belief: Belief, scale: float, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """One choice at a time: the best so far, with the fewest changes that should cancel it."""
    lines = history.lines
    start = len(history)
    while history.left and len(history) - max(history.best, start) < max(_PATIENCE, start):
        choices, values = history.choices, history.values[: history.aimed] / scale
        choice = history.best_choice
        value = _value_of_best(history, belief, choices, values)
        for attempt in range(8):
            # Barring some lines leads elsewhere, when the obvious step has been tried.
            free = rng.random(lines.count) >= (0.0, 0.3, 0.5, 0.7)[min(attempt, 3)]
            proposal = history.unseen(_cancelled(belief, choice, value, free)[None])
            if len(proposal):
                break
        else:
            free = lines.choices(lines.model.random_patterns(1, rng))[0]
            proposal = np.where(rng.random(lines.count) < 2 / lines.count, free, choice)[None]
            proposal = proposal if lines.allows(proposal[0]) else free[None]
        yield proposal
        _learn(belief, choice, value, history.choices[-1], history, scale)


def _value_of_best(
    history: History, belief: Belief, choices: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """(F,) complex. Without phase, the amplitudes of the patterns near it say which way it lies."""
    if history.coherent:
        return values[:, history.best]
    distance = (choices != choices[history.best]).sum(axis=1)
    near = np.argsort(distance, kind="stable")[:24]
    predicted = belief.predict(choices[near])
    options = values[:, history.best, None] * _PHASES
    moved = options[..., None] + (predicted - predicted[:, :1])[:, None]
    errors = ((abs(moved) - values[:, None, near]) ** 2 / (distance[near] + 1)).sum(axis=2)
    return options[np.arange(len(options)), errors.argmin(axis=1)]


def _cancelled(
    belief: Belief, start: np.ndarray, value: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """Take the best single change while the value is large, then the best one or two."""
    lines, choice = belief.lines, start.copy()
    changes = belief.table - lines.pick(belief.table, choice[None])[:, 0, :, None]
    line, state = np.nonzero(free[:, None] & (np.arange(changes.shape[2]) != choice[:, None]))
    changes = changes[:, line, state]
    sizes = (abs(changes) ** 2).sum(axis=0)
    usable = np.ones(len(line), bool)

    def take(*moves: int) -> bool:
        trial = choice.copy()
        trial[line[list(moves)]] = state[list(moves)]
        if allowed := lines.allows(trial):
            choice[:] = trial
            usable[np.isin(line, line[list(moves)])] = False
        usable[list(moves)] = False
        return allowed

    while usable.any():
        gains = np.where(usable, 2 * (value.conj() @ changes).real + sizes, np.inf)
        move = int(gains.argmin())
        if (abs(value) ** 2).sum() < 2 * np.median(sizes) or gains[move] >= 0:
            few = np.flatnonzero(usable)[:: 1 + int(usable.sum()) // _PAIRED]
            pairs = gains[few, None] + gains[few]
            pairs += 2 * (changes[:, few].conj().T @ changes[:, few]).real
            pairs[line[few, None] == line[few]] = np.inf
            pair = few[list(np.unravel_index(pairs.argmin(), pairs.shape))]
            if pairs.min() < min(gains[move], 0):
                take(*pair)
            elif gains[move] < 0:
                take(move)
            break
        if take(move):
            value = value + changes[:, move]
    return choice


def _learn(
    belief: Belief,
    before: np.ndarray,
    value: np.ndarray,
    after: np.ndarray,
    history: History,
    scale: float,
) -> None:
    """Share the last measurement's surprise among the lines that changed."""
    changed = np.flatnonzero(before != after)
    if not history.coherent or not len(changed):
        return
    expected = value + np.diff(belief.predict(np.array([before, after])))[:, 0]
    surprise = history.values[: history.aimed, -1] / scale - expected
    belief.table[:, changed, after[changed]] += 0.8 * surprise[:, None] / len(changed)
