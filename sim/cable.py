"""The line between a host and an emulator: it keeps replies in order, and suffers faults."""

from collections import deque
from collections.abc import Iterable

from hil.sim.emulators.base import Emulator, Reply
from hil.sim.faults import Faults

OUTAGE_S = 0.4  # how long an unplugged port or a dropped socket stays away


class Cable:
    def __init__(self, name: str, emulator: Emulator, faults: Faults, serial: bool) -> None:
        self.name, self.emulator, self.faults, self.serial = name, emulator, faults, serial
        self.back_at_s = -float("inf")
        self._replies: deque[Reply] = deque()

    def connect(self, now_s: float) -> None:
        # A new socket starts empty. A serial device keeps talking, whoever is listening.
        if not self.serial:
            self._replies.clear()
        self._queue(self.emulator.connect(now_s))

    def write(self, data: bytes, now_s: float) -> bool:
        """Returns False if the link broke instead."""
        if self.faults.strikes("unplug" if self.serial else "drop", self.name):
            self.back_at_s = now_s + OUTAGE_S
            self._replies.clear()
            return False
        self._queue(self.emulator.receive(data, now_s))
        return True

    def next_due_s(self) -> float:
        return self._replies[0].at_s if self._replies else float("inf")

    def take_due(self, now_s: float) -> bytes:
        data = b""
        while self._replies and self._replies[0].at_s <= now_s + 1e-9:
            data += self._replies.popleft().data
        return data

    def _queue(self, replies: Iterable[Reply]) -> None:
        strikes, random = self.faults.strikes, self.faults.random
        for at_s, data in replies:
            if not data or strikes("lost", self.name):
                continue
            if strikes("late", self.name):
                at_s += 10 ** random.uniform(-1.5, 0.7)
            if strikes("garbled", self.name):
                data = self._garble(data)
            if len(data) > 1 and strikes("split", self.name):
                cut = random.randrange(1, len(data))
                self._replies.append(Reply(at_s, data[:cut]))
                at_s, data = at_s + random.uniform(0.001, 0.03), data[cut:]
            self._replies.append(Reply(at_s, data))

    def _garble(self, data: bytes) -> bytes:
        """Lose a byte, gain one, or turn a character into noise.

        A digit or a binary value never turns into another valid one: these protocols have no
        checksum, so only USB's and TCP's own can catch that.
        """
        random = self.faults.random
        at = random.randrange(len(data))
        damaged = [data[:at] + b"\xff" + data[at:]]
        if data.isascii():
            damaged.append(data[:at] + bytes([data[at] | 0x80]) + data[at + 1 :])
        if not data.isascii() or data[at] not in b"0123456789+-.eE":
            damaged.append(data[:at] + data[at + 1 :])
        return random.choice(damaged)
