"""The Teensy codebook controller. Each pattern goes up as a codebook of one entry.

Every codebook has a new name. STATUS repeats it, which shows that a reply is fresh and that the
board has not restarted.
"""

import zlib

import numpy as np

from hil.devices import Context
from hil.drivers.boards.board import Board, BoardSettings
from hil.drivers.boards.profile import Profile

MAX_MASK_BYTES = 1280
# The board ignores empty lines, unless it awaits the rest of a mask, which they then complete.
PADDING = b"\n" * MAX_MASK_BYTES
APPLY = b"APPLY 0\n", b"OK APPLY_QUEUED\r\nOK APPLIED 0\r\n"


def _upload(name: bytes, mask: bytes) -> list[tuple[bytes, bytes]]:
    begin = b"CODEBOOK_BEGIN %s 1 %d %08X\n" % (name, len(mask), zlib.crc32(mask))
    return [(begin, b"READY\r\n"), (mask, b"OK VERIFIED\r\n")]


def _status(name: bytes, mask: bytes) -> tuple[bytes, bytes]:
    reply = b"OK store=ram masks=1 mask_bytes=%d name=%s crc=%X\r\n"
    return b"STATUS\n", reply % (len(mask), name, zlib.crc32(mask))


class TeensyBoard(Board):
    def __init__(self, settings: BoardSettings, profile: Profile, context: Context) -> None:
        super().__init__(settings, profile, context)
        if profile.wiring.byte_count > MAX_MASK_BYTES:
            raise context.place.error(f"a mask can hold {MAX_MASK_BYTES} bytes at most.")
        self._number = self._wire.nonces.randrange(10**9)
        self._stored = b"", b""  # the name and mask of the codebook on the board

    def frames(self, pattern: np.ndarray) -> list[tuple[bytes, bytes]]:
        codebook = b"hil1000000000", self.profile.wiring.pack(pattern)
        return [*_upload(*codebook), APPLY, _status(*codebook)]

    def _new_codebook(self, mask: bytes) -> list[tuple[bytes, bytes]]:
        self._number += 1
        self._stored = b"hil1%09d" % (self._number % 10**9), mask
        return _upload(*self._stored)

    def _greet(self) -> None:
        self._until_answered(self._catch_up, len(PADDING))

    def _catch_up(self, timeout_s: float) -> None:
        self._wire.write(PADDING)
        for request, reply in (*self._new_codebook(b"\n"), _status(*self._stored)):
            self._wire.write(request)
            self._wire.read_until(reply, timeout_s, "the greeting")

    def _ping(self) -> list[int]:
        pings = [b"PING\n"] * 3 + [PADDING + b"PING\n"]
        return [self._ask(ping, b"PONG\r\n", "PING") for ping in pings]

    def _start(self, pattern: np.ndarray) -> None:
        self._check_held()
        for request, reply in self._new_codebook(self.profile.wiring.pack(pattern)):
            self._ask(request, reply, "the upload")
        self._wire.write(APPLY[0])

    def _finish(self, pattern: np.ndarray) -> None:
        self._expect(APPLY[1], "APPLY", 0)

    def _check_held(self) -> None:
        self._ask(*_status(*self._stored), "STATUS")

    def _ask(self, request: bytes, reply: bytes, what: str) -> int:
        self._wire.write(request)
        self._expect(reply, what, len(request))
        return len(request) + len(reply)

    def _expect(self, reply: bytes, what: str, sent_bytes: int) -> None:
        for expected in reply.splitlines(keepends=True):
            line = self._wire.read_until(b"\n", self._timeout_s(sent_bytes + len(reply)), what)
            if line.startswith((b"OK RAM_STORE", b"OK store=empty", b"ERR NO_CODEBOOK")):
                raise self._restarted()
            if line != expected:
                raise self._unexpected(line, expected, what)


create = TeensyBoard
