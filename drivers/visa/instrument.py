"""What every SCPI instrument has, and what every one that transmits has."""

import re
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from hil.devices import Context
from hil.drivers.readback import description
from hil.drivers.visa.profiles import better_profile
from hil.drivers.visa.scpi import Scpi
from hil.errors import DeviceFault
from hil.files.settings import Settings
from hil.files.units import Dbm, Seconds

ROUNDING_DB = 1e-4  # instruments keep levels as float32


def _resource(text: str) -> str:
    text = text.strip()
    # Anything else would be taken for an alias, which a maker's VISA may search the network for.
    if not re.fullmatch(r"memory://\w+|(?i:TCPIP|USB|GPIB|ASRL|PXI|VXI|PRLGX)[!-~]*::[!-~]+", text):
        raise ValueError('write a VISA resource, such as "TCPIP0::192.168.0.5::5025::SOCKET"')
    return text


def _command(text: str) -> str:
    if not re.fullmatch(r"[ -~]{0,500}", text):
        raise ValueError("a command is one line of plain ASCII")
    return text


def _not_a_query(text: str) -> str:
    if "?" in re.sub("'[^']*'|\"[^\"]*\"", "", text):
        raise ValueError("this command must not be a query, as nothing would read its reply")
    return text


Query = Annotated[str, AfterValidator(_command)]
Command = Annotated[Query, AfterValidator(_not_a_query)]


class InstrumentSettings(Settings):
    profile: str
    resource: Annotated[str, AfterValidator(_resource)]
    timeout: Seconds = Field(3.0, gt=0, le=600)  # for a reply, on top of the time to measure
    setup: list[Command] = Field([], max_length=100)  # sent on connecting, before the settings


class TransmitterSettings(InstrumentSettings):
    power: Dbm | None = None


def scpi_number(value: float) -> str:
    return f"{value:.15g}"


class Instrument:
    # Queries of settings that cannot change without the next point failing.
    checked_each_point: tuple[str, ...] = ()

    def __init__(self, settings: InstrumentSettings, context: Context) -> None:
        self.name = context.name
        self.profile = settings.profile
        self.clock = context.clock
        self.scpi = self._connection(settings, context)
        self._identity = ""
        # As read back by the first `open`. Every later one restores them.
        self._settings: dict[str, Any] = {}
        self._asked = settings.model_dump(exclude_none=True)
        # Queries of the settings that shape a measurement, and the reply that each should get.
        self._watched: dict[str, str] = {}
        self._unchecked = False  # whether it has served a point since they were last asked
        self._undone: str | None = None  # a change that reconnecting has put back

    def _connection(self, settings: InstrumentSettings, context: Context) -> Scpi:
        return Scpi(settings.resource, settings.timeout, context)

    def open(self) -> None:
        self.scpi.open()
        try:
            self._make_safe()
            identity = ",".join(field.strip() for field in self.scpi.text("*IDN?").split(","))
            if better := better_profile(self.profile, identity):
                raise self.scpi.refusal(
                    f'"{identity}" is no {self.profile}. It needs profile = "{better}".'
                )
            self.scpi.errors()  # those of whoever used it last
            if self._unchecked and not self._change_failed_at_once():
                self._undone = self._undone or self._difference()
            self._unchecked = False
            for command in self._asked["setup"]:
                self.scpi.set(command)
                self._make_safe()  # a recalled state may have RF on
            self._watched = {}
            self._settings = self._configure()
            # Only now, as one setting may move another.
            self._watched = {query: self.scpi.text(query) for query in self._watched}
            self._identity = identity
        except BaseException:
            self.scpi.close()
            raise

    def close(self) -> None:
        self.scpi.close()

    def describe(self) -> dict[str, Any]:
        return description(self._identity, self._settings, self._asked)

    def changed_setting(self) -> str | None:
        self.scpi.catch_up()
        change = self._undone or self._difference()
        self._unchecked, self._undone = False, None
        return change

    def _difference(self) -> str | None:
        return next(filter(None, map(self._differs, self._watched)), None)

    def _differs(self, query: str) -> str | None:
        expected = self._watched.get(query)
        # A damaged reply is no change, so one that differs is asked for again.
        if expected is None or self.scpi.query(query) == expected:
            return None
        if (found := self.scpi.text(query)) == expected:
            return None
        return f"{self.scpi.wire.label}: {query} gives {found}, where it gave {expected}"

    def _change_failed_at_once(self) -> bool:
        """A preset or a restart does, and so spoils no point that was kept."""
        return any(map(self._differs, self.checked_each_point))

    def _set_watched(self, header: str, value: float) -> float:
        """Should this be cut short, whichever value the instrument then has is our own doing."""
        self._watched.pop(f"{header}?", None)
        self.scpi.set(f"{header} {scpi_number(value)}")
        return self._read_back(header)

    def _read_back(self, header: str) -> float:
        """A setting's value, which is watched from now on."""
        query = f"{header}?"
        self._watched[query] = reply = self.scpi.query(query)
        return self.scpi.parse_number(query, reply)

    def _watch(self, query: str) -> str | None:
        """A setting that not every model has, which is watched from now on."""
        if (reply := self.scpi.optional(query)) is not None:
            self._watched[query] = reply
        return reply

    def _make_safe(self) -> None:
        """The first thing sent on a new connection."""

    def _configure(self) -> dict[str, Any]:
        """Apply every setting, and return them as read back, under their bench-file keys."""
        raise NotImplementedError

    def _wanted(self, key: str) -> Any:
        """From the bench file, or else as first found; None to keep the instrument's own."""
        return self._asked.get(key, self._settings.get(key))

    def _apply(self, key: str, header: str) -> float:
        value = self._wanted(key)
        return self._read_back(header) if value is None else self._set_watched(header, value)

    def _apply_span(self, start: str, stop: str, keys: tuple[str, str]) -> tuple[float, float]:
        """Set the ends under these two headers, in whichever order keeps start below stop."""
        ends = [(start, self._wanted(keys[0])), (stop, self._wanted(keys[1]))]
        if ends[0][1] and ends[0][1] >= self.scpi.number(f"{stop}?"):
            ends.reverse()
        self.scpi.set(*(f"{header} {scpi_number(hz)}" for header, hz in ends if hz))
        return self._read_back(start), self._read_back(stop)


