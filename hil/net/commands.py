"""What each command does to an open device on a node."""

import math
import time
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from hil.errors import DeviceError
from hil.net.contract import ABILITIES, abilities, pack_frame, unpack_frame
from hil.net.messages import MalformedMessage, Message

_BY_ROLE = {
    "surface": ("switch", "confirm"),
    "receiver": ("measure",),
    "source": ("confirm_rf",),
    "camera": ("read",),
    "positioner": ("move",),
    "detector": ("detect",),
}
_MAX_DWELL_S = 60.0
_READ_OUTS = 8  # that the running mean of their time follows

Answer = dict[str, Any] | None


def _argument(message: Message, name: str, kind: Any) -> Any:
    try:
        return msgspec.convert(message.body.get(name), kind)
    except msgspec.ValidationError as error:
        raise MalformedMessage(f"{message.topic}: {name}: {error}") from None


class Commands:
    """A method for each command. Nothing from the network reaches a driver unchecked."""

    def __init__(
        self, role: str, device: Any, limit_dbm: float | None, acquired: Callable[[], None]
    ) -> None:
        self._device, self._acquired = device, acquired
        self._read_out_s = 0.0
        self._limit_dbm = math.inf if limit_dbm is None else limit_dbm
        names = [*_BY_ROLE[role], *(n for a in abilities(device) for n in ABILITIES[a][1])]
        self.by_name: dict[str, Callable[[Message], Answer]] = {n: getattr(self, n) for n in names}

    def _patterns(self, message: Message, dimensions: int) -> np.ndarray:
        model, states = self._device.model, message.arrays.get("states", np.zeros(0))
        if (states.dtype, states.shape[dimensions - 2 :]) != (
            model.code_dtype,
            model.pattern_shape,
        ):
            raise MalformedMessage(
                f"{message.topic}: states must be {model.code_dtype}, each {model.pattern_shape}"
            )
        if problem := model.first_problem(states):
            raise MalformedMessage(f"{message.topic}: {problem[1]}")
        return states

    def switch(self, message: Message) -> Answer:
        self._device.send(self._patterns(message, 2))
        return self._device.wait()

    def preload(self, message: Message) -> Answer:
        return self._device.preload(self._patterns(message, 2))

    def confirm(self, message: Message) -> Answer:
        return self._device.confirm()

    def load_table(self, message: Message) -> Answer:
        patterns = self._patterns(message, 3)
        if not 0 < len(patterns) <= self._device.table_size:
            raise MalformedMessage(f"the table holds 1 to {self._device.table_size} patterns")
        return self._device.load_table(patterns)

    def step_table(self, message: Message) -> Answer:
        if not 0 <= (dwell_s := _argument(message, "dwell_s", float)) <= _MAX_DWELL_S:
            raise MalformedMessage(f"dwell_s runs from 0 to {_MAX_DWELL_S:g}")
        return self._device.step_table(dwell_s)

    def pulse(self, message: Message) -> Answer:
        return self._device.pulse()

    def measure(self, message: Message) -> Answer:
        self._device.acquire()
        # So that the board switches during the read-out, as it does locally.
        if self._read_out_s >= (_argument(message, "slow_s", float | None) or 0):
            self._acquired()
        began_s = time.perf_counter()
        values = np.asarray(self._device.fetch())
        self._read_out_s += (time.perf_counter() - began_s - self._read_out_s) / _READ_OUTS
        scalar = values.shape == (1,) and not np.iscomplexobj(values)
        return {"response": values.astype(float if scalar else np.complex64, copy=False)}

    def peek(self, message: Message) -> Answer:
        held = self._device.peek()
        return None if held is None else {"response": np.asarray(held, np.complex64)}

    def arm(self, message: Message) -> Answer:
        if not 0 < (count := _argument(message, "count", int)) <= self._device.max_triggers:
            raise MalformedMessage(f"count runs from 1 to {self._device.max_triggers}")
        return self._device.arm(count)

    def confirm_waiting(self, message: Message) -> Answer:
        return self._device.confirm_waiting()

    def changed_setting(self, message: Message) -> Answer:
        return {"change": self._device.changed_setting()}

    def collect(self, message: Message) -> Answer:
        return {"response": np.asarray(self._device.collect(), np.complex64)}

    def set_power(self, message: Message) -> Answer:
        self.check_power(power_dbm := _argument(message, "power_dbm", float))
        self._device.set_power(power_dbm)
        return {"power_dbm": self._device.power_dbm}

    def check_power(self, power_dbm: float | None) -> None:
        if power_dbm is not None and not power_dbm <= self._limit_dbm:
            raise DeviceError(f"{power_dbm:g} dBm is above the limit of {self._limit_dbm:g} dBm.")

    def set_rf(self, message: Message) -> Answer:
        if on := _argument(message, "on", bool):
            self.check_power(self._device.power_dbm)
        return self._device.set_rf(on)

    def confirm_rf(self, message: Message) -> Answer:
        """Any answer at all shows that the lease is unbroken."""
        return None

    def move(self, message: Message) -> Answer:
        low, high = self._device.limits_deg
        if not low <= (angle_deg := _argument(message, "angle_deg", float)) <= high:
            raise MalformedMessage(f"angle_deg runs from {low:g} to {high:g}")
        return {"angle_deg": self._device.move(angle_deg)}

    def read(self, message: Message) -> Answer:
        jpeg = _argument(message, "jpeg", bool)
        frame = self._device.read()
        return {"ended": True} if frame is None else pack_frame(frame, jpeg)

    def detect(self, message: Message) -> Answer:
        _argument(message, "captured_s", float)
        _argument(message, "sequence", int)
        return {"boxes": self._device.detect(unpack_frame(message))}
