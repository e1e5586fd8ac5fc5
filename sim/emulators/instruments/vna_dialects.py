"""The commands of each maker's network analysers."""

import re

import numpy as np

from hil.sim.emulators.base import Rig
from hil.sim.emulators.instruments.scpi import ScpiError, parse_choice, parse_number, unquote
from hil.sim.emulators.instruments.vna import VnaEmulator


class _NamedTraces(VnaEmulator):
    first_trace: str

    def __init__(self, name: str, rig: Rig, identity: str) -> None:
        super().__init__(name, rig, identity)
        self.traces = {self.first_trace: "S11"}
        self.selected = self.first_trace
        self.on("CALCulate#:PARameter:SELect", self._select)
        self.on("CALCulate#:PARameter:DELete[:NAME]", self._delete)
        self.on("CALCulate#:DATA?", self._data)

    def reset(self) -> None:
        super().reset()
        self.traces, self.selected = {self.first_trace: "S11"}, self.first_trace

    def define(self, text: str) -> None:
        trace, _, parameter = text.partition(",")
        self.traces[unquote(trace)] = self.parse_parameter(parameter)

    def shown(self) -> list[str]:
        return list(self.traces.values())

    def catalogue(self) -> str:
        return ",".join(f"{trace},{parameter}" for trace, parameter in self.traces.items())

    def _known(self, trace: str) -> str:
        if trace not in self.traces:
            raise ScpiError(-224)
        return trace

    def _select(self, text: str) -> None:
        self.selected = self._known(unquote(text.partition(",")[0]))

    def _delete(self, text: str) -> None:
        del self.traces[self._known(unquote(text))]

    def _data(self, text: str) -> bytes:
        form = "SDAT" if text in ("SDATA", "SDAT") else parse_choice(text, "SDATa|FDATa")
        return self.read_trace(self.traces[self._known(self.selected)], form)


class Pna(_NamedTraces):
    first_trace = "CH1_S11_1"
    cw_types = ("CW",)

    def __init__(self, name: str, rig: Rig, identity: str) -> None:
        super().__init__(name, rig, identity)
        self.continuous = True
        self.choice("[SENSe#:]SWEep:TYPE", "type", "LINear|LOGarithmic|CW")
        self.choice("FORMat[:DATA]", "format", "ASCii,0|ASCii|REAL,32|REAL,64")
        self.choice("FORMat:BORDer", "order", "NORMal|SWAPped")
        self.choice("TRIGger[:SEQuence]:SOURce", "source", "IMMediate|EXTernal|MANual")
        self.choice("TRIGger[:SEQuence]:SCOPe", "scope", "ALL|CURRent")
        self.choice("TRIGger[:SEQuence]:TYPE", "edge", "LEVel|EDGE")
        self.choice("TRIGger[:SEQuence]:SLOPe", "slope", "POSitive|NEGative")
        self.choice("[SENSe#:]SWEep:TRIGger:MODE", "link", "CHANnel|SWEep|POINt|TRACe")
        self.choice("[SENSe#:]AVERage:MODE", "average mode", "SWEep|POINt")
        self.number("[SENSe#:]SWEep:GROups:COUNt", "group", 1, (1, 2e6), round)
        self.on("[SENSe#:]SWEep:MODE", self._set_mode)
        self.on("[SENSe#:]SWEep:MODE?", self._mode)
        self.on("INITiate#[:IMMediate]", self._initiate)
        self.on("TRIGger:STATus:READy?", lambda _: f"{self.awaits_pulse():d}")
        self.on("[SENSe#:]X[:VALues]?", self.read_axis)
        self.on("CALCulate#[:MEASure#]:X[:VALues]?", self.read_axis)
        self.on("CALCulate#:MEASure#:DATA:SDATA?", lambda _: self.read_trace(self._measurement()))
        self.on("CALCulate#:MEASure#:PARameter?", lambda _: f'"{self._measurement()}"')
        self.on("CALCulate#:PARameter[:DEFine]:EXTended", self._define_new)
        self.on("CALCulate#:PARameter:CATalog[:EXTended]?", lambda _: f'"{self.catalogue()}"')
        self.on("CALCulate#:PARameter:SELect?", lambda _: f'"{self.selected}"')
        self.on("CALCulate#:PARameter:MNUMber[:SELect]", self._select_number)
        self.on("CALCulate#:PARameter:MNUMber[:SELect]?", self._selected_number)
        self.on("SYSTem:ACTive:MEASurement?", lambda _: f'"{self.selected}"')
        self.on("SYSTem:MEASurement:CATalog?", self._numbers)
        self.on("DISPlay:WINDow#:CATalog?", self._numbers)
        self.on("DISPlay:WINDow#:TRACe#:FEED", lambda _: None)
        self.constant("SYSTem:ACTive:CHANnel?", "1")
        self.constant("SYSTem:CHANnels:CATalog?", '"1"')
        self.on("SYSTem:CAPability:HARDware:PORTs:COUNt?", lambda _: f"+{self.ports}")
        self.on("CALCulate#:CORRection:TYPE?", self._correction_type)
        self.switch("SOURce#:POWer:COUPle", "coupled", True)
        if "E5080" not in identity:
            self.switch("[SENSe#:]SWEep:GENeration:POINtsweep", "point sweep", False)
        self.constant("*OPT?", '""')

    def free_running(self) -> bool:
        return self.continuous and self.state["source"] == "IMM"

    def per_point(self) -> bool:
        # On a level, the default, one long pulse is taken for the whole sweep's triggers.
        return bool(self.state["link"] == "POIN" and self.state["edge"] == "EDGE")

    def reset(self) -> None:
        super().reset()
        self.continuous = True

    def ports_in_turn(self) -> bool:
        return not self.state.get("point sweep")

    def _correction_type(self, _: str) -> str:
        return '"Response(S21)"' if self.state["one way"] else '"Full 2 Port(1,2)"'

    def _numbers(self, _: str) -> str:
        return f'"{",".join(str(n + 1) for n in range(len(self.traces)))}"'

    def _selected_number(self, _: str) -> str:
        return str(list(self.traces).index(self._known(self.selected)) + 1)

    def _numbered(self, number: float) -> str:
        if not 1 <= number <= len(self.traces):
            raise ScpiError(-224)
        return list(self.traces)[int(number) - 1]

    def _select_number(self, text: str) -> None:
        self.selected = self._numbered(parse_number(text.partition(",")[0]))

    def _measurement(self) -> str:
        """The parameter of the trace that the header in hand names, as in CALC1:MEAS2."""
        number = re.search(r"MEAS[A-Z]*(\d*)", self.header)
        return self.traces[self._numbered(int((number and number[1]) or 1))]

    def _define_new(self, text: str) -> None:
        if unquote(text.partition(",")[0]) in self.traces:
            raise ScpiError(-221)
        self.define(text)

    def _set_mode(self, text: str) -> None:
        mode = "SING" if text == "SING" else parse_choice(text, "HOLD|CONTinuous|GROups|SINGle")
        self.continuous = mode == "CONT"
        if mode in ("HOLD", "CONT"):
            self.abort()
        elif self.state["source"] != "MAN":
            self.start(self.state["group"] if mode == "GRO" else 1)

    def _mode(self, _: str) -> str:
        return "CONT" if self.continuous else "SING" if self.busy() else "HOLD"

    def _initiate(self, _: str) -> None:
        if self.state["source"] != "MAN":
            raise ScpiError(-213)
        self.start()