class Transmitter(Instrument):
    power_header: str
    output_header: str

    def __init__(self, settings: TransmitterSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.power_dbm: float | None = settings.power
        self._limit_dbm = context.max_power_dbm
        self._hidden_db = 0.0  # by which the level at the connector is above the one shown
        self._rf_on = False
        if settings.power is not None and (excess := self._excess(settings.power)):
            raise context.place.within("power").error(f"{excess}. Lower it.")

    def set_power(self, power_dbm: float) -> None:
        if excess := self._excess(power_dbm):
            raise self.scpi.refusal(f"{excess}.")
        # The instrument may round or clamp upwards, so it is asked before it transmits.
        interrupt = self._rf_on and self._limit_dbm is not None
        if interrupt:
            self.set_rf(False)
        self.power_dbm = self._set_watched(self.power_header, power_dbm)
        self._checked_power(self.power_dbm)
        if interrupt:
            self.set_rf(True)

    def close(self) -> None:
        if self.scpi.in_step and not self._rf_on:
            with suppress(DeviceFault):
                for command in self._parting():
                    self.scpi.write(command)
        super().close()

    def _parting(self) -> list[str]:
        """Leave the level as it was read back, which is how a resumed run must find it."""
        first_dbm = self._settings["power"]
        if self.power_dbm == first_dbm:
            return []
        self._watched.pop(f"{self.power_header}?", None)
        return [f"{self.power_header} {scpi_number(first_dbm)}"]

    def set_rf(self, on: bool) -> None:
        if on:
            power_dbm = self.scpi.number(f"{self.power_header}?")
            if power_dbm != self.power_dbm:
                raise self.scpi.fault(f"its power was changed to {power_dbm:g} dBm from elsewhere.")
            self._checked_power(power_dbm)
        self._switch(on)
        self._rf_on = on

    def _switch(self, on: bool) -> None:
        self._send_switch(on)
        query = f"{self.output_header}?"
        if (reply := self.scpi.optional(query)) is None:
            self.scpi.check(self.output_header)
        elif self.scpi.parse_switch(query, reply) != on:
            raise self.scpi.fault(f"RF did not switch {'on' if on else 'off'}.")
        else:
            self._watched[query] = reply

    def _send_switch(self, on: bool) -> None:
        self.scpi.write(f"{self.output_header} {'ON' if on else 'OFF'}")

    def _make_safe(self) -> None:
        self._rf_on = False
        self._watched.pop(f"{self.output_header}?", None)
        self._send_switch(False)

    def _apply_power(self) -> float:
        self._switch(False)
        self.power_dbm = self._checked_power(self._apply("power", self.power_header))
        return self.power_dbm

    def _checked_power(self, power_dbm: float) -> float:
        if excess := self._excess(power_dbm - ROUNDING_DB):
            raise self.scpi.refusal(
                f"the instrument's level of {excess}, so RF stays off. "
                "Give a lower power, within the instrument's range."
            )
        return power_dbm

    def _excess(self, power_dbm: float) -> str | None:
        if self._limit_dbm is None or power_dbm + self._hidden_db <= self._limit_dbm:
            return None
        level = f"{round(power_dbm, 2):g} dBm"
        if self._hidden_db:
            level += f", with the {self._hidden_db:g} dB that its level offset hides,"
        return f"{level} is above this bench's limit of {self._limit_dbm:g} dBm"
