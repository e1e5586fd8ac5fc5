"""The NanoVNA, -H and -H4, whose firmware has a text shell."""

import re
import struct
from typing import Any

import numpy as np
from pydantic import Field

from hil.devices import Context
from hil.drivers.nanovna.base import NanoBase, NanoSettings
from hil.drivers.sweep import as_fetched
from hil.errors import DeviceError
from hil.files.settings import validate
from hil.files.units import Hertz

PROMPT = b"ch> "
SCAN_POINTS = 101  # that every model takes; a longer sweep is several scans
# Frequency, S11, S21, and binary where the firmware has it. Both are always measured, since
# "enhanced response" corrects S21 with S11 whether or not that was measured.
MASK = 1 | 2 | 4 | 128
CHANNELS = ("S11", "S21")
RECORD = np.dtype([("hz", "<u4"), ("values", "<c8", 2)])
# What it applies to every scan, and the command that shows each.
APPLIED = {"correction": "cal", "delay_ps": "edelay", "s21_offset_db": "s21offset"}
POINT_S = 0.6e-3  # to retune
_BANDWIDTH = re.compile(r"bandwidth \d+ \((\d+)Hz\)")


class NanoVnaSettings(NanoSettings):
    if_bandwidth: Hertz | None = None
    drive: int | None = Field(None, ge=0, le=3)
    max_frequency: Hertz = Field(2.7e9, lt=2**32)


