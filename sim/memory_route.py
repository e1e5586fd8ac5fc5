"""Reach the emulators in memory: fast, repeatable, and on every platform."""

from contextlib import ExitStack
from typing import Any

from hil.clock import Clock
from hil.sim.cable import Cable
from hil.sim.emulators.base import Emulator
from hil.sim.faults import Faults


class MemoryLink:
    def __init__(self, cable: Cable, clock: Clock) -> None:
        self.cable, self.clock = cable, clock
        self._open = False

    def open(self) -> None:
        if self.clock.now() < self.cable.back_at_s:
            raise OSError("the device is not there. Check its cable")
        self._open = True
        self.cable.connect(self.clock.now())

    def close(self) -> None:
        self._open = False

    def write(self, data: bytes) -> None:
        self._open = self._open and self.cable.write(data, self.clock.now())
        self._check_open()

    def read(self, timeout_s: float, count: int | None = None) -> bytes:
        self._check_open()
        self.clock.sleep(min(timeout_s, self.cable.next_due_s() - self.clock.now()))
        return self.cable.take_due(self.clock.now())

    def _check_open(self) -> None:
        if not self._open:
            raise OSError("the connection was lost. Check the cable")


class MemoryRoute:
    in_memory_only = True

    def __init__(self, clock: Clock, faults: Faults, in_memory: dict[str, Any]) -> None:
        self.clock, self.faults, self.in_memory = clock, faults, in_memory
        self.cleanup = ExitStack()

    def offer(self, name: str, emulator: Emulator, kind: str) -> str:
        cable = Cable(name, emulator, self.faults, serial=kind in ("serial", "udp"))
        return self.offer_object(name, MemoryLink(cable, self.clock))

    def offer_object(self, name: str, thing: Any) -> str:
        address = f"memory://{name}"
        self.in_memory[address] = thing
        return address
