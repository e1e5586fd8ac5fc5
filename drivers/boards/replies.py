"""What a framed board says: the reply that is due, its chatter, a refusal, or that it restarted.

Only chatter is ever passed over. Anything else that was not asked for is a fault.
"""

import re
from functools import partial

from hil.drivers.boards.board import RESTARTED
from hil.drivers.boards.framing import Exchange, literal
from hil.drivers.boards.protocols import FramedSettings
from hil.drivers.wire import Wire
from hil.errors import DeviceFault

QUIET_S = 0.05


class Refusal(DeviceFault):
    """The board has answered, so it owes nothing more."""


def _fits(form: re.Pattern[str] | None, line: bytes) -> re.Match[str] | None:
    return form.match(line.decode("latin-1")) if form else None


class Replies:
    def __init__(self, wire: Wire, protocol: FramedSettings, ack: re.Pattern[bytes] | None) -> None:
        self._wire, self._protocol, self.ack = wire, protocol, ack
        self._end = literal(protocol.line_end)
        self._banner = literal(protocol.banner).strip().rpartition(self._end)[2]  # its last line

    def expect(self, exchange: Exchange, timeout_s: float, what: str) -> None:
        """The very next reply must be this exchange's."""
        clock = self._wire.clock
        deadline_s = clock.now() + timeout_s
        while not self._answers(reply := self._next(exchange, timeout_s, what), exchange):
            if not self._is_chatter(reply):
                expected = (
                    repr(exchange.reply[:80]) if exchange.echoes is None else "its ack_pattern"
                )
                raise self._fault(
                    reply,
                    f"the reply to {what} was {reply[:80]!r}, not {expected}. {self._wire.hint}",
                )
            if clock.now() > deadline_s + QUIET_S:
                raise self._wire.fault(
                    f"no reply to {what} within {timeout_s:.3g} s, only chatter. {self._wire.hint}"
                )

    def check_quiet(self) -> None:
        """Nothing but chatter may have come since the last reply."""
        if self._protocol.udp:
            lines = list(iter(partial(self._wire.drain, limit_s=0.0), b""))
        elif (unasked := self._wire.drain()) and self._protocol.chatter:
            lines = self._lines(unasked)
        else:
            lines = [unasked] if unasked else []
        for index, line in enumerate(lines):
            if not self._is_chatter(line):
                raise self._fault(
                    b"".join(lines[index:]),
                    f"the board sent {line[:80]!r} unasked. If that is no sign of trouble, add it "
                    "to `ack` or `chatter` in the profile.",
                )

    def discard(self, quiet_s: float) -> list[bytes]:
        """Pass over all that comes, and never half of a line of chatter."""
        heard = self._wire.drain(quiet_s)
        return self._lines(heard) if heard and self._protocol.chatter else heard.splitlines()

    def check_setup(self, quiet_s: float) -> None:
        for line in self.discard(quiet_s):
            if _fits(self._protocol.refusal, line):
                raise self._wire.fault(f"the board refused `setup`: {line.strip()[:200]!r}.")

    def _lines(self, heard: bytes) -> list[bytes]:
        """With the rest of one that is still arriving, if that comes."""
        if not heard.endswith(self._end) and not self._protocol.udp:
            try:
                heard += self._wire.read_until(self._end, self._protocol.timeout, "a line")
            except DeviceFault:
                heard += self._wire.drain()
        return re.findall(b"(?s).*?%s|.+" % re.escape(self._end), heard)

    def _next(self, exchange: Exchange, timeout_s: float, what: str) -> bytes:
        protocol, wire, expected = self._protocol, self._wire, exchange.reply
        varies = exchange.echoes is not None or protocol.chatter or protocol.refusal
        if varies and protocol.udp:
            return self._datagram(timeout_s, what)
        if varies and expected.count(self._end) == 1 and expected.endswith(self._end):
            return wire.read_until(self._end, timeout_s, what)
        try:
            return wire.read_exact(len(expected), timeout_s, what)
        except DeviceFault:
            if protocol.refusal and _fits(protocol.refusal, short := wire.drain()):
                return short
            raise

    def _datagram(self, timeout_s: float, what: str) -> bytes:
        wire = self._wire
        if not (datagram := wire.drain(timeout_s, limit_s=0.0)):
            raise wire.fault(f"no reply to {what} within {timeout_s:.3g} s. {wire.hint}")
        return datagram

    def _answers(self, reply: bytes, exchange: Exchange) -> bool:
        protocol = self._protocol
        if exchange.echoes is None:
            same_digits = protocol.encoding.lower() == "hex" and not protocol.codec
            return reply == exchange.reply or (
                same_digits and reply.upper() == exchange.reply.upper()
            )
        if _fits(protocol.refusal, reply) or not (found := _fits(protocol.ack_pattern, reply)):
            return False
        echoes = found.groupdict().items()
        return all(
            text is None or text.encode("latin-1") == exchange.echoes[name] for name, text in echoes
        )

    def _is_chatter(self, line: bytes) -> bool:
        """However wide `chatter` is, it never hides a line that means something."""
        protocol = self._protocol
        return bool(_fits(protocol.chatter, line)) and not (
            _fits(protocol.refusal, line)
            or (self._banner and self._banner in line)
            or (self.ack and self.ack.match(line))
        )

    def _fault(self, heard: bytes, otherwise: str) -> DeviceFault:
        wire = self._wire
        if self._banner or self._protocol.refusal:
            heard += wire.drain(QUIET_S, 0.5)
        if self._banner and self._banner in heard:
            return wire.fault(RESTARTED)
        if _fits(self._protocol.refusal, heard):
            words = heard.partition(self._end)[0].strip()
            return Refusal(f"{wire.label}: the board refused the pattern: {words[:200]!r}.")
        return wire.fault(otherwise)
