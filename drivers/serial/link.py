"""A serial port, or a socket that stands for one, as a `Link`."""

import errno
import math
import socket
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import serial
from serial.tools.list_ports import comports

from hil.drivers.wire import Link

# Changing pyserial's timeout reconfigures the port, so it is fixed and a long read repeats it.
POLL_S = 0.02
WRITE_TIMEOUT_S = 30.0
CONNECT_TIMEOUT_S = 2.0
LINGER_S = 2.0  # for a server to say what it still owes, and hang up in its turn


def present_ports() -> str:
    ports = [f"{p.device} (usb_serial {p.serial_number})" for p in comports() if p.serial_number]
    return f"USB ports found: {', '.join(ports)}" if ports else "No USB serial port was found"


def find_port(usb_serial: str) -> str:
    # FTDI's Windows driver appends the channel's letter to the serial number.
    wanted = (usb_serial.upper(), usb_serial.upper() + "A")
    found = [p.device for p in comports() if (p.serial_number or "").upper() in wanted]
    if not found:
        raise OSError(f"no USB device has this serial number. Check the cable. {present_ports()}")
    if len(found) > 1:
        raise OSError(f"{' and '.join(found)} share this serial number. Name one with `port`")
    return found[0]


def _why_not_opened(error: Exception) -> str:
    code, text = getattr(error, "errno", None), str(error)
    if code == errno.ENOENT or "FileNotFoundError" in text:
        return f"no such port. Check the cable and the `port` in the bench file. {present_ports()}"
    if code == errno.EACCES:
        return "permission denied. Join the group that owns the port (dialout), and log in again"
    # Windows reports a port that is in use as a PermissionError.
    if code in (errno.EAGAIN, errno.EBUSY) or "PermissionError" in text:
        return "another program has the port open. Close it"
    return f"cannot be opened as a serial port: {text}. Check the `port` and the baud rate"


class _SerialPort:
    def __init__(self, path: str, baud: int, line: str) -> None:
        try:
            self._port = serial.Serial(
                path,
                baud,
                bytesize=int(line[0]),
                parity=line[1],
                stopbits=int(line[2]),
                timeout=POLL_S,
                write_timeout=WRITE_TIMEOUT_S,
                exclusive=True,
            )
        except Exception as error:  # termios has an error class of its own, on POSIX alone
            raise OSError(_why_not_opened(error)) from None
        # Saves 15 ms a reply on FTDI adapters. Only Linux has it, and not for every port.
        with suppress(AttributeError, NotImplementedError, ValueError):
            self._port.set_low_latency_mode(True)
        self.write, self.close = self._port.write, self._port.close

    def read(self, timeout_s: float, count: int | None) -> bytes:
        port, data = self._port, b""
        for _ in range(math.ceil(timeout_s / POLL_S)):
            if data := port.read(count or 1):
                break
        waiting = 0 if data and count else port.in_waiting
        return data + port.read(waiting) if waiting else data


def _host_and_port(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    if not parts.hostname or not parts.port:
        raise ValueError(f"it must look like {parts.scheme}://HOST:PORT")
    return parts.hostname, parts.port


class _Socket:
    """pyserial's own socket:// reads a byte at a time, sleeps on closing, and leaves Nagle on."""

    def __init__(self, url: str) -> None:
        try:
            self._socket = socket.create_connection(_host_and_port(url), CONNECT_TIMEOUT_S)
        except (OSError, ValueError) as error:
            raise OSError(
                f"cannot connect: {error}. Check the address, and that the device's server runs"
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self) -> None:
        """Closing on an unread reply resets the connection, and OpenRIS's server dies of that."""
        with self._socket:
            self._socket.shutdown(socket.SHUT_WR)
            deadline_s = time.monotonic() + LINGER_S
            while (left_s := deadline_s - time.monotonic()) > 0:
                self.read(left_s, None)  # raises once the other end has closed

    def write(self, data: bytes) -> None:
        self._socket.settimeout(WRITE_TIMEOUT_S)
        self._socket.sendall(data)

    def read(self, timeout_s: float, count: int | None) -> bytes:
        self._socket.settimeout(timeout_s)
        try:
            data = self._socket.recv(1 << 16)
        except (TimeoutError, BlockingIOError):
            return b""
        if not data:
            raise OSError("closed by the other end")
        return data


class _Datagrams:
    """A write is one datagram. Only those from the device's own host are read."""

    def __init__(self, url: str, reply_port: int) -> None:
        self._device: tuple[Any, ...]
        try:
            family, _, _, _, self._device = socket.getaddrinfo(
                *_host_and_port(url), type=socket.SOCK_DGRAM
            )[0]
            # This sends nothing. It finds the one interface that faces the device.
            with socket.socket(family, socket.SOCK_DGRAM) as probe:
                probe.connect(self._device)
                facing = probe.getsockname()[0]
        except (OSError, ValueError) as error:
            raise OSError(f"cannot be reached: {error}. Check the address") from None
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        self.close = self._socket.close
        try:
            self._socket.bind((facing, reply_port))
        except OSError as error:
            self.close()
            raise OSError(
                f"cannot listen for replies on port {reply_port}: {error}. Close the program "
                "that uses it"
            ) from None

    def write(self, data: bytes) -> None:
        self._socket.settimeout(WRITE_TIMEOUT_S)
        self._socket.sendto(data, self._device)

    def read(self, timeout_s: float, count: int | None) -> bytes:
        self._socket.settimeout(timeout_s)
        try:
            data, sender = self._socket.recvfrom(1 << 16)
        except (TimeoutError, BlockingIOError):
            return b""
        return data if sender[0] == self._device[0] else b""


class SerialLink(Link):
    """Give a `port` (a name, socket://HOST:PORT or udp://HOST:PORT) or a `usb_serial`, which is
    looked up at each open."""

    def __init__(
        self,
        port: str | None,
        baud: int = 115200,
        usb_serial: str | None = None,
        line: str = "8N1",
        reply_port: int = 0,
    ) -> None:
        self.port, self.baud, self.usb_serial, self.line = port, baud, usb_serial, line
        self.reply_port = reply_port
        self.address = port or f"USB serial number {usb_serial}"
        self.is_socket = self.address.lower().startswith("socket://")
        self._channel: _SerialPort | _Socket | _Datagrams | None = None

    def open(self) -> None:
        self.close()
        if self.is_socket:
            self._channel = _Socket(self.address)
        elif self.address.lower().startswith("udp://"):
            self._channel = _Datagrams(self.address, self.reply_port)
        else:
            self._channel = _SerialPort(
                self.port or find_port(str(self.usb_serial)), self.baud, self.line
            )

    def close(self) -> None:
        if self._channel is not None:
            with suppress(OSError):
                self._channel.close()
        self._channel = None

    def write(self, data: bytes) -> None:
        try:
            self._opened().write(data)
        except OSError as error:
            raise _lost(error) from None

    def read(self, timeout_s: float, count: int | None = None) -> bytes:
        try:
            return self._opened().read(timeout_s, count)
        except OSError as error:
            raise _lost(error) from None

    def _opened(self) -> _SerialPort | _Socket | _Datagrams:
        if self._channel is None:
            raise OSError("it is not open")
        return self._channel


def _lost(error: OSError) -> OSError:
    return OSError(f"the connection was lost ({error}). Check the cable")
