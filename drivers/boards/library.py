"""A maker's own library, behind a codec's `Connection`, as a `Link` to a plain framed board.

So it gets that driver's retries and read-backs, and that emulator stands in for it.
"""

import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from hil.drivers.boards.codec import PythonCodec
from hil.drivers.boards.protocols import ProtocolSettings
from hil.drivers.boards.wiring import Wiring
from hil.drivers.wire import Link
from hil.rf.surface import SurfaceModel

_FRAMES = {"frame": "set {payload}\n", "encoding": "hex", "ack": "ok\n"}
_READ_BACK = {"read_query": "get\n", "read_reply": "is {payload}\n"}
_LINK = {"tcp": True, "baud": 1_000_000_000, "timeout": 5.0}
CONNECT_TIMEOUT_S = 60.0  # some libraries scan every interface first
CLOSE_TIMEOUT_S = 2.0


def library_protocol(table: dict[str, Any], codec: PythonCodec) -> dict[str, Any]:
    """A profile's [protocol] table, completed."""
    timing = {"codec", "switching", "timeout", "boot_time"}
    if others := table.keys() - timing:
        raise ValueError(f"{min(others)} means nothing to a maker's library. Remove it")
    given = {key: value for key, value in table.items() if key in ProtocolSettings.model_fields}
    return _LINK | given | _FRAMES | (_READ_BACK if hasattr(codec.connection, "get") else {})


class LibraryLink(Link):
    """Every call is made in one thread of its own, so that one that hangs is only a timeout."""

    def __init__(
        self, address: str, codec: PythonCodec, wiring: Wiring, model: SurfaceModel
    ) -> None:
        self.address, self._codec, self._wiring, self._model = address, codec, wiring, model
        self._thread: threading.Thread | None = None
        self._requests: SimpleQueue[bytes] = SimpleQueue()  # an empty one ends the thread
        self._replies: SimpleQueue[bytes | Exception] = SimpleQueue()

    def open(self) -> None:
        self.close()
        # Its call could yet put an old pattern on the board, behind a new connection's back.
        if self._thread and self._thread.is_alive():
            raise OSError(f"a call in {self._codec.path} has still not returned")
        self._requests, self._replies = SimpleQueue(), SimpleQueue()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        if not self.read(CONNECT_TIMEOUT_S):
            raise OSError(f"the Connection of {self._codec.path} is taking too long to open")

    def close(self) -> None:
        if self._thread:
            self._requests.put(b"")
            self._thread.join(CLOSE_TIMEOUT_S)

    def write(self, data: bytes) -> None:
        self._requests.put(data)

    def read(self, timeout_s: float, count: int | None = None) -> bytes:
        try:
            reply = self._replies.get(timeout=timeout_s)
        except Empty:
            return b""
        if isinstance(reply, Exception):
            raise OSError(self._codec.blame(reply)) from reply
        return reply

    def _serve(self) -> None:
        assert self._codec.connection
        try:
            connection = self._codec.connection(self.address)
        except Exception as error:
            self._replies.put(error)
            return
        self._replies.put(b"open")
        for request in iter(self._requests.get, b""):
            try:
                self._replies.put(self._call(connection, request))
            except Exception as error:
                self._replies.put(error)
        with suppress(Exception):
            connection.close()

    def _call(self, connection: Any, request: bytes) -> bytes:
        codec, wiring, model = self._codec, self._wiring, self._model
        if request.startswith(b"get"):
            held = codec.taken(connection.get(), wiring, model)
            return b"is %s\n" % wiring.pack(held).hex().encode()
        pattern = wiring.unpack(bytes.fromhex(request[4:].decode()))
        if connection.set(codec.given(pattern, wiring, model)) is False:
            raise ValueError("set returned False")
        return b"ok\n"
