"""A board whose whole protocol is written in its profile, or in a codec beside it."""

import re
from contextlib import suppress

import numpy as np

from hil.devices import Context
from hil.drivers.boards.board import Board, BoardSettings
from hil.drivers.boards.framing import QUERIES, Exchange, literal
from hil.drivers.boards.pending_replies import PendingReplies
from hil.drivers.boards.profile import Profile
from hil.drivers.boards.protocols import FramedSettings
from hil.drivers.boards.replies import QUIET_S, Refusal, Replies
from hil.drivers.boards.template import FIELDS, Template
from hil.errors import DeviceFault

USB_DELAY_S = 0.002  # allowed for a frame to leave the host, where nothing acknowledges it


class FramedBoard(Board):
    def __init__(self, settings: BoardSettings, profile: Profile, context: Context) -> None:
        super().__init__(settings, profile, context)
        assert isinstance(profile.protocol, FramedSettings) and profile.framing
        self._protocol = protocol = profile.protocol
        self._framing = framing = profile.framing
        self._banner = literal(protocol.banner)
        self._queries, forms = {}, {}
        for kind in QUERIES:
            if query := getattr(protocol, f"{kind}_query"):
                self._queries[kind] = literal(query)
                reply = Template(getattr(protocol, f"{kind}_reply"), FIELDS)
                forms[kind] = reply.matcher(framing.payload_pattern(protocol.frames))
        if protocol.banner:
            forms["banner"] = Template(protocol.banner).matcher()
        self._owed = PendingReplies(self._wire, forms)
        self._replies = Replies(self._wire, protocol, framing.ack_form)
        example = framing.exchanges(profile.example, 0)
        self._frame_bytes = len(example[0].request)
        # A query may have to wait behind a frame that was sent ahead.
        self._query_bytes = len(framing.read_back(profile.example)) + 64
        self._query_bytes += self._frame_bytes * self.preloads
        self._acknowledges = any(exchange.reply for exchange in example)
        self._pause_s = self._switching_s + USB_DELAY_S  # after a frame that gets no reply
        self._objection_s = (
            0.0 if self._acknowledges or "read" in self._queries else protocol.reply_time
        )
        unanswered = sum(not exchange.reply for exchange in example)
        self._switching_s = (
            self._switching_s * self._acknowledges + self._pause_s * unanswered + self._objection_s
        )
        # A board that restarted moments ago is still deaf, and gives itself away by silence. After
        # a longer hold there is only its banner, which could be lost, so it is asked what it holds.
        # With no sign of a restart and no word of how long one takes, it is always asked.
        known = "boot_time" in protocol.model_fields_set
        watched = known or protocol.banner or protocol.tcp or protocol.send_ahead
        self._unasked_hold_s = protocol.boot_time / 2 if watched else -1.0
        self._sequence = self._wire.nonces.randrange(65536)
        self._exchanges: list[Exchange] = []
        self._ahead: list[Exchange] = []
        self._sent_s = self._vouched_s = 0.0
        self._awaited = b""
        self._greeted = False

    def frames(self, pattern: np.ndarray) -> list[tuple[bytes, bytes]]:
        exchanges = [exchange[:2] for exchange in self._framing.exchanges(pattern, 0)]
        if "read" in self._queries:
            asked = (not self._acknowledges) + (self._unasked_hold_s < 0)
            exchanges += [(self._queries["read"], self._framing.read_back(pattern))] * asked
        return exchanges

    def close(self) -> None:
        if self._greeted:
            self._greeted = False
            with suppress(DeviceFault):
                self._abandon()  # or the next program's first line feed would latch it
                if self._sent is not None and self._protocol.closing:
                    self._wire.write(literal(self._protocol.closing))  # it may take nothing else
                if self._protocol.teardown:
                    self._wire.write(literal(self._protocol.teardown))
        super().close()

    def _greet(self) -> None:
        protocol = self._protocol
        if protocol.tcp:
            self._owed.forget()
        # A codec's acknowledgements have no form, but the only one that can be owed is known.
        if form := self._framing.ack_form or (
            self._awaited and re.compile(re.escape(self._awaited))
        ):
            self._owed.forms["ack"] = form
        if protocol.resets_on_open:
            self._await_start()
        if protocol.setup:
            if protocol.resync:
                self._resync()
                self._replies.discard(QUIET_S)
            self._wire.write(literal(protocol.setup))
            self._replies.check_setup(protocol.boot_time)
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
        self._replies.discard(0.0 if self._queries or protocol.tcp else QUIET_S)
        self._greeted = True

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

    def _encoded(self, pattern: np.ndarray) -> list[Exchange]:
        exchanges = self._framing.exchanges(pattern, self._sequence)
        self._sequence += len(exchanges)
        return exchanges

    def _ahead_bytes(self, pattern: np.ndarray) -> bytes:
        self._ahead = self._encoded(pattern)
        return self._ahead[0].request[:-1]

    def _withdraw(self) -> None:
        self._resync()

    def _start(self, pattern: np.ndarray) -> None:
        # An acknowledgement that is here already cannot be this pattern's.
        self._replies.check_quiet()
        if self.clock.now() - self._vouched_s > self._unasked_hold_s and "read" in self._queries:
            self._abandon()
            self._read_back(self._held)
        self._exchanges = self._encoded(pattern) if self._next is None else self._ahead
        self._write(self._exchanges[0], 0 if self._next is None else -1)

    def _write(self, exchange: Exchange, first_byte: int = 0) -> None:
        self._sent_s = self.clock.now()
        if exchange.reply:
            self._awaited = exchange.reply
            self._owed.request("ack", exchange.request[first_byte:])
        else:
            self._wire.write(exchange.request)

    def _finish(self, pattern: np.ndarray) -> None:
        for index, exchange in enumerate(self._exchanges):
            if index:
                self._write(exchange)
            if exchange.reply:
                self._expect(exchange, "the pattern")
            else:
                busy_s = len(exchange.request) * self._byte_s + self._pause_s
                self.clock.sleep(self._sent_s + busy_s - self.clock.now())
        if not self._acknowledges:
            self.clock.sleep(self._objection_s)
            if "read" in self._queries:
                self._read_back(pattern)
        self._vouched_s = self._sent_s
        self._replies.check_quiet()

    def _check_held(self) -> None:
        if self._held is None:
            return
        if "read" in self._queries:
            self._replies.check_quiet()
            self._read_back(self._held)
        else:
            self._start(self._held)
            self._finish(self._held)

    def _read_back(self, pattern: np.ndarray | None) -> None:
        if pattern is not None:
            exchange = Exchange(self._queries["read"], self._framing.read_back(pattern))
            self._vouched_s = self.clock.now()
            self._owed.request("read", exchange.request)
            self._expect(exchange, "the read-back", self._query_bytes)

    def _expect(self, exchange: Exchange, what: str, byte_count: int = 0) -> None:
        """A fault leaves the reply owed, unless the board has refused the pattern."""
        timeout_s = self._timeout_s(byte_count or len(exchange.request) + len(exchange.reply))
        try:
            self._replies.expect(exchange, timeout_s, what)
        except Refusal:
            if self._owed.kinds == ["ack"]:
                self._owed.forget()
            raise
        self._owed.kinds.clear()


create = FramedBoard
