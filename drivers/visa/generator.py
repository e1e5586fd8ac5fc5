"""SCPI signal generators, sending one unmodulated tone."""

from typing import Annotated, Any, Literal

from hil.devices import Context
from hil.drivers.iq import ANY_CASE
from hil.drivers.visa.instrument import Transmitter, TransmitterSettings
from hil.files.settings import validate
from hil.files.units import Hertz

# Modulators are options, so a generator may not know these.
MODULATION_OFF = {
    "rs-generator": ("IQ:STAT OFF", "SOUR:PULM:STAT OFF"),
    "keysight-generator": ("OUTP:MOD OFF",),
}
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
        if self.scpi.switch(f"{self.output_header}?") != self._rf_on:
            raise self.scpi.fault("RF was switched from elsewhere, or the generator restarted.")

    def _switch(self, on: bool) -> None:
        super()._switch(on)
        self.scpi.complete("*OPC?")  # the level has settled

    def _configure(self) -> dict[str, Any]:
        self.scpi.attempt(*MODULATION_OFF[self.profile])
        if reference := self._wanted("reference"):
            self.scpi.set(REFERENCE[self.profile][reference])
        frequency_hz = self._apply("frequency", FREQUENCY[self.profile])
        return {"frequency": frequency_hz, "power": self._apply_power(), "reference": reference}


def create(table: dict[str, Any], context: Context) -> Generator:
    return Generator(validate(GeneratorSettings, table, context.place), context)
