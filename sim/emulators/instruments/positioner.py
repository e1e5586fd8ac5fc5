"""A turntable under the surface. It speaks whichever commands its table gives."""

import re
from typing import Any

import numpy as np

from hil.devices import Context
from hil.drivers.visa.positioner import ANGLE_FIELD, PositionerSettings
from hil.files.settings import validate
from hil.sim.emulators.base import Reply, Rig
from hil.sim.timeline import Timeline

USUAL = {"profile": "scpi", "move": "POS {angle}", "position": "POS?", "stop": "STOP"}
START_S = 0.08  # from the command until it moves
RESOLUTION_DEG = 0.01


class Turntable:
    def __init__(self, settings: PositionerSettings) -> None:
        self.settings = settings
        before, *_, after = ANGLE_FIELD.split(settings.move)
        self._move = re.compile(rf"{re.escape(before)}([-+]?\d+\.?\d*).*?{re.escape(after)}")
        self._moves = Timeline((0.0, 0.0, 0.0))  # when each begins, from where and to where
        self._unfinished = b""

    def angle_deg(self, time_s: float) -> float:
        began_s, start_deg, end_deg = self._moves.at(time_s)
        reach_deg = max(time_s - began_s, 0.0) * self.settings.speed
        return float(np.clip(end_deg, start_deg - reach_deg, start_deg + reach_deg))

    def connect(self, now_s: float) -> list[Reply]:
        self._unfinished = b""
        return []

    def receive(self, data: bytes, now_s: float) -> list[Reply]:
        *lines, self._unfinished = (self._unfinished[-1000:] + data).split(b"\n")
        answers = [self._answer(line.decode("latin-1").strip(), now_s) for line in lines]
        return [Reply(now_s, f"{answer}\n".encode()) for answer in answers if answer]

    def _answer(self, line: str, now_s: float) -> str | None:
        settings, angle_deg = self.settings, self.angle_deg(now_s)
        if not line:
            return None
        if line == settings.identify:
            return "ris-hil,Turntable,SIMULATED,1.0"
        if line == settings.position:
            return f"{angle_deg:.2f}"
        if line == settings.done:
            return settings.done_reply if angle_deg == self._moves.at(now_s)[2] else "BUSY"
        if line == settings.stop:
            self._moves.set(now_s, (now_s, angle_deg, angle_deg))
        elif match := self._move.fullmatch(line):
            target_deg = round(float(match[1]) / RESOLUTION_DEG) * RESOLUTION_DEG
            target_deg = float(np.clip(target_deg, *settings.limits))
            self._moves.set(now_s, (now_s + START_S, angle_deg, target_deg))
        return None


def attach(table: dict[str, Any], context: Context, rig: Rig) -> dict[str, Any]:
    table = USUAL | table | {"resource": "memory://unwired"}
    turntable = Turntable(validate(PositionerSettings, table, context.place))
    rig.world.add_axis(context.name, turntable.angle_deg)
    return table | {"resource": rig.route.offer(context.name, turntable, "visa")}
