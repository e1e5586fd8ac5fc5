"""A maker's own library, behind a codec's `Connection`, as a `Link` to a plain framed board.

So it gets that driver's retries and read-backs, and that emulator stands in for it.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from hil.drivers.boards.codec import PythonCodec
from hil.drivers.boards.protocols import ProtocolSettings
from hil.drivers.boards.wiring import Wiring
from hil.drivers.wire import Link
from hil.rf.surface import SurfaceModel

_FRAMES = {"frame": "set {payload}\n", "encoding": "hex", "ack": "ok\n"}
_READ_BACK = {"read_query": "get\n", "read_reply": "is {payload}\n"}
_LINK = {"tcp": True, "baud": 1_000_000_000}


def library_protocol(table: dict[str, Any], codec: PythonCodec) -> dict[str, Any]:
    """A profile's [protocol] table, completed."""
    timing = {"codec", "switching", "timeout", "boot_time"}
    if others := table.keys() - timing:
        raise ValueError(f"{min(others)} means nothing to a maker's library. Remove it")
    given = {key: value for key, value in table.items() if key in ProtocolSettings.model_fields}
    return given | _FRAMES | _LINK | (_READ_BACK if hasattr(codec.connection, "get") else {})


class LibraryLink(Link):
    def __init__(
        self, address: str, codec: PythonCodec, wiring: Wiring, model: SurfaceModel
    ) -> None:
        self.address, self._codec, self._wiring, self._model = address, codec, wiring, model
        self._connection: Any = None
        self._reply = b""

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise OSError(self._codec.blame(error)) from error

    def open(self) -> None:
        self.close()
        assert self._codec.connection
        with self._calling():
            self._connection = self._codec.connection(self.address)

    def close(self) -> None:
        connection, self._connection, self._reply = self._connection, None, b""
        with suppress(Exception):
            connection.close()

    def write(self, data: bytes) -> None:
        codec, wiring, model = self._codec, self._wiring, self._model
        if self._connection is None:
            raise OSError("it is not open")
        with self._calling():
            if data.startswith(b"set "):
                pattern = wiring.unpack(bytes.fromhex(data[4:].decode()))
                if self._connection.set(codec.given(pattern, wiring, model)) is False:
                    raise ValueError("set returned False")
                self._reply += b"ok\n"
            else:
                held = codec.taken(self._connection.get(), wiring, model)
                self._reply += b"is %s\n" % wiring.pack(held).hex().encode()

    def read(self, timeout_s: float, count: int | None = None) -> bytes:
        reply, self._reply = self._reply, b""
        return reply
