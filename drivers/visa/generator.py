"""SCPI signal generators, sending one unmodulated tone."""

from typing import Annotated, Any, Literal

from hil.devices import Context
from hil.drivers.iq import ANY_CASE
from hil.drivers.visa.instrument import Transmitter, TransmitterSettings
from hil.files.settings import validate
from hil.files.units import Hertz

# Whoever used it last may have left a sweep, a modulation or another unit. Not every model has all.
_STEADY = ("SOUR:FREQ:MODE CW", "SOUR:POW:MODE FIX", "UNIT:POW DBM")
PLAIN_TONE = {
    "rs-generator": (*_STEADY, "SOUR:MOD:ALL:STAT OFF", "IQ:STAT OFF", "SOUR:PULM:STAT OFF"),
    "keysight-generator": (*_STEADY, "OUTP:MOD OFF"),
}
OFFSET = "SOUR:POW:OFFS?"  # the level shown, less the level at the connector
FREQUENCY = {"rs-generator": "SOUR:FREQ:CW", "keysight-generator": "SOUR:FREQ"}
REFERENCE = {
    "rs-generator": {"internal": "SOUR:ROSC:SOUR INT", "external": "SOUR:ROSC:SOUR EXT"},
    "keysight-generator": {"internal": "ROSC:SOUR:AUTO OFF", "external": "ROSC:SOUR:AUTO ON"},
}


class GeneratorSettings(TransmitterSettings):
    frequency: Hertz | None = None
    reference: Annotated[Literal["internal", "external"], ANY_CASE] | None = None


class Generator(Transmitter):
    power_header = "SOUR:POW"
    output_header = "OUTP:STAT"

    def confirm_rf(self) -> None:
        # Nothing else talks to it during a run, so a restart would show only as points of noise.
        self._unchecked = True
        if self.scpi.switch(f"{self.output_header}?") != self._rf_on:
            self._unchecked = False  # a restart, which has spoilt this point alone
            raise self.scpi.fault("RF was switched from elsewhere, or the generator restarted.")

    def _change_failed_at_once(self) -> bool:
        # A power cut moves both, which nobody does by hand between two checks.
        return all(self._differs(f"{header}?") for header in (FREQUENCY[self.profile], "SOUR:POW"))

    def _switch(self, on: bool) -> None:
        super()._switch(on)
        self.scpi.complete("*OPC?")  # the level has settled

    def _configure(self) -> dict[str, Any]:
        scpi = self.scpi
        scpi.attempt(*PLAIN_TONE[self.profile])
        if reference := self._wanted("reference"):
            scpi.set(REFERENCE[self.profile][reference])
            # A Keysight generator falls back on its own reference without a word.
            if self._watch("SOUR:ROSC:SOUR?") == "INT" and reference == "external":
                raise scpi.refusal("it finds no external reference. Check the 10 MHz cable.")
        self._watch("SOUR:FREQ:MODE?")
        offset_db = scpi.parse_number(OFFSET, self._watch(OFFSET) or "0")
        self._hidden_db = max(-offset_db, 0.0)
        frequency_hz = self._apply("frequency", FREQUENCY[self.profile])
        found = {"frequency": frequency_hz, "power": self._apply_power(), "reference": reference}
        return found | ({"level_offset": offset_db} if offset_db else {})


def create(table: dict[str, Any], context: Context) -> Generator:
    return Generator(validate(GeneratorSettings, table, context.place), context)