class RohdeSchwarz(_NamedTraces):
    first_trace = "Trc1"
    cw_types = ("POIN", "CW")
    no_error = '0,"No error"'

    def __init__(self, name: str, rig: Rig, identity: str) -> None:
        super().__init__(name, rig, identity)
        self.choice("[SENSe#:]SWEep:TYPE", "type", "LINear|LOGarithmic|POINt|CW")
        self.choice("FORMat[:DATA]", "format", "ASCii,0|ASCii|REAL,32|REAL,64")
        self.choice("FORMat:BORDer", "order", "SWAPped|NORMal")
        self.choice("TRIGger#[:SEQuence]:SOURce", "source", "IMMediate|EXTernal|MANual")
        self.setting("TRIGger#[:SEQuence]:LINK", "link", "SWE", self._link, "'{}'".format)
        self.switch("INITiate#:CONTinuous[:ALL]", "continuous", True)
        self.number("[SENSe#:]SWEep:COUNt", "group", 1, (1, 1e5), round)
        self.on("INITiate#[:IMMediate][:ALL]", self._initiate)
        self.on("CALCulate#:DATA:STIMulus?", self.read_axis)
        self.on("CALCulate#:PARameter:SDEFine", self.define)
        self.on("CALCulate#:PARameter:CATalog?", lambda _: f"'{self.catalogue()}'")
        self.on("CALCulate#:PARameter:SELect?", lambda _: f"'{self.selected}'")
        self.number("INSTrument:NSELect", "channel", 1, (1, 1), round)
        self.on("DISPlay[:WINDow#]:TRACe:EFEed", lambda _: None)
        self.on("INSTrument:PORT:COUNt?", lambda _: str(self.ports))

    def free_running(self) -> bool:
        return bool(self.state["continuous"] and self.state["source"] == "IMM")

    def per_point(self) -> bool:
        return bool(self.state["link"] == "POIN")

    def ports_in_turn(self) -> bool:
        return False

    def reported_s(self) -> float:
        return self.sweep_s()

    def _link(self, text: str) -> str:
        return parse_choice(unquote(text), "SWEep|POINt")

    def _initiate(self, _: str) -> None:
        if self.state["continuous"]:
            raise ScpiError(-213)
        self.start(self.state["group"])


