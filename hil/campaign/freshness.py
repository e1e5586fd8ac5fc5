"""Catch a receiver that ignores a trigger, says nothing, and gives its old trace again.

Noise makes every fresh trace differ from the one before. A replay or a noiseless model may repeat
itself honestly, so a repeat is put to the test before it is called a fault.
"""

from collections.abc import Callable

import numpy as np

from hil.bench.bench import Bench
from hil.devices import RememberingReceiver
from hil.errors import DeviceFault

Point = tuple[float, np.ndarray]
_RETAKES = 4  # of one trace, before a receiver that has never varied is believed


class FrozenReceiver(DeviceFault):
    pass


class Freshness:
    def __init__(self, bench: Bench, event: Callable[[str, str], None]) -> None:
        self._bench, self._event = bench, event
        self.memory_known = False
        self._trace = b""  # that the receiver holds
        self._pattern: np.ndarray | None = None  # that gave it, if nothing else has changed since
        self._contrast: np.ndarray | None = None  # the latest pattern that gave another
        self._constant = False
        self._block = b"", b""

    def scene_changed(self) -> None:
        """The power, the angle or the room: the same pattern now owes a new trace."""
        self._pattern = self._contrast = None

    def learn_memory(self) -> None:
        """At the start and after a fault, the receiver may hold a trace that was never read."""
        if not self.memory_known:
            receiver = self._bench.receiver
            if isinstance(receiver, RememberingReceiver) and (held := receiver.peek()) is not None:
                self._remember(np.asarray(held, np.complex64), None)
            self.memory_known = True

    def fresh(
        self, point: Point, pattern: np.ndarray, measure: Callable[[np.ndarray], Point]
    ) -> Point:
        """The point as it is, or measured again if its trace may be an old one."""
        if self._repeats(point) and not self._constant and (pattern != self._pattern).any():
            point = self._retake(pattern, measure)
        self._remember(point[1], pattern)
        return point

    def check_block(self, patterns: np.ndarray, values: np.ndarray) -> None:
        """The same for a stepped block, where nothing honest repeats for another table."""
        block = patterns.tobytes(), values.tobytes()
        if len(values) > 1 and block[1] == self._block[1] and block[0] != self._block[0]:
            raise FrozenReceiver(f"{self._bench.receiver.name}: it gave the last block again.")
        self._block, self.memory_known = block, False

    def _repeats(self, point: Point) -> bool:
        return point[1].tobytes() == self._trace

    def _remember(self, trace: np.ndarray, pattern: np.ndarray | None) -> None:
        if (data := trace.tobytes()) != self._trace:
            self._constant = False
            if self._pattern is not None:
                self._contrast = self._pattern
        self._trace, self._pattern = data, pattern

    def _retake(self, pattern: np.ndarray, measure: Callable[[np.ndarray], Point]) -> Point:
        name = self._bench.receiver.name
        for _ in range(_RETAKES if self._contrast is None else 1):
            if not self._repeats(point := measure(pattern)):
                self._event("fault", f"{name}: stale trace; measured again.")
                return point
        if self._contrast is None:
            self._constant = True
            self._event("warning", f"{name}: unlike patterns give exactly the same trace.")
            return point
        # A live receiver tells apart two patterns that it has told apart before, both ways.
        other = measure(self._contrast)
        point = measure(pattern)
        if self._repeats(other) or point[1].tobytes() == other[1].tobytes():
            raise FrozenReceiver(f"{name}: frozen; it gives the same trace for unlike patterns.")
        return point
