"""Every ZeroMQ socket of the testbed: bounded, quick to close, and closed to strangers."""

import ipaddress
import math
import re
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any, Self

import zmq
from zmq.utils import z85

from hil.errors import InputError
from hil.net.keys import Keys
from hil.net.messages import MAX_MESSAGE_BYTES, MalformedMessage, Message, decode, encode

ANY_LOOPBACK_PORT = "tcp://127.0.0.1:*"
QUEUE = 16  # messages that may wait at each end of a connection
_DOMAIN = "hil"
_KEYS_POLL_MS = 100
_TCP = re.compile(r"tcp://(\[[0-9a-fA-F:]+\]|[\w.-]+|\*):(\d{1,5}|\*)")
# Plain numbers and the compiled methods: pyzmq's conveniences cost more than a small message does.
_NOW, _NOW_MORE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)
_RCVMORE, _RCVTIMEO, _EVENTS = int(zmq.RCVMORE), int(zmq.RCVTIMEO), int(zmq.EVENTS)
_send, _recv = zmq.backend.Socket.send, zmq.backend.Socket.recv


class MessageSocket:
    """A socket that carries `Message`s. It belongs to one thread at a time."""

    def __init__(self, socket: zmq.Socket, address: str, cleanup: ExitStack) -> None:
        self.socket = socket  # for a zmq.Poller
        self.address = address
        self.dropped = 0  # malformed or oversized messages
        self.skipped = 0  # good messages that `newest` passed over
        self.peer = b""  # on a ROUTER, who sent the latest message
        self._routed = socket.type == zmq.ROUTER
        self._cleanup = cleanup
        self._timeout_ms = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    def send(self, message: Message, peer: bytes | None = None) -> bool:
        """Never waits: False if the queue is full. A ROUTER answers its `peer` by default."""
        return self.send_frames(encode(message), peer)

    def send_frames(self, frames: list[Any], peer: bytes | None = None) -> bool:
        if self._put(frames, peer):
            return True
        # ZeroMQ learns up to a millisecond late that a queue has emptied, unless it is asked.
        self.socket.get(_EVENTS)
        return self._put(frames, peer)

    def _put(self, frames: list[Any], peer: bytes | None) -> bool:
        socket = self.socket
        try:
            if self._routed:
                _send(socket, peer or self.peer, _NOW_MORE)
            for frame in frames[:-1]:
                _send(socket, frame, _NOW_MORE)
            _send(socket, frames[-1], _NOW)
        except zmq.Again:
            return False
        return True

    def receive(self, timeout_s: float = 0.0) -> Message | None:
        """The next well-formed message, or None after the timeout. Its arrays are read-only."""
        deadline_s = time.monotonic() + timeout_s
        while frames := self._frames(timeout_s):
            if self._routed:
                self.peer = frames.pop(0)
            try:
                return decode(frames)
            except MalformedMessage:
                self.dropped += 1
            if (timeout_s := deadline_s - time.monotonic()) <= 0:
                break  # even a flood of rubbish must not keep the caller from its other duties
        return None

    def newest(self, timeout_s: float = 0.0) -> Message | None:
        """Like `receive`, passing over whatever has been overtaken."""
        message = self.receive(timeout_s)
        while message is not None and (later := self.receive()) is not None:
            message = later
            self.skipped += 1
        return message

    def _frames(self, timeout_s: float) -> list[Any]:
        socket, timeout_ms = self.socket, max(math.ceil(timeout_s * 1000), 0)
        if timeout_ms != self._timeout_ms:
            socket.set(_RCVTIMEO, timeout_ms)
            self._timeout_ms = timeout_ms
        try:
            frames = [_recv(socket)]
        except zmq.Again:
            return []
        while socket.get(_RCVMORE):
            frames.append(_recv(socket))
        return frames


def check_address(address: str, keys: Keys | None) -> None:
    """Refuse an address that is misspelt, or that would carry plain text off this machine."""
    match = _TCP.fullmatch(address)
    if match is None or (match[2] != "*" and int(match[2]) > 65535):
        raise InputError(f'"{address}" is not an address. Write it as "tcp://192.168.1.20:7400".')
    if keys is None and not _is_loopback(match[1]):
        raise InputError(
            f"{address} is not on loopback, so it needs keys. Make them with `hil keys DIR`; give "
            'the node --keys DIR/node, and the bench file keys = "DIR/controller".'
        )


