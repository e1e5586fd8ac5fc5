"""A network analyser's sweep through the world. Its values are worked out only when read."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hil.devices import Context
from hil.sim.emulators.base import Emulator, Rig
from hil.sim.world import World

STEP_S = 5e-6  # to retune between points
START_S = 200e-6  # from the trigger to the first point
NANOVNA_DBM = -10.0
RANGE_HZ = (9e3, 110e9)  # wider than any one model's, so that any surface can be simulated


def usual_hz(world: World) -> float:
    """Where an operator would have left an instrument tuned."""
    return float(world.model.frequency_hz or 5.5e9)


def serve_on_port(
    table: dict[str, Any], context: Context, rig: Rig, emulator: Emulator
) -> dict[str, Any]:
    rest = {key: value for key, value in table.items() if key != "usb_serial"}
    return rest | {"port": rig.route.offer(context.name, emulator, "serial")}


def point_time_s(bandwidth_hz: float) -> float:
    return 1 / bandwidth_hz + STEP_S


def sweep_time_s(points: int, bandwidth_hz: float) -> float:
    return START_S + points * point_time_s(bandwidth_hz)


def point_times_s(start_s: float, points: int, bandwidth_hz: float) -> np.ndarray:
    return start_s + START_S + (np.arange(points) + 0.5) * point_time_s(bandwidth_hz)


@dataclass
class SweepMemory:
    frequencies_hz: np.ndarray
    times_s: np.ndarray  # of each point that has had its trigger
    bandwidth_hz: float
    power_dbm: float
    later_s: dict[int, float] = field(default_factory=dict)  # than `times_s`, for each source port
    _values: dict[str, np.ndarray] = field(default_factory=dict)

    def values(self, world: World, analyser: str, parameter: str) -> np.ndarray:
        """One for each of `times_s`. Reading again gives the same noise."""
        if parameter not in self._values:
            frequencies_hz = self.frequencies_hz[: len(self.times_s)]
            ports = int(parameter[1]), int(parameter[2])
            times_s = self.times_s + self.later_s.get(ports[1], 0.0)
            wave = world.received(frequencies_hz, times_s, self.bandwidth_hz, analyser, ports)
            self._values[parameter] = wave * 10 ** (-self.power_dbm / 20)
        return self._values[parameter]

    def points_by(self, time_s: float, parameter: str) -> int:
        return int(np.searchsorted(self.times_s, time_s - self.later_s.get(int(parameter[2]), 0.0)))


def in_turn(ports: set[int], each_s: float) -> dict[int, float]:
    """How long each source port waits for those before it."""
    return {port: turn * each_s for turn, port in enumerate(sorted(ports))}
