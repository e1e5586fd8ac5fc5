"""What the two kinds of NanoVNA share. Neither can switch its RF off, or set a level in dBm."""

from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from hil.devices import Context, Phase
from hil.drivers.readback import description
from hil.drivers.serial.link import SerialLink
from hil.drivers.sweep import SweepSettings
from hil.drivers.wire import Wire
from hil.files.units import Seconds


class NanoSettings(SweepSettings):
    profile: str
    port: str | None = None
    usb_serial: str | None = None
    timeout: Seconds = Field(3.0, gt=0, le=600)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.port is None) == (self.usb_serial is None):
            raise ValueError('give either port, as in port = "/dev/ttyACM0", or usb_serial')
        if not self.single_hz and not (self.start and self.stop):
            raise ValueError("give start and stop, or frequency")
        if not {*self.parameter} <= {"S11", "S21"}:
            raise ValueError("a NanoVNA measures only S11 and S21")
        return self

    def axis_hz(self) -> np.ndarray:
        if self.single_hz:
            return np.array([self.single_hz])
        return np.linspace(self.start or 0, self.stop or 0, self.points or 101)


class NanoBase:
    sample_rate_hz = None
    phase: Phase = "coherent"
    unit = "1"

    def __init__(self, settings: NanoSettings, context: Context) -> None:
        if context.max_power_dbm is not None:
            raise context.place.error(
                "a NanoVNA's level cannot be set or read in dBm, so max_power cannot be kept. "
                "Remove it from [limits], and fit an attenuator if the level matters."
            )
        link = SerialLink(settings.port, usb_serial=settings.usb_serial)
        hint = "Check the port, and the profile: the NanoVNA V2 and LiteVNA need nanovna-v2."
        self.name, self.wire = context.name, Wire(link, link.address, context, hint)
        self.timeout_s, self.parameters = settings.timeout, settings.parameter
        self._parameter = settings.described_parameter
        self.frequencies_hz = np.empty(0)
        self.sweep_time_s = 0.0
        self._asked = settings.model_dump()
        self._identity = ""
        self._found: dict[str, Any] = {}
        self._trace = np.empty(0, complex)

    def open(self) -> None:
        self.wire.open()
        try:
            self._identity = self._greet()
            found = self._configure()
        except BaseException:
            self.close()
            raise
        axis_hz = self.frequencies_hz.tolist()
        sweep = {"start": axis_hz[0], "stop": axis_hz[-1], "points": len(axis_hz)}
        self._found = sweep | {"parameter": self._parameter} | found

    def close(self) -> None:
        self.wire.close()

    def describe(self) -> dict[str, Any]:
        return description(self._identity, self._found, self._asked)

    def fetch(self) -> np.ndarray:
        if not len(self._trace) or not np.abs(self._trace).max() < 1e30:
            raise self.wire.fault("the trace holds values that are not numbers.")
        return self._trace

    def _greet(self) -> str:
        """Get in step with the device, past any stale reply, and return its identity."""
        raise NotImplementedError

    def _configure(self) -> dict[str, Any]:
        raise NotImplementedError
