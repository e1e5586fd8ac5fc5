"""The reference firmware: numbered, checksummed frames, and a table to step through.

The board refuses everything but HELLO after a restart, and repeats each frame's number in its
reply. So neither a restart nor a late reply can pass unnoticed.
"""

import binascii
import math
import struct
from enum import IntEnum

import numpy as np

from hil.devices import Context
from hil.drivers.boards.board import Board, BoardSettings
from hil.drivers.boards.profile import Profile
from hil.drivers.boards.protocols import ReferenceSettings
from hil.errors import DeviceError

VERSION = 1
REQUEST, REPLY = 0xA5, 0x5A
HEADER = struct.Struct("<BBHH")  # start, command or status, sequence, bytes of payload
GREETING = struct.Struct("<BHHH")  # version, bytes in a pattern, table entries, board number
OVERHEAD = HEADER.size + 2
MAX_PAYLOAD = 65535
MAX_DWELL_S = 60.0
SHIFT_BYTE_S = 1e-6  # the sketch's SPI clock is 8 MHz
PULSE_S = 2e-6


class Command(IntEnum):
    HELLO = 1
    SET = 2
    CHECK = 3
    STORE = 4
    STEP = 5
    PULSE = 6
    LOAD = 7
    LATCH = 8


class Status(IntEnum):
    OK = 0
    RESTARTED = 1
    BAD_CHECKSUM = 2
    BAD_COMMAND = 3


def _frame(start: int, code: int, sequence: int, payload: bytes = b"") -> bytes:
    body = HEADER.pack(start, code, sequence, len(payload)) + payload
    return body + binascii.crc_hqx(body, 0xFFFF).to_bytes(2, "big")


class ReferenceBoard(Board):
    def __init__(self, settings: BoardSettings, profile: Profile, context: Context) -> None:
        super().__init__(settings, profile, context)
        # Not from 0, or a reply owed to a killed process could carry a number that we use.
        self._sequence = self._wire.nonces.randrange(65536)
        self._pending_bytes = 0
        self._capacity = 0
        self._load_sequence = 0
        self._unanswered: list[int] = []  # the numbers of the requests that show a pattern
        if profile.wiring.byte_count > MAX_PAYLOAD - 2:
            raise context.place.error("a pattern is too long for the reference firmware.")
        self._switching_s += profile.wiring.byte_count * SHIFT_BYTE_S

    @property
    def preload_time_s(self) -> float:
        return (self.profile.wiring.byte_count - 2) * self._byte_s * self.preloads  # less a LATCH

    def frames(self, pattern: np.ndarray) -> list[tuple[bytes, bytes]]:
        request = _frame(REQUEST, Command.SET, 0, self.profile.wiring.pack(pattern))
        return [(request, _frame(REPLY, Status.OK, 0))]

    def _greet(self) -> None:
        greeting = self._until_answered(self._hello, 2 * OVERHEAD + GREETING.size)
        version, pattern_bytes, self._capacity, number = GREETING.unpack(greeting)
        wanted = self.profile.wiring.byte_count
        if (version, pattern_bytes) != (VERSION, wanted):
            raise DeviceError(
                f"{self._wire.label}: firmware {version} takes {pattern_bytes} bytes a pattern, "
                f"but {self.profile.name} needs firmware {VERSION} with {wanted}. Choose the "
                "board's own profile, or flash the sketch that `hil profile sketch` writes."
            )
        self._identity = f"{self.profile.name}, reference firmware {version}, board {number}"
        self.preloads = self.profile.protocol.send_ahead and self._knows_load()

    def _knows_load(self) -> bool:
        """The first sketches have no LOAD, and refuse even an empty one."""
        self._request(Command.LOAD)
        return self._await_ok("the greeting", tolerated=Status.BAD_COMMAND)

    def _hello(self, timeout_s: float) -> bytes:
        self._request(Command.HELLO)
        header = HEADER.pack(REPLY, Status.OK, self._sequence, GREETING.size)
        self._wire.read_until(header, timeout_s, "the greeting")
        rest = self._wire.read_exact(GREETING.size + 2, timeout_s, "the greeting")
        if binascii.crc_hqx(header + rest, 0xFFFF):
            raise self._wire.fault("the greeting was damaged. Check the cable.")
        return rest[:-2]

    def _ping(self) -> list[int]:
        self._request(Command.CHECK, bytes(self.profile.wiring.byte_count))
        self._await_ok("the check")
        return [self._pending_bytes]

    def _ahead_bytes(self, pattern: np.ndarray) -> bytes:
        self._load_sequence = self._sequence = (self._sequence + 1) % 65536
        return _frame(REQUEST, Command.LOAD, self._load_sequence, self.profile.wiring.pack(pattern))

    def _withdraw(self) -> None:
        self._pending_bytes = self.profile.wiring.byte_count + 4 * OVERHEAD
        self._await_ok("the next pattern", sequence=self._load_sequence)

    def _start(self, pattern: np.ndarray) -> None:
        if self._next is None:
            self._request(Command.SET, self.profile.wiring.pack(pattern))
            self._unanswered = [self._sequence]
        else:
            # It names its LOAD, so that after a damaged one nothing older is latched.
            self._request(Command.LATCH, struct.pack("<H", self._load_sequence))
            self._unanswered = [self._load_sequence, self._sequence]
            self._pending_bytes += self.profile.wiring.byte_count + 2 * OVERHEAD

    def _finish(self, pattern: np.ndarray) -> None:
        for sequence in self._unanswered:
            self._await_ok("the pattern", sequence=sequence)

    def _check_held(self) -> None:
        self._request(Command.CHECK)
        self._await_ok("the check")

    def _request(self, command: Command, payload: bytes = b"") -> None:
        self._sequence = (self._sequence + 1) % 65536
        self._pending_bytes = len(payload) + 2 * OVERHEAD
        self._wire.write(_frame(REQUEST, command, self._sequence, payload))

    def _await_ok(
        self,
        what: str,
        busy_s: float = 0.0,
        sequence: int | None = None,
        tolerated: Status = Status.OK,
    ) -> bool:
        """Returns whether the status was OK, and not the tolerated one."""
        sequence = self._sequence if sequence is None else sequence
        reply = self._wire.read_exact(OVERHEAD, self._timeout_s(self._pending_bytes) + busy_s, what)
        expected = _frame(REPLY, Status.OK, sequence)
        if reply == expected or reply == _frame(REPLY, tolerated, sequence):
            return reply == expected
        if binascii.crc_hqx(reply, 0xFFFF) or reply[1] not in tuple(Status)[1:]:
            raise self._unexpected(reply, expected, what)
        if reply[1] == Status.RESTARTED:
            raise self._restarted()
        raise self._wire.fault(
            f"the board refused {what} ({Status(reply[1]).name}). "
            "Check the cable, or lower the baud rate in the profile and the sketch."
        )


