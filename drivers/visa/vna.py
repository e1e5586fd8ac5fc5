"""SCPI network analysers. They are never preset, so the operator's calibration stays."""

import re
from typing import Any

import numpy as np
from pydantic import Field

from hil.devices import Context, Phase
from hil.drivers.sweep import SweepSettings, mean_if_single
from hil.drivers.visa.instrument import Transmitter, TransmitterSettings
from hil.drivers.visa.vna_dialects import DIALECTS, Sign
from hil.errors import DeviceFault
from hil.files.settings import validate
from hil.files.units import Hertz, Seconds

MAX_TRIGGERS = 1601  # the most points that every model offers
SWEEP_MARGIN = 4  # correction can sweep from each port, and the reported time omits retrace
REARM_S = 50e-6
POLL_S = 1e-3
LAST_POINT_S = 0.5  # from the last pulse until the sweep must have ended
_ENDS = "SENS1:FREQ:STAR", "SENS1:FREQ:STOP"


class VnaSettings(TransmitterSettings, SweepSettings):
    if_bandwidth: Hertz | None = None
    averages: int = Field(1, ge=1, le=999)
    trigger_interval: Seconds | None = Field(None, gt=0, le=10)


class Vna(Transmitter):
    power_header = "SOUR1:POW"
    sample_rate_hz = None
    phase: Phase = "coherent"
    unit = "1"

    def __init__(self, settings: VnaSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.settings = settings
        self.dialect = dialect = DIALECTS[settings.profile]
        self.output_header = dialect.output
        self.frequencies_hz = np.empty(0)
        self.sweep_time_s = self.trigger_interval_s = 0.0
        self.max_triggers = 0
        self._binary = dialect.binary_on_socket or "hislip" in settings.resource.lower()
        self._trigger = dialect.average_trigger if settings.averages > 1 else dialect.trigger
        self._trace = self._select = ""
        self._points = 0  # that the instrument sweeps for one trace
        self._triggers = 0  # points that it is set up to take from trigger pulses instead
        self._armed: Sign | None = None
        self._has_swept = False
        if settings.single_hz:
            self._asked["frequency"] = settings.single_hz

    def acquire(self) -> None:
        if self._triggers:
            self._hold()
            self._set_points(self._points)
        self._has_swept = True
        self.scpi.complete(self._trigger, SWEEP_MARGIN * self.sweep_time_s)

    def fetch(self) -> np.ndarray:
        return mean_if_single(self._read(self._points), self.frequencies_hz)

    def peek(self) -> np.ndarray | None:
        # Setting up the sweep emptied its memory, and some models are slow to say so.
        return self.scpi.held(self.fetch) if self._has_swept and not self._triggers else None

    def changed_setting(self) -> str | None:
        wanted = self.settings.parameter
        if (found := self._catalogue().get(self._trace, wanted)) != wanted:
            return f"{self.scpi.wire.label}: its trace {self._trace} shows {found}, not {wanted}"
        return super().changed_setting()

    def arm(self, count: int) -> None:
        dialect = self.dialect
        if not dialect.least_points <= count <= self.max_triggers:
            raise self.scpi.refusal(
                f"cannot await {count} triggers. Stepping needs one frequency and no averaging."
            )
        if count != self._triggers:
            self._triggers = count
            self._set_points(count)
            self.scpi.set(*dialect.external, dialect.per_point)
            sign = dialect.armed
            if sign and (sign.on_every_model or self.scpi.optional(sign.query) is not None):
                self._armed = sign
        for command in dialect.arm:
            self.scpi.write(command)
        if self._armed:
            self._await(self._armed, self.scpi.timeout_s, "it did not arm its trigger")
        self.scpi.check("arming its trigger")

    def confirm_waiting(self) -> None:
        if self._shows(self.dialect.finished):
            raise self.scpi.fault(
                "it took more triggers than the board sent. Shorten, shield or terminate the "
                "trigger cable."
            )

    def collect(self) -> np.ndarray:
        try:
            limit_s = LAST_POINT_S + 2 * self.trigger_interval_s
            self._await(self.dialect.finished, limit_s, "its sweep did not end")
        except DeviceFault as fault:
            raise DeviceFault(
                f"{fault} If it missed one of its {self._triggers} triggers, check the trigger "
                "cable, or raise trigger_interval under [receiver]."
            ) from None
        return self._read(self._triggers)

    def _parting(self) -> list[str]:
        # An operator expects to find it sweeping. RF stays off.
        stepping = [self.dialect.per_sweep] if self._triggers else []
        return [*super()._parting(), *stepping, *self.dialect.free_run]

    def _shows(self, sign: Sign) -> bool:
        return bool(re.fullmatch(sign.reply, self.scpi.query(sign.query)))

    def _await(self, sign: Sign, limit_s: float, failure: str) -> None:
        deadline_s = self.clock.now() + limit_s
        while True:
            overdue = self.clock.now() > deadline_s  # before asking, as the host may be busy
            if self._shows(sign):
                return
            if overdue:
                raise self.scpi.fault(f"{failure}.")
            self.clock.sleep(POLL_S)

    def _read(self, points: int) -> np.ndarray:
        # Selecting fails after a preset, and undoes a selection made at the front panel.
        self.scpi.write(self._select)
        pairs = self.scpi.numbers(self.dialect.read, "<f4", 2 * points)
        return pairs.astype(np.float32).view(np.complex64)

    def _configure(self) -> dict[str, Any]:
        scpi, dialect, averages = self.scpi, self.dialect, self.settings.averages
        self._hold()
        self._choose_trace()
        sweep = self._apply_sweep()
        bandwidth_hz = self._apply("if_bandwidth", dialect.bandwidth)
        averaging = dialect.average_on if averages > 1 else dialect.average_off
        scpi.set(*(command.format(count=averages) for command in averaging))
        power_dbm = self._apply_power()
        if self._binary:
            scpi.set(dialect.float64, "FORM:BORD SWAP")
        else:
            scpi.set("FORM:DATA ASC")
        self.frequencies_hz = self._axis(sweep)
        if self._binary:
            scpi.set(dialect.float32)
        self._estimate_times(bandwidth_hz)
        self.max_triggers = MAX_TRIGGERS if "frequency" in sweep and averages == 1 else 0
        for query in ("SENS1:SWE:TYPE?", "SENS1:CORR:STAT?", *dialect.watched):
            if (reply := scpi.optional(query)) is not None:
                self._watched[query] = reply
        corrected = self._watched.get("SENS1:CORR:STAT?")
        return sweep | {
            "parameter": self.settings.parameter,
            "if_bandwidth": bandwidth_hz,
            "averages": averages,
            "power": power_dbm,
            "correction": corrected and scpi.parse_switch("SENS1:CORR:STAT?", corrected),
        }

    def _hold(self) -> None:
        # An earlier run may have left it waiting for pulses.
        self.scpi.attempt("ABOR", self.dialect.per_sweep)
        self.scpi.set(*self.dialect.hold)
        self._triggers = 0

    def _choose_trace(self) -> None:
        """Use a trace of our own, and leave the operator's as they are."""
        dialect, parameter, held = self.dialect, self.settings.parameter, self._catalogue()
        names = ["ris", *(f"ris{number}" for number in range(2, len(held) + 2))]
        self._trace = next(name for name in names if held.get(name, parameter) == parameter)
        if self._trace not in held:
            self.scpi.set(dialect.define.format(trace=self._trace, parameter=parameter))
        self._select = dialect.select.format(trace=self._trace)
        self.scpi.set(self._select)

    def _catalogue(self) -> dict[str, str]:
        """The parameter of each named trace."""
        if not self.dialect.catalogue:
            return {}
        fields = [f.strip("\"' ") for f in self.scpi.text(self.dialect.catalogue).split(",")]
        return dict(zip(fields[::2], map(str.upper, fields[1::2]), strict=False))

    def _apply_sweep(self) -> dict[str, Any]:
        scpi, cw_type = self.scpi, self.dialect.cw_type
        kind = self._settings.get("sweep", "LIN")
        if not self._settings and not {"start", "stop", "points", "frequency"} & set(self._asked):
            kind = (scpi.optional("SENS1:SWE:TYPE?") or "LIN").upper()
        if self._wanted("frequency") or (cw_type and kind.startswith(cw_type)):
            return self._apply_single_frequency()
        kind = next((k for k in ("LOG", "SEGM") if kind.startswith(k)), "LIN")
        scpi.set(f"SENS1:SWE:TYPE {kind}")
        if kind == "SEGM":
            return {"sweep": kind}
        start_hz, stop_hz = self._apply_span(*_ENDS, ("start", "stop"))
        self._points = round(self._apply("points", "SENS1:SWE:POIN"))
        return {"sweep": kind, "start": start_hz, "stop": stop_hz, "points": self._points}

    def _apply_single_frequency(self) -> dict[str, Any]:
        if self.dialect.cw_type:
            self.scpi.set(f"SENS1:SWE:TYPE {self.dialect.cw_type}")
            frequency_hz = self._apply("frequency", "SENS1:FREQ:CW")
        else:
            self.scpi.set("SENS1:SWE:TYPE LIN")
            frequency_hz, _ = self._apply_span(*_ENDS, ("frequency", "frequency"))
        self.scpi.set(f"SENS1:SWE:POIN {self.dialect.least_points}")
        self._points = round(self._read_back("SENS1:SWE:POIN"))
        return {"frequency": frequency_hz}

    def _set_points(self, points: int) -> None:
        self.scpi.set(f"SENS1:SWE:POIN {points}")
        if (found := self._read_back("SENS1:SWE:POIN")) != points:
            raise self.scpi.refusal(f"it sweeps {found:g} points where {points} are needed.")

    def _axis(self, sweep: dict[str, Any]) -> np.ndarray:
        if "frequency" in sweep:
            return np.array([sweep["frequency"]])
        axis_hz = self.scpi.numbers(self.dialect.axis, "<f8", sweep.get("points")).astype(float)
        self._points = len(axis_hz)
        low_hz, high_hz = sweep.get("start", 1.0), sweep.get("stop", np.inf)
        if axis_hz.min() < low_hz * (1 - 1e-6) or axis_hz.max() > high_hz * (1 + 1e-6):
            raise self.scpi.fault("its frequency axis lies outside its own span.")
        return axis_hz

    def _estimate_times(self, bandwidth_hz: float) -> None:
        reported = self.scpi.optional("SENS1:SWE:TIME?")
        reported_s = self.scpi.parse_number("SENS1:SWE:TIME?", reported) if reported else 0.0
        sweep_s = max(reported_s, self._points / bandwidth_hz)
        self.sweep_time_s = sweep_s * self.settings.averages
        self.trigger_interval_s = self.settings.trigger_interval or 1.25 / bandwidth_hz + REARM_S


def create(table: dict[str, Any], context: Context) -> Vna:
    return Vna(validate(VnaSettings, table, context.place), context)
