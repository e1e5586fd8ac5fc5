"""A motion controller and its axes. Each speaks whichever commands its table gives."""

import re
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from hil.devices import Context
from hil.drivers.visa.positioner import PLACEHOLDER, SCALES, AxisSettings, axis_settings
from hil.sim.emulators.base import Reply, Rig
from hil.sim.timeline import Timeline
from hil.sim.world import World

USUAL = {"profile": "scpi", "move": "POS {angle}", "position": "POS?", "stop": "STOP"}
START_S = 0.08  # from the command until it moves
DECIMALS = {"degree": 2, "m": 5, "cm": 3, "mm": 2}  # its resolution


class Motor:
    def __init__(self, settings: AxisSettings) -> None:
        self.settings = settings
        before, *_, after = PLACEHOLDER.split(settings.move)
        self._move = re.compile(rf"{re.escape(before)}([-+]?\d+\.?\d*).*?{re.escape(after)}")
        home = float(np.clip(0.0, *settings.limits))
        self._moves = Timeline((0.0, home, home))  # when each begins, from where and to where

    def position(self, time_s: float) -> float:
        began_s, start, end = self._moves.at(time_s)
        reach = max(time_s - began_s, 0.0) * self.settings.speed
        return min(max(end, start - reach), start + reach)

    def reading(self, now_s: float) -> str:
        unit = self.settings.unit
        return f"{self.position(now_s) * SCALES[unit]:.{DECIMALS[unit]}f}"

    def at_rest(self, now_s: float) -> bool:
        return self.position(now_s) == self._moves.at(now_s)[2]

    def obey(self, line: str, now_s: float) -> None:
        settings, position = self.settings, self.position(now_s)
        if line == settings.stop:
            self._moves.set(now_s, (now_s, position, position))
        elif match := self._move.fullmatch(line):
            target = round(float(match[1]), DECIMALS[settings.unit]) / SCALES[settings.unit]
            target = float(np.clip(target, *settings.limits))
            self._moves.set(now_s, (now_s + START_S, position, target))


class MotionController:
    def __init__(self) -> None:
        self.motors: list[Motor] = []
        self.resource = ""
        self._unfinished = b""

    def connect(self, now_s: float) -> list[Reply]:
        self._unfinished = b""
        return []

    def receive(self, data: bytes, now_s: float) -> list[Reply]:
        *lines, self._unfinished = (self._unfinished[-1000:] + data).split(b"\n")
        answers = [self._answer(line.decode("latin-1").strip(), now_s) for line in lines]
        return [Reply(now_s, f"{answer}\n".encode()) for answer in answers if answer]

    def _answer(self, line: str, now_s: float) -> str | None:
        if not line:
            return None
        if any(line == motor.settings.identify for motor in self.motors):
            return "ris-hil,Turntable,SIMULATED,1.0"
        if asked := [motor for motor in self.motors if line == motor.settings.position]:
            fields = {motor.settings.field or 1: motor.reading(now_s) for motor in asked}
            return ",".join(fields.get(number + 1, "0") for number in range(max(fields)))
        if asked := [motor for motor in self.motors if line == motor.settings.done]:
            done = all(motor.at_rest(now_s) for motor in asked)
            return asked[0].settings.done_reply if done else "BUSY"
        for motor in self.motors:
            motor.obey(line, now_s)
        return None


# Tables that name the same resource are axes of one controller.
_controllers: WeakKeyDictionary[World, dict[str, MotionController]] = WeakKeyDictionary()


def attach(table: dict[str, Any], context: Context, rig: Rig) -> dict[str, Any]:
    written = str(table.get("resource", context.name)).upper()
    table = USUAL | table | {"resource": "memory://unwired"}
    motor = Motor(axis_settings(table, context))
    rig.world.add_axis(context.name, motor.position)
    controller = _controllers.setdefault(rig.world, {}).setdefault(written, MotionController())
    controller.motors.append(motor)
    controller.resource = controller.resource or rig.route.offer(context.name, controller, "visa")
    return table | {"resource": controller.resource}
