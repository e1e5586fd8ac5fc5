"""The NanoVNA's text shell, as DiSlord's firmware or the original has it."""

import struct
from typing import Any

import numpy as np

from hil.devices import Context
from hil.sim.emulators.base import Reply, Rig
from hil.sim.emulators.instruments.sweep import NANOVNA_DBM, SweepMemory, serve_on_port

PROMPT = b"ch> "
MAX_LINE, MAX_POINTS = 63, 101
ADC_BLOCKS_HZ = 4000
POINT_S = 0.6e-3
MISCORRECTED = 0.8 + 0.3j  # by an S11 that was not measured, or from the wrong frequency


class NanoVnaEmulator:
    def __init__(self, name: str, rig: Rig, dislord: bool = True) -> None:
        self.name, self.world, self.faults, self.dislord = name, rig.world, rig.faults, dislord
        self._divider = 3
        self.calibrated_hz: tuple[int, int] | None = None  # the span of a correction that is on
        self.enhanced_response = False
        self.delay_ps = self.offset_db = 0.0
        self._line = b""
        self._now_s = self.world.began_s
        self.world.set_rf(name, NANOVNA_DBM, self._now_s)

    def connect(self, now_s: float) -> list[Reply]:
        return [Reply(now_s, b"\r\nNanoVNA Shell\r\n" + PROMPT)]

    def receive(self, data: bytes, now_s: float) -> list[Reply]:
        *lines, rest = (self._line + data.replace(b"\n", b"")).split(b"\r")
        self._line, self._now_s = rest[:MAX_LINE], max(self._now_s, now_s)
        replies = []
        for line in lines:
            replies.append(Reply(self._now_s, line[:MAX_LINE] + b"\r\n"))
            output = self._run(*line[:MAX_LINE].decode("latin-1").split())
            if isinstance(output, str):
                output = f"{output}\r\n".encode("latin-1")
            replies.append(Reply(self._now_s, output + PROMPT))
        return replies

    def _run(self, command: str = "", *arguments: str) -> str | bytes:
        numbers = [int(word) for word in arguments if word.isdecimal()]
        if command in ("", "pause", "resume", "power"):
            return b""
        if command == "version":
            return "1.2.27" if self.dislord else "0.8.0"
        if command == "bandwidth" and self.dislord:
            self._divider = numbers[0] & 511 if numbers else self._divider
            return f"bandwidth {self._divider} ({ADC_BLOCKS_HZ // (self._divider + 1)}Hz)"
        if command == "cal":
            return "load isoln Es Er Et cal'ed " if self.calibrated_hz else ""
        if command == "sweep":
            return "{} {} 101".format(*self.calibrated_hz or (50_000, 900_000_000))
        if command == "edelay":
            return f"{self.delay_ps:.9f}"
        if command == "s21offset" and self.dislord:
            return f"{self.offset_db:.9f}"
        if command == "scan" and len(numbers) == 4:
            return self._scan(*numbers)
        if command == "scan":
            return "usage: scan {start(Hz)} {stop(Hz)} [points] [outmask]"
        return f"{command}?"

    def _scan(self, start_hz: int, stop_hz: int, points: int, mask: int) -> str | bytes:
        if not 0 < start_hz <= stop_hz < 2**32:
            return "frequency range is invalid"
        if not 0 < points <= MAX_POINTS:
            return f"sweep points exceeds range {MAX_POINTS}"
        bandwidth_hz = ADC_BLOCKS_HZ / (self._divider + 1)
        axis_hz = np.linspace(start_hz, stop_hz, points).round()
        channels = (mask & 6).bit_count() if self.dislord else 2
        times_s = self._now_s + (1 + np.arange(points)) * (POINT_S + channels / bandwidth_hz)
        self._now_s = float(times_s[-1])
        sweep = SweepMemory(axis_hz, times_s, bandwidth_hz, NANOVNA_DBM)
        spoilt = np.nan if self.faults.strikes("invalid", self.name) else 1.0
        columns = [axis_hz.astype("<u4")] if mask & 1 else []
        for bit, parameter in ((2, "S11"), (4, "S21")):
            if mask & bit:
                applied = self._applied(axis_hz, parameter, mask) * spoilt
                values = (sweep.values(self.world, self.name, parameter) * applied).astype("<c8")
                columns += [values.real, values.imag]
        rows = list(zip(*columns, strict=True))
        if mask & 128 and self.dislord:
            body = b"".join(number.tobytes() for row in rows for number in row)
            return struct.pack("<HH", mask & 0xFFFF, points) + body
        texts = ([f"{n:.9f}" if n.dtype.kind == "f" else str(n) for n in row] for row in rows)
        return "".join(f"{' '.join(row)} \r\n" for row in texts).encode()

    def _applied(self, axis_hz: np.ndarray, parameter: str, mask: int) -> np.ndarray:
        factor = np.exp(2j * np.pi * axis_hz * self.delay_ps * 1e-12)
        if self.calibrated_hz:
            factor[axis_hz != axis_hz.clip(*self.calibrated_hz)] *= MISCORRECTED
            if self.enhanced_response and not mask & 2:
                factor *= MISCORRECTED
        return factor * 10 ** (self.offset_db / 20) if parameter == "S21" else factor


def attach(table: dict[str, Any], context: Context, rig: Rig) -> dict[str, Any]:
    return serve_on_port(table, context, rig, NanoVnaEmulator(context.name, rig))
