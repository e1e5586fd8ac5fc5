"""The best that any pattern can do in a simulated world, found from its truth.

For one receiver and a plain sum over elements, the optimum is exact. With the neighbour term, each
column's best states are found exactly by the Viterbi algorithm while the columns beside it hold.
The weakest of two receivers is sought over the phases of both sums and the weight between them.
Neither shares code with the optimiser.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from hil.sim.scenes.base import Ends
from hil.sim.world import World

_CODES = 64  # of an element that has more


def _parts(
    world: World, frequency_hz: float, receiver: str, time_s: float
) -> tuple[complex, list[tuple[np.ndarray, np.ndarray]]]:
    """The static path, and for each surface (M,) waves and (M, S) reflections of lone elements."""
    at_hz = np.array([frequency_hz])
    static, waves = world.scene.between(Ends(receiver), at_hz, time_s, world.positions(time_s))
    cables, surfaces = world.flaws.cables(at_hz, 0.0)[0], []
    for flaws in world.surfaces.values():
        model = flaws.drawn
        codes = model.states.spread(_CODES, frequency_hz)
        told = codes[:, None].repeat(model.element_count, axis=1)
        own, waves = waves[: model.element_count, 0], waves[model.element_count :]
        surfaces.append((own * cables, flaws.alone(told, at_hz)[..., 0].T))
    return complex(static[0] * cables), surfaces


def true_terms(
    world: World, frequency_hz: float, receiver: str = "receiver", time_s: float = 0.0
) -> tuple[complex, np.ndarray]:
    """The static path, and (lines, states) contributions without the neighbour term."""
    static, surfaces = _parts(world, frequency_hz, receiver, time_s)
    states, tables = np.arange(max(each.shape[1] for _, each in surfaces)), []
    for flaws, (waves, reflections) in zip(world.surfaces.values(), surfaces, strict=True):
        terms = np.zeros((flaws.drawn.group_of.max() + 1, len(states)), complex)
        np.add.at(
            terms, flaws.drawn.group_of, waves[:, None] * reflections.take(states, 1, mode="wrap")
        )
        tables.append(terms)
    return static, np.vstack(tables)


def true_optimum(static: complex, terms: np.ndarray) -> float:
    """The largest amplitude of any pattern, exactly.

    In the best pattern each line takes the state that reaches furthest along the sum. As that
    direction turns, a line changes state only where two of its states tie, so one direction
    between each two ties covers every pattern that could be the best. Where those are very many,
    4,096 even directions come within a millionth.
    """
    first, second = np.triu_indices(terms.shape[1], 1)
    sides = np.angle(terms[:, first] - terms[:, second]).ravel()
    ties = np.sort(np.r_[sides + np.pi / 2, sides - np.pi / 2] % (2 * np.pi))
    ties = ties if len(ties) <= 4096 else np.arange(4096) * np.pi / 2048
    aims = np.exp(-0.5j * (ties + np.r_[ties[1:], ties[0] + 2 * np.pi]))
    lines, best = np.arange(len(terms)), 0.0
    for block in np.array_split(aims, 1 + aims.size * terms.size // 1_000_000):
        chosen = (block[:, None, None] * terms).real.argmax(axis=2)
        best = max(best, abs(static + terms[lines, chosen].sum(axis=1)).max())
    return best


def best_level(
    world: World, frequency_hz: float, receivers: Sequence[str] = ("receiver",), time_s: float = 0.0
) -> float:
    """The largest amplitude at the weakest of the receivers. Each element must have its own line,
    unless there is one receiver and no neighbour term."""
    terms = [flaws.model.neighbour_terms or (0j, 0j) for flaws in world.surfaces.values()]
    if len(receivers) == 1 and not np.any(terms):
        return true_optimum(*true_terms(world, frequency_hz, receivers[0], time_s))
    statics, parts = zip(*(_parts(world, frequency_hz, r, time_s) for r in receivers), strict=True)
    grids = [
        _Grid(np.array([p[n][0] for p in parts]), parts[0][n][1], flaws.drawn.shape, terms[n])
        for n, flaws in enumerate(world.surfaces.values())
    ]
    steps, rounds = (48, 3) if len(receivers) == 1 else (6, 16)
    turns = np.exp(2j * np.pi * np.arange(steps) / steps)
    sums, best = np.array(list(product(turns, repeat=len(receivers)))), 0.0
    weights = np.ones(sums.shape) / sum(abs(grid.waves).sum(axis=(1, 2)) for grid in grids)
    for step in range(rounds):
        aims = weights * np.exp(-1j * np.angle(sums))
        sums = np.array(statics) + sum(grid.furthest(aims) for grid in grids)
        best = max(best, abs(sums).min(axis=1).max())
        weights *= (abs(sums).mean(axis=1, keepdims=True) / abs(sums)) ** (1 / (2 + step / 2))
    return best


class _Grid:
    def __init__(
        self,
        waves: np.ndarray,
        reflections: np.ndarray,
        shape: tuple[int, int],
        terms: tuple[complex, complex],
    ) -> None:
        self.waves, self._terms = waves.reshape(-1, *shape), terms  # (receivers, rows, columns)
        self._reflections = reflections.reshape(*shape, -1)

    def furthest(self, aims: np.ndarray) -> np.ndarray:
        """(K, receivers) sums of the patterns that reach furthest along (K, receivers) aims."""
        waves, each = np.tensordot(aims, self.waves, 1), self._reflections
        alone = (waves[..., None] * each).real
        across = (waves[:, :, 1:] + waves[:, :, :-1])[..., None] * self._terms[0] / 2
        down = (waves[:, 1:] + waves[:, :-1])[..., None, None] * self._terms[1] / 2
        down = (down * (each[:-1, :, :, None] - each[1:, :, None]) ** 2).real
        rows, columns = np.indices(each.shape[:2])
        states = _viterbi(alone, down)
        for parity in (0, 1, 0):
            now, merit = each[rows, columns, states][..., None], alone.copy()
            merit[:, :, 1:] += (across * (each[:, 1:] - now[:, :, :-1]) ** 2).real
            merit[:, :, :-1] += (across * (each[:, :-1] - now[:, :, 1:]) ** 2).real
            states = np.where(columns % 2 == parity, _viterbi(merit, down), states)
        now, waves = each[rows, columns, states], self.waves
        sums = np.einsum("krc,urc->ku", now, waves)
        pairs = waves[:, :, 1:] + waves[:, :, :-1], waves[:, 1:] + waves[:, :-1]
        for axis, term, both in zip((2, 1), self._terms, pairs, strict=True):
            sums += term / 2 * np.einsum("krc,urc->ku", np.diff(now, axis=axis) ** 2, both)
        return sums


def _viterbi(merit: np.ndarray, down: np.ndarray) -> np.ndarray:
    """(K, rows, columns) states with the most of their own merit and that of each step down."""
    total, came_from = merit[:, 0], []
    for row in range(1, merit.shape[1]):
        options = total[..., None] + down[:, row - 1]
        came_from.append(options.argmax(axis=-2))
        total = options.max(axis=-2) + merit[:, row]
    states = [total.argmax(axis=-1)]
    for back in reversed(came_from):
        states.append(np.take_along_axis(back, states[-1][..., None], axis=-1)[..., 0])
    return np.stack(states[::-1], axis=1)
