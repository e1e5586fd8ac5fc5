"""The choice that the posteriors score highest, and rivals that are worth measuring.

A line's best state depends on the phase of the sum, and with several readings on how they weigh
against each other. Both are found by alternation, and a local search then settles the rest: the
neighbour term, and objectives with a corner, such as the weakest of several.
"""

import numpy as np

from hil.rf.decibels import power_db
from hil.tuning.optimise.model import constants as tuned
from hil.tuning.optimise.model.posterior import Posterior
from hil.tuning.optimise.objective import Objective

Sums = list[np.ndarray]  # (F, ...) for each reading


class Acquisition:
    def __init__(self, posteriors: list[Posterior], objective: Objective) -> None:
        self.posteriors, self.objective = posteriors, objective
        self.lines = posteriors[0].lines

    def predict(self, choices: np.ndarray) -> Sums:
        return [posterior.predict(choices) for posterior in self.posteriors]

    def scores(self, choices: np.ndarray) -> np.ndarray:
        return self.objective.score(_levels_db(self.predict(choices)))

    def best(self, rng: np.random.Generator, known: np.ndarray) -> np.ndarray:
        """`known` is a good choice, which this one is predicted to match or beat."""
        tables = [posterior.table(None) for posterior in self.posteriors]
        several = len(tables) > 1
        turns = np.exp(2j * np.pi * np.arange(tuned.AIMS) / tuned.AIMS)
        sums = []
        for posterior, table in zip(self.posteriors, tables, strict=True):
            flat = table.reshape(len(table), -1)
            sizes, modes = np.linalg.eigh((flat @ flat.conj().T).astype(complex))
            common = modes[:, -1:] * np.sqrt(sizes[-1].clip(0) * self.lines.count)
            sums.append(np.c_[common * rng.permutation(turns), posterior.static])
        served = np.arange(len(tables)) < self.objective.served
        weights = np.broadcast_to(served / served.sum(), (tuned.AIMS + 1, len(tables)))
        tried, scores = [], []
        for step in range(12 if several or len(tables[0]) > 1 else 3):
            tried.append(self.lines.best(_merit(tables, _aims(sums, weights))))
            sums = self.predict(tried[-1])
            scores.append(self.objective.score(_levels_db(sums)))
            if several:  # a running mean, since the weakest reading changes with every step
                weights = weights + (self._slopes(sums) * served - weights) / (step + 3)
        starts = [np.vstack(tried)[np.argmax(scores)]]
        if not several and not self.lines.neighbours:
            return starts[0]
        starts += [known, *tried[-1][np.argsort(-scores[-1])[[3, 8]]]]
        climbed = np.array([self.climbed(start) for start in starts])
        return climbed[self.scores(climbed).argmax()]

    def climbed(self, choice: np.ndarray) -> np.ndarray:
        """Make the best single changes together, and fewer of them whenever that fails."""
        lines, most = self.lines, self.lines.count // 8 + 1
        sums = self.predict(choice[None])
        score = self.objective.score(_levels_db(sums))[0]
        exists = np.arange(lines.states.shape[2]) < lines.state_counts[:, None]
        for _ in range(tuned.MOST_STEPS):
            pairs = zip(sums, self.posteriors, strict=True)
            changed = [now[..., None] + posterior.changes(choice) for now, posterior in pairs]
            gains = np.where(exists, self.objective.score(_levels_db(changed)), -np.inf) - score
            states, gains = gains.argmax(axis=1), gains.max(axis=1)
            order = np.argsort(-gains)[: (gains > 1e-5).sum()]
            if lines.neighbours and len(order):
                order = order[lines.neighbours.colour[order] == lines.neighbours.colour[order[0]]]
            while len(order):
                trial = choice.copy()
                trial[order[:most]] = states[order[:most]]
                after = self.predict(trial[None])
                if (new := self.objective.score(_levels_db(after))[0]) > score and lines.allows(
                    trial
                ):
                    choice, sums, score = trial, after, new
                    break
                order, most = (
                    order[most == 1 : tuned.MOST_STEPS],
                    max(min(most, len(order)) // 2, 1),
                )
            else:
                break
        return choice

    def opposite(self, choice: np.ndarray) -> np.ndarray:
        """The strongest choice whose sums point the other way."""
        tables = [posterior.table(None) for posterior in self.posteriors]
        return self.lines.best(-_merit(tables, self._aims_at(choice)))[0]

    def rivals(self, best: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Twice `count` choices, which differ from `best` where the posteriors are least sure.

        The second half is bolder, for when the first has been measured already.
        """
        aims = self._aims_at(best)
        merit = _merit([posterior.table(best) for posterior in self.posteriors], aims)
        # At a corner of the score no slope makes `best` the top, and rivals would all lean one way.
        merit[0, np.arange(len(best)), best] = merit[0].max(axis=1)
        error = sum(
            np.einsum(
                "fkg,fgs->kgs",
                posterior.errors(2 * count, rng) * aim.conj()[..., None],
                posterior.lines.states[: posterior.aimed],
            ).real
            for posterior, aim in zip(self.posteriors, aims, strict=True)
        )
        boldness = np.repeat([1.0, 4.0], count)
        if not all(posterior.coherent for posterior in self.posteriors):
            size = np.std(merit - merit.mean(axis=2, keepdims=True))
            boldness = boldness.clip(0, tuned.MOST_ERROR * size / (np.std(error) + 1e-30))
        return self.lines.best(merit + boldness[:, None, None] * error)

    def _aims_at(self, choice: np.ndarray) -> Sums:
        sums = self.predict(choice[None])
        served = np.arange(len(sums)) < self.objective.served
        return _aims(sums, self._slopes(sums) * served)

    def _slopes(self, sums: Sums) -> np.ndarray:
        """(K, readings) shares of the score's slope, over a step wide enough to round a corner."""
        levels_db, steps_db = _levels_db(sums)[:, None], np.eye(len(sums)) * tuned.SLOPE_STEP_DB
        slopes = self.objective.score(levels_db + steps_db)
        slopes = (slopes - self.objective.score(levels_db - steps_db)).clip(0) + 1e-9
        return slopes / slopes.sum(axis=1, keepdims=True)


def _levels_db(sums: Sums) -> np.ndarray:
    return power_db(np.stack([np.mean(abs(each) ** 2, axis=0) for each in sums], axis=-1))


def _aims(sums: Sums, weights: np.ndarray) -> Sums:
    """The slope of the weighted levels, against each of (F, K) sums."""
    return [
        each * weight / ((abs(each) ** 2).sum(axis=0) + 1e-30)
        for each, weight in zip(sums, weights.T, strict=True)
    ]


def _merit(tables: list[np.ndarray], aims: Sums) -> np.ndarray:
    """(K, G, S) worth of each entry of the (F, G, S) tables."""
    table, aim = np.concatenate(tables), np.concatenate(aims).astype(np.complex64)
    return (aim.T.conj() @ table.reshape(len(table), -1)).real.reshape(-1, *table.shape[1:])
