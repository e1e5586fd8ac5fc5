"""A modem that reports one number, in place of any scalar receiver's command, function or server.

A simulated bench never runs the user's program, which could know nothing of the simulated world.
"""

import math
import re
from typing import Any

import numpy as np

from hil.devices import Context
from hil.drivers.scalar.base import ScalarSettings
from hil.drivers.scalar.command import CommandSettings
from hil.drivers.scalar.function import FunctionSettings
from hil.drivers.scalar.tcp import SocketSettings
from hil.files.settings import validate
from hil.sim.emulators.base import Reply, Rig
from hil.sim.emulators.instruments.sweep import usual_hz
from hil.sim.world import THERMAL_DBM_HZ

# Each profile's keys, and the one that a simulated bench may leave out.
PROFILES: dict[str, tuple[type[ScalarSettings], dict[str, Any]]] = {
    "command": (CommandSettings, {"command": ["simulated"]}),
    "python": (FunctionSettings, {"function": "simulated"}),
    "socket": (SocketSettings, {"address": "memory://unwired"}),
}
QUERY = "READ?"
CHANNEL_HZ = 20e6
ESTIMATE_HZ = 15e3  # the noise bandwidth of its level estimate: one subcarrier
LEAST_SNR = 0.25  # below which the link carries nothing
ANSWER_S = 0.001
_PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "m": 1e-3, "": 1.0}
_PREFIXES |= {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}


class Modem:
    def __init__(self, name: str, rig: Rig, settings: ScalarSettings) -> None:
        self.name, self.world, self.faults, self.settings = name, rig.world, rig.faults, settings
        self._unfinished = b""

    def in_unit(self, power_mw: float) -> float:
        """A level, a signal-to-noise ratio for "dB", or else Shannon's rate."""
        unit = self.settings.unit
        noise_mw = 10 ** ((THERMAL_DBM_HZ + self.world.noise_figure_db) / 10) * CHANNEL_HZ
        if unit.lower().startswith("db"):
            reference_mw = {"db": noise_mw, "dbw": 1e3}.get(unit.lower(), 1.0)
            return 10 * math.log10(max(power_mw / reference_mw, 1e-25))
        if watts := re.fullmatch("([pnuµm]?)W", unit):
            return power_mw / 1e3 / _PREFIXES[watts[1]]
        snr = power_mw / noise_mw
        efficiency = math.log2(1 + snr) if snr >= LEAST_SNR else 0.0
        rate = re.fullmatch("([kKMG]?)(?:bit/s|b/s|bps)", unit)
        return efficiency * CHANNEL_HZ / _PREFIXES[rate[1]] if rate else efficiency

    def connect(self, now_s: float) -> list[Reply]:
        self._unfinished = b""
        return []

    def receive(self, data: bytes, now_s: float) -> list[Reply]:
        *lines, self._unfinished = (self._unfinished[-1000:] + data).split(b"\n")
        return [Reply(now_s + ANSWER_S, f"{self._report(now_s):.8g}\n".encode()) for _ in lines]

    def _report(self, now_s: float) -> float:
        if self.faults.strikes("invalid", self.name):
            return math.nan
        settings, world = self.settings, self.world
        carrier_hz = np.array([world.carrier_near(settings.frequency or usual_hz(world))])
        heard_s = np.array([now_s - settings.lag + 1e-9])  # past the clock's rounding
        value = self.in_unit(
            abs(world.received(carrier_hz, heard_s, ESTIMATE_HZ, self.name)[0]) ** 2
        )
        return round(value / settings.step) * settings.step if settings.step else value


def attach(table: dict[str, Any], context: Context, rig: Rig) -> dict[str, Any]:
    model, optional = PROFILES[str(table["profile"]).lower()]
    settings = validate(model, optional | table, context.place)
    address = rig.route.offer(context.name, Modem(context.name, rig, settings), "tcp")
    kept = {key: table[key] for key in ScalarSettings.model_fields if key in table}
    return kept | {"profile": "socket", "address": address, "query": QUERY}
