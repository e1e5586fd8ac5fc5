"""What every emulated board shares: bytes that take time, outputs that latch, and restarts."""

import math

import numpy as np

from hil.drivers.boards.profile import Profile
from hil.sim.emulators.base import Reply, Rig


class BoardEmulator:
    """A subclass gives `take`, and `reset` if it remembers anything."""

    banner = b""

    def __init__(self, name: str, profile: Profile, rig: Rig) -> None:
        self.name, self.profile, self.rig = name, profile, rig
        self.byte_s = profile.protocol.byte_s
        self.deaf_until_s = self.heard_until_s = self.spoken_until_s = -float("inf")
        self._acknowledged_s: float | None = None
        self._hold_s = 0.002  # how long the last pattern stayed
        self._replies: list[Reply] = []
        # An emulator cannot close its socket, so a lost TCP connection falls silent instead.
        self._cut_off = False
        self.reset()

    def reset(self) -> None:
        """Put the firmware's memory as it is at power-up."""

    def take(self, data: bytes, began_s: float) -> None:
        """Bytes that arrive one after another, from that moment on."""
        raise NotImplementedError

    def connect(self, now_s: float) -> list[Reply]:
        self._cut_off = False
        if self.profile.protocol.resets_on_open:
            self.restart(now_s)
        return self._flush()

    def receive(self, data: bytes, now_s: float) -> list[Reply]:
        began_s = max(now_s, self.heard_until_s)
        self.heard_until_s = began_s + len(data) * self.byte_s
        missed = math.ceil(max(self.deaf_until_s - began_s - 1e-9, 0.0) / self.byte_s)
        if missed < len(data) and not self._cut_off:
            self.take(data[missed:], began_s + missed * self.byte_s)
        return self._flush()

    def say(self, data: bytes, at_s: float) -> None:
        self.spoken_until_s = max(at_s, self.spoken_until_s) + len(data) * self.byte_s
        self._replies.append(Reply(self.spoken_until_s, data))

    def latch(self, states: np.ndarray, at_s: float) -> None:
        self.rig.world.latch(self.name, states, at_s)

    def acknowledge(self, data: bytes, at_s: float) -> None:
        """Say that a pattern has latched, and perhaps restart before or during its sweep."""
        if self._acknowledged_s is not None:
            self._hold_s = max(at_s - self._acknowledged_s, 0.0)
        self.say(data, at_s)
        self._acknowledged_s = self.spoken_until_s
        if self.rig.faults.strikes("reboot", self.name):
            share = max(self.rig.faults.random.uniform(-0.4, 1.0), 0.0)
            self.restart(self.spoken_until_s + share * min(self._hold_s, 2.0))

    def restart(self, at_s: float) -> None:
        self.reset()
        self._acknowledged_s = None
        self.latch(self.profile.blank, at_s)
        self.say(self.banner, at_s + self.profile.protocol.boot_time)
        self.deaf_until_s = self.spoken_until_s
        self._cut_off = self.profile.protocol.tcp

    def _flush(self) -> list[Reply]:
        replies, self._replies = self._replies, []
        return replies
