"""SCPI network analysers. They are never preset, so the operator's calibration stays."""

import re
from typing import Any

import numpy as np
from pydantic import Field

from hil.devices import Context, Phase
from hil.drivers.sweep import SweepSettings, as_fetched, mean_if_single, source_ports
from hil.drivers.visa.instrument import Transmitter, TransmitterSettings
from hil.drivers.visa.vna_dialects import DIALECTS, Sign
from hil.drivers.visa.vna_traces import Traces
from hil.errors import DeviceFault
from hil.files.settings import validate
from hil.files.units import Hertz, Seconds

MAX_TRIGGERS = 1601  # the most points that every model offers
SWEEP_MARGIN = 4  # the reported time omits retrace, and any other channel
POLL_S = 1e-3
LAST_POINT_S = 0.5  # from the last pulse until the sweep must have ended
_ENDS = "SENS1:FREQ:STAR", "SENS1:FREQ:STOP"


class VnaSettings(TransmitterSettings, SweepSettings):
    if_bandwidth: Hertz | None = None
    averages: int = Field(1, ge=1, le=999)
    trigger_interval: Seconds | None = Field(None, gt=0, le=10)


class Vna(Transmitter):
    power_header = "SOUR1:POW"
    checked_each_point = ("SENS1:SWE:POIN?",)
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
        self.parameters = settings.parameter
        self._traces = Traces(self.scpi, dialect, self.parameters)
        self._ports = {1}  # that it drives
        self._points = 0  # that the instrument sweeps for one trace
        self._triggers = 0  # points that it is set up to take from trigger pulses instead
        self._armed: Sign | None = None
        self._has_swept = False
        if settings.single_hz:
            self._asked["frequency"] = settings.single_hz

    def begin(self) -> None:
        if self._triggers:
            self._hold()
            self._set_points(self._points)
        self._has_swept = self._unchecked = True
        self.scpi.start(self._trigger, SWEEP_MARGIN * self.sweep_time_s)

    def acquire(self) -> None:
        if not self.scpi.started:
            self.begin()
        self.scpi.complete(self._trigger, SWEEP_MARGIN * self.sweep_time_s)

    def fetch(self) -> np.ndarray:
        return mean_if_single(self._read(self._points), self.frequencies_hz)

    def peek(self) -> np.ndarray | None:
        # Setting up the sweep emptied its memory, and some models are slow to say so.
        return self.scpi.held(self.fetch) if self._has_swept and not self._triggers else None

    def arm(self, count: int) -> None:
        dialect = self.dialect
        if not dialect.least_points <= count <= self.max_triggers:
            raise self.scpi.refusal(
                f"cannot await {count} triggers. Stepping needs one frequency and no averaging."
            )
        self._unchecked = True
        if count != self._triggers:
            self._finish_each_point()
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

    def _difference(self) -> str | None:
        return self._traces.changed() or super()._difference()

    def _change_failed_at_once(self) -> bool:
        return self._traces.gone() or super()._change_failed_at_once()

    def _parting(self) -> list[str]:
        # An operator expects to find it sweeping. RF stays off.
        stepping = [self.dialect.per_sweep] if self._triggers else []
        return [*super()._parting(), *stepping, *self.dialect.free_run]

    def _finish_each_point(self) -> None:
        """One pulse must measure a point from every source port, or the sweep would never end."""
        command = self.dialect.all_ports_at_each_point
        in_turn = len(self._ports) > 1 and self.dialect.ports_in_turn
        if in_turn and (command is None or self.scpi.attempt(command)):
            raise self.scpi.refusal(
                f"it sweeps from ports {' and '.join(map(str, sorted(self._ports)))} in turn, for "
                "its two-port correction or a reverse trace, so one pulse cannot measure a point. "
                "Use a response calibration and forward traces alone, or remove stepped."
            )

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
        rows = []
        for selection in self._traces.selections:
            # Selecting fails after a preset, and undoes a selection made at the front panel.
            self.scpi.write(selection)
            pairs = self.scpi.numbers(self.dialect.read, "<f4", 2 * points)
            rows.append(pairs.astype(np.float32).view(np.complex64))
        return as_fetched(rows)

    def _configure(self) -> dict[str, Any]:
        scpi, dialect, averages = self.scpi, self.dialect, self.settings.averages
        self._hold()
        self._traces.define()
        sweep = self._apply_sweep()
        bandwidth_hz = self._apply("if_bandwidth", dialect.bandwidth)
        averaging = dialect.average_on if averages > 1 else dialect.average_off
        scpi.set(*(command.format(count=averages) for command in averaging))
        if source_ports(self.parameters) != {1}:
            scpi.attempt(*dialect.couple_ports)
        power_dbm = self._apply_power()
        if self._binary:
            scpi.set(dialect.float64, "FORM:BORD SWAP")
        else:
            scpi.set("FORM:DATA ASC")
        self.frequencies_hz = self._axis(sweep)
        if self._binary:
            scpi.set(dialect.float32)
        self.max_triggers = MAX_TRIGGERS if "frequency" in sweep and averages == 1 else 0
        self._watch("SENS1:SWE:TYPE?")
        self._watch(dialect.averaging)
        reply = self._watch("SENS1:CORR:STAT?")
        corrected = None if reply is None else scpi.parse_switch("SENS1:CORR:STAT?", reply)
        self._ports = self._traces.driven_ports(bool(corrected))
        self._estimate_times(bandwidth_hz)
        return sweep | {
            "parameter": self.settings.described_parameter,
            "if_bandwidth": bandwidth_hz,
            "averages": averages,
            "power": power_dbm,
            "correction": corrected,
        }

    def _hold(self) -> None:
        # An earlier run may have left it waiting for pulses.
        self.scpi.attempt("ABOR", self.dialect.per_sweep)
        self.scpi.set(*self.dialect.hold)
        self._triggers = 0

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
        if (found := self._set_watched("SENS1:SWE:POIN", points)) != points:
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
        dialect, ports = self.dialect, len(self._ports)
        reported_s *= ports if dialect.ports_in_turn else 1
        sweep_s = max(reported_s, ports * self._points / bandwidth_hz)
        self.sweep_time_s = sweep_s * self.settings.averages
        point_s = ports * (1.25 / bandwidth_hz + dialect.rearm_s)
        self.trigger_interval_s = self.settings.trigger_interval or point_s


def create(table: dict[str, Any], context: Context) -> Vna:
    return Vna(validate(VnaSettings, table, context.place), context)
