"""Time as drivers and jobs see it. The simulator substitutes a clock that skips the waiting."""

import time
from typing import Protocol


class Clock(Protocol):
    def now(self) -> float:
        """Monotonic seconds from an arbitrary start, the same in every process of a machine."""

    def sleep(self, seconds: float) -> None: ...


class RealClock:
    now = staticmethod(time.perf_counter)

    def sleep(self, seconds: float) -> None:
        if seconds > 0:
            time.sleep(seconds)