class NanoVna(NanoBase):
    def __init__(self, settings: NanoVnaSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.settings = settings
        self.frequencies_hz = settings.axis_hz().round()
        starts = range(SCAN_POINTS, len(self.frequencies_hz), SCAN_POINTS)
        self._scans = np.split(self.frequencies_hz, starts)
        self._begun = self._unchecked = False
        self._watched: dict[str, str] = {}
        self._bandwidth_hz = settings.if_bandwidth
        if self.frequencies_hz[-1] > settings.max_frequency:
            raise context.place.error(
                f"a NanoVNA reaches {settings.max_frequency / 1e9:g} GHz. Lower the sweep, or "
                "raise max_frequency if this model goes further."
            )

    def begin(self) -> None:
        self._send(_scan(self._scans[0]))
        self._begun = True

    def acquire(self) -> None:
        parts, self._unchecked = [], True
        for axis_hz in self._scans:
            if not self._begun:
                self._send(_scan(axis_hz))
            self._begun = False
            parts.append(self._read_scan(axis_hz))
        rows = np.concatenate(parts).T
        self._trace = as_fetched([rows[CHANNELS.index(name)].copy() for name in self.parameters])

    def changed_setting(self) -> str | None:
        before, self._watched = self._watched, {word: self._text(word) for word in self._watched}
        self._unchecked = False
        for word, found in self._watched.items():
            if found != before[word]:
                return f'{self.wire.label}: {word} gives "{found}", where it gave "{before[word]}"'
        return None

    def _greet(self) -> str:
        self._begun = False
        # An unknown command is echoed too. Whatever comes before that is a banner or an old reply.
        word = f"hil{self.wire.nonces.getrandbits(32):08x}".encode()
        self.wire.write(b"\r" + word + b"\r")
        self.wire.read_until(word + b"\r\n", self.timeout_s + 2 * self.sweep_time_s, "a greeting")
        self.wire.read_until(PROMPT, self.timeout_s, "a greeting")
        self._command("pause")
        return f"NanoVNA {self._text('version')}"

    def _configure(self) -> dict[str, Any]:
        found_hz = self._read_bandwidth()
        if found_hz is None and (self.settings.if_bandwidth or self.settings.drive is not None):
            raise DeviceError(
                f"{self.wire.label}: if_bandwidth and drive need DiSlord's firmware. Remove them."
            )
        if found_hz and self._bandwidth_hz:
            # The command takes a divider, of a rate that depends on the model.
            self._command("bandwidth 0")
            divider = round((self._read_bandwidth() or 0) / self._bandwidth_hz)
            self._command(f"bandwidth {min(max(divider - 1, 0), 511)}")
            found_hz = self._read_bandwidth()
        self._bandwidth_hz = self._bandwidth_hz or found_hz
        if self.settings.drive is not None:
            self._command(f"power {self.settings.drive}")
        self.sweep_time_s = len(self.frequencies_hz) * (POINT_S + 2 / (found_hz or 1e3))
        watched = {word: self._text(word) for word in APPLIED.values()}
        if not self._unchecked:  # or else `changed_setting` has yet to compare with the old ones
            self._watched = watched
        if "cal'ed" in watched["cal"]:
            self._check_calibrated_span()
        applied = {key: _setting(watched[word]) for key, word in APPLIED.items()}
        return {"if_bandwidth": found_hz, "drive": self.settings.drive} | applied

    def _check_calibrated_span(self) -> None:
        """It cannot tell a calibration's span, but recalling one puts that on its screen."""
        span = re.fullmatch(r"(\d+) (\d+) \d+", self._text("sweep"))
        low_hz, high_hz = self.frequencies_hz[[0, -1]]
        if span and not int(span[1]) <= low_hz <= high_hz <= int(span[2]):
            raise DeviceError(
                f"{self.wire.label}: its correction is on for {int(span[1]) / 1e6:g} to "
                f"{int(span[2]) / 1e6:g} MHz, and beyond that it would reuse the last point. "
                "Calibrate it over the bench file's span, or switch its correction off."
            )

    def _read_bandwidth(self) -> float | None:
        match = _BANDWIDTH.fullmatch(self._text("bandwidth"))
        return float(match[1]) if match else None

    def _read_scan(self, axis_hz: np.ndarray) -> np.ndarray:
        """(points, channels)"""
        wire, points, command = self.wire, len(axis_hz), _scan(axis_hz)
        timeout_s = self.timeout_s + 4 * self.sweep_time_s
        self._read_echo(command, timeout_s)
        reply = wire.read_exact(4, timeout_s, command)
        if reply == struct.pack("<HH", MASK, points):
            reply = wire.read_exact(points * RECORD.itemsize + len(PROMPT), timeout_s, command)
            records = np.frombuffer(reply, RECORD, points)
            swept_hz, values = records["hz"], records["values"]
        else:
            reply += wire.read_until(PROMPT, timeout_s, command)
            try:
                table = np.array(reply.removesuffix(PROMPT).split(), float).reshape(points, 5)
            except ValueError:
                raise wire.fault(f"{command} gave {reply[:60]!r}.") from None
            swept_hz, values = table[:, 0], table[:, 1::2] + 1j * table[:, 2::2]
        if not reply.endswith(PROMPT) or not np.abs(swept_hz - axis_hz).max() <= 2:
            raise wire.fault(f"the reply to {command} is damaged, or is of other frequencies.")
        return values

    def _text(self, command: str) -> str:
        """Asked twice, since damaged text cannot be told from sound text in any other way."""
        reply = self._command(command)
        if not reply.isascii() or self._command(command) != reply:
            raise self.wire.fault(f"unexpected reply to {command}: {reply[:60]!r}.")
        return " ".join(reply.decode().split())

    def _command(self, command: str) -> bytes:
        self._send(command)
        self._read_echo(command, self.timeout_s)
        return self.wire.read_until(PROMPT, self.timeout_s, command).removesuffix(PROMPT)

    def _send(self, command: str) -> None:
        if self._begun:  # a scan that nobody waited for
            self._begun = False
            self._read_scan(self._scans[0])
        self.wire.write(command.encode() + b"\r")

    def _read_echo(self, command: str, timeout_s: float) -> None:
        echo = self.wire.read_until(b"\r\n", timeout_s, command)
        if echo != command.encode() + b"\r\n":
            raise self.wire.fault(f"it echoed {echo[:60]!r} for {command}. Did it restart?")


def _setting(text: str) -> float | str | None:
    if text.endswith("?"):  # the firmware lacks the command
        return None
    return float(text) if re.fullmatch(r"-?\d+\.\d+", text) else text


def _scan(axis_hz: np.ndarray) -> str:
    # `data` reads memory, which may be stale. `scan` sweeps afresh and prints as it ends.
    return f"scan {axis_hz[0]:.0f} {axis_hz[-1]:.0f} {len(axis_hz)} {MASK}"


def create_receiver(table: dict[str, Any], context: Context) -> NanoVna:
    return NanoVna(validate(NanoVnaSettings, table, context.place), context)
