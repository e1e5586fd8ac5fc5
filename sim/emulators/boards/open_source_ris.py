"""The Open Source RIS, firmware 1.1, on its USB port."""

import re

from hil.sim.emulators.boards.base import BoardEmulator

SERIAL_NUMBER = 12
MAX_COMMAND_BYTES = 128
_START = re.compile(rb"[!?]")
_BODY = {b"!": re.compile(rb"[A-Za-z0-9=-]*"), b"?": re.compile(rb"[A-Za-z]*")}


class OpenSourceRis(BoardEmulator):
    banner = (
        b"\nOpen Source RIS\nFirmware version: 1.1\nSerial no.: %3d\n"
        b"Row count: 16\nColumn count: 16\n\n#READY!\n" % SERIAL_NUMBER
    )

    def reset(self) -> None:
        self._digits = b"0" * 64
        self._pending = b""

    def take(self, data: bytes, began_s: float) -> None:
        at = 0
        while at < len(data):
            if not self._pending:
                if not (start := _START.search(data, at)):
                    return
                at = start.end()
                # A command that starts before the last reply has gone out is lost.
                if began_s + at * self.byte_s > self.spoken_until_s:
                    self._pending = start[0]
                continue
            body = _BODY[self._pending[:1]].match(data, at)
            assert body
            self._pending = (self._pending + body[0])[: MAX_COMMAND_BYTES + 2]
            at = body.end() + 1
            if at <= len(data):
                # Any byte but a line feed drops the command, and cannot start another.
                command, self._pending = self._pending.upper(), b""
                if data[at - 1] == 0x0A:
                    self._obey(command, began_s + at * self.byte_s)

    def _obey(self, command: bytes, at_s: float) -> None:
        if re.fullmatch(rb"!0X[0-9A-F]{64}", command):
            self._digits = command[3:]
            at_s += self.profile.protocol.switching
            self.latch(self.profile.wiring.unpack(bytes.fromhex(self._digits.decode())), at_s)
            self.acknowledge(b"#OK\n", at_s)
        elif command == b"?PATTERN":
            self.say(b"#0X" + self._digits + b"\n", at_s)
        elif command == b"?VEXT":
            self.say(b"#09.14 V\n", at_s)
        elif command == b"?SERIALNO":
            self.say(b"#SerNo: %3d\n" % SERIAL_NUMBER, at_s)
        elif command == b"!RESET":
            self.restart(at_s)
        elif re.fullmatch(rb"!BT-KEY=\d{6}", command):
            self.say(b"#OK\n", at_s + 3.0)
