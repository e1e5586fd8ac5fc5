"""A VISA session as a byte link."""

import socket
from contextlib import suppress
from typing import Any

from hil.drivers.wire import Link

_CHUNK_BYTES = 1 << 20


def is_raw_socket(resource: str) -> bool:
    return resource.upper().endswith("::SOCKET")


def visa_link(resource: str, timeout_s: float) -> Link:
    return (SocketLink if is_raw_socket(resource) else MessageLink)(resource, timeout_s)


class _Session:
    backend = ""  # the maker's VISA where one is installed, or else pyvisa-py

    def __init__(self, resource: str, timeout_s: float) -> None:
        self.resource, self.timeout_s = resource, timeout_s
        self._session: Any = None

    def open(self) -> None:
        import pyvisa

        self.close()
        try:
            manager = pyvisa.ResourceManager(self.backend)
            self._session = manager.open_resource(
                self.resource, open_timeout=round(self.timeout_s * 1000)
            )
            self._prepare()
        except Exception as error:  # pyvisa-py raises plain Exception and ValueError too
            self.close()
            raise OSError(
                f"cannot connect ({' '.join(str(error).split())}). Check the address, and that "
                "the instrument is on and its remote interface enabled"
            ) from None

    def _prepare(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            with suppress(Exception):
                session.close()

    def _check_open(self) -> None:
        if self._session is None:
            raise OSError("the connection is closed")


class SocketLink(_Session):
    """A raw socket, opened by pyvisa-py and then read directly.

    pyvisa-py's own reads spin at full CPU once the peer has gone, and it cannot set TCP_NODELAY,
    without which a command followed by a query takes 40 ms.
    """

    backend = "@py"

    def _prepare(self) -> None:
        session = self._session
        self._socket: socket.socket = session.visalib.sessions[session.session].interface
        # pyvisa-py reports a refused connection as open.
        try:
            self._socket.getpeername()
        except OSError:
            raise OSError("nothing answers at that port") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def write(self, data: bytes) -> None:
        self._check_open()
        try:
            self._socket.settimeout(self.timeout_s)
            self._socket.sendall(data)
        except OSError as error:
            raise _lost(error) from None

    def read(self, timeout_s: float, count: int | None = None) -> bytes:
        self._check_open()
        try:
            self._socket.settimeout(timeout_s)
            data = self._socket.recv(min(max(count or 0, 1 << 16), _CHUNK_BYTES))
        except (TimeoutError, BlockingIOError):
            return b""
        except OSError as error:
            raise _lost(error) from None
        if not data:
            raise _lost("the instrument closed it")
        return data


class MessageLink(_Session):
    """HiSLIP, VXI-11, USBTMC, GPIB or serial, where VISA knows where a message ends."""

    def _prepare(self) -> None:
        # A late reply outlives the session on these links. Not every one of them can be cleared.
        with suppress(Exception):
            self._session.clear()

    def write(self, data: bytes) -> None:
        self._check_open()
        try:
            self._session.timeout = self.timeout_s * 1000
            self._session.write_raw(data)
        except Exception as error:
            raise _lost(error) from None

    def read(self, timeout_s: float, count: int | None = None) -> bytes:
        from pyvisa.constants import StatusCode

        self._check_open()
        if timeout_s <= 0:
            return b""  # reading with nothing to read would queue an error in the instrument
        try:
            self._session.timeout = max(timeout_s * 1000, 1)
            message = bytes(self._session.read_raw(_CHUNK_BYTES))
        except Exception as error:
            timed_out = getattr(error, "error_code", None) == StatusCode.error_timeout
            if timed_out or isinstance(error, TimeoutError):
                return b""
            raise _lost(error) from None
        # The link's own END signal may stand in for a line feed. A serial line has no such signal.
        unended = message[:1] not in b"#" and not message.endswith(b"\n")
        return message + b"\n" * (unended and not self.resource.upper().startswith("ASRL"))


def _lost(cause: object) -> OSError:
    return OSError(f"the connection was lost ({cause}). Check the cable and the instrument")
