"""Signal analysers as receivers: IQ captures, or channel power."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import Field

from hil.devices import Context
from hil.drivers.iq import IqReceiver, IqSettings
from hil.drivers.visa.instrument import Instrument, InstrumentSettings, scpi_number
from hil.drivers.visa.scpi import transfer_s
from hil.files.settings import validate
from hil.files.units import Dbm, Decibels, Hertz

SPAN_PER_CHANNEL = 1.5


@dataclass(frozen=True)
class AnalyserMode:
    prepare: tuple[str, ...]  # may fail, for instance when already done
    enter: tuple[str, ...]
    single: tuple[str, ...]  # no averaging, holding or waiting, and dBm; these may fail too
    width: str  # the sample rate, or the channel's bandwidth
    extent: str  # the capture's length, or the span
    trigger: str | None  # None where `read` measures too
    read: str


@dataclass(frozen=True)
class AnalyserDialect:
    iq: AnalyserMode
    power: AnalyserMode
    sweep_time: str  # of a channel-power sweep
    level: tuple[str, str]  # the bench file's key and the header that set the input range
    impedance: float  # power is |volts|^2 over this


FSV = AnalyserDialect(
    iq=AnalyserMode(
        prepare=(),
        # The order must be set: some models default to all I and then all Q.
        enter=("TRAC:IQ:STAT ON", "INIT:CONT OFF", "FORM REAL,32", "TRAC:IQ:DATA:FORM IQP"),
        single=("TRIG:SOUR IMM", "SENS:SWE:COUN 1"),
        width="TRAC:IQ:SRAT",
        extent="SENS:SWE:TIME",
        trigger="INIT:IMM;*OPC?",
        read="TRAC:IQ:DATA:MEM?",
    ),
    power=AnalyserMode(
        prepare=("TRAC:IQ:STAT OFF",),
        enter=("INIT:CONT OFF", "CALC:MARK:FUNC:POW:SEL CPOW", "DET RMS"),
        single=("TRIG:SOUR IMM", "SENS:SWE:COUN 1", "DISP:TRAC:MODE WRIT", "CALC:UNIT:POW DBM"),
        width="POW:ACH:BWID:CHAN1",
        extent="FREQ:SPAN",
        trigger="INIT;*OPC?",
        read="CALC:MARK:FUNC:POW:RES? CPOW",
    ),
    sweep_time="SENS:SWE:TIME?",
    level=("reference_level", "DISP:WIND:TRAC:Y:SCAL:RLEV"),
    impedance=50.0,
)
FSW = replace(
    FSV,
    iq=replace(FSV.iq, prepare=("INST:CRE:NEW IQ,'ris'", "INST:SEL 'ris'"), enter=FSV.iq.enter[1:]),
    power=replace(FSV.power, prepare=("INST:SEL SAN",)),
)
X_SERIES = AnalyserDialect(
    iq=AnalyserMode(
        prepare=(),
        # CONF resets the measurement's settings, so it comes before them.
        enter=("INST:SEL BASIC", "CONF:WAV", "INIT:CONT OFF", "FORM REAL,32", "FORM:BORD SWAP"),
        single=(),
        width="WAV:SRAT",
        extent="WAV:SWE:TIME",
        trigger=None,
        read="READ:WAV0?",
    ),
    power=AnalyserMode(
        prepare=(),
        enter=("INST:SEL SA", "CONF:CHP", "INIT:CONT OFF", "FORM REAL,32", "FORM:BORD SWAP"),
        single=("CHP:AVER OFF",),
        width="CHP:BAND:INT",
        extent="CHP:FREQ:SPAN",
        trigger=None,
        read="READ:CHP?",
    ),
    sweep_time="CHP:SWE:TIME?",
    level=("attenuation", "POW:ATT"),
    impedance=100.0,  # its volts are peak values
)
DIALECTS = {"rs-fsw": FSW, "rs-fsv": FSV, "keysight-x-series": X_SERIES}


class AnalyserSettings(InstrumentSettings, IqSettings):
    bandwidth: Hertz = 1e6  # of the channel, for measure = "power"
    reference_level: Dbm | None = None
    attenuation: Decibels | None = Field(None, ge=0)
    impedance: float | None = Field(None, gt=0)
    big_endian: bool = False


class Analyser(Instrument, IqReceiver):
    unit = "sqrt(mW)"
    checked_each_point = ("FREQ:CENT?",)

    def __init__(self, settings: AnalyserSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.settings, self.phase = settings, settings.phase
        self.dialect = dialect = DIALECTS[settings.profile]
        self._mode = dialect.power if settings.measure == "power" else dialect.iq
        self._asked["centre"] = settings.frequency - (settings.offset or 0.0)
        self._numbers = np.empty(0)
        self._has_captured = False  # into the instrument's memory, since it was set up
        for key in ("reference_level", "attenuation"):
            if key in self._asked and key != dialect.level[0]:
                raise context.place.within(key).error(f"this analyser takes {dialect.level[0]}.")
        if settings.phase != "none" and settings.offset:
            raise context.place.within("offset").error(
                "captures carry no time, so phase is kept only at the centre. Remove offset."
            )

    def begin(self) -> None:
        self._has_captured, self._unchecked = bool(self._mode.trigger), True
        self.scpi.start(self._mode.trigger or self._mode.read, 4 * self.sweep_time_s)

    def acquire(self) -> None:
        if not self.scpi.started:
            self.begin()
        if self._mode.trigger:
            self.scpi.complete(self._mode.trigger, 4 * self.sweep_time_s)
        else:
            self._read(4 * self.sweep_time_s)

    def fetch(self) -> np.ndarray:
        if self._mode.trigger:
            self._read(0.0)
        # A preset analyser may well answer, about another frequency.
        if self.scpi.number("FREQ:CENT?") != self._settings["centre"]:
            raise self.scpi.fault("it was preset, or retuned at its front panel.")
        if self.settings.measure == "power":
            return np.array([10 ** (min(float(self._numbers[0]), 600) / 20)], complex)
        wanted = 2 * self.settings.samples
        if len(self._numbers) < wanted or len(self._numbers) % 2:
            raise self.scpi.fault(f"it gave {len(self._numbers)} numbers where {wanted} were due.")
        volts = self._numbers[:wanted].astype(np.float32).view(np.complex64)
        impedance = self.settings.impedance or self.dialect.impedance
        return self._trace_of(volts * (1e3 / impedance) ** 0.5)

    def peek(self) -> np.ndarray | None:
        return self.scpi.held(self.fetch) if self._has_captured else None

    def _read(self, longer_s: float) -> None:
        dtype = ">f4" if self.settings.big_endian else "<f4"
        longer_s += transfer_s(2 * self.settings.samples)
        self._numbers = self.scpi.numbers(self._mode.read, dtype, None, longer_s)

    def _configure(self) -> dict[str, Any]:
        scpi, mode, settings = self.scpi, self._mode, self.settings
        self._has_captured = False
        scpi.attempt(*mode.prepare)
        scpi.set(*mode.enter)
        scpi.attempt(*mode.single)
        centre_hz = self._apply("centre", "FREQ:CENT")
        level = {self.dialect.level[0]: self._apply(*self.dialect.level)}
        if settings.measure != "power":
            rate_hz = self._apply("sample_rate", mode.width)
            # One more, so that however the time is rounded there are enough.
            scpi.set(f"{mode.extent} {scpi_number((settings.samples + 1) / rate_hz)}")
            return self.tuned(settings, centre_hz, rate_hz) | level
        scpi.set(f"{mode.extent} {scpi_number(SPAN_PER_CHANNEL * settings.bandwidth)}")
        bandwidth_hz = self._apply("bandwidth", mode.width)
        timing = self.dialect.sweep_time
        self.sweep_time_s = scpi.parse_number(timing, scpi.optional(timing) or "0.01")
        self.frequencies_hz = np.array([centre_hz])
        return {"centre": centre_hz, "measure": "power", "bandwidth": bandwidth_hz} | level


def create(table: dict[str, Any], context: Context) -> Analyser:
    return Analyser(validate(AnalyserSettings, table, context.place), context)