class Ena(VnaEmulator):
    """The E5071 and its kin, whose traces have numbers."""

    least_points = 2
    block_digits = 6
    rearm_s = 150e-6

    def __init__(self, name: str, rig: Rig, identity: str) -> None:
        super().__init__(name, rig, identity)
        self.choice("[SENSe#:]SWEep:TYPE", "type", "LINear|LOGarithmic")
        self.choice("FORMat:DATA", "format", "ASCii|REAL32|REAL")
        self.choice("FORMat:BORDer", "order", "NORMal|SWAPped")
        self.choice("TRIGger[:SEQuence]:SOURce", "source", "INTernal|EXTernal|MANual|BUS")
        self.switch("TRIGger[:SEQuence]:POINt", "point", False)
        self.switch("TRIGger[:SEQuence]:AVERage", "average trigger", False)
        self.switch("INITiate#:CONTinuous", "continuous", True)
        self.remember("parameters", ("S11", "S21", "S12", "S22") * 4)
        self.remember("selected", 0)
        self.number("CALCulate#:PARameter:COUNt", "traces", 1, (1, 16), round)
        self.on("CALCulate#:PARameter#:DEFine", self._define)
        self.on("CALCulate#:PARameter#:DEFine?", lambda _: self.shown()[self._named()])
        self.on("CALCulate#:PARameter#:SELect", lambda _: self.change("selected", self._named()))
        self.on("[SENSe#:]CORRection:TYPE#?", self._correction_type)
        self.switch("SOURce#:POWer:PORT:COUPle", "coupled", True)
        self.constant("SOURce#:POWer:ATTenuation?", "+0")
        self.constant("SERVice:CHANnel:COUNt?", "1")
        self.on("DISPlay:SPLit", lambda _: None)
        self.on("DISPlay:WINDow#:ACTivate", lambda _: None)
        self.constant("SERVice:CHANnel#[:TRACe]:ACTive?", "1")
        self.on("CALCulate#[:SELected]:DATA:SDATa?", self._data)
        self.choice("CALCulate#[:SELected]:FORMat", "view", "MLOGarithmic|POLar")
        self.on("CALCulate#[:SELected]:DATA:FDATa?", self._formatted)
        self.on("[SENSe#:]FREQuency:DATA?", self.read_axis)
        self.on("INITiate#[:IMMediate]", self._initiate)
        self.on("TRIGger[:SEQuence]:SINGle", self._trigger)
        self.on("STATus:OPERation:CONDition?", self._operation)

    def free_running(self) -> bool:
        return bool(self.state["continuous"] and self.state["source"] == "INT")

    def per_point(self) -> bool:
        return bool(self.state["point"])

    def shown(self) -> list[str]:
        return list(self.state["parameters"][: self.state["traces"]])

    def _named(self) -> int:
        """The place of the trace that the header in hand names, as in CALC1:PAR2."""
        number = re.search(r"PAR[A-Z]*(\d*)", self.header)
        if not 0 <= (place := int((number and number[1]) or 1) - 1) < self.state["traces"]:
            raise ScpiError(-222)
        return place

    def _define(self, text: str) -> None:
        parameters = list(self.state["parameters"])
        parameters[self._named()] = self.parse_parameter(text)
        self.change("parameters", tuple(parameters))

    def _selected(self) -> str:
        return self.shown()[min(self.state["selected"], self.state["traces"] - 1)]

    def _correction_type(self, _: str) -> str:
        return "RESPT,2,1,0,0" if self.state["one way"] else "SOLT2,1,2,0,0"

    def _data(self, _: str) -> bytes:
        return self.read_trace(self._selected())

    def wait(self) -> bool:
        """*OPC? does not wait for a sweep that pulses trigger."""
        return self.state["source"] == "EXT" or super().wait()

    def _operation(self, _: str) -> str:
        return "+32" if self.awaits_pulse() else "+16" if self.busy() else "+0"

    def _formatted(self, _: str) -> bytes:
        """Always two numbers a point, the second being zero unless the view is polar."""
        trace = self.trace(self._selected())
        shown = trace if self.state["view"] == "POL" else 20 * np.log10(np.abs(trace)) + 0j
        return self.array(shown.view(float), self.dtype())

    def _initiate(self, _: str) -> None:
        if self.state["continuous"]:
            raise ScpiError(-213)
        if self.state["source"] in ("INT", "EXT"):
            self.start()

    def _trigger(self, _: str) -> None:
        state = self.state
        if state["source"] != "BUS" or not state["continuous"]:
            raise ScpiError(-211)
        self.start(state["averages"] if state["averaging"] and state["average trigger"] else 1)


class CopperMountain(Ena):
    no_error = '0, "No error"'
    rearm_s = VnaEmulator.rearm_s

    def __init__(self, name: str, rig: Rig, identity: str) -> None:
        super().__init__(name, rig, identity)
        self._until_hold = False
        self.on("TRIGger[:SEQuence]:WAIT", self._await_trigger)
        self.on("TRIGger[:SEQuence]:STATus?", self._trigger_state)

    def dtype(self) -> None:
        """Binary needs HiSLIP, and this is the socket."""

    def wait(self) -> bool:
        until_hold, self._until_hold = self._until_hold, False
        return VnaEmulator.wait(self) if until_hold else super().wait()

    def _await_trigger(self, text: str) -> None:
        self._until_hold = parse_choice(text, "WAIT|HOLD") == "HOLD"

    def _trigger_state(self, _: str) -> str:
        if self.awaits_pulse():
            return "WAIT"
        return "MEAS" if self.busy() else "WAIT" if self.state["continuous"] else "HOLD"
