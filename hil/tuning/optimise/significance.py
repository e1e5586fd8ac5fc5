"""Tell a search's result from the luckiest of many noisy readings.

If patterns do nothing, all the readings are draws from one distribution. Any of three tests can
reject that. The check and the baseline enter them because no search selected those readings.

- Fisher's ratio of variances: readings differ far more between patterns than between repeats.
- Student's prediction interval: the check lies far from the first half of the readings.
- Student's test of the check against the baseline. The noise is at most von Neumann's mean square
  successive difference over the second half, where a search tries patterns that are alike.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import fdtrc, stdtr

from hil.bench.readings import Reading, is_decibels
from hil.rf.decibels import amplitude_of
from hil.tuning.optimise.objective import Objective
from hil.tuning.optimise.session import SearchSession

SHOWN = 3e-4  # a chance of noise below this shows the result to be real
NOISE = 5e-3  # and one above this, with so many unlike patterns, that there is no signal
ENOUGH_PATTERNS = 6
# The pairing check's own test of two patterns is further evidence. With phases, noise passes it
# about a tenth as often as this, but the tests here use its repeats again.
_SEEN_BEFORE = 0.05
_FEW = 4  # values in a trace, below which one repeat does not show the noise
_STEADY = 0.003  # rms share of its amplitude, by which even a good bench drifts during a search


def chance_of_noise(session: SearchSession, baseline: int, noise: Mapping[str, Any]) -> float:
    """`baseline` is a point's number, and the last point is the check.

    `noise` has the variance of three repeats of each reading, if the pairing check saw it change.
    """
    objective = session.objective
    served = session.sizes[: objective.served]
    readings = [spectrum.reading for spectrum in objective.spectra]
    by_repeats = [
        _between_patterns(np.array(sizes, float), session.keys, reading, noise.get(reading.name))
        for sizes, reading in zip(served, readings, strict=False)
    ]
    levels = amplitude_of(objective.served_db(np.array(session.levels_db)))
    # A sum is served by any one of its readings, and the weakest only by them all.
    together = min if objective.keys.combine == "sum" else max
    seen_before = all(r.name in noise and r.phase == "coherent" for r in readings[: len(served)])
    return (_SEEN_BEFORE if seen_before else 1) * min(
        together(by_repeats),
        _beyond_the_start(levels, readings[0]),
        _beyond_the_baseline(levels, baseline, readings[0]),
    )


def repeats_needed(objective: Objective, budget: int) -> int:
    """Further checks, where a point is one number. A null needs more: it lies near the rest."""
    few = min(len(spectrum.frequencies_hz) for spectrum in objective.spectra) < _FEW
    return min(budget // 24, 4 if objective.keys.goal == "null" else 1) if few else 0


def _least_noise(sizes: np.ndarray, reading: Reading, drift: float = _STEADY) -> float:
    """The variance of drift and rounding, which repeats do not show."""
    level = np.sqrt(np.mean(sizes**2))
    step = reading.step / (2 * level + 1e-30)
    if is_decibels(reading.unit):
        step = level * (amplitude_of(reading.step) - 1)
    # Half a step: a value between two steps flickers by that much.
    return float((drift * level) ** 2 + (step / 2) ** 2) + 1e-300


def _between_patterns(
    sizes: np.ndarray, keys: list[int], reading: Reading, known: float | None
) -> float:
    _, pattern, counts = np.unique(keys, return_inverse=True, return_counts=True)
    within = len(sizes) - len(counts)
    extra = 2 * (known is not None and sizes.shape[1] < _FEW)
    if len(counts) < 2 or not within + extra:
        return 1.0
    means = np.zeros((len(counts), sizes.shape[1]))
    np.add.at(means, pattern, sizes / counts[pattern, None])
    # From one pattern to the next, which slow drift does not enter.
    steps = np.diff(sizes, axis=0)[np.diff(pattern) != 0]
    signal, between = np.mean(steps**2) / 2, max(2 / 3 * len(steps), 1)
    noise = ((sizes - means[pattern]) ** 2).sum(axis=0).mean() + extra * (known or 0.0)
    noise /= (within := within + extra)
    ratio = signal / max(noise, _least_noise(sizes, reading, 1e-6))
    # A wandering gain moves a trace's values together, so they count for less than their number.
    values = np.sqrt(sizes.shape[1]) if sizes.shape[1] < _FEW else sizes.shape[1] / 2
    return float(fdtrc(between * values, within * values, ratio))


def _student(apart: float, variance: float, freedom: float) -> float:
    return float(2 * stdtr(freedom, -abs(apart) / np.sqrt(variance))) if freedom >= 1 else 1.0


def _beyond_the_start(levels: np.ndarray, reading: Reading) -> float:
    if len(start := levels[: len(levels) // 2]) < 2:
        return 1.0
    variance = max(start.var(ddof=1), _least_noise(start, reading)) * (1 + 1 / len(start))
    return _student(levels[-1] - start.mean(), variance, len(start) - 1)


def _beyond_the_baseline(levels: np.ndarray, baseline: int, reading: Reading) -> float:
    others = np.delete(levels[:-1], baseline)
    if len(steps := np.diff(others[len(others) // 2 :])) < 2:
        return 1.0
    variance = max(np.mean(steps**2), 2 * _least_noise(levels[[baseline, -1]], reading))
    # Successive differences share readings, so three count as two.
    return _student(levels[-1] - levels[baseline], variance, 2 / 3 * len(steps))
