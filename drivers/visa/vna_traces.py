"""Which traces of a network analyser's channel 1 are ours, and which ports they make it drive."""

import re

from hil.drivers.sweep import source_ports
from hil.drivers.visa.scpi import Scpi
from hil.drivers.visa.vna_dialects import VnaDialect

_COUNT = "CALC1:PAR:COUN"
# Kinds of correction that need no sweep from another port: response, one-port and one-path.
_ONE_WAY = re.compile(r"RES|NONE|SOLT1|1 ?P(ORT|ATH)", re.IGNORECASE)


class Traces:
    def __init__(self, scpi: Scpi, dialect: VnaDialect, parameters: tuple[str, ...]) -> None:
        self.scpi, self.dialect, self.parameters = scpi, dialect, parameters
        self.selections: list[str] = []  # the command that selects each parameter's trace
        self._ours: dict[str, str] = {}

    def define(self) -> None:
        """Where traces have names, use some of our own and leave the operator's as they are."""
        held, dialect = self._catalogue(), self.dialect
        if dialect.catalogue:
            count = len(held) + len(self.parameters)
            names = ["ris", *(f"ris{number}" for number in range(2, count + 1))]
            self._ours = {}
            for wanted in self.parameters:
                free = (name for name in names if name not in self._ours)
                self._ours[next(n for n in free if held.get(n, wanted) == wanted)] = wanted
        else:
            self._ours = {str(number): wanted for number, wanted in enumerate(self.parameters, 1)}
            if len(self._ours) > max(len(held), 1):
                self.scpi.set(f"{_COUNT} {len(self._ours)}")
        for trace, wanted in self._ours.items():
            if held.get(trace) != wanted:
                self.scpi.set(dialect.define.format(trace=trace, parameter=wanted))
        self.selections = [dialect.select.format(trace=trace) for trace in self._ours]
        self.scpi.set(self.selections[0])

    def changed(self) -> str | None:
        held = self._catalogue()
        for trace, wanted in self._ours.items():
            if (found := held.get(trace, wanted)) != wanted:
                return f"{self.scpi.wire.label}: its trace {trace} shows {found}, not {wanted}"
        return None

    def gone(self) -> bool:
        """As after a preset, which leaves one trace, of S11."""
        held = self._catalogue()
        if self.dialect.catalogue:
            return not self._ours.keys() <= held.keys()
        return held == {"1": "S11"} and self.scpi.optional("TRIG:SOUR?") == "INT"

    def driven_ports(self, corrected: bool) -> set[int]:
        """For every trace in the channel, the operator's too, and for a full correction."""
        shown = [each for each in self._catalogue().values() if re.fullmatch(r"S\d\d", each)]
        ports = source_ports([*self.parameters, *shown])
        if corrected:
            query = self.dialect.correction_type
            kind = (query and self.scpi.optional(query)) or ""
            if not _ONE_WAY.search(kind):
                # As in "SOLT2,1,2,0,0" or "Full 2 Port(1,2)".
                ports |= set(map(int, re.findall(r"[,(]([1-9])", kind))) or {1, 2}
        return ports

    def _catalogue(self) -> dict[str, str]:
        """The parameter of each trace, by its name or number."""
        scpi = self.scpi
        if self.dialect.catalogue:
            fields = [f.strip("\"' ") for f in scpi.text(self.dialect.catalogue).split(",")]
            return dict(zip(fields[::2], map(str.upper, fields[1::2]), strict=False))
        count = round(scpi.parse_number(f"{_COUNT}?", scpi.optional(f"{_COUNT}?") or "1"))
        shown = {str(n): scpi.optional(f"CALC1:PAR{n}:DEF?") for n in range(1, min(count, 16) + 1)}
        return {trace: parameter.upper() for trace, parameter in shown.items() if parameter}
