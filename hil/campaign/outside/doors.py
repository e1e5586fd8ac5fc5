"""Where requests come in: lines of JSON over TCP on loopback, and ZeroMQ's REQ and REP."""

import ipaddress
import socket
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any, Self

import msgspec
import zmq

from hil.errors import InputError
from hil.files.jsontext import from_json, to_json
from hil.net.keys import Keys
from hil.net.sockets import bind

MAX_CLIENTS = 16
MAX_REQUEST_BYTES = 4_000_000
SEND_PATIENCE_S = 5.0  # for a client that does not read its replies
_HEARTBEAT_MS = 1000  # finds a ZeroMQ client whose machine or network has gone

Send = Callable[[Any], None]


def loopback_address(listen: str) -> tuple[str, int]:
    host, _, port = listen.removeprefix("tcp://").rpartition(":")
    host = "127.0.0.1" if host in ("", "localhost") else host.strip("[]")
    if not (port.isascii() and port.isdigit() and int(port) <= 65535):
        raise ValueError('write the address as "127.0.0.1:7500"')
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_loopback:
            return host, int(port)
    raise ValueError(
        "plain TCP has no keys, so it listens only on loopback. For other machines, give "
        "listen_zmq and keys"
    )


class Doors:
    """Several clients may be connected. Their requests are served in turn."""

    def __init__(self, listen: str | None, listen_zmq: str | None, keys: Keys | None) -> None:
        self.addresses: dict[str, str] = {}
        self._poller = zmq.Poller()
        self._server: socket.socket | None = None
        self._clients: dict[int, tuple[socket.socket, bytearray]] = {}
        self._replier: Any = None
        self._departures: Any = None
        self._served = False  # over ZeroMQ, since a client last left
        with ExitStack() as cleanup:
            if listen:
                self._open_tcp(listen, cleanup)
            if listen_zmq:
                self._open_zmq(listen_zmq, keys, cleanup)
            self._cleanup = cleanup.pop_all()

    def _open_tcp(self, listen: str, cleanup: ExitStack) -> None:
        host, port = loopback_address(listen)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            server = cleanup.enter_context(socket.create_server((host, port), family=family))
        except OSError as error:
            raise InputError(f"Cannot listen on {listen}: {error.strerror}.") from None
        server.setblocking(False)
        self._server, self.addresses["listen"] = server, f"{host}:{server.getsockname()[1]}"
        self._poller.register(server.fileno(), zmq.POLLIN)

    def _open_zmq(self, address: str, keys: Keys | None, cleanup: ExitStack) -> None:
        options: dict[int, int] = {
            zmq.HEARTBEAT_IVL: _HEARTBEAT_MS,
            zmq.MAXMSGSIZE: MAX_REQUEST_BYTES,
        }
        channel = cleanup.enter_context(bind(zmq.REP, address, keys, options=options))
        self._replier, self.addresses["listen_zmq"] = channel.socket, channel.address
        self._replier.linger = 500  # ms, for the reply to "end"
        self._departures = self._replier.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        cleanup.callback(self._departures.close, 0)
        cleanup.callback(self._replier.disable_monitor)
        for each in (self._replier, self._departures):
            self._poller.register(each, zmq.POLLIN)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for client, _pending in self._clients.values():
            client.close()
        self._cleanup.close()

    def requests(self, timeout_s: float, gone: Callable[[str], None]) -> Iterator[tuple[Any, Send]]:
        """Those that come within the timeout, each with the way to answer it.

        `gone` is told of every client that leaves or is sent away.
        """
        for ready, _ in self._poller.poll(round(1000 * timeout_s)):
            if ready is self._replier:
                yield from self._from_zmq()
            elif ready is self._departures:
                ready.recv_multipart()
                if self._served:  # one without the keys comes and goes ten times a second
                    self._served = False
                    gone("A client has gone.")
            elif ready in self._clients:
                yield from self._from_tcp(ready, gone)
            else:
                self._admit()

    def _from_zmq(self) -> Iterator[tuple[Any, Send]]:
        def send(reply: Any) -> None:
            self._replier.send(to_json(reply))

        try:
            request = from_json(b"".join(self._replier.recv_multipart(zmq.DONTWAIT)))
        except zmq.Again:  # it was no request, and ZeroMQ has dropped it
            return
        except (msgspec.DecodeError, ValueError, RecursionError):
            send({"ok": False, "error": "A request is one JSON object."})
            return
        self._served = True
        yield request, send

    def _admit(self) -> None:
        assert self._server is not None
        with suppress(OSError):  # it gave up before it was let in
            client = self._server.accept()[0]
            if len(self._clients) >= MAX_CLIENTS:
                client.close()
                return
            self._clients[client.fileno()] = client, bytearray()
            self._poller.register(client.fileno(), zmq.POLLIN)
            client.settimeout(SEND_PATIENCE_S)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    def _from_tcp(self, number: int, gone: Callable[[str], None]) -> Iterator[tuple[Any, Send]]:
        (client, pending), why = self._clients[number], ""

        def send(reply: Any) -> None:
            nonlocal why
            try:
                client.sendall(to_json(reply) + b"\n")
            except OSError:
                why = "A client has gone, or does not read its replies."

        data = b""
        with suppress(OSError):
            data = client.recv(1 << 16)
        pending += data
        if not data:
            why = "A client has gone."
        elif len(pending) > MAX_REQUEST_BYTES:
            why = f"A client was sent away: a request has at most {MAX_REQUEST_BYTES:,} bytes."
        elif b"\n" in data:
            *lines, pending[:] = pending.split(b"\n")
            for line in lines:
                try:
                    request = from_json(line.removeprefix(BOM_UTF8))  # which .NET sends first
                except (msgspec.DecodeError, ValueError, RecursionError):
                    # A web page can send JSON here too, but only after lines that are not.
                    why = "A client was sent away: it sent a line that is not JSON."
                else:
                    yield request, send
                if why:
                    break
        if why:
            self._poller.unregister(number)
            del self._clients[number]
            client.close()
            gone(why)
