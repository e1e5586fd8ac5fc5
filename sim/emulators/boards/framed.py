"""A home-built board that does what its profile says, and ignores any other bytes."""

import re
from functools import cached_property

import numpy as np

from hil.drivers.boards.framing import QUERIES, Framing, literal
from hil.drivers.boards.protocols import FramedSettings
from hil.drivers.boards.template import Template
from hil.sim.emulators.boards.base import BoardEmulator

KEPT_BYTES = 1_000_000


class FramedFirmware(BoardEmulator):
    @cached_property
    def _framing(self) -> Framing:
        assert isinstance(self.profile.protocol, FramedSettings)
        return Framing(self.profile.protocol, self.profile.wiring)

    @cached_property
    def _commands(self) -> dict[str, re.Pattern[bytes]]:
        framing = self._framing
        commands = {"frame": framing.frame.matcher(framing.payload_pattern())}
        for kind in QUERIES:
            if query := getattr(framing.settings, f"{kind}_query"):
                commands[kind] = Template(query).matcher()
        return commands

    def reset(self) -> None:
        self.banner = literal(self._framing.settings.banner)
        self._items = self._framing.items(self.profile.blank).copy()
        self._unread = b""

    def take(self, data: bytes, began_s: float) -> None:
        self._unread = (self._unread + data)[-KEPT_BYTES:]
        ended_s = began_s + len(data) * self.byte_s
        while found := [
            (match.start(), -match.end(), kind, match)
            for kind, form in self._commands.items()
            if (match := form.search(self._unread))
        ]:
            *_, kind, match = min(found)
            self._unread = self._unread[match.end() :]
            at_s = ended_s - len(self._unread) * self.byte_s
            if kind == "frame":
                self._show(match, at_s)
            elif kind == "read":
                self.say(self._framing.read_back(self._states()), at_s)
            else:
                reply = Template(getattr(self._framing.settings, f"{kind}_reply"), ("text",))
                self.say(reply.fill({"text": b"1"}), at_s)

    def _show(self, frame: re.Match[bytes], at_s: float) -> None:
        framing, settings = self._framing, self._framing.settings
        fields = {name: number.read(frame[name]) for name, number in framing.frame.numbers.items()}
        index = fields.get("index", settings.first_index) - settings.first_index
        items = self._decode(frame["payload"])
        request, reply = framing.exchange(items, index, fields.get("sequence", 0), frame["payload"])
        # With a wrong length or checksum, the frame is not the one that its payload would make.
        if request != frame[0] or not 0 <= index < settings.frames:
            return
        self._items.reshape(settings.frames, -1)[index] = items
        at_s += settings.switching
        self.latch(self._states(), at_s)
        (self.acknowledge if index == settings.frames - 1 else self.say)(reply, at_s)

    def _decode(self, payload: bytes) -> np.ndarray:
        settings = self._framing.settings
        separators = {literal(settings.separator), literal(settings.group_separator)} - {b""}
        for separator in sorted(separators, key=len, reverse=True):
            payload = payload.replace(separator, b" ")
        if settings.encoding == "binary":
            return np.frombuffer(payload, np.uint8)
        if settings.encoding.lower() == "hex":
            return np.frombuffer(bytes.fromhex(payload.decode()), np.uint8)
        numbers = re.findall(rb"\d+" if settings.separator else rb"\d", payload)
        return np.array(list(map(int, numbers)))

    def _states(self) -> np.ndarray:
        wiring, encoding = self.profile.wiring, self._framing.settings.encoding
        if encoding == "numbers":
            levels = self._items[:, None] & self._framing.weights != 0
            return wiring.states(levels.ravel())
        return (
            wiring.states(self._items) if encoding == "bits" else wiring.unpack(bytes(self._items))
        )
