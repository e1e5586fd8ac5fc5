"""The controller's end of a remote device: heartbeats, the clock offset and numbered commands."""

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

import zmq
from pydantic import Field

from hil.devices import Context
from hil.errors import DeviceError, DeviceFault, InputError
from hil.files.settings import Settings
from hil.files.units import Seconds
from hil.net.contract import BEAT_S, LEASE_S
from hil.net.keys import load_keys
from hil.net.messages import Message
from hil.net.sockets import MessageSocket, check_address, connect, with_port

_POLL_S = 0.1
_FIRST_RESEND_S = 0.5
_GOODBYE_S = 0.5
_CLOCK_SAMPLES = 50  # ten seconds of heartbeats: two crystals part by under a millisecond
_FIRST_SAMPLES = 4
log = logging.getLogger("hil.link")


class RemoteSettings(Settings):
    remote: str
    keys: str | None = None  # no InputPath: a run must never keep a copy of a secret key
    device: str | None = None  # its name on the node, where that has several of the role
    timeout: Seconds = Field(3.0, gt=0, le=600)
    jpeg: bool = True  # for frames


class _Heartbeat:
    """Keeps the lease, and learns the node's state and clock from the replies."""

    def __init__(self, desk: MessageSocket, body: dict[str, str]) -> None:
        self.heard_s = time.perf_counter()
        self.state: Mapping[str, Any] = {}
        self.round_trip_s = self.offset_s = 0.0  # the node's clock less ours
        self._samples: deque[tuple[float, float]] = deque(maxlen=_CLOCK_SAMPLES)
        self._desk, self._body = desk, body
        self._ended = threading.Event()

    def exchange(self, timeout_s: float) -> bool:
        """Whether this very heartbeat was answered. Late replies to others count as they come."""
        now_s = time.perf_counter()
        self._desk.send(Message("beat", self._body | {"sent_s": now_s}))
        while reply := self._desk.receive(now_s + timeout_s - time.perf_counter()):
            self.heard_s, self.state = time.perf_counter(), reply.body
            sent_s = reply.body["sent_s"]
            offset_s = reply.body["node_s"] - (sent_s + self.heard_s) / 2
            self._samples.append((self.heard_s - sent_s, offset_s))
            # The quickest exchange queued least, and is wrong by at most half its round trip.
            self.round_trip_s, self.offset_s = min(self._samples)
            if sent_s == now_s:
                return True
        return False

    def start(self) -> None:
        threading.Thread(target=self._run, name="heartbeat", daemon=True).start()

    def _run(self) -> None:
        with self._desk:
            while not self._ended.wait(BEAT_S * self.exchange(BEAT_S)):
                pass

    def stop(self) -> None:
        self._ended.set()


