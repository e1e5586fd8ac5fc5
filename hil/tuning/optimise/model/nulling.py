"""Cancel a link. No model is exact enough for a deep null, so it only guides small steps."""

from collections.abc import Iterator

import numpy as np

from hil.tuning.control_lines import Lines
from hil.tuning.optimise.history import History
from hil.tuning.optimise.model.constants import PAIRED, PATIENCE
from hil.tuning.optimise.model.posterior import Posterior

_PHASES = np.exp(2j * np.pi * np.arange(48) / 48)
_NEAR = 24  # patterns whose amplitudes show the phase of the best
_LEARNING = 0.8  # share of a surprise that is put down to the lines that changed


def descend(
    history: History, posteriors: list[Posterior], rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """One choice at a time: the best so far, with the fewest changes that should cancel it."""
    lines, start = history.lines, len(history)
    while history.left and len(history) - max(history.best, start) < max(PATIENCE, start):
        choice = history.best_choice
        values = [_value_of_best(history, posterior) for posterior in posteriors]
        value = np.concatenate(values)
        changes = np.concatenate([posterior.changes(choice) for posterior in posteriors])
        for attempt in range(8):
            # Barring some lines leads elsewhere, when the obvious step has been tried.
            free = rng.random(lines.count) >= (0.0, 0.3, 0.5, 0.7)[min(attempt, 3)]
            proposal = history.unseen(_cancelled(lines, changes, choice, value, free)[None])
            if len(proposal):
                break
        else:
            drawn = lines.random(1, rng)
            proposal = np.where(rng.random(lines.count) < 2 / lines.count, drawn, choice)
            proposal = proposal if lines.allows(proposal[0]) else drawn
        yield proposal
        for posterior, before in zip(posteriors, values, strict=True):
            _learn(posterior, choice, before, history.choices[-1])


def _value_of_best(history: History, posterior: Posterior) -> np.ndarray:
    """(F,) complex. Without phase, the amplitudes of the patterns near it say which way it lies."""
    choices, values = history.choices, posterior.values[: posterior.aimed]
    if posterior.coherent:
        return values[:, history.best]
    distance = (choices != choices[history.best]).sum(axis=1)
    near = np.argsort(distance, kind="stable")[:_NEAR]
    predicted = posterior.predict(choices[near])
    options = values[:, history.best, None] * _PHASES
    moved = options[..., None] + (predicted - predicted[:, :1])[:, None]
    errors = ((abs(moved) - values[:, None, near]) ** 2 / (distance[near] + 1)).sum(axis=2)
    return options[np.arange(len(options)), errors.argmin(axis=1)]


def _cancelled(
    lines: Lines, changes: np.ndarray, start: np.ndarray, value: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """Take the best single change while the value is large, then the best one or two."""
    choice, states = start.copy(), np.arange(changes.shape[2])
    others = (states != choice[:, None]) & (states < lines.state_counts[:, None])
    line, state = np.nonzero(free[:, None] & others)
    # Two changes add up only if their lines are not neighbours.
    touched = np.arange(lines.count)[None]
    if lines.neighbours:
        touched = np.vstack([touched, lines.neighbours.beside])
    changes = changes[:, line, state]
    sizes = (abs(changes) ** 2).sum(axis=0)
    usable = np.ones(len(line), bool)

    def take(*moves: int) -> bool:
        trial = choice.copy()
        trial[line[list(moves)]] = state[list(moves)]
        if allowed := lines.allows(trial):
            choice[:] = trial
            usable[np.isin(line, touched[:, line[list(moves)]])] = False
        usable[list(moves)] = False
        return allowed

    while usable.any():
        gains = np.where(usable, 2 * (value.conj() @ changes).real + sizes, np.inf)
        move = int(gains.argmin())
        if (abs(value) ** 2).sum() < 2 * np.median(sizes) or gains[move] >= 0:
            few = np.flatnonzero(usable)[:: 1 + int(usable.sum()) // PAIRED]
            pairs = gains[few, None] + gains[few]
            pairs += 2 * (changes[:, few].conj().T @ changes[:, few]).real
            pairs[(touched[:, line[few], None] == line[few]).any(axis=0)] = np.inf
            pair = few[list(np.unravel_index(pairs.argmin(), pairs.shape))]
            if pairs.min() < min(gains[move], 0):
                take(*pair)
            elif gains[move] < 0:
                take(move)
            break
        if take(move):
            value = value + changes[:, move]
    return choice


def _learn(posterior: Posterior, before: np.ndarray, value: np.ndarray, after: np.ndarray) -> None:
    """Share the last measurement's surprise among the lines whose reflection changed."""
    if posterior.coherent:
        step = np.diff(posterior.lines.weights(np.array([before, after]), posterior.aimed), axis=1)[
            :, 0
        ]
        expected = value + (step * posterior.field).sum(axis=1)
        surprise = posterior.values[: posterior.aimed, -1] - expected
        share = _LEARNING * surprise / ((abs(step) ** 2).sum(axis=1) + 1e-6)
        posterior.field += share[:, None] * step.conj()
