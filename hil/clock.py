"""Time as drivers and jobs see it. The simulator substitutes a clock that skips the waiting."""

import time
from typing import Protocol

_SHORTEST_SLEEP_S = 1e-4  # the system would overshoot a shorter one several times over


class Clock(Protocol):
    def now(self) -> float:
        """Monotonic seconds from an arbitrary start, the same in every process of a machine."""

    def sleep(self, seconds: float) -> None: ...


class RealClock:
    now = staticmethod(time.perf_counter)

    def sleep(self, seconds: float) -> None:
        if seconds > _SHORTEST_SLEEP_S:
            time.sleep(seconds)
            return
        end_s = self.now() + seconds
        while self.now() < end_s:
            pass