def port_of(address: str) -> int:
    return int(address.rpartition(":")[2])


def with_port(address: str, port: int) -> str:
    return f"{address.rpartition(':')[0]}:{port}"


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def bind(
    kind: int,
    address: str = ANY_LOOPBACK_PORT,
    keys: Keys | None = None,
    queue: int = QUEUE,
    options: Mapping[int, int] | None = None,
) -> MessageSocket:
    """Listen. With keys, traffic is encrypted and only the trusted clients get in."""
    if not address.startswith("inproc://"):
        check_address(address, keys)
    with ExitStack() as cleanup:
        context = _guarded_context(keys, cleanup) if keys else zmq.Context.instance()
        socket = _socket(context, kind, address, keys, queue, cleanup)
        for option, value in (options or {}).items():
            socket.set(option, value)
        # A domain also turns off the oldest wire protocol, which a web page's request can imitate.
        socket.zap_domain = _DOMAIN.encode()
        if keys:
            socket.curve_server = True
            socket.zap_enforce_domain = True
        try:
            socket.bind(address.replace("//localhost:", "//127.0.0.1:"))
        except zmq.ZMQError as error:
            raise InputError(
                f"Cannot listen on {address}: {zmq.strerror(error.errno or 0)}. "
                "Choose a free port on one of this machine's own addresses."
            ) from None
        return MessageSocket(socket, socket.get_string(zmq.LAST_ENDPOINT), cleanup.pop_all())


def connect(
    kind: int,
    address: str,
    keys: Keys | None = None,
    queue: int = QUEUE,
    topics: Iterable[str] = ("",),
) -> MessageSocket:
    """Connect now or whenever the other side appears. A SUB takes topics with these beginnings."""
    if not address.startswith("inproc://"):
        check_address(address, keys)
    with ExitStack() as cleanup:
        socket = _socket(zmq.Context.instance(), kind, address, keys, queue, cleanup)
        if keys:
            if len(keys.trusted) != 1:
                raise InputError("The controller's key folder must hold exactly one .key file.")
            socket.curve_serverkey = keys.trusted[0]
        for topic in topics if kind == zmq.SUB else ():
            socket.subscribe(topic)
        try:
            socket.connect(address)
        except zmq.ZMQError:
            raise InputError(f"Cannot connect to {address}. Give its host and port.") from None
        return MessageSocket(socket, address, cleanup.pop_all())


def _socket(
    context: zmq.Context, kind: int, address: str, keys: Keys | None, queue: int, cleanup: ExitStack
) -> zmq.Socket:
    socket = cleanup.enter_context(context.socket(kind))
    socket.linger = 0
    socket.hwm = queue
    socket.ipv6 = "[" in address
    socket.tcp_keepalive = 1  # or a peer that vanished would be kept for ever
    # Somewhat oversized messages are read, dropped and counted. Past this, ZeroMQ hangs up unread.
    socket.maxmsgsize = 2 * MAX_MESSAGE_BYTES
    if keys:
        socket.curve_publickey, socket.curve_secretkey = keys.public, keys.secret
    return socket


def _guarded_context(keys: Keys, cleanup: ExitStack) -> zmq.Context:
    """CURVE alone admits any client. Checking their keys takes a handler, one to a context.

    pyzmq's own needs an event loop that Windows does not have by default.
    """
    context, ended = cleanup.enter_context(zmq.Context()), threading.Event()
    handler = cleanup.enter_context(context.socket(zmq.REP))
    handler.linger = 0
    handler.bind("inproc://zeromq.zap.01")
    thread = threading.Thread(target=_check_keys, args=(handler, keys, ended), daemon=True)
    thread.start()
    cleanup.callback(thread.join)
    cleanup.callback(ended.set)
    return context


def _check_keys(handler: zmq.Socket, keys: Keys, ended: threading.Event) -> None:
    """The ZeroMQ Authentication Protocol, its RFC 27."""
    while not ended.is_set():
        if handler.poll(_KEYS_POLL_MS):
            version, number, _, _, _, mechanism, *credentials = handler.recv_multipart()
            trusted = mechanism == b"CURVE" and z85.encode(credentials[0]) in keys.trusted
            handler.send_multipart([version, number, b"200" if trusted else b"400", b"", b"", b""])
