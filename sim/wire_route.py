"""Serve the emulators on ptys and loopback ports, in real time, to any program."""

import os
import select
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from hil.clock import Clock
from hil.errors import HilError
from hil.sim.cable import Cable
from hil.sim.emulators.base import Emulator
from hil.sim.faults import Faults
from hil.sim.memory_route import MemoryRoute

_IDLE_S = 0.005  # how soon a newly opened pty, or the end of an outage, is noticed
_EARLY_S = 0.0005  # a sleep ends late, so the last of the wait for a reply is spent polling


class _ServedPort:
    """One device's end of a link. All ports share one thread, so the world needs no lock."""

    def __init__(self, cable: Cable) -> None:
        self.cable = cable
        self.unsent = b""

    def watched(self) -> list[Any]:
        raise NotImplementedError

    def serve(self, ready: list[Any], now_s: float) -> None:
        raise NotImplementedError


class _SocketPort(_ServedPort):
    def __init__(self, cable: Cable) -> None:
        super().__init__(cable)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.client: socket.socket | None = None

    def watched(self) -> list[Any]:
        return [self.listener, self.client] if self.client else [self.listener]

    def serve(self, ready: list[Any], now_s: float) -> None:
        try:
            if self.client and self.client in ready:
                data = self.client.recv(1 << 16)
                if not data or not self.cable.write(data, now_s):
                    self._hang_up()
            self.unsent += self.cable.take_due(now_s)
            if self.client and self.unsent:
                with suppress(BlockingIOError):
                    self.unsent = self.unsent[self.client.send(self.unsent) :]
        except OSError:
            self._hang_up()
        if self.listener in ready:
            self._accept(now_s)
        if not self.client:
            self.unsent = b""

    def _accept(self, now_s: float) -> None:
        self._hang_up()  # a new client evicts the old one
        self.client = self.listener.accept()[0]
        if now_s < self.cable.back_at_s:
            self._hang_up()
            return
        self.client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.setblocking(False)
        self.cable.connect(now_s)

    def _hang_up(self) -> None:
        if self.client:
            self.client.close()
        self.client, self.unsent = None, b""

    def close(self) -> None:
        self._hang_up()
        self.listener.close()


class _DatagramPort(_ServedPort):
    """Replies go to whoever sent last."""

    def __init__(self, cable: Cable) -> None:
        super().__init__(cable)
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.close = self.socket.close
        self._host: Any = None

    def watched(self) -> list[Any]:
        return [self.socket]

    def serve(self, ready: list[Any], now_s: float) -> None:
        with suppress(OSError):
            if self.socket in ready:
                data, self._host = self.socket.recvfrom(1 << 16)
                if now_s >= self.cable.back_at_s:
                    self.cable.write(data, now_s)
            if (due := self.cable.take_due(now_s)) and self._host:
                self.socket.sendto(due, self._host)


class _PtyPort(_ServedPort):
    """The port is a link to a pty, so that it keeps its name when it is unplugged and returns."""

    def __init__(self, cable: Cable, path: Path) -> None:
        super().__init__(cable)
        self.path = path
        self.master: int | None = None
        self.connected = False
        self._plug_in()

    def _plug_in(self) -> None:
        import tty

        self.master, slave = os.openpty()
        tty.setraw(slave)
        self.path.symlink_to(os.ttyname(slave))
        os.close(slave)
        os.set_blocking(self.master, False)

    def watched(self) -> list[Any]:
        return [self.master] if self.connected else []

    def serve(self, ready: list[Any], now_s: float) -> None:
        if self.master is None:
            if now_s >= self.cable.back_at_s:
                self._plug_in()
            return
        if self.master in ready or not self.connected:
            data = self._read(self.master, now_s)
            if data and not self.cable.write(data, now_s):
                self.close()
                return
        self.unsent += self.cable.take_due(now_s)
        if not self.connected:
            self.unsent = b""
        elif self.unsent:
            with suppress(OSError):
                self.unsent = self.unsent[os.write(self.master, self.unsent) :]

    def _read(self, master: int, now_s: float) -> bytes:
        """While no program has the port open, reading fails instead of finding nothing."""
        try:
            data = os.read(master, 1 << 16)
            present = bool(data)
        except OSError as error:
            data, present = b"", isinstance(error, BlockingIOError)
        if present and not self.connected:
            self.cable.connect(now_s)
        self.connected = present
        return data

    def close(self) -> None:
        if self.master is not None:
            self.path.unlink()
            os.close(self.master)
        self.master, self.connected = None, False


class WireRoute(MemoryRoute):
    in_memory_only = False

    def __init__(self, clock: Clock, faults: Faults, in_memory: dict[str, Any]) -> None:
        super().__init__(clock, faults, in_memory)
        self._folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hil-")))
        self._ports: list[_SocketPort | _DatagramPort | _PtyPort] = []
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        self.cleanup.callback(self._stop)

    def offer(self, name: str, emulator: Emulator, kind: str) -> str:
        cable = Cable(name, emulator, self.faults, serial=kind in ("serial", "udp"))
        if kind == "serial" and hasattr(os, "openpty"):
            self._ports.append(_PtyPort(cable, self._folder / name))
            return str(self._folder / name)
        if kind == "udp":
            self._ports.append(datagrams := _DatagramPort(cable))
            return f"udp://127.0.0.1:{datagrams.socket.getsockname()[1]}"
        port = _SocketPort(cable)
        self._ports.append(port)
        number = port.listener.getsockname()[1]
        if kind == "visa":
            return f"TCPIP0::127.0.0.1::{number}::SOCKET"
        return f"socket://127.0.0.1:{number}"

    def _serve(self) -> None:
        while not self._closing.is_set():
            # Boards first, so that the time taken to work out a trace does not delay one.
            ports = sorted(self._ports, key=lambda port: not port.cable.serial)
            due_s = min((0.0 if p.unsent else p.cable.next_due_s() for p in ports), default=1e99)
            wait_s = min(max(due_s - _EARLY_S - self.clock.now(), 0.0), _IDLE_S)
            watched = [handle for port in ports for handle in port.watched()]
            if watched:
                ready = select.select(watched, [], [], wait_s)[0]
            else:
                ready = []
                self.clock.sleep(wait_s)
            for port in ports:
                try:
                    port.serve(ready, self.clock.now())
                except HilError as error:  # the scene refuses, and the other devices must go on
                    print(f"{port.cable.name}: {error}", file=sys.stderr)

    def _stop(self) -> None:
        self._closing.set()
        self._thread.join()
        for port in self._ports:
            port.close()
