"""The OpenRIS tile server on a Raspberry Pi."""

import re

import numpy as np

from hil.sim.emulators.boards.base import BoardEmulator

REQUEST_BYTES = 1025
TILE_VALUES = 512


class OpenRisServer(BoardEmulator):
    def take(self, data: bytes, began_s: float) -> None:
        for start in range(0, len(data), REQUEST_BYTES):
            request = data[start : start + REQUEST_BYTES]
            # A request that comes in pieces gets no reply.
            if not self._cut_off and len(request) == REQUEST_BYTES:
                self._obey(request, began_s + (start + REQUEST_BYTES) * self.byte_s)

    def _obey(self, request: bytes, at_s: float) -> None:
        if not re.fullmatch(rb"0[1-3][01 ;]*", request):
            self._cut_off = True
            return
        values = request[2:].replace(b";", b" ").split()
        if len(values) < TILE_VALUES:
            self.say(b"b", at_s)
            self._cut_off = True
            return
        at_s += self.profile.protocol.switching
        if request.startswith(b"01"):  # the only tile fitted
            levels = np.frombuffer(b"".join(values), np.uint8) & 1
            self.latch(self.profile.wiring.states(levels), at_s)
        self.acknowledge(b"a", at_s)
