"""From one trace to the strength of each user's signal."""

import math

import numpy as np
from scipy import fft

from hil.bench.readings import Reading

MIN_MATCHED_VALUES = 16  # fewer cannot tell one delay from the noise at the others
_PADDING = 8  # a delay between two bins then costs at most 0.06 dB


def strengths(trace: np.ndarray, users: int, matched: bool) -> tuple[np.ndarray, np.ndarray]:
    """(users,) amplitudes and the standard deviation that noise gives each.

    User u sends on values u, u + users, and so on. With `matched`, the values are evenly spaced
    frequencies with their phases, and are summed along the strongest delay: N values then gain
    N-fold on the noise, where a mean of their powers gains only the root of that.
    """
    count = len(trace) // users
    values = trace[: count * users].reshape(count, users).T
    power = (values.real**2 + values.imag**2).mean(axis=1)
    if not matched or count < MIN_MATCHED_VALUES:
        return np.sqrt(power), np.zeros(users)
    peak = abs(fft.fft(values, fft.next_fast_len(_PADDING * count))).max(axis=1) / count
    return peak, np.sqrt(np.maximum(power - peak**2, 0) / count) * math.sqrt(0.5)


def strengths_of(reading: Reading, value: np.ndarray, users: int) -> tuple[np.ndarray, np.ndarray]:
    """`strengths` of a trace or a scalar, as it was read."""
    if not reading.scalar:
        return strengths(value, users, reading.phase != "none" and reading.sample_rate_hz is None)
    amplitude, stepped = (abs(reading.amplitude(value + step)) for step in (0, reading.step))
    return amplitude, (stepped - amplitude) / math.sqrt(12)  # the noise of rounding to a step
