"""A home-built board that does what its profile says, and ignores any other bytes."""

import re
from functools import cached_property

from hil.drivers.boards.framing import QUERIES, Framing, literal
from hil.drivers.boards.template import Template
from hil.sim.emulators.boards.base import BoardEmulator

KEPT_BYTES = 1_000_000


class FramedFirmware(BoardEmulator):
    @cached_property
    def _framing(self) -> Framing:
        assert self.profile.framing
        return self.profile.framing

    @cached_property
    def _commands(self) -> dict[str, re.Pattern[bytes]]:
        settings = self._framing.settings
        fixed = {kind: getattr(settings, f"{kind}_query") for kind in QUERIES}
        fixed["closing"] = settings.closing
        commands = {kind: Template(text).matcher() for kind, text in fixed.items() if text}
        return commands | {"frame": self._framing.request_form}

    def reset(self) -> None:
        self.banner = literal(self._framing.settings.banner)
        self._pattern = self.profile.blank
        self._frames = 0  # taken since the last whole pattern
        self._unread = b""

    def take(self, data: bytes, began_s: float) -> None:
        settings = self._framing.settings
        self._unread = data if settings.udp else (self._unread + data)[-KEPT_BYTES:]
        ended_s = began_s + len(data) * self.byte_s
        while found := [
            (match.start(), -match.end(), kind, match)
            for kind, form in self._commands.items()
            if (match := form.search(self._unread)) and match[0]
        ]:
            *_, kind, match = min(found)
            self._unread = self._unread[match.end() :]
            at_s = ended_s - len(self._unread) * self.byte_s
            if kind == "frame":
                self._take_frame(match[0], at_s + settings.switching)
            elif kind == "closing":
                self.latch(self._pattern, at_s)
                self.acknowledge(b"", at_s)
            elif kind == "read":
                self.say(self._framing.read_back(self._pattern), at_s)
            else:
                reply = Template(getattr(settings, f"{kind}_reply"), ("text",))
                self.say(reply.fill({"text": b"1"}), at_s)

    def _take_frame(self, request: bytes, at_s: float) -> None:
        if not (obeyed := self._framing.obey(request, self._pattern)):
            return
        self._pattern, reply = obeyed
        self._frames = (self._frames + 1) % self._framing.settings.frames
        # Where a closing message follows, the board may latch as late as that.
        if not self._framing.closing:
            self.latch(self._pattern, at_s)
        (self.say if self._frames or self._framing.closing else self.acknowledge)(reply, at_s)
