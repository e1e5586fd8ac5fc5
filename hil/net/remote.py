"""Devices on other machines, which jobs cannot tell from those on this one."""

import time
from functools import cached_property
from typing import Any

import numpy as np

from hil.devices import Context, Frame
from hil.errors import DeviceFault, InputError
from hil.files.settings import validate
from hil.net.contract import (
    ABILITIES,
    attribute_names,
    pack,
    pack_frame,
    unpack,
    unpack_frame,
    unpack_model,
)
from hil.net.link import NodeLink, RemoteSettings
from hil.net.messages import MalformedMessage
from hil.rf.surface import SurfaceModel

# Word that a sweep is over costs a message, so it is asked for only before a longer read-out.
SLOW_READ_OUT_S = 3e-4


class RemoteDevice:
    """`open` gives it the attributes and optional methods of the far device, and no others."""

    def __init__(self, role: str, table: dict[str, Any], context: Context) -> None:
        try:
            settings = validate(RemoteSettings, table, context.place)
        except InputError as error:
            hint = "A remote device's own settings belong in its node's bench file."
            raise InputError(f"{error}\n{hint}") from None
        self.name, self._role, self._context = context.name, role, context
        self._address, self._jpeg = settings.remote, settings.jpeg
        self._link = NodeLink(role, settings, context)
        self._description: dict[str, Any] = {"identity": "", "settings": {}}

    def open(self) -> None:
        facts = unpack(self._link.open(self._context.max_power_dbm))
        self._adopt(facts)
        heartbeat = self._link.heartbeat
        self._description = facts["description"] | {
            "node": self._address,
            "round_trip_s": heartbeat.round_trip_s,
            "clock_offset_s": heartbeat.offset_s,
        }

    def _adopt(self, facts: dict[str, Any]) -> None:
        able = [ability for ability in facts["abilities"] if ability in ABILITIES]
        for name in attribute_names(self._role, able) & facts.keys():
            setattr(self, name, tuple(facts[name]) if type(facts[name]) is list else facts[name])
        for ability in able:
            vars(self).update({name: getattr(self, f"_{name}") for name in ABILITIES[ability][1]})

    def close(self) -> None:
        self._link.close()

    def describe(self) -> dict[str, Any]:
        return self._description

    def _set_power(self, power_dbm: float) -> None:
        self.power_dbm = self._link.call("set_power", {"power_dbm": power_dbm}).body["power_dbm"]

    def _set_rf(self, on: bool) -> None:
        self._link.call("set_rf", {"on": on})

    def _changed_setting(self) -> str | None:
        return self._link.call("changed_setting").body["change"]


class RemoteSurface(RemoteDevice):
    @cached_property
    def _drawing(self) -> dict[str, Any]:
        """What is known of the board before it is opened."""
        facts = unpack(self._link.ask_model())
        if not self._description["identity"]:
            self._adopt(facts)
        return facts

    @cached_property
    def model(self) -> SurfaceModel:
        return unpack_model(self._drawing)

    @property
    def placement(self) -> Any:
        return self._drawing["placement"]

    def send(self, pattern: np.ndarray) -> None:
        self._link.start("switch", arrays={"states": pattern.copy()})  # it may be sent again

    def _preload(self, pattern: np.ndarray) -> None:
        self._link.add("preload", {"states": pattern})

    def wait(self) -> None:
        self._link.finish()

    def confirm(self) -> None:
        self._link.call("confirm")

    def _load_table(self, patterns: np.ndarray) -> None:
        self._link.call("load_table", arrays={"states": patterns})

    def _step_table(self, dwell_s: float) -> None:
        self._link.call("step_table", {"dwell_s": dwell_s})

    def _pulse(self) -> None:
        self._link.call("pulse")


class RemoteReceiver(RemoteDevice):
    """The node reads the trace out without being asked, so a point takes one round trip."""

    _begun = False

    def close(self) -> None:
        self._begun = False
        super().close()

    def begin(self) -> None:
        self._link.discard()
        self._link.start("measure", {"slow_s": SLOW_READ_OUT_S})
        self._begun = True

    def acquire(self) -> None:
        if not self._begun:
            self.begin()
        self._begun = False
        self._link.finish(early=True)

    def fetch(self) -> np.ndarray:
        trace = self._link.finish().arrays.get("response")
        if trace is None:
            raise DeviceFault(f"{self._link.label}: no trace was taken.")
        return trace.copy()

    def _peek(self) -> np.ndarray | None:
        self._link.discard()
        return unpack(self._link.call("peek")).get("response")

    def _arm(self, count: int) -> None:
        self._link.discard()
        self._link.call("arm", {"count": count})

    def _confirm_waiting(self) -> None:
        self._link.call("confirm_waiting")

    def _collect(self) -> np.ndarray:
        return self._link.call("collect").arrays["response"].copy()


class RemoteSource(RemoteDevice):
    def confirm_rf(self) -> None:
        self._link.call("confirm_rf")


class RemotePositioner(RemoteDevice):
    def move(self, angle_deg: float) -> float:
        return self._link.call("move", {"angle_deg": angle_deg}).body["angle_deg"]


class RemoteCamera(RemoteDevice):
    def read(self) -> Frame | None:
        reply = self._link.call("read", {"jpeg": self._jpeg})
        if reply.body.get("ended"):
            return None
        later_s = self._context.clock.now() - time.perf_counter() - self._link.heartbeat.offset_s
        try:
            return unpack_frame(reply, later_s)
        except MalformedMessage as error:
            raise DeviceFault(f"{self._link.label}: {error}.") from None


class RemoteStage(RemoteDevice):
    """A detector on another machine."""

    names: dict[str, str]

    def detect(self, frame: Frame) -> np.ndarray:
        request = pack(pack_frame(frame, self._jpeg))
        return self._link.call("detect", request.body, request.arrays).arrays["boxes"].copy()


_CLASSES = {
    "surface": RemoteSurface,
    "receiver": RemoteReceiver,
    "source": RemoteSource,
    "positioner": RemotePositioner,
    "camera": RemoteCamera,
    "detector": RemoteStage,
}


def create_device(role: str, table: dict[str, Any], context: Context) -> Any:
    return _CLASSES[role](role, table, context)
