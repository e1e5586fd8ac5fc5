"""The Teensy codebook controller, firmware 3."""

import re
import zlib
from typing import NamedTuple

from hil.sim.emulators.boards.base import BoardEmulator

MAX_LINE = 127


class _Codebook(NamedTuple):
    name: bytes
    masks: int
    mask_bytes: int
    crc: int


def _leading_number(text: bytes, base: int = 10) -> int:
    """As C reads one: what follows it is ignored, and text without one is 0."""
    digits = re.match(rb"\s*[-+]?\d+" if base == 10 else rb"(0[xX])?[0-9A-Fa-f]+", text)
    return int(digits[0], base) if digits else 0


class TeensyController(BoardEmulator):
    banner = b"OK RAM_STORE\r\nWARN NO_CODEBOOK_LOADED\r\nOK RIS_FW=3\r\nOK BOOT\r\n"

    def reset(self) -> None:
        self._line = b""
        self._payload = bytearray()
        self._arriving: _Codebook | None = None
        self._stored: _Codebook | None = None

    def take(self, data: bytes, began_s: float) -> None:
        at_s = began_s + len(data) * self.byte_s
        if self._arriving:
            self._take_payload(self._arriving, data, at_s)
            return
        # Whatever came along with CODEBOOK_BEGIN is still read as lines: a host must await READY.
        *lines, rest = (self._line + data.replace(b"\r", b"")).split(b"\n")
        self._line = rest[:MAX_LINE]
        for line in filter(None, lines):
            command = line[:MAX_LINE].lstrip(b" \t")
            if command and (reply := self._obey(command, at_s)):
                self.say(reply + b"\r\n", at_s)

    def _take_payload(self, codebook: _Codebook, data: bytes, at_s: float) -> None:
        self._payload += data
        spare = len(self._payload) - codebook.masks * codebook.mask_bytes
        if spare < 0:
            return
        self._arriving = None
        if spare:
            self.say(b"ERR WRITE_FAILED\r\n", at_s)
        elif zlib.crc32(self._payload) != codebook.crc:
            self.say(b"ERR CRC_MISMATCH\r\n", at_s)
        else:
            self._stored = codebook
            self.say(b"OK VERIFIED\r\n", at_s)

    def _obey(self, command: bytes, at_s: float) -> bytes | None:
        if command == b"STATUS":
            if not self._stored:
                return b"OK store=empty masks=0 mask_bytes=0 name=none backend=ram"
            name, masks, size, crc = self._stored
            return b"OK store=ram masks=%d mask_bytes=%d name=%s crc=%X" % (masks, size, name, crc)
        if command == b"CLEAR":
            self.latch(self.profile.blank, at_s)
            return b"OK CLEARED"
        if command.startswith(b"CODEBOOK_BEGIN "):
            return self._begin(command.split()[1:])
        if command.startswith(b"APPLY ") or (command.isdigit() and int(command) <= 65535):
            return self._apply(_leading_number(command.removeprefix(b"APPLY ")), at_s)
        fixed = {b"PING": b"PONG", b"ABORT": b"OK ABORTED", b"CODEBOOK_END": b"ERR NOT_UPLOADING"}
        return fixed.get(command, b"ERR UNKNOWN_COMMAND")

    def _begin(self, words: list[bytes]) -> bytes:
        if len(words) < 4:
            return b"ERR CODEBOOK_BEGIN_ARGS"
        masks, size = map(_leading_number, words[1:3])
        if not (1 <= masks <= 1024 and 1 <= size <= 1280):
            return b"ERR CODEBOOK_BEGIN_REJECTED"
        self._arriving = _Codebook(words[0], masks, size, _leading_number(words[3], 16))
        self._stored, self._payload = None, bytearray()
        return b"READY"

    def _apply(self, index: int, at_s: float) -> bytes | None:
        if not 0 <= index <= 65535:
            return b"ERR APPLY_ARGS"
        if not self._stored:
            return b"ERR NO_CODEBOOK"
        if index >= self._stored.masks:
            return b"ERR INDEX_OUT_OF_RANGE"
        self.say(b"OK APPLY_QUEUED\r\n", at_s)
        size, wiring = self._stored.mask_bytes, self.profile.wiring
        mask = bytes(self._payload[index * size :][:size]).ljust(wiring.byte_count, b"\0")
        at_s = self.spoken_until_s + self.profile.protocol.switching
        self.latch(wiring.unpack(mask), at_s)
        self.acknowledge(b"OK APPLIED %d\r\n" % index, at_s)
        return None