class SteppingBoard(ReferenceBoard):
    def __init__(self, settings: BoardSettings, profile: Profile, context: Context) -> None:
        super().__init__(settings, profile, context)
        assert isinstance(profile.protocol, ReferenceSettings)
        self.table_size = self._most_entries = profile.protocol.table_size
        self._table = b""
        self._stepping_s: float | None = None  # the longest that the table under way can take
        self.upload_time_s = profile.wiring.byte_count * self._byte_s
        self.entry_time_s = self._settling_s + PULSE_S

    def _greet(self) -> None:
        self._table, self._stepping_s = b"", None
        super()._greet()
        self.table_size = min(self._most_entries, self._capacity)

    def load_table(self, patterns: np.ndarray) -> None:
        if not 0 < len(patterns) <= self.table_size:
            raise DeviceError(f"{self._wire.label}: a table holds 1 to {self.table_size} patterns.")
        self.wait()
        self._abandon()
        table, size = self.profile.wiring.pack(patterns), self.profile.wiring.byte_count
        if table == self._table:
            return
        self._table = b""
        # A frame is kept to a second or so, well inside the link's time for a write.
        entries = max(1, min(MAX_PAYLOAD - 2, int(1 / self._byte_s)) // size)
        for first in range(0, len(patterns), entries):
            part = table[first * size : (first + entries) * size]
            self._request(Command.STORE, struct.pack("<H", first) + part)
            self._await_ok("the table")
        self._table = table

    def step_table(self, dwell_s: float) -> None:
        self.start_table(dwell_s)
        self.await_table()

    def start_table(self, dwell_s: float) -> None:
        if not 0 <= dwell_s <= MAX_DWELL_S:
            raise DeviceError(f"{self._wire.label}: a step can last {MAX_DWELL_S:g} s at most.")
        self._abandon()
        size = self.profile.wiring.byte_count
        count = len(self._table) // size
        times_us = [math.ceil(round(time_s * 1e6, 3)) for time_s in (self._settling_s, dwell_s)]
        self._request(Command.STEP, struct.pack("<HII", count, *times_us))
        # The board's clock may be a ceramic resonator, and its shifting slower than the profile's.
        step_s = 1.05 * (self._settling_s + dwell_s) + 2 * self._switching_s
        self._stepping_s = count * (step_s + 1e-4 + 1e-5 * size)

    def await_table(self) -> None:
        busy_s, self._stepping_s = self._stepping_s, None
        if busy_s is not None:
            self._await_ok("the steps", busy_s)

    def _request(self, command: Command, payload: bytes = b"") -> None:
        self.await_table()
        super()._request(command, payload)

    def pulse(self) -> None:
        self._abandon()
        self._request(Command.PULSE)
        self._await_ok("the pulse")


def create(settings: BoardSettings, profile: Profile, context: Context) -> ReferenceBoard:
    assert isinstance(profile.protocol, ReferenceSettings)
    driver = SteppingBoard if profile.protocol.table_size else ReferenceBoard
    return driver(settings, profile, context)
