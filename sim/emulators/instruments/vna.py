"""What SCPI network analysers share: one channel, its sweep, its trigger system and its memory."""

import math
import re
from typing import Any

import numpy as np

from hil.drivers.sweep import source_ports
from hil.sim.emulators.base import Rig
from hil.sim.emulators.instruments.scpi import NOT_MEASURED, ScpiEmulator, ScpiError, parse_number
from hil.sim.emulators.instruments.sweep import (
    RANGE_HZ,
    SweepMemory,
    in_turn,
    point_time_s,
    point_times_s,
    sweep_time_s,
    usual_hz,
)

BANDWIDTHS_HZ = [step * 10.0**power for power in range(7) for step in (1, 1.5, 2, 3, 5, 7)]
_SWEEP_KEYS = {"start", "stop", "points", "cw", "type", "bandwidth"}


def round_bandwidth(bandwidth_hz: float) -> float:
    return next(step for step in BANDWIDTHS_HZ if step >= bandwidth_hz * (1 - 1e-9))


class VnaEmulator(ScpiEmulator):
    """A dialect adds "type", "source", "format" and "order" to the state, and its own triggers."""

    least_points = 1
    ports = 2
    rearm_s = 20e-6  # after a point, before the next pulse counts
    cw_types: tuple[str, ...] = ()

    def __init__(self, name: str, rig: Rig, identity: str) -> None:
        super().__init__(name, rig, identity)
        self.memory: SweepMemory | None = None
        self._earlier: SweepMemory | None = None  # what the sweep in hand is overwriting
        self._done_s = self.now_s
        self._armed_s: float | None = None
        self._pulses_s: list[float] = []
        self._pulses_seen = 0
        self._spoilt = False
        self._axis_hz: np.ndarray | None = None
        self.error_queue()
        centre_hz = usual_hz(rig.world)
        self.number("[SENSe#:]FREQuency:STARt", "start", 0.99 * centre_hz, RANGE_HZ, _whole)
        self.number("[SENSe#:]FREQuency:STOP", "stop", 1.01 * centre_hz, RANGE_HZ, _whole)
        self.number("[SENSe#:]FREQuency:CW|FIXed", "cw", centre_hz, RANGE_HZ, _whole)
        self.on("[SENSe#:]FREQuency:CENTer?", lambda _: str(sum(self._span()) / 2))
        self.on("[SENSe#:]FREQuency:SPAN?", lambda _: str(self._span()[1] - self._span()[0]))
        self.on("[SENSe#:]FREQuency:CENTer", lambda t: self._move(centre_hz=parse_number(t)))
        self.on("[SENSe#:]FREQuency:SPAN", lambda t: self._move(width_hz=parse_number(t)))
        self.number("[SENSe#:]SWEep:POINts", "points", 201, (self.least_points, 100_001), round)
        self.number(
            "[SENSe#:]BANDwidth|BWIDth[:RESolution]", "bandwidth", 1e5, (1, 5e6), round_bandwidth
        )
        self.level("SOURce#:POWer#[:LEVel][:IMMediate][:AMPLitude]", -10.0, (-90, 20))
        self.switch("OUTPut#[:STATe]", "output", True)
        self.switch("[SENSe#:]AVERage[:STATe]", "averaging", False)
        self.number("[SENSe#:]AVERage:COUNt", "averages", 1, (1, 65536), round)
        self.on("[SENSe#:]AVERage:CLEar", lambda _: None)
        self.switch("[SENSe#:]CORRection[:STATe]", "correction", False)
        self.remember("one way", False)  # a response calibration, and not a full two-port one
        self.on("[SENSe#:]SWEep:TIME?", lambda _: f"{self.reported_s():+.11E}")
        self.on("[SENSe#:]SWEep:TIME", lambda _: None)  # it always sweeps as fast as it can
        self.switch("DISPlay:ENABle", "display", True)
        self.on("ABORt", lambda _: self.abort())
        self.on("SYSTem:PRESet", lambda _: self.reset())
        self.state["output"] = False  # as the last user should have left it
        self.world.set_rf(name, None, self.now_s)

    def free_running(self) -> bool:
        raise NotImplementedError

    def per_point(self) -> bool:
        raise NotImplementedError

    def shown(self) -> list[str]:
        """The parameter of each trace."""
        raise NotImplementedError

    def ports_in_turn(self) -> bool:
        """Whether it finishes a sweep from one source port before it starts from the next."""
        return True

    def parse_parameter(self, text: str) -> str:
        parameter = text.strip("'\" ").upper().replace("_", "")
        if not re.fullmatch(f"S[1-{self.ports}]{{2}}", parameter):
            raise ScpiError(-224)
        return parameter

    def driven_ports(self) -> set[int]:
        full = self.state["correction"] and not self.state["one way"]
        return source_ports(self.shown()) | ({1, 2} if full else set()) or {1}

    def dtype(self) -> str | None:
        bits = {"REAL,32": 4, "REAL32": 4, "REAL,64": 8, "REAL": 8}.get(self.state["format"])
        return None if bits is None else f"{'<' if self.state['order'] == 'SWAP' else '>'}f{bits}"

    def change(self, key: str, value: Any) -> None:
        state = self.state
        state[key] = value
        if key in ("start", "stop") and state["start"] > state["stop"]:
            state["start"] = state["stop"] = value
        if key in _SWEEP_KEYS:
            self.abort()
            self.memory = self._earlier = self._axis_hz = None
        elif key in ("power", "output"):
            self.world.set_rf(self.name, state["power"] if state["output"] else None, self.now_s)

    def axis_hz(self) -> np.ndarray:
        if self._axis_hz is None:
            kind, points = self.state["type"], self.state["points"]
            low_hz, high_hz = [self.state["cw"]] * 2 if kind in self.cw_types else self._span()
            self._axis_hz = (np.geomspace if kind == "LOG" else np.linspace)(
                low_hz, high_hz, points
            )
        return self._axis_hz

    def read_axis(self, _: str) -> bytes:
        return self.array(self.axis_hz(), self.dtype())

    def reported_s(self) -> float:
        """From one source port."""
        return sweep_time_s(self.state["points"], self.state["bandwidth"])

    def sweep_s(self) -> float:
        return len(self.driven_ports()) * sweep_time_s(
            self.state["points"], self.state["bandwidth"]
        )

    def start(self, sweeps: int = 1) -> None:
        """Sweep now, or where the trigger is external, wait for pulses."""
        if self.state["source"] == "EXT":
            self._armed_s, self._pulses_s, self._pulses_seen = self.now_s, [], 0
            self.memory = self._earlier = None
        elif self.faults.strikes("stale", self.name):
            # Most instruments say that they ignored a trigger, but not all.
            if self.faults.random.random() < 0.5:
                self.queue_error(-211)
            return
        else:
            self._earlier, self.memory = self.memory, self._sweep_from(self.now_s, sweeps)
            self._done_s = self.now_s + sweeps * self.sweep_s()
        self._spoilt = self.faults.strikes("invalid", self.name)

    def abort(self) -> None:
        self._armed_s, self._done_s = None, min(self._done_s, self.now_s)

    def done_at_s(self) -> float:
        if self._armed_s is not None:
            self._take_pulses(self._armed_s)
        return self._done_s if self._armed_s is None else math.inf

    def awaits_pulse(self) -> bool:
        return self.done_at_s() == math.inf

    def busy(self) -> bool:
        return self.done_at_s() > self.now_s

    def trace(self, parameter: str) -> np.ndarray:
        """Whatever is in memory, finished or not."""
        if self.free_running():
            self._earlier, self.memory = None, self._sweep_from(self.now_s - self.sweep_s(), 1)
            self._done_s = self.now_s
        if not self.busy() and self.memory and not self._spoilt:
            return self.memory.values(self.world, self.name, parameter)
        trace = np.full(self.state["points"], complex(NOT_MEASURED, NOT_MEASURED))
        if self._earlier and not self._spoilt:
            trace[:] = self._earlier.values(self.world, self.name, parameter)
        if self.memory:
            done = min(self.memory.points_by(self.now_s, parameter), len(trace) - self._spoilt)
            trace[:done] = self.memory.values(self.world, self.name, parameter)[:done]
        return trace

    def read_trace(self, parameter: str, form: str = "SDAT") -> bytes:
        trace = self.trace(parameter).astype(np.complex64)  # data are 32-bit inside
        values = trace.view(np.float32) if form == "SDAT" else 20 * np.log10(np.abs(trace))
        return self.array(values, self.dtype())

    def _sweep_from(self, start_s: float, sweeps: int) -> SweepMemory:
        state = self.state
        times_s = point_times_s(start_s, state["points"], state["bandwidth"] / sweeps)
        averaged = min(sweeps, state["averages"]) if state["averaging"] else 1
        later_s = in_turn(self.driven_ports(), sweep_time_s(len(times_s), state["bandwidth"]))
        return SweepMemory(
            self.axis_hz(), times_s, state["bandwidth"] / averaged, state["power"], later_s
        )

    def _take_pulses(self, armed_s: float) -> None:
        state, taken = self.state, self._pulses_s
        ports, each_s = self.driven_ports(), point_time_s(state["bandwidth"])
        turns = len(ports) if self.ports_in_turn() else 1
        point_s = each_s * len(ports) / turns
        needed = state["points"] * turns if self.per_point() else 1
        pulses_s = self.world.triggers.changes(armed_s, math.inf)[self._pulses_seen :]
        self._pulses_seen += len(pulses_s)
        for pulse_s in pulses_s:
            # A pulse during a measurement is skipped, which shifts every later point.
            ready = not taken or pulse_s >= taken[-1] + point_s + self.rearm_s
            if (
                ready
                and len(taken) < needed
                and not self.faults.strikes("missed_trigger", self.name)
            ):
                taken.append(pulse_s)
        if not taken:
            return
        if self.per_point():
            times_s = np.array(taken[: state["points"]]) + each_s / 2
            later_s = in_turn(ports, each_s if turns == 1 else float(np.ptp(times_s)) + each_s)
            self.memory = SweepMemory(
                self.axis_hz(), times_s, state["bandwidth"], state["power"], later_s
            )
        else:
            self.memory = self._sweep_from(taken[0], 1)
        if len(taken) == needed:
            self._armed_s = None
            self._done_s = taken[-1] + (point_s if self.per_point() else self.sweep_s())

    def _span(self) -> list[float]:
        return [self.state["start"], self.state["stop"]]

    def _move(self, centre_hz: float | None = None, width_hz: float | None = None) -> None:
        start_hz, stop_hz = self._span()
        centre_hz = (start_hz + stop_hz) / 2 if centre_hz is None else centre_hz
        half_hz = (stop_hz - start_hz if width_hz is None else width_hz) / 2
        if not RANGE_HZ[0] <= centre_hz - half_hz <= centre_hz + half_hz <= RANGE_HZ[1]:
            raise ScpiError(-222)
        self.change("start", centre_hz - half_hz)
        self.change("stop", centre_hz + half_hz)


def _whole(frequency_hz: float) -> float:
    return float(round(frequency_hz))
