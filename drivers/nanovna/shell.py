"""The NanoVNA, -H and -H4, whose firmware has a text shell."""

import re
import secrets
import struct
from typing import Any

import numpy as np
from pydantic import Field

from hil.devices import Context
from hil.drivers.nanovna.base import NanoBase, NanoSettings
from hil.errors import DeviceError
from hil.files.settings import validate
from hil.files.units import Hertz

PROMPT = b"ch> "
SCAN_POINTS = 101  # that every model takes; a longer sweep is several scans
FREQUENCY, BINARY = 1, 128  # bits of a scan's mask. Firmware without binary ignores that bit
PARAMETERS = {"S11": 2, "S21": 4}
RECORD = np.dtype([("hz", "<u4"), ("value", "<c8")])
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
        self._mask = FREQUENCY | PARAMETERS[settings.parameter] | BINARY
        self._bandwidth_hz = settings.if_bandwidth
        if self.frequencies_hz[-1] > settings.max_frequency:
            raise context.place.error(
                f"a NanoVNA reaches {settings.max_frequency / 1e9:g} GHz. Lower the sweep, or "
                "raise max_frequency if this model goes further."
            )

    def acquire(self) -> None:
        # `data` reads memory, which may be stale. `scan` sweeps afresh and prints as it ends.
        starts = range(0, len(self.frequencies_hz), SCAN_POINTS)
        scans = [self._scan(self.frequencies_hz[at : at + SCAN_POINTS]) for at in starts]
        self._trace = np.concatenate(scans)

    def _greet(self) -> str:
        # An unknown command is echoed too. Whatever comes before that is a banner or an old reply.
        word = f"hil{secrets.token_hex(4)}".encode()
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
        self.sweep_time_s = len(self.frequencies_hz) * (POINT_S + 1 / (found_hz or 1e3))
        return {"if_bandwidth": found_hz, "drive": self.settings.drive}

    def _read_bandwidth(self) -> float | None:
        match = _BANDWIDTH.fullmatch(self._text("bandwidth"))
        return float(match[1]) if match else None

    def _scan(self, axis_hz: np.ndarray) -> np.ndarray:
        wire, points = self.wire, len(axis_hz)
        command = f"scan {axis_hz[0]:.0f} {axis_hz[-1]:.0f} {points} {self._mask}"
        timeout_s = self.timeout_s + 4 * self.sweep_time_s
        self._send(command, timeout_s)
        reply = wire.read_exact(4, timeout_s, command)
        if reply == struct.pack("<HH", self._mask, points):
            reply = wire.read_exact(points * RECORD.itemsize + len(PROMPT), timeout_s, command)
            records = np.frombuffer(reply, RECORD, points)
            swept_hz, values = records["hz"], records["value"]
        else:
            reply += wire.read_until(PROMPT, timeout_s, command)
            try:
                table = np.array(reply.removesuffix(PROMPT).split(), float).reshape(points, 3)
            except ValueError:
                raise wire.fault(f"{command} gave {reply[:60]!r}.") from None
            swept_hz, values = table[:, 0], table[:, 1] + 1j * table[:, 2]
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
        self._send(command, self.timeout_s)
        return self.wire.read_until(PROMPT, self.timeout_s, command).removesuffix(PROMPT)

    def _send(self, command: str, timeout_s: float) -> None:
        self.wire.write(command.encode() + b"\r")
        echo = self.wire.read_until(b"\r\n", timeout_s, command)
        if echo != command.encode() + b"\r\n":
            raise self.wire.fault(f"it echoed {echo[:60]!r} for {command}. Did it restart?")


def create_receiver(table: dict[str, Any], context: Context) -> NanoVna:
    return NanoVna(validate(NanoVnaSettings, table, context.place), context)
