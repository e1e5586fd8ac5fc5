"""A board whose whole protocol is written in its profile."""

import secrets
from contextlib import suppress

import numpy as np

from hil.devices import Context
from hil.drivers.boards.board import Board, BoardSettings
from hil.drivers.boards.framing import QUERIES, Exchange, Framing, literal
from hil.drivers.boards.pending_replies import OwedReplies
from hil.drivers.boards.profile import Profile
from hil.drivers.boards.protocols import FramedSettings
from hil.drivers.boards.template import FIELDS, Template
from hil.errors import DeviceFault

QUIET_S = 0.05
USB_DELAY_S = 0.002  # allowed for a frame to leave the host, where nothing acknowledges it
MAX_CHATTER_LINES = 1000


class FramedBoard(Board):
    def __init__(self, settings: BoardSettings, profile: Profile, context: Context) -> None:
        super().__init__(settings, profile, context)
        assert isinstance(profile.protocol, FramedSettings)
        self._protocol = protocol = profile.protocol
        self._framing = framing = Framing(protocol, profile.wiring)
        self._banner = literal(protocol.banner)
        self._queries, forms = {}, {}
        for kind in QUERIES:
            if query := getattr(protocol, f"{kind}_query"):
                self._queries[kind] = literal(query)
                reply = Template(getattr(protocol, f"{kind}_reply"), FIELDS)
                forms[kind] = reply.matcher(framing.payload_pattern(protocol.frames))
        if protocol.ack:
            forms["ack"] = framing.ack.matcher(framing.payload_pattern())
        if protocol.banner:
            forms["banner"] = Template(protocol.banner).matcher()
        self._owed = OwedReplies(self._wire, forms)
        blank = profile.blank
        self._query_bytes = len(framing.read_back(blank)) + 64
        self._frame_bytes = len(framing.exchanges(blank, 0)[0].request)
        if not protocol.ack:
            self._switching_s += USB_DELAY_S
        self._sequence = secrets.randbelow(65536)
        self._exchanges: list[Exchange] = []
        self._sent_s = self._vouched_s = 0.0

    def frames(self, pattern: np.ndarray) -> list[tuple[bytes, bytes]]:
        exchanges: list[tuple[bytes, bytes]] = [*self._framing.exchanges(pattern, 0)]
        if not self._protocol.ack and "read" in self._queries:
            exchanges.append((self._queries["read"], self._framing.read_back(pattern)))
        return exchanges

    def _greet(self) -> None:
        protocol = self._protocol
        if protocol.tcp:
            self._owed.forget()
        if protocol.resets_on_open:
            self._await_start()
        if protocol.setup:
            self._wire.write(literal(protocol.setup))
            self._wire.drain(protocol.boot_time)
        if self._queries:
            self._until_answered(self._probe, self._query_bytes)
        else:
            self._resync()
        self._clear_owed()
        if self._queries and not self._opened_before:
            self._introduce()
        if "identity" in self._queries:
            # Asked twice, since a damaged answer would pass for another board.
            first, second = self._answer("identity"), self._answer("identity")
            if first != second:
                raise self._unexpected(second.encode(), first.encode(), "the identity query")
            self._identity = f"{self.profile.name}, serial number {first}"
        # Whatever still arrives would be taken for a restart.
        self._wire.drain(0.0 if self._queries or protocol.tcp else QUIET_S)

    def _await_start(self) -> None:
        if self._banner:
            # The banner may have gone out before the port was ready to hear it.
            with suppress(DeviceFault):
                self._wire.read_until(self._banner, self._protocol.boot_time + 0.5, "opening")
        else:
            self.clock.sleep(self._protocol.boot_time + QUIET_S)

    def _resync(self) -> None:
        if self._protocol.resync:
            self._wire.write(literal(self._protocol.resync))

    def _probe(self, timeout_s: float) -> None:
        self._resync()
        # Always the same query, so that one of another kind can settle them all.
        self._ask(next(iter(self._queries)), timeout_s)

    def _ask(self, kind: str, timeout_s: float | None = None) -> int:
        query = self._queries[kind]
        self._owed.request(kind, query)
        self._owed.await_reply(
            kind, timeout_s or self._timeout_s(self._query_bytes), repr(query)[1:]
        )
        return len(query) + len(self._owed.answers[kind][0])

    def _answer(self, kind: str) -> str:
        self._ask(kind)
        return self._owed.answers[kind].groupdict().get("text", b"").decode().strip()

    def _clear_owed(self) -> None:
        owed = self._owed
        while owed.kinds and len(self._queries) > 1:
            self._ask(owed.best_probe(list(self._queries)))
        # With too few kinds of reply to tell old from new, only time settles it.
        longest_s = len(owed.kinds) * self._timeout_s(self._frame_bytes + self._query_bytes, 0.0)
        deadline_s = owed.last_request_s + longest_s + self._protocol.longest_delay
        with suppress(DeviceFault):
            while owed.kinds:
                owed.await_reply(owed.kinds[-1], deadline_s - self.clock.now(), "an old request")
        owed.forget()

    def _introduce(self) -> None:
        """Learn which queries this firmware knows: an older one may lack some."""
        main, *others = self._queries
        for kind in others:
            for _ in range(3):
                with suppress(DeviceFault):
                    self._ask(kind, self._timeout_s(self._query_bytes, patience=0.25))
                    break
                self._ask(main)
            if kind not in self._owed.answers:
                del self._queries[kind]
        self._clear_owed()
        if "status" in self._queries:
            self._readings["status"] = self._answer("status")

    def _ping(self) -> list[int]:
        return [self._ask(kind) for kind in list(self._queries)[:1]]

    def _start(self, pattern: np.ndarray) -> None:
        # An acknowledgement that is here already cannot be this pattern's.
        self._check_quiet()
        # A board that restarted moments ago is still deaf, and gives itself away by silence. After
        # a longer hold there is only its banner, which could be lost, so ask it what it holds.
        held_s = self.clock.now() - self._vouched_s
        if held_s > self._protocol.boot_time / 2 and "read" in self._queries:
            self._read_back(self._held)
        self._exchanges = self._framing.exchanges(pattern, self._sequence)
        self._sequence += len(self._exchanges)
        self._write(self._exchanges[0])

    def _write(self, exchange: Exchange) -> None:
        self._sent_s = self.clock.now()
        if exchange.reply:
            self._owed.request("ack", exchange.request)
        else:
            self._wire.write(exchange.request)

    def _finish(self, pattern: np.ndarray) -> None:
        for index, exchange in enumerate(self._exchanges):
            if index:
                self._write(exchange)
            if exchange.reply:
                self._expect(exchange, "the pattern")
            else:
                busy_s = len(exchange.request) * self._byte_s + self._switching_s
                self.clock.sleep(self._sent_s + busy_s - self.clock.now())
        if not self._protocol.ack and "read" in self._queries:
            self._read_back(pattern)
        self._vouched_s = self._sent_s
        self._check_quiet()

    def _check_quiet(self) -> None:
        if self._protocol.chatter and (self._protocol.ack or "read" in self._queries):
            return  # the next exchange reads past the chatter, and finds any banner in it
        unasked = self._wire.drain()
        if unasked and self._has_banner(unasked):
            raise self._restarted()
        if unasked and not self._protocol.chatter:
            raise self._wire.fault(
                f"the board sent {unasked[:80]!r} unasked. It may have restarted; if it always "
                "does this, add it to `ack` or `chatter` in the profile."
            )

    def _has_banner(self, heard: bytes) -> bool:
        return bool(self._banner) and self._banner in heard + self._wire.drain(QUIET_S, 0.5)

    def _check_held(self) -> None:
        if self._held is None:
            return
        if "read" in self._queries:
            self._read_back(self._held)
        else:
            self._start(self._held)
            self._finish(self._held)

    def _read_back(self, pattern: np.ndarray | None) -> None:
        if pattern is not None:
            exchange = Exchange(self._queries["read"], self._framing.read_back(pattern))
            self._vouched_s = self.clock.now()
            self._owed.request("read", exchange.request)
            self._expect(exchange, "the read-back")

    def _expect(self, exchange: Exchange, what: str) -> None:
        """The very next reply must be this one. Anything else leaves it owed."""
        expected = exchange.reply
        timeout_s = self._timeout_s(len(exchange.request) + len(expected))
        if self._protocol.chatter:
            reply = self._past_chatter(expected, timeout_s, what)
        else:
            reply = self._wire.read_exact(len(expected), timeout_s, what)
        if reply != expected and not self._same_digits(reply, expected):
            if self._has_banner(reply):
                raise self._restarted()
            raise self._unexpected(reply, expected, what)
        self._owed.kinds.clear()

    def _same_digits(self, reply: bytes, expected: bytes) -> bool:
        return self._protocol.encoding.lower() == "hex" and reply.upper() == expected.upper()

    def _past_chatter(self, expected: bytes, timeout_s: float, what: str) -> bytes:
        assert self._protocol.chatter
        for _ in range(MAX_CHATTER_LINES):
            line = self._wire.read_until(b"\n", timeout_s, what)
            meaningful = line == expected or (self._banner and self._banner.strip() in line)
            if meaningful or not self._protocol.chatter.match(line.decode("latin-1")):
                break
        return line


create = FramedBoard