class NodeLink:
    """One command at a time: `start` it, then `finish` it, or `call` for both."""

    def __init__(self, role: str, settings: RemoteSettings, context: Context) -> None:
        name, place = context.name, context.place
        self._role, self._name, self._settings = role, name, settings
        self._keys = None if settings.keys is None else load_keys(place.resolve(settings.keys))
        try:
            check_address(settings.remote, self._keys)
            if "*" in settings.remote:
                raise InputError("give the node's own host and port.")
        except InputError as error:
            raise place.within("remote").error(str(error)) from None
        self.label = f"{name} ({settings.remote})"
        # Counted from now, so that the waits for a bench's several devices do not add up.
        self._awaited_until_s = time.monotonic() + context.patience_s
        self._controller = ""
        self._number = 0
        self._request: Message | None = None  # until it has been answered
        self._reply = Message("ok")
        self._channel: MessageSocket | None = None
        self.heartbeat: _Heartbeat

    def _silence(self) -> DeviceFault:
        keys = "that both keys come from one `hil keys`" if self._keys else "whether it wants keys"
        return DeviceFault(
            f"{self.label}: no reply from the node within {self._settings.timeout:g} s. "
            f"Check the network, that `hil serve` runs there, and {keys}."
        )

    def _ask(self, desk: MessageSocket, question: Message) -> Message:
        desk.send(question)
        reply = desk.receive(self._settings.timeout)
        if reply is None and (left_s := self._awaited_until_s - time.monotonic()) > 0:
            log.warning("%s Waiting up to %.0f s for it to start.", self._silence(), left_s)
        while reply is None and time.monotonic() < self._awaited_until_s:
            reply = desk.receive(_POLL_S)  # ZeroMQ delivers the question once the node is up
        if reply is None:
            raise self._silence()
        self._awaited_until_s = 0.0  # from here on, the engine decides how long to keep trying
        return reply

    def _find(self, desk: MessageSocket) -> tuple[str, int]:
        devices = self._ask(desk, Message("hello")).body.get("devices", {})
        names = [name for name, entry in devices.items() if entry["role"] == self._role]
        name = self._settings.device or (names[0] if len(names) == 1 else self._name)
        if name not in names:
            fix = 'Choose one with device = "..."' if names else "Check the address"
            raise DeviceError(
                f"{self.label}: the node has no {name}. It offers: {', '.join(devices)}. {fix}."
            )
        return name, devices[name]["port"]

    def ask_model(self) -> Message:
        """Needs no lease, and disturbs no device."""
        with connect(zmq.DEALER, self._settings.remote, self._keys) as desk:
            return self._ask(desk, Message("model", {"device": self._find(desk)[0]}))

    def open(self, max_power_dbm: float | None) -> Message:
        self.close()
        # Under a new name, so that nothing still on its way from before can count as ours.
        self._controller = secrets.token_hex(8)
        desk = connect(zmq.DEALER, self._settings.remote, self._keys)
        try:
            name, port = self._find(desk)
            self.heartbeat = _Heartbeat(desk, {"device": name, "controller": self._controller})
            self._await_turn()
        except BaseException:
            desk.close()
            raise
        self.heartbeat.start()
        self._channel = connect(zmq.DEALER, with_port(self._settings.remote, port), self._keys)
        return self.call("open", {"max_power_dbm": max_power_dbm})

    def _await_turn(self) -> None:
        """Time the first heartbeats, and wait out the lease of a controller that was killed."""
        for _ in range(_FIRST_SAMPLES):
            if not self.heartbeat.exchange(self._settings.timeout):
                raise self._silence()
        deadline_s = time.monotonic() + LEASE_S + BEAT_S
        while self.heartbeat.state["holder"] == "other":
            if time.monotonic() > deadline_s:
                raise DeviceFault(
                    f"{self.label} is in use by another controller. Wait for it, or stop it."
                )
            time.sleep(_POLL_S)
            self.heartbeat.exchange(BEAT_S)

    def close(self) -> None:
        channel, self._channel, self._request = self._channel, None, None
        if channel is not None:
            self.heartbeat.stop()
            self._number += 1
            with channel:
                channel.send(Message("close", {"controller": self._controller, "id": self._number}))
                # If this is lost, the lease simply runs out.
                while reply := channel.receive(_GOODBYE_S):
                    if reply.body.get("id") == self._number:
                        break

    def call(
        self, command: str, body: Mapping[str, Any] = {}, arrays: Mapping[str, Any] = {}
    ) -> Message:
        self.start(command, body, arrays)
        return self.finish()

    def start(
        self, command: str, body: Mapping[str, Any] = {}, arrays: Mapping[str, Any] = {}
    ) -> None:
        if self._channel is None:
            raise DeviceFault(f"{self.label}: the device is not open.")
        if self._request is not None:
            raise DeviceFault(f"{self.label}: {self._request.topic} was never answered.")
        self._number += 1
        numbered = {**body, "controller": self._controller, "id": self._number}
        self._request = Message(command, numbered, arrays)
        self._channel.send(self._request)

    def add(self, command: str, arrays: Mapping[str, Any]) -> None:
        """Follow the latest command with one that has no reply, and is not sent again."""
        if self._channel is not None:
            numbered = {"controller": self._controller, "id": self._number}
            self._channel.send(Message(command, numbered, arrays))

    def finish(self, early: bool = False) -> Message:
        """The reply to the latest command. With `early`, word that it is under way will do."""
        if self._channel is None:
            raise DeviceFault(f"{self.label}: the device is not open.")
        alive_s = resent_s = time.perf_counter()
        resend_after_s = _FIRST_RESEND_S
        while self._request is not None:
            reply = self._channel.receive(_POLL_S)
            if reply is not None and reply.body.get("id") == self._number:
                if reply.topic != "acquired":
                    self._request, self._reply = None, reply
                elif early:
                    return reply
                continue
            now_s, heartbeat = time.perf_counter(), self.heartbeat
            if heartbeat.state["busy"]:  # a long sweep: the node's own driver times that out
                alive_s = max(alive_s, heartbeat.heard_s)
            if now_s - alive_s > self._settings.timeout:
                raise self._silence() if now_s - heartbeat.heard_s > LEASE_S else self._blocked()
            if now_s - max(alive_s, resent_s) > resend_after_s:
                self._channel.send(self._request)  # lost with a broken connection, perhaps
                resent_s, resend_after_s = now_s, 2 * resend_after_s
        if self._reply.topic != "ok":
            kind = DeviceFault if self._reply.topic == "fault" else DeviceError
            raise kind(f"{self.label}: {self._reply.body.get('text')}")
        return self._reply

    def discard(self) -> None:
        """Wait for a reply that nobody came to fetch."""
        if self._request is not None:
            self.finish()

    def _blocked(self) -> DeviceFault:
        assert self._channel is not None
        return DeviceFault(
            f"{self.label}: the node answers, but not on {self._channel.address}. "
            "Open that port in the firewall, or on a slow link raise the timeout."
        )
