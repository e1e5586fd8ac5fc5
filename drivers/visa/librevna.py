"""The LibreVNA, through the SCPI server of LibreVNA-GUI 1.6 or later."""

import re
from typing import Any

import numpy as np

from hil.devices import Context, Phase
from hil.drivers.sweep import SweepSettings, mean_if_single
from hil.drivers.visa.instrument import InstrumentSettings, Transmitter, TransmitterSettings
from hil.drivers.visa.scpi import Scpi
from hil.files.settings import validate
from hil.files.units import Hertz

POINT_S = 100e-6  # to retune, on top of the IF filter's time
_TRACE = re.compile(r"\[[^\[\]]+(\],\[[^\[\]]+)*\]")
_TROUBLES = {
    "DEV:STA:UNLO?": "a synthesiser is unlocked. Check the reference and the frequency range.",
    "DEV:STA:ADCOVER?": "its receiver is overloaded. Lower the power.",
}


class LibreVnaSettings(TransmitterSettings, SweepSettings):
    if_bandwidth: Hertz | None = None


class _StatusScpi(Scpi):
    """There is no error queue, only two bits of the event status register."""

    def errors(self) -> list[str]:
        status = round(self.number("*ESR?"))
        return [
            e for bit, e in ((32, "a command error"), (16, "an execution error")) if status & bit
        ]


class LibreVna(Transmitter):
    """It transmits only while it sweeps, and any change of a setting starts a sweep."""

    power_header = "VNA:STIM:LVL"
    sample_rate_hz = None
    phase: Phase = "coherent"
    unit = "1"

    def __init__(self, settings: LibreVnaSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.settings = settings
        self.frequencies_hz = np.empty(0)
        self.sweep_time_s = 0.0
        self._points = 0
        if settings.single_hz:
            self._asked["frequency"] = settings.single_hz

    def acquire(self) -> None:
        self.scpi.write("VNA:ACQ:SINGLE TRUE")
        self.scpi.complete("*OPC?", 4 * self.sweep_time_s)

    def fetch(self) -> np.ndarray:
        scpi, query = self.scpi, f"VNA:TRAC:DATA? {self.settings.parameter}"
        reply = scpi.query(query, self.sweep_time_s)
        if not _TRACE.fullmatch(reply):
            raise scpi.unexpected(query, reply)
        numbers = scpi.parse_numbers(query, re.sub(r"[\[\]]", "", reply), 3 * self._points)
        axis, real, imaginary = numbers.reshape(-1, 3).T
        # The axis has six digits, and at one frequency it is time.
        if len(self.frequencies_hz) > 1 and not np.allclose(axis, self.frequencies_hz, rtol=2e-5):
            raise scpi.fault("it swept other frequencies than it was set to.")
        # The program goes on answering, with its old trace, when the device is unplugged.
        if not self._connected() or not scpi.switch("VNA:ACQ:FIN?"):
            raise scpi.fault("the sweep did not finish. Check the LibreVNA's USB cable.")
        for flag, trouble in _TROUBLES.items():
            if scpi.switch(flag):
                raise scpi.fault(trouble)
        scpi.check(query)
        return mean_if_single(real + 1j * imaginary, self.frequencies_hz)

    def peek(self) -> np.ndarray | None:
        return self.scpi.held(self.fetch) if self.scpi.switch("VNA:ACQ:FIN?") else None

    def set_power(self, power_dbm: float) -> None:
        try:
            super().set_power(power_dbm)
        finally:
            self._send_switch(False)

    def _connection(self, settings: InstrumentSettings, context: Context) -> Scpi:
        return _StatusScpi(settings.resource, settings.timeout, context)

    def _connected(self) -> bool:
        return self.scpi.query("DEV:CONN?") != "Not connected"

    def _make_safe(self) -> None:
        super()._make_safe()
        if not self._connected():
            self.scpi.write("DEV:CONN")
            self._send_switch(False)
            if not self._connected():
                raise self.scpi.fault("LibreVNA-GUI runs but has no device. Check the USB cable.")

    def _switch(self, on: bool) -> None:
        if not on:
            self._send_switch(False)
            self.scpi.check("VNA:ACQ:STOP")

    def _send_switch(self, on: bool) -> None:
        self.scpi.write("VNA:ACQ:STOP")

    def _parting(self) -> list[str]:
        return [*super()._parting(), "VNA:ACQ:STOP"]

    def _configure(self) -> dict[str, Any]:
        try:
            power_dbm = self._apply_power()  # first, as the other settings make it transmit
            return {"power": power_dbm} | self._apply_sweep()
        finally:
            self._send_switch(False)

    def _apply_sweep(self) -> dict[str, Any]:
        scpi, parameter = self.scpi, self.settings.parameter
        scpi.set("DEV:MODE VNA", "VNA:SWEEP FREQUENCY", "VNA:ACQ:AVG 1")
        if parameter not in scpi.text("VNA:TRAC:LIST?").split(","):
            raise scpi.refusal(f"it has no trace named {parameter}. Add one in LibreVNA-GUI.")
        scpi.attempt(
            "VNA:SWEEPTYPE LIN",
            f"VNA:TRAC:RESUME {parameter}",
            f"VNA:TRAC:TYPE {parameter} OVERWRITE",
        )
        if self._wanted("frequency"):
            scpi.set("VNA:FREQ:ZERO", "VNA:ACQ:POINTS 2")
            sweep = {"frequency": self._apply("frequency", "VNA:FREQ:CENT")}
            self._points = round(self._read_back("VNA:ACQ:POINTS"))
            self.frequencies_hz = np.array([sweep["frequency"]])
        else:
            ends_hz = self._apply_span("VNA:FREQ:START", "VNA:FREQ:STOP", ("start", "stop"))
            self._points = round(self._apply("points", "VNA:ACQ:POINTS"))
            sweep = {"start": ends_hz[0], "stop": ends_hz[1], "points": self._points}
            points = self._points if ends_hz[0] < ends_hz[1] else 1
            self.frequencies_hz = np.linspace(*ends_hz, points)
        self._read_back("VNA:ACQ:AVG")
        bandwidth_hz = self._apply("if_bandwidth", "VNA:ACQ:IFBW")
        self.sweep_time_s = self._points * (1 / bandwidth_hz + POINT_S)
        return sweep | {"parameter": parameter, "if_bandwidth": bandwidth_hz}


def create(table: dict[str, Any], context: Context) -> LibreVna:
    return LibreVna(validate(LibreVnaSettings, table, context.place), context)
