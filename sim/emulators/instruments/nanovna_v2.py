"""The NanoVNA V2, which sweeps round and round into a queue whether or not anybody reads."""

import struct
from typing import Any

import numpy as np

from hil.devices import Context
from hil.sim.emulators.base import Reply, Rig
from hil.sim.emulators.instruments.sweep import NANOVNA_DBM, SweepMemory, serve_on_port

POINT_S = 5e-3
BANDWIDTH_HZ = 800.0
FORWARD = 2e8  # counts
STORED_CORRECTION = 0.6 - 0.5j
# Bytes in each command, by its first.
_LENGTHS = {0x10: 2, 0x11: 2, 0x12: 2, 0x18: 3, 0x20: 3, 0x21: 4, 0x22: 6, 0x23: 10}


class NanoVnaV2Emulator:
    def __init__(self, name: str, rig: Rig) -> None:
        self.name, self.world, self.faults = name, rig.world, rig.faults
        self._registers = bytearray(264)
        self._registers[0xF0:0xF5] = 2, 1, 3, 1, 4
        struct.pack_into("<Q8xQ8xH", self._registers, 0, 100_000_000, 8_000_000, 101)
        self._unfinished = b""
        self._now_s = self.world.began_s
        self._next = 0  # of the oldest reading in the queue; reading n ends at (n + 1) * POINT_S
        self.world.set_rf(name, NANOVNA_DBM, self._now_s)

    def connect(self, now_s: float) -> list[Reply]:
        return []

    def receive(self, data: bytes, now_s: float) -> list[Reply]:
        data, self._now_s = self._unfinished + data, max(self._now_s, now_s)
        output = b""
        while data and len(data) >= (length := _LENGTHS.get(data[0], 1)):
            output, data = output + self._run(data[:length]), data[length:]
        self._unfinished = data
        return [Reply(self._now_s, output)]

    def _run(self, command: bytes) -> bytes:
        opcode = command[0]
        if opcode == 0x0D:
            return b"2"
        if opcode == 0x18:
            return self._readings(command[2]) if command[2] else b""
        if opcode in (0x10, 0x11, 0x12):
            return bytes(self._registers[command[1] :][: 1 << (opcode & 3)])
        if opcode in _LENGTHS and command[1] == 0x30:
            # The reading under way survives.
            self._next = int((self._now_s - self.world.began_s) / POINT_S)
        elif opcode in _LENGTHS:
            self._registers[command[1] : command[1] + len(command) - 2] = command[2:]
        return b""

    def _readings(self, count: int) -> bytes:
        start_hz, step_hz, points = struct.unpack_from("<Q8xQ8xH", self._registers)
        numbers = self._next + np.arange(count)
        self._next += count
        times_s = self.world.began_s + numbers * POINT_S
        self._now_s = max(self._now_s, times_s[-1] + POINT_S)
        index = numbers % max(points, 1)
        sweep = SweepMemory(start_hz + float(step_hz) * index, times_s, BANDWIDTH_HZ, NANOVNA_DBM)
        # Each reading has its own phase, which only the ratio to the forward wave removes.
        forward = FORWARD * np.exp(2j * np.pi * self.world.rng.random(count))
        forward *= not self.faults.strikes("invalid", self.name)
        ratios = [
            np.ones(count),
            *(sweep.values(self.world, self.name, name) for name in ("S11", "S21")),
        ]
        if self._registers[0x26] == 3:  # a LiteVNA then applies its stored calibration
            ratios[1:] = [ratio * STORED_CORRECTION for ratio in ratios[1:]]
        records = np.zeros((count, 8), "<i4")
        records[:, :6] = (np.stack(ratios, axis=1) * forward[:, None]).view(float).round()
        records[:, 6] = index
        return records.tobytes()


def attach(table: dict[str, Any], context: Context, rig: Rig) -> dict[str, Any]:
    return serve_on_port(table, context, rig, NanoVnaV2Emulator(context.name, rig))
