"""Measure an earlier row again after another pattern, and explain any difference."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from hil.campaign.engine import Engine
from hil.campaign.pairing import thresholds as limit
from hil.campaign.pairing.signals import freedom, is_coarse, least_noise, power, repeatable
from hil.campaign.points import Patterns, Values

Row = tuple[Patterns, Values]
EXPLAINING_SWEEPS = 3
_FLAT_ROWS = 3  # alike at the end, from which a board may have stopped switching


class Outcome(Enum):
    REPEATED = auto()
    MOVED = auto()  # or drifted, or is too noisy to tell
    DIFFERED = auto()  # alone, though its neighbours repeat
    # The rest are seen in the rows themselves.
    DROPPED = "holds the trace of the pattern before it, so the board missed a pattern"
    SLIPPED = "and those around it hold the traces of earlier patterns"
    STUCK = "and those after it hold one trace, so the board has stopped switching"


@dataclass(frozen=True)
class RecheckResult:
    outcome: Outcome
    row: int
    certain: bool = False  # one such result is proof


def _apart(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.sqrt(power(one - other, axis=-1))


class Recheck:
    """One reading's latest rows, all from one scene. Those from `fresh` on are unexamined."""

    def __init__(
        self, engine: Engine, rows: Sequence[Row], fresh: int, number: int, noise: float
    ) -> None:
        self._engine, self._rows, self._number = engine, rows, number
        self._reading = engine.readings[number]
        self._traces = traces = self._repeatable([values for _, values in rows])
        self._floor = np.sqrt(2 * least_noise(self._reading, traces))
        # A coarse reading's noise at the start was its rounding, at a beam's far higher level.
        self._noise = max(
            0 if is_coarse(self._reading, traces) else np.sqrt(2 * noise), self._floor
        )
        self._steady = bool(noise)  # the start found no dependence on the pattern before
        self._single = freedom(traces) == 1
        self._steps = np.append(np.inf, _apart(traces[1:], traces[:-1]))  # from the row before
        self._scale = float(np.sort(self._steps[1:])[int(0.9 * (len(rows) - 1))])
        self.fresh = max(fresh, 0)
        alike = self._steps < limit.ALIKE * self._scale
        # A coarse reading of one pattern flickers by a step.
        flat = _apart(traces, traces[-1]) <= max(limit.ALIKE * self._scale, 3 * self._floor)
        self._flat_from = int(np.flatnonzero(~flat).max(initial=-1)) + 1
        # A missed pattern leaves two rows alike whose patterns are not.
        self._suspects = sorted(
            (
                row
                for row in np.flatnonzero(alike).tolist()
                if row >= self.fresh and self._switched(row)
            ),
            key=lambda row: self._steps[row],
        )

    def _repeatable(self, points: list[Values]) -> np.ndarray:
        values = [point[self._number] for point in points]
        return repeatable(self._reading, values, limit.COMPARED_VALUES)

    def _switched(self, row: int) -> bool:
        pairs = zip(self._rows[row][0], self._rows[row - 1][0], strict=True)
        return any((now != before).any() for now, before in pairs)

    @property
    def suspicious(self) -> bool:
        return self._ends_flat or (bool(self._suspects) and not self._single)

    @property
    def _ends_flat(self) -> bool:
        flat_rows = len(self._rows) - self._flat_from
        least = limit.FLAT_SINGLE_ROWS if self._single else _FLAT_ROWS
        return self._flat_from > 0 and flat_rows > least and self._switched(len(self._rows) - 1)

    def choose(self, rng: np.random.Generator) -> int:
        last = len(self._rows) - 1
        if self._ends_flat:
            # Of the rows before the flat end, one that a stuck board could not give again.
            apart = _apart(self._traces[: self._flat_from], self._traces[-1])
            return int(rng.choice(np.argsort(apart)[-_FLAT_ROWS:]))
        if self._suspects:
            return int(self._suspects.pop(0))
        # At random, since the row that stands out is the one that a passer-by disturbed.
        return int(rng.integers(min(self.fresh, last - 1), last))

    def _measure(self, row: int, wait_s: float | None = None) -> np.ndarray:
        values = self._engine.check_sweep(self._rows[row][0], wait_s)
        return self._repeatable([values])[0]

    def _is_twin(self, row: int) -> bool:
        """Whether it is the row before it, but for noise."""
        return bool(self._steps[row] < 3 * self._noise) and not self._single

    def _tolerance(self, row: int) -> float:
        share = limit.LEAK if self._is_twin(row) else limit.DIFFERENT
        return max(share * self._scale, 3 * self._noise)

    def examine(self, row: int) -> RecheckResult:
        again = self._measure(row)
        if _apart(again, self._traces[row]) <= self._tolerance(row):
            return RecheckResult(Outcome.REPEATED, row)
        start = min(max(row - 1, 0), len(self._rows) - EXPLAINING_SWEEPS)
        around = np.arange(start, start + EXPLAINING_SWEEPS)
        # At rest and in reverse, so that no lag can give the recorded order back.
        truth = np.array([self._measure(each, limit.REST_S) for each in around[::-1]])[::-1]
        return self._explain(row, again, around, truth)

    def _explain(
        self, row: int, again: np.ndarray, around: np.ndarray, truth: np.ndarray
    ) -> RecheckResult:
        traces, own = self._traces, around == row
        errors = _apart(truth, traces[around])
        clear = limit.CLEAR_FOR_ONE_NUMBER if self._single else limit.CLEAR

        def same(one: np.ndarray, other: np.ndarray, error: float) -> bool:
            return bool(max(clear * _apart(one, other).max(), limit.CLEAR * self._floor) < error)

        spread = _apart(truth, truth.mean(axis=0)).max()
        for slip in range(1, min(limit.LONGEST_SLIP + 1, len(traces) - around[-1])):
            if same(truth, traces[around + slip], min(errors.max(), 2 * spread)):
                return RecheckResult(
                    Outcome.SLIPPED, 0, certain=not (self._single and self._steady)
                )
        error = float(errors[own][0])
        if same(truth, traces[-1], error) and same(again, traces[-1], error):
            # A blocked path gives one trace for every pattern too, but a far weaker one.
            if power(traces[-1]) > limit.ALIKE * np.median(power(traces[: row + 1], axis=1)):
                certain = self._ends_flat or not self._single
                return RecheckResult(Outcome.STUCK, self._flat_from, certain)
        elif error > self._tolerance(row) and same(again, truth[own], error):
            # Drift changes a strong row more than its weak neighbours, but by the same share.
            sizes = np.sqrt(np.maximum(power(truth, axis=1), power(traces[around], axis=1)))
            allowed = error * np.minimum(sizes / sizes[own], 1) / clear
            repeats = (errors < allowed)[~own]
            dropped = row > 0 and same(traces[row], traces[row - 1], error)
            if repeats.all() or (dropped and repeats.any() and self._is_twin(row)):
                outcome = Outcome.DROPPED if dropped else Outcome.DIFFERED
                return RecheckResult(outcome, row, certain=dropped and not self._single)
        return RecheckResult(Outcome.MOVED, row)
