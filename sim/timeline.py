"""A value that changes in steps, so that a sweep can ask what it was at each moment."""

from bisect import bisect_left, bisect_right
from typing import Generic, TypeVar

import numpy as np

T = TypeVar("T")
_KEPT = 10_000  # more than any board's table


class Timeline(Generic[T]):
    def __init__(self, first: T) -> None:
        self._times_s = [-float("inf")]
        self._values = [first]

    def set(self, at_s: float, value: T) -> None:
        """The moment may lie in the future."""
        index = bisect_right(self._times_s, at_s)
        self._times_s.insert(index, at_s)
        self._values.insert(index, value)
        if len(self._values) > 2 * _KEPT:
            del self._times_s[1:_KEPT], self._values[1:_KEPT]

    def at(self, time_s: float) -> T:
        return self._values[bisect_right(self._times_s, time_s) - 1]

    def at_each(self, times_s: list[float]) -> list[T]:
        """`at`, for many rising times."""
        first, last = (bisect_right(self._times_s, times_s[end]) for end in (0, -1))
        passed = np.searchsorted(self._times_s[first:last], times_s, "right")
        return [self._values[index] for index in (first - 1 + passed).tolist()]

    def changes(self, start_s: float, end_s: float) -> list[float]:
        return self._times_s[
            bisect_left(self._times_s, start_s) : bisect_right(self._times_s, end_s)
        ]
