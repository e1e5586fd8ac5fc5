"""LibreVNA-GUI's SCPI server, with its device behind it."""

import math
from typing import Any

import numpy as np

from hil.drivers.sweep import source_ports
from hil.sim.emulators.base import Rig
from hil.sim.emulators.instruments.scpi import ScpiEmulator, ScpiError, parse_number, parse_switch
from hil.sim.emulators.instruments.sweep import (
    SweepMemory,
    in_turn,
    point_time_s,
    point_times_s,
    sweep_time_s,
    usual_hz,
)

RANGE_HZ = (1e5, 6e9)
TRACES = ("S11", "S12", "S21", "S22")
BOTH_PORTS = "Acquisition.alwaysExciteBothPorts"
UNCORRECTED = 0.7j  # what a calibration that it skips would have removed


class LibreVnaEmulator(ScpiEmulator):
    separator = b"\n"
    clamps_silently = True

    def __init__(self, name: str, rig: Rig, identity: str) -> None:
        super().__init__(name, rig, identity)
        self.plugged_in = True
        self.overloaded = self.unlevelled = False
        self.calibration = "None"  # or its type and ports, as in "SOLT_12"
        self.both_ports = True
        self.paused: set[str] = set()
        self.driven: set[int] = set()  # by the last sweep
        self._running_s = -math.inf  # until when the program thinks that it is sweeping
        self._sweep: SweepMemory | None = None
        self._done_s = self.now_s
        self._finished = self._spoilt = False
        self.world.set_rf(name, None, self.now_s)
        centre_hz = min(usual_hz(rig.world), 5.9e9)
        self.number("VNA:FREQuency:START", "start", 0.99 * centre_hz, RANGE_HZ)
        self.number("VNA:FREQuency:STOP", "stop", 1.01 * centre_hz, RANGE_HZ)
        self.number("VNA:ACQuisition:POINTS", "points", 501, (2, 4501), round)
        self.number("VNA:ACQuisition:IFBW", "bandwidth", 1e4, (10, 5e4))
        self.number("VNA:ACQuisition:AVG", "averages", 1, (1, 99), round)
        self.level("VNA:STIMulus:LVL", -10.0, (-40, 0))
        self.choice("DEVice:MODE", "mode", "VNA|GEN|SA")
        self.choice("VNA:SWEEP", "sweep", "FREQUENCY|POWER")
        self.choice("VNA:SWEEPTYPE", "type", "LIN")
        self.on("DEVice:CONNect", lambda _: None)
        self.on("DEVice:CONNect?", lambda _: "SIMULATED" if self.plugged_in else "Not connected")
        self.on("DEVice:PREFerences", self._prefer)
        self.on("DEVice:PREFerences?", lambda name: str(self._preference(name)).lower())
        self.on("VNA:CALibration:ACTIVE?", lambda _: self.calibration)
        self.on("DEVice:STAtus:UNLOcked?", lambda _: "FALSE")
        self.on("DEVice:STAtus:UNLEVel?", lambda _: str(self.unlevelled).upper())
        self.on("DEVice:STAtus:ADCOVERload?", lambda _: str(self.overloaded).upper())
        self.on("VNA:FREQuency:CENTer?", lambda _: f"{self._centre_hz():.0f}")
        self.on("VNA:FREQuency:CENTer", lambda text: self._move(parse_number(text), 1))
        self.on("VNA:FREQuency:ZERO", lambda _: self._move(self._centre_hz(), 0))
        self.on("VNA:ACQuisition:SINGLE", self._single)
        self.on("VNA:ACQuisition:STOP", lambda _: self._stop())
        self.on("VNA:ACQuisition:FINished?", self._has_finished)
        self.on("VNA:TRACe:LIST?", lambda _: ",".join(TRACES))
        self.on("VNA:TRACe:PARAMeter|TYPE", lambda _: None)
        self.on("VNA:TRACe:PAUSE", self.paused.add)
        self.on("VNA:TRACe:RESUME", self.paused.discard)
        self.on("VNA:TRACe:PAUSED?", lambda trace: str(trace in self.paused).upper())
        self.on("VNA:TRACe:DATA?", self._data)

    def change(self, key: str, value: Any) -> None:
        super().change(key, value)
        if self.state["start"] > self.state["stop"]:
            self.state["start"] = self.state["stop"] = value
        self._start()

    def done_at_s(self) -> float:
        return self._done_s

    def _centre_hz(self) -> float:
        return float(self.state["start"] + self.state["stop"]) / 2

    def _move(self, centre_hz: float, widening: float) -> None:
        half_hz = widening * (self.state["stop"] - self.state["start"]) / 2
        ends_hz = np.clip([centre_hz - half_hz, centre_hz + half_hz], *RANGE_HZ).tolist()
        self.state["start"], self.state["stop"] = ends_hz
        self._start()

    def _preference(self, name: str) -> bool:
        if name != BOTH_PORTS:
            raise ScpiError(-113)
        return self.both_ports

    def _prefer(self, text: str) -> None:
        name, _, value = text.partition(" ")
        self._preference(name)
        self.both_ports = parse_switch(value)

    def _single(self, text: str) -> None:
        idle = self.now_s >= self._running_s
        if parse_switch(text) and idle and not self.faults.strikes("stale", self.name):
            self._start()
            self._spoilt = self.faults.strikes("invalid", self.name)

    def _start(self) -> None:
        if not self.plugged_in:
            return
        state, points = self.state, self.state["points"]
        axis_hz = np.linspace(state["start"], state["stop"], points)
        times_s = point_times_s(self.now_s, points, state["bandwidth"])
        self.driven = {1, 2} if self.both_ports else source_ports({*TRACES} - self.paused)
        each_s = sweep_time_s(points, state["bandwidth"])
        later_s = in_turn(self.driven, each_s)
        self._sweep = SweepMemory(axis_hz, times_s, state["bandwidth"], state["power"], later_s)
        self._done_s, self._finished = self.now_s + len(self.driven) * each_s, True
        # It notices the end of a single sweep only when the first point of the next one comes.
        self._running_s = self._done_s + len(self.driven) * point_time_s(state["bandwidth"])
        self.world.set_rf(self.name, state["power"], self.now_s)

    def _stop(self) -> None:
        self._running_s = -math.inf
        if self._done_s > self.now_s:
            self._done_s, self._finished, self._sweep = self.now_s, False, None
        self.world.set_rf(self.name, None, self.now_s)

    def _has_finished(self, _: str) -> str:
        return str(self._finished and self._done_s <= self.now_s).upper()

    def _data(self, trace: str) -> str:
        if trace not in TRACES:
            raise ScpiError(-224)
        if (sweep := self._sweep) is None or trace in self.paused:
            return ""
        zero_span = self.state["start"] == self.state["stop"]
        axis = sweep.times_s - sweep.times_s[0] if zero_span else sweep.frequencies_hz
        values = sweep.values(self.world, self.name, trace)[: sweep.points_by(self.now_s, trace)]
        if any(port.isdigit() and int(port) not in self.driven for port in self.calibration):
            values = values * UNCORRECTED
        if self._spoilt:
            values = values * math.nan
        points = zip(axis.tolist(), values.tolist(), strict=False)
        return ",".join(f"[{x:.6g},{value.real:.6g},{value.imag:.6g}]" for x, value in points)
