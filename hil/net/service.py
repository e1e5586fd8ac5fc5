"""One device on a node: who holds it, each command done once, and RF off when the holder goes."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from hil.devices import Source
from hil.errors import DeviceError, DeviceFault, HilError
from hil.files.secrets import redact
from hil.net.commands import Commands
from hil.net.contract import LEASE_S, facts_of, pack
from hil.net.messages import MalformedMessage, Message, encode
from hil.net.sockets import MessageSocket

POLL_S = 0.05
_RETRY_OFF_S = 1.0
_AFRESH = ("open", "close")
_NOT_HELD = "the node restarted, or did not hear from this controller for a while."
log = logging.getLogger("hil.node")


@dataclass(frozen=True)
class Offer:
    name: str
    role: str
    create: Callable[[float | None], Any]  # an unopened device, given the power limit in force
    max_power_dbm: float | None = None


class Service:
    """`run` has a thread to itself. The node's desk calls `beat` and `watch` from another."""

    def __init__(self, offer: Offer, channel: MessageSocket) -> None:
        self.offer, self.channel = offer, channel
        self.device = offer.create(offer.max_power_dbm)
        self._commands: Commands | None = None  # while the device is open
        self._lease = threading.Lock()  # guards the next three
        self._holder: str | None = None
        self._heard_s = 0.0
        self._may_transmit = False
        self._cut = False  # RF is off through a second connection
        self._busy = False
        self._last = ("", -1)  # controller and number of the latest command
        self._reply: list[Any] = []  # to that command
        self._owed: tuple[str, dict[str, Any]] | None = None  # the failure of a `preload`
        self._rescue: threading.Thread | None = None
        self.suspended = False  # by Ctrl-Z: nobody gets the device meanwhile

    def beat(self, controller: str) -> dict[str, Any]:
        self.watch()  # a lease that ran out while this process was stopped is not renewed
        with self._lease:
            if controller == self._holder:
                self._heard_s = time.monotonic()
                return {"holder": "you", "busy": self._busy}
            return {"holder": "other" if self._held() else "nobody", "busy": self._busy}

    def _held(self) -> bool:
        return self._holder is not None and time.monotonic() - self._heard_s < LEASE_S

    def watch(self, closing_down: bool = False) -> None:
        """End the lease of a silent controller that left RF on.

        The lease ends before RF goes off, so no command that was answered "ok" ran without RF.
        """
        with self._lease:
            if self._holder is None or not self._may_transmit:
                return
            if self._held() and not closing_down:
                return
            self._holder = None
            if self._busy:
                self._rescue = threading.Thread(target=self._switch_off_meanwhile, daemon=True)
                self._rescue.start()
        if not closing_down:
            log.warning("%s: lost its controller; switching RF off.", self.offer.name)

    def is_off(self) -> bool:
        return not self._may_transmit or self._cut

    def _switch_off_meanwhile(self) -> None:
        """A sweep can take minutes. Opening a second connection switches RF off at once."""
        time.sleep(2 * POLL_S)
        if self._busy:
            try:
                with closing(self.offer.create(self.offer.max_power_dbm)) as second:
                    second.open()
                self._cut = True
            except HilError as error:
                log.warning("RF stays on until the sweep ends: %s", redact(str(error)))

    def run(self, ended: threading.Event) -> None:
        retry_s = 0.0
        try:
            while not ended.is_set():
                message = self.channel.receive(POLL_S)
                if self._may_transmit and self._holder is None and time.monotonic() > retry_s:
                    self._shut()
                    retry_s = time.monotonic() + _RETRY_OFF_S * self._may_transmit
                if message is not None:
                    self._answer(message)
        finally:
            self._shut()

    def _answer(self, message: Message) -> None:
        controller, number = message.body.get("controller"), message.body.get("id")
        if type(controller) is not str or type(number) is not int:
            self.channel.dropped += 1
        elif message.topic == "preload":
            if (controller, number) == self._last and controller == self._holder:
                self._preload(message)
        elif controller == self._last[0] and number <= self._last[1]:
            if number == self._last[1]:
                self.channel.send_frames(self._reply)
        elif not self._admit(controller, message.topic == "open"):
            text = "another controller holds it." if self._held() else _NOT_HELD
            self.channel.send(Message("fault", {"id": number, "text": text}))
        else:
            self._last = controller, number
            owed, self._owed = self._owed, None
            topic, answer = (message.topic not in _AFRESH and owed) or self._outcome(message)
            self._busy = False
            self.watch()
            if topic == "ok" and controller != self._holder and message.topic != "close":
                topic, answer = "fault", {"text": _NOT_HELD}
            self._reply = encode(pack(answer | {"id": number}, topic))
            self.channel.send_frames(self._reply)

    def _preload(self, message: Message) -> None:
        """It has no reply, since a lost one only costs time. The next command gets its failure."""
        topic, answer = self._outcome(message)
        if topic != "ok":
            self._owed = topic, answer

    def _admit(self, controller: str, claiming: bool) -> bool:
        self.watch()
        with self._lease:
            if self.suspended:
                return False
            if claiming and not self._held():
                self._holder = controller
            if controller == self._holder:
                self._heard_s, self._busy = time.monotonic(), True
            return self._busy

    def _outcome(self, message: Message) -> tuple[str, dict[str, Any]]:
        try:
            return "ok", self._perform(message) or {}
        except HilError as error:
            self.channel.dropped += isinstance(error, MalformedMessage)
            topic = "fault" if isinstance(error, DeviceFault) else "error"
            return topic, {"text": redact(str(error))}
        except Exception as error:  # a driver's bug must not end the thread that guards its RF
            text = redact(f"{message.topic} failed on the node: {error!r}")
            log.error("%s: %s", self.offer.name, text)
            return "error", {"text": text}

    def _perform(self, message: Message) -> dict[str, Any] | None:
        if message.topic == "open":
            return self._open(message.body.get("max_power_dbm"))
        if message.topic == "close":
            self._shut()
            self._holder = None
            return None
        if self._commands is None:
            raise DeviceFault("the device is not open.")
        if (command := self._commands.by_name.get(message.topic)) is None:
            raise MalformedMessage(f"this {self.offer.role} has no command {message.topic[:40]!r}")
        if message.topic != "set_rf":
            return command(message)
        self._may_transmit, self._cut = True, False
        command(message)
        self._may_transmit = message.body["on"]
        return None

    def _open(self, asked_dbm: Any) -> dict[str, Any]:
        if not isinstance(asked_dbm, int | float | None):
            raise MalformedMessage("max_power_dbm must be a number or null")
        limits = [dbm for dbm in (asked_dbm, self.offer.max_power_dbm) if dbm is not None]
        limit_dbm = min(limits, default=None)
        self._shut()
        self.device = self.offer.create(limit_dbm)
        self.device.open()
        self._may_transmit = False
        self._commands = Commands(self.offer.role, self.device, limit_dbm, self._acquired)
        return facts_of(self.offer.role, self.device) | {"description": self.device.describe()}

    def _acquired(self) -> None:
        self.channel.send(Message("acquired", {"id": self._last[1]}))

    def _shut(self) -> None:
        """RF off, over a new connection if need be, and the device closed."""
        self._commands = None
        if self._rescue is not None:
            self._rescue.join()  # or it might switch off under the next controller
        if self._may_transmit and isinstance(self.device, Source):
            try:
                self._switch_off(self.device)
                self._may_transmit = False
            except HilError as error:
                log.error("RF MAY STILL BE ON; trying again. %s", redact(str(error)))
        self.device.close()

    def _switch_off(self, source: Any) -> None:
        try:
            source.set_rf(False)
        except DeviceError:
            source.close()
            source.open()
