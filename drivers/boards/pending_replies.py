"""Keep count of the replies that a board still owes, where replies carry no number."""

import re

from hil.drivers.wire import Wire

_KEPT_BYTES = 1_000_000


class PendingReplies:
    """Replies come in order, though some never come. So a reply settles the oldest request of
    its kind and every request before that one. With nothing owed, the next reply is a fresh one.
    """

    def __init__(self, wire: Wire, forms: dict[str, re.Pattern[bytes]]) -> None:
        self._wire, self.forms = wire, forms
        self.kinds: list[str] = []  # oldest first
        self.last_request_s = -float("inf")
        self.answers: dict[str, re.Match[bytes]] = {}  # the latest of each kind
        self._unread = b""

    def request(self, kind: str, data: bytes) -> None:
        self.kinds.append(kind)
        self.last_request_s = self._wire.clock.now()
        self._wire.write(data)

    def forget(self) -> None:
        self.kinds.clear()
        self._unread = b""

    def best_probe(self, queries: list[str]) -> str:
        """The query whose reply would settle the most."""
        return max(queries, key=lambda kind: [*self.kinds, kind].index(kind))

    def await_reply(self, kind: str, timeout_s: float, what: str) -> None:
        """Read until a reply of this kind has come, passing over everything else."""
        wire = self._wire
        deadline_s = wire.clock.now() + timeout_s
        while True:
            left_s = deadline_s - wire.clock.now()
            if kind in self._settle(wire.drain(max(left_s, 0.0), limit_s=0.0)):
                return
            if left_s <= 1e-9:
                heard = f", only {self._unread[-40:]!r}" if self._unread else ""
                raise wire.fault(f"no reply to {what} within {timeout_s:.3g} s{heard}. {wire.hint}")

    def _settle(self, data: bytes) -> list[str]:
        """Take in these bytes; returns the kinds of the replies that they complete."""
        self._unread = (self._unread + data)[-_KEPT_BYTES:]
        heard: list[str] = []
        while data and self._unread:
            found = {
                kind: m for kind, form in self.forms.items() if (m := form.search(self._unread))
            }
            if not found:
                break
            # Of two that start together, the shorter is only the beginning of the longer.
            kind = min(found, key=lambda kind: (found[kind].start(), -found[kind].end()))
            self.answers[kind] = match = found[kind]
            # A user's pattern may only look ahead, and so match no byte at all.
            self._unread = self._unread[max(match.end(), match.start() + 1) :]
            if kind in self.kinds:
                del self.kinds[: self.kinds.index(kind) + 1]
            heard.append(kind)
        return heard
