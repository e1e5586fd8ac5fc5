"""What scalar receivers share: their keys, the wait for a fresh reading, and what a number is."""

import math
import re
from typing import Annotated, Any

import numpy as np
from pydantic import Field, StringConstraints

from hil.devices import Context, Phase
from hil.errors import DeviceFault
from hil.files.settings import Settings
from hil.files.units import RadioHertz, Seconds

MAX_TEXT_BYTES = 4096
MAX_DECIBELS = 300  # modems mark a missing reading with numbers such as -32768
_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"


class ScalarSettings(Settings):
    profile: str
    unit: Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00-\x1f]{1,20}$")]
    step: float = Field(0.0, ge=0)
    lag: Seconds = Field(0.0, le=600)
    timeout: Seconds = Field(10.0, gt=0, le=600)  # for one reading, after the lag
    frequency: RadioHertz | None = None


class Meter:
    sample_rate_hz = None
    phase: Phase = "none"

    def __init__(self, settings: ScalarSettings, address: str, context: Context) -> None:
        self.name, self.clock = context.name, context.clock
        self.label = f"{context.name} ({address})"
        self.unit, self.step, self.lag_s = settings.unit, settings.step, settings.lag
        self.timeout_s = settings.timeout
        self.frequencies_hz = np.array([settings.frequency or math.nan])
        self.sweep_time_s = settings.lag
        self._identity = settings.profile
        self._described = settings.model_dump(include={"unit", "step", "lag"})
        self._text = re.compile(rf"{_NUMBER}\s*(?:{re.escape(self.unit)})?", re.IGNORECASE)
        self._fresh_s: float | None = None
        self._value: float | None = None

    def close(self) -> None:
        self._fresh_s = self._value = None

    def describe(self) -> dict[str, Any]:
        return {"identity": self._identity, "settings": self._described}

    def begin(self) -> None:
        self._fresh_s, self._value = self.clock.now() + self.lag_s, None

    def acquire(self) -> None:
        if self._fresh_s is None:
            self.begin()
        fresh_s, self._fresh_s = self._fresh_s, None
        assert fresh_s is not None
        value = self._reading(fresh_s)
        if not abs(value) < (MAX_DECIBELS if self.unit.lower().startswith("db") else 1e30):
            raise self.fault(f"{value:g} {self.unit} is no measurement. Has it lost its link?")
        self._value = value

    def fetch(self) -> np.ndarray:
        if self._value is None:
            raise self.fault("nothing has been read.")
        return np.array([self._value])

    def fault(self, cause: str) -> DeviceFault:
        return DeviceFault(f"{self.label}: {cause}")

    def _reading(self, fresh_s: float) -> float:
        """One that was not begun before this time."""
        raise NotImplementedError

    def _parse(self, text: str) -> float:
        if not (number := self._text.fullmatch(text.strip())):
            raise self.fault(
                f"it gave {text[:80]!r}, where one number with a decimal point was due, "
                f"alone or followed by {self.unit}."
            )
        return float(number[1])
