"""The LibreVNA, through the SCPI server of LibreVNA-GUI 1.6 or later."""

import re
from typing import Any

import numpy as np

from hil.devices import Context, Phase
from hil.drivers.sweep import SweepSettings, as_fetched, mean_if_single, source_ports
from hil.drivers.visa.instrument import InstrumentSettings, Transmitter, TransmitterSettings
from hil.drivers.visa.scpi import Scpi
from hil.files.settings import validate
from hil.files.units import Hertz

POINT_S = 100e-6  # to retune, on top of the IF filter's time
_TRACE = re.compile(r"\[[^\[\]]+(\],\[[^\[\]]+)*\]")
_TROUBLES = {
    "DEV:STA:UNLO?": "a synthesiser is unlocked. Check the reference and the frequency range.",
    "DEV:STA:ADCOVER?": "its receiver is overloaded. Lower the power.",
    "DEV:STA:UNLEV?": "its source cannot reach the level. Change the power or the frequency range.",
}
_BOTH_PORTS = "Acquisition.alwaysExciteBothPorts"  # a preference, which is on unless changed


class LibreVnaSettings(TransmitterSettings, SweepSettings):
    if_bandwidth: Hertz | None = None


class _StatusScpi(Scpi):
    """There is no error queue, only two bits of the event status register."""

    def errors(self) -> list[str]:
        status = round(self.number("*ESR?"))
        return [
            e for bit, e in ((32, "a command error"), (16, "an execution error")) if status & bit
        ]

    def _probe(self, query: str) -> tuple[str | None, list[str]]:
        # A failed query sends nothing, so the status comes first. No optional reply is a number.
        self.write(query)
        if (reply := self.query("*ESR?")).isdigit():
            return None, ["a command error"] if int(reply) & 48 else []
        self.in_step = False
        if not self._line("*ESR?").isdigit():
            raise self.unexpected(query, reply)
        self.in_step = True
        return reply, []


class LibreVna(Transmitter):
    """It transmits only while it sweeps, and any change of a setting starts a sweep."""

    power_header = "VNA:STIM:LVL"
    output_header = "VNA:ACQ:RUN"
    checked_each_point = ("VNA:FREQ:START?", "VNA:FREQ:STOP?", "VNA:ACQ:POINTS?")
    sample_rate_hz = None
    phase: Phase = "coherent"
    unit = "1"

    def __init__(self, settings: LibreVnaSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.settings = settings
        self.frequencies_hz = np.empty(0)
        self.sweep_time_s = 0.0
        self.parameters = settings.parameter
        self._points = 0
        self._undo: dict[str, None] = {}  # commands that give the operator their set-up back
        if settings.single_hz:
            self._asked["frequency"] = settings.single_hz

    def begin(self) -> None:
        self._unchecked = True
        # The program ignores SINGLE until it has noticed the end of the last sweep.
        self.scpi.write("VNA:ACQ:STOP")
        self.scpi.write("VNA:ACQ:SINGLE TRUE")
        self.scpi.start("*OPC?", 4 * self.sweep_time_s)

    def acquire(self) -> None:
        if not self.scpi.started:
            self.begin()
        self.scpi.complete("*OPC?", 4 * self.sweep_time_s)

    def _read(self, parameter: str) -> np.ndarray:
        scpi, query = self.scpi, f"VNA:TRAC:DATA? {parameter}"
        reply = scpi.query(query, self.sweep_time_s)
        if not _TRACE.fullmatch(reply):
            raise scpi.unexpected(query, reply)
        numbers = scpi.parse_numbers(query, re.sub(r"[\[\]]", "", reply), 3 * self._points)
        axis, real, imaginary = numbers.reshape(-1, 3).T
        # The axis has six digits, and at one frequency it is time.
        if len(self.frequencies_hz) > 1 and not np.allclose(axis, self.frequencies_hz, rtol=2e-5):
            raise scpi.fault("it swept other frequencies than it was set to.")
        return real + 1j * imaginary

    def fetch(self) -> np.ndarray:
        scpi, rows = self.scpi, [self._read(parameter) for parameter in self.parameters]
        # The program goes on answering, with its old trace, when the device is unplugged.
        if not self._connected() or not scpi.switch("VNA:ACQ:FIN?"):
            raise scpi.fault("the sweep did not finish. Check the LibreVNA's USB cable.")
        for flag, trouble in _TROUBLES.items():
            if scpi.switch(flag):
                raise scpi.fault(trouble)
        scpi.check("VNA:TRAC:DATA?")
        return mean_if_single(as_fetched(rows), self.frequencies_hz)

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
        self._watched.pop(f"DEV:PREF? {_BOTH_PORTS}", None)  # closing gave it back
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
        return [*super()._parting(), *self._undo, "VNA:ACQ:STOP"]

    def _configure(self) -> dict[str, Any]:
        try:
            power_dbm = self._apply_power()  # first, as the other settings make it transmit
            self.scpi.set("DEV:MODE VNA")
            # Its type and its ports, as in "SOLT_12". Without all of those it is silently skipped.
            correction = self._watch("VNA:CAL:ACTIVE?")
            corrected = set(map(int, re.findall("[12]", correction or "")))
            ports = self._excite(source_ports(self.parameters) | corrected)
            return {"power": power_dbm, "correction": correction} | self._apply_sweep(ports)
        finally:
            self._send_switch(False)

    def _excite(self, ports: set[int]) -> int:
        """Have it drive these ports and, where it allows, no other. Returns how many it drives."""
        scpi = self.scpi
        names = scpi.text("VNA:TRAC:LIST?").split(",")
        for name in self.parameters:
            if name not in names:
                raise scpi.refusal(f"it has no trace named {name}. Add one in LibreVNA-GUI.")
            scpi.attempt(
                f"VNA:TRAC:PARAM {name} {name}",
                f"VNA:TRAC:RESUME {name}",
                f"VNA:TRAC:TYPE {name} OVERWRITE",
            )
        both = str(len(ports) > 1).lower()
        if (found := self._watch(f"DEV:PREF? {_BOTH_PORTS}")) is None:
            return 2
        if found.lower() != both:
            self._undo[f"DEV:PREF {_BOTH_PORTS} {found}"] = None
            scpi.set(f"DEV:PREF {_BOTH_PORTS} {both}")
        for number, name in enumerate(names):
            # It also drives the port of any trace that is live.
            trace = name if name.isalnum() else number
            harmless = len(ports) > 1 or name in {f"S{i}{j}" for i in (1, 2) for j in ports}
            if not harmless and scpi.optional(f"VNA:TRAC:PAUSED? {trace}") != "TRUE":
                self._undo[f"VNA:TRAC:RESUME {trace}"] = None
                scpi.attempt(f"VNA:TRAC:PAUSE {trace}")
        return len(ports)

    def _apply_sweep(self, ports: int) -> dict[str, Any]:
        scpi = self.scpi
        scpi.set("VNA:SWEEP FREQUENCY", "VNA:ACQ:AVG 1")
        scpi.attempt("VNA:SWEEPTYPE LIN")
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
        self.sweep_time_s = self._points * ports * (1 / bandwidth_hz + POINT_S)
        return sweep | {
            "parameter": self.settings.described_parameter,
            "if_bandwidth": bandwidth_hz,
        }


def create(table: dict[str, Any], context: Context) -> LibreVna:
    return LibreVna(validate(LibreVnaSettings, table, context.place), context)
