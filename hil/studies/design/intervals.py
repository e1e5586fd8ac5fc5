"""Means over objects with 95% bootstrap intervals, and how many patterns a design saves."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

RESAMPLES = 1000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"


def estimate(marks: np.ndarray, of_means: Callable[[np.ndarray], float] = float) -> Estimate:
    """Objects run along the last axis, and are resampled together, so comparisons are paired."""
    count = marks.shape[-1]
    times = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    resampled = [of_means(marks @ row / count) for row in times]
    return Estimate(of_means(marks.mean(axis=-1)), *np.quantile(resampled, [0.025, 0.975]).tolist())


def patterns_needed(counts: Sequence[int], errors: np.ndarray, level: float) -> float:
    """Where a curve first falls to `level`, on a log scale; at most the largest of `counts`."""
    reached = np.flatnonzero(errors <= level)
    if not len(reached) or reached[0] == 0:
        return float(counts[0 if len(reached) else -1])
    pair = [reached[0], reached[0] - 1]
    return float(np.exp(np.interp(level, errors[pair], np.log(counts)[pair])))


def saving(counts: Sequence[int], baseline: np.ndarray, design: np.ndarray) -> Estimate:
    """The patterns that the baseline needs for each one of the design's, from (K, objects) errors.

    It is the geometric mean over the levels of error that both curves pass through. Where they
    share none, it is the ratio of the ends of `counts`, and only a bound.
    """

    def ratio(curves: np.ndarray) -> float:
        ends = curves[:, 0].min(), curves.min(axis=1).max()
        levels = np.linspace(*ends, 11)[1:-1]
        needed = np.log([[patterns_needed(counts, c, level) for level in levels] for c in curves])
        return float(np.exp(np.mean(needed[0] - needed[1])))

    return estimate(np.stack([baseline, design]), ratio)
