"""R&S and Keysight signal analysers: IQ captures and channel power."""

from typing import Any

import numpy as np

from hil.sim.emulators.base import Rig
from hil.sim.emulators.instruments.scpi import (
    NOT_MEASURED,
    ScpiEmulator,
    ScpiError,
    parse_choice,
    unquote,
)
from hil.sim.emulators.instruments.sweep import RANGE_HZ
from hil.sim.emulators.instruments.tuner import Tuner

START_S = 500e-6
POWER_SWEEP_S = 0.01
POWER_SAMPLES = 256
MAX_SAMPLES = 5_000_000
RATES_HZ = (100, 2e8)


class _SignalAnalyser(ScpiEmulator):
    impedance: float

    def __init__(self, name: str, rig: Rig, identity: str, tuner: Tuner) -> None:
        super().__init__(name, rig, identity)
        self.tuner = tuner
        self._began_s: float | None = None
        self._done_s = self.now_s
        self._capture: np.ndarray | None = None
        self._spoilt = False
        self.error_queue()
        self.number("[SENSe:]FREQuency:CENTer", "centre", 13.25e9, RANGE_HZ)
        self.switch("INITiate:CONTinuous", "continuous", True)
        self.choice("FORMat[:DATA]", "format", "ASCii|REAL,32")
        self.choice("TRIGger[:SEQuence]:SOURce", "source", "IMMediate")
        self.on("INITiate[:IMMediate]", lambda _: self.start())
        self.on("SYSTem:PRESet", lambda _: self.reset())
        self.remember("iq", False)
        self.remember("channel power", False)

    def change(self, key: str, value: Any) -> None:
        super().change(key, value)
        self._began_s = self._capture = None
        if key == "centre":
            self.tuner.tune(value)

    def done_at_s(self) -> float:
        return self._done_s

    def start(self) -> None:
        if self._began_s is None or not self.faults.strikes("stale", self.name):
            self._began_s, self._capture = self.now_s + START_S, None
            self._done_s = self._began_s + self.duration_s()
            self._spoilt = self.faults.strikes("invalid", self.name)

    def duration_s(self) -> float:
        return float(self.state["time"]) if self.state["iq"] else POWER_SWEEP_S

    def volts(self) -> np.ndarray:
        if not self.state["iq"]:
            raise ScpiError(-221)
        rate_hz = self.state["rate"]
        count = min(max(int(self.state["time"] * rate_hz + 1e-6), 1), MAX_SAMPLES)
        volts = self._captured(count, rate_hz) * np.sqrt(self.impedance / 1e3)
        return np.full_like(volts, NOT_MEASURED) if self._spoilt else volts

    def power_dbm(self) -> float:
        if self.state["iq"] or not self.state["channel power"]:
            raise ScpiError(-221)
        samples = self._captured(POWER_SAMPLES, self.state["channel"])
        return NOT_MEASURED if self._spoilt else float(10 * np.log10(np.mean(np.abs(samples) ** 2)))

    def _captured(self, count: int, rate_hz: float) -> np.ndarray:
        if self.state["continuous"]:
            self._began_s, self._capture = self.now_s - self.duration_s(), None
        if self._began_s is None:
            raise ScpiError(-230)
        if self._capture is None:
            self._capture = self.tuner.samples(self._began_s, count, rate_hz)
        return self._capture


class Fsv(_SignalAnalyser):
    impedance = 50.0
    no_error = '0,"No error"'
    iq_orders = "IQPair|IQBLock"

    def __init__(self, name: str, rig: Rig, identity: str, tuner: Tuner) -> None:
        super().__init__(name, rig, identity, tuner)
        self.switch("TRACe:IQ[:STATe]", "iq", False)
        self.choice("TRACe:IQ:DATA:FORMat", "order", self.iq_orders)
        self.number("TRACe:IQ:SRATe", "rate", 32e6, RATES_HZ)
        self.number("[SENSe:]SWEep:TIME", "time", POWER_SWEEP_S, (1e-6, 100))
        self.number("[SENSe:]SWEep:COUNt", "count", 0, (0, 1), round)
        self.number("[SENSe:]FREQuency:SPAN", "span", 26.5e9, (0, RANGE_HZ[1]))
        self.number("[SENSe:]POWer:ACHannel:BANDwidth|BWIDth[:CHANnel#]", "channel", 14e3, RATES_HZ)
        self.number("DISPlay[:WINDow#]:TRACe#:Y[:SCALe]:RLEVel", "level", 0.0, (-130, 30))
        self.choice("[SENSe:]DETector", "detector", "APEak|RMS")
        self.on("CALCulate:MARKer:FUNCtion:POWer:SELect", self._select_power)
        self.on("CALCulate:MARKer:FUNCtion:POWer:RESult?", self._power)
        self.choice("CALCulate#:UNIT:POWer", "unit", "DBM|DBUV")
        self.choice("DISPlay[:WINDow#]:TRACe#:MODE", "trace mode", "WRITe")
        self.on("TRACe:IQ:DATA:MEMory?", self._memory)

    def _select_power(self, text: str) -> None:
        self.change("channel power", bool(parse_choice(text, "CPOWer")))

    def _power(self, _: str) -> str:
        return f"{self.power_dbm() + 107 * (self.state['unit'] == 'DBUV'):.9g}"

    def _memory(self, _: str) -> bytes:
        volts = self.volts()
        parts = np.stack([volts.real, volts.imag], axis=self.state["order"] == "IQP")
        return self.array(parts.ravel(), None if self.state["format"] == "ASC" else "<f4")


