"""The reference firmware, as firmware_profiles/shift_register/shift_register.ino has it.

Once stepping, the emulator finishes the table, where the sketch would stop at the next byte.
"""

import binascii
import struct

import numpy as np

from hil.drivers.boards.protocols import ReferenceSettings
from hil.sim.emulators.boards.base import BoardEmulator

HELLO, SET, CHECK, STORE, STEP, PULSE, LOAD, LATCH = range(1, 9)
OK, RESTARTED, BAD_CHECKSUM, BAD_COMMAND = range(4)
FRAME_GAP_S = 0.1
SHIFT_BYTE_S = 1e-6  # SPI at 8 MHz
PULSE_S = 2e-6


def _reply(status: int, sequence: int, payload: bytes = b"") -> bytes:
    body = struct.pack("<BBHH", 0x5A, status, sequence, len(payload)) + payload
    return body + struct.pack(">H", binascii.crc_hqx(body, 0xFFFF))


class ReferenceFirmware(BoardEmulator):
    banner = _reply(RESTARTED, 0)

    def reset(self) -> None:
        assert isinstance(self.profile.protocol, ReferenceSettings)
        self._size = self.profile.wiring.byte_count
        self._entries = self.profile.protocol.table_size
        self._table = bytearray()
        self._decoded: list[np.ndarray] = []  # the table's patterns, once it has been stepped
        self._greeted = False
        self._loaded: tuple[bytes, bytes] | None = None  # a LOAD's number, and its pattern
        self._unread = bytearray()
        self._last_byte_s = self._busy_until_s = -float("inf")

    def take(self, data: bytes, began_s: float) -> None:
        if began_s - self._last_byte_s > FRAME_GAP_S:
            self._unread.clear()
        self._unread += data
        self._last_byte_s = ended_s = began_s + len(data) * self.byte_s
        while True:
            start = self._unread.find(0xA5)
            del self._unread[: start if start >= 0 else None]
            end = 8 + int.from_bytes(self._unread[4:6], "little")
            if len(self._unread) < end:
                return
            frame = bytes(self._unread[:end])
            del self._unread[:end]
            self._obey(frame, max(ended_s - len(self._unread) * self.byte_s, self._busy_until_s))

    def _obey(self, frame: bytes, at_s: float) -> None:
        command, sequence = struct.unpack_from("<BH", frame, 1)
        payload, size = frame[6:-2], self._size
        if binascii.crc_hqx(frame, 0xFFFF):
            if command == STORE:
                self._table.clear()
            self.say(_reply(BAD_CHECKSUM, sequence), at_s)
        elif command == HELLO and not payload:
            self._greeted = True
            self.say(_reply(OK, sequence, struct.pack("<BHHH", 1, size, self._entries, 0)), at_s)
        elif not self._greeted:
            self.say(_reply(RESTARTED, sequence), at_s)
        elif command == SET and len(payload) == size:
            self._loaded = None
            self._show(sequence, payload, at_s + size * SHIFT_BYTE_S)
        elif command == LOAD and len(payload) in (0, size):
            self._loaded = (frame[2:4], payload) if payload else None
            self._busy_until_s = at_s + len(payload) * SHIFT_BYTE_S
            self.say(_reply(OK, sequence), self._busy_until_s)
        elif command == LATCH and self._loaded and payload == self._loaded[0]:
            self._show(sequence, self._loaded[1], at_s)
        elif command == STEP and len(payload) == 10 and self._can_step(payload):
            self._step(sequence, payload, at_s)
        elif command == PULSE:
            self.rig.world.triggers.set(at_s, None)
            self.say(_reply(OK, sequence), at_s + PULSE_S)
        elif command == CHECK or (command == STORE and self._store(payload)):
            self.say(_reply(OK, sequence), at_s)
        else:
            self.say(_reply(BAD_COMMAND, sequence), at_s)

    def _show(self, sequence: int, pattern: bytes, at_s: float) -> None:
        at_s += self.profile.protocol.switching
        self.latch(self.profile.wiring.unpack(pattern), at_s)
        self.acknowledge(_reply(OK, sequence), at_s)

    def _store(self, payload: bytes) -> bool:
        start, entries = int.from_bytes(payload[:2], "little") * self._size, payload[2:]
        fits = start <= len(self._table) and start + len(entries) <= self._entries * self._size
        if not (entries and fits and len(entries) % self._size == 0):
            return False
        self._table[start:], self._decoded = entries, []
        return True

    def _can_step(self, payload: bytes) -> bool:
        return 0 < int.from_bytes(payload[:2], "little") * self._size <= len(self._table)

    def _step(self, sequence: int, payload: bytes, at_s: float) -> None:
        count, settling_us, dwell_us = struct.unpack("<HII", payload)
        self._loaded = None
        size, table, faults = self._size, bytes(self._table), self.rig.faults
        shift_s = size * SHIFT_BYTE_S + self.profile.protocol.switching
        # The next entry is shifted in during the dwell, and waits in the registers.
        period_s = settling_us * 1e-6 + PULSE_S + max(dwell_us * 1e-6, shift_s)
        latches_s = (at_s + shift_s + period_s * np.arange(count + 1)).tolist()
        last = faults.random.randrange(count) if faults.strikes("reboot", self.name) else count
        self._decoded = self._decoded or [
            self.profile.wiring.unpack(table[at : at + size]) for at in range(0, len(table), size)
        ]
        for entry in range(min(last + 1, count)):
            self.latch(self._decoded[entry], latches_s[entry])
            pulse_s = latches_s[entry] + settling_us * 1e-6
            self.rig.world.triggers.set(pulse_s, None)
            if faults.strikes("extra_trigger", self.name):
                self.rig.world.triggers.set(pulse_s + faults.random.random() * period_s, None)
        if last < count:
            self.restart(latches_s[last] + faults.random.random() * period_s)
        else:
            self._busy_until_s = latches_s[-1]
            self.say(_reply(OK, sequence), latches_s[-1])
