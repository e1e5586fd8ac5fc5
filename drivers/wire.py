"""Bytes to and from a device, over any link, with errors that name the device."""

import random
import secrets
from typing import Protocol

from hil.devices import Context
from hil.drivers.wire_log import logged
from hil.errors import DeviceFault

MAX_REPLY_BYTES = 64_000_000


class Link(Protocol):
    """A serial port, VISA session or socket, or the simulator in memory.

    Any method but `close` raises OSError, with the cause and the fix, when the link fails.
    """

    def open(self) -> None: ...

    def close(self) -> None: ...

    def write(self, data: bytes) -> None: ...

    def read(self, timeout_s: float, count: int | None = None) -> bytes:
        """Some bytes as soon as there are any; none after the timeout.

        `count` is how many the caller still needs, for links that read faster knowing it.
        """


class Wire:
    """Buffered reads with deadlines. `what` finishes the sentence "no reply to ..."."""

    def __init__(self, link: Link, address: str, context: Context, hint: str) -> None:
        link = context.in_memory.get(address, link)
        # Sequence numbers and the like come from here, so that a log's replay can repeat them.
        seed = getattr(link, "seed", None) or secrets.token_hex(8)
        self.nonces = random.Random(seed)
        self.link = logged(link, context.name, context.clock, seed)
        self.clock = context.clock
        self.label = f"{context.name} ({address})"
        self.hint = hint
        self._buffer = bytearray()

    def fault(self, cause: str) -> DeviceFault:
        return DeviceFault(f"{self.label}: {cause}")

    def open(self) -> None:
        self._buffer.clear()
        try:
            self.link.open()
        except OSError as error:
            raise self._broken(error) from None

    def close(self) -> None:
        self.link.close()

    def write(self, data: bytes) -> None:
        try:
            self.link.write(data)
        except OSError as error:
            raise self._broken(error) from None

    def read_until(self, end: bytes, timeout_s: float, what: str) -> bytes:
        """Everything up to and including `end`."""
        deadline_s, searched = self.clock.now() + timeout_s, 0
        while (found := self._buffer.find(end, searched)) < 0:
            searched = max(0, len(self._buffer) - len(end) + 1)
            self._await_more(deadline_s, timeout_s, what, None)
        return self._take(found + len(end))

    def read_exact(self, count: int, timeout_s: float, what: str) -> bytes:
        if count > MAX_REPLY_BYTES:
            raise self.fault(f"the reply to {what} claims {count} bytes, which cannot be right.")
        deadline_s = self.clock.now() + timeout_s
        while len(self._buffer) < count:
            self._await_more(deadline_s, timeout_s, what, count - len(self._buffer))
        return self._take(count)

    def drain(self, quiet_s: float = 0.0, limit_s: float = 3.0) -> bytes:
        """All that has arrived or keeps arriving, until the link is quiet for `quiet_s`."""
        deadline_s = self.clock.now() + limit_s
        while self._fill(quiet_s, None) and self.clock.now() < deadline_s:
            pass
        return self._take(len(self._buffer))

    def _await_more(
        self, deadline_s: float, timeout_s: float, what: str, count: int | None
    ) -> None:
        # A last look after the deadline, since a busy host may simply have been late to read.
        left_s = deadline_s - self.clock.now()
        if not self._fill(max(left_s, 0.0), count) and left_s <= 1e-9:
            partial = f", only {bytes(self._buffer[:40])!r}" if self._buffer else ""
            raise self.fault(f"no reply to {what} within {timeout_s:.3g} s{partial}. {self.hint}")

    def _fill(self, timeout_s: float, count: int | None) -> bool:
        try:
            data = self.link.read(timeout_s, count)
        except OSError as error:
            raise self._broken(error) from None
        self._buffer += data
        if len(self._buffer) > MAX_REPLY_BYTES:
            raise self.fault(f"it keeps sending without an end of message. {self.hint}")
        return bool(data)

    def _take(self, count: int) -> bytes:
        data = bytes(self._buffer[:count])
        del self._buffer[:count]
        return data

    def _broken(self, error: OSError) -> DeviceFault:
        return self.fault(f"{str(error).rstrip('.')}.")