class Fsw(Fsv):
    iq_orders = "IQBLock|IQPair"

    def __init__(self, name: str, rig: Rig, identity: str, tuner: Tuner) -> None:
        super().__init__(name, rig, identity, tuner)
        self.remember("channels", ())
        self.on("INSTrument:CREate[:NEW]", self._create)
        self.on("INSTrument[:SELect]", self._select)

    def _create(self, text: str) -> None:
        kind, _, channel = text.partition(",")
        if kind != "IQ" or unquote(channel) in self.state["channels"]:
            raise ScpiError(-221)
        self.change("channels", (*self.state["channels"], unquote(channel)))
        self.change("iq", True)

    def _select(self, text: str) -> None:
        if text != "SAN" and unquote(text) not in self.state["channels"]:
            raise ScpiError(-224)
        self.change("iq", text != "SAN")


class XSeries(_SignalAnalyser):
    impedance = 100.0

    def __init__(self, name: str, rig: Rig, identity: str, tuner: Tuner) -> None:
        super().__init__(name, rig, identity, tuner)
        self.choice("INSTrument[:SELect]", "mode", "SA|BASIC")
        self.choice("FORMat:BORDer", "order", "NORMal|SWAPped")
        self.number("[SENSe:]POWer[:RF]:ATTenuation", "attenuation", 10.0, (0, 70), _even)
        self.number("[SENSe:]WAVeform:SRATe", "rate", 1e5, RATES_HZ)
        self.number("[SENSe:]WAVeform:SWEep:TIME", "time", 2e-3, (1e-6, 100))
        self.number("[SENSe:]CHPower:BANDwidth:INTegration", "channel", 2e6, RATES_HZ)
        self.number("[SENSe:]CHPower:FREQuency:SPAN", "span", 3e6, (100, 1e9))
        self.switch("[SENSe:]CHPower:AVERage[:STATe]", "averaging", True)
        self.on("[SENSe:]CHPower:SWEep:TIME?", lambda _: str(POWER_SWEEP_S))
        self.on("CONFigure:WAVeform", lambda _: self._configure("BASIC", "rate", "time"))
        self.on("CONFigure:CHPower", lambda _: self._configure("SA", "channel", "span"))
        self.on("READ:WAVeform0?", self._waveform)
        self.on("READ:CHPower?", self._channel_power)

    def _configure(self, mode: str, *reset: str) -> None:
        self._enter(mode)
        for key in reset:
            self.change(key, self.defaults[key])

    def _enter(self, mode: str) -> None:
        if self.state["mode"] != mode:
            raise ScpiError(-113)
        self.state["iq"], self.state["channel power"] = mode == "BASIC", mode == "SA"

    def _measure(self, mode: str) -> None:
        self._enter(mode)
        self._began_s = None  # READ always measures
        self.start()
        self.wait()

    def _waveform(self, _: str) -> bytes:
        self._measure("BASIC")
        return self._reply(self.volts().view(float))

    def _channel_power(self, _: str) -> bytes:
        self._measure("SA")
        power_dbm = self.power_dbm()
        return self._reply(np.array([power_dbm, power_dbm - 10 * np.log10(self.state["channel"])]))

    def _reply(self, values: np.ndarray) -> bytes:
        dtype = "<f4" if self.state["order"] == "SWAP" else ">f4"
        return self.array(values, None if self.state["format"] == "ASC" else dtype)


def _even(attenuation_db: float) -> float:
    return 2.0 * round(attenuation_db / 2)
