"""What signal analysers and radios make of a capture of IQ samples."""

from fractions import Fraction
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from hil.devices import Phase
from hil.errors import DeviceError
from hil.files.settings import Settings
from hil.files.units import Hertz, OffsetHertz

MAX_SAMPLES = 1 << 20
SEARCH = 1 / 8  # of the sample rate, each way: 23 ppm at 5.5 GHz and 1 MS/s
_PADDING = 4

ANY_CASE = BeforeValidator(lambda word: str(word).lower())
Measure = Annotated[Literal["tone", "power", "samples"], ANY_CASE]


class IqSettings(Settings):
    frequency: Hertz  # of the transmitter
    sample_rate: Hertz = 1e6
    samples: int = Field(1024, ge=16, le=MAX_SAMPLES)
    measure: Measure = "tone"
    offset: OffsetHertz | None = None  # how far below `frequency` the receiver is tuned
    locked: bool = False  # the receiver and the transmitter share one frequency reference

    @model_validator(mode="after")
    def _offset_in_band(self) -> Self:
        if abs(self.offset or 0) > 0.4 * self.sample_rate:
            raise ValueError("offset must be within 0.4 of sample_rate, to keep the tone in band")
        return self

    def radio_offset_hz(self) -> float:
        """A radio has a spur at its centre, so by default a tone is kept away from there."""
        if self.offset is not None:
            return self.offset
        return self.sample_rate / 4 if self.measure == "tone" else 0.0

    @property
    def phase(self) -> Phase:
        # With two free references, each capture starts at a random phase.
        return "drifting" if self.locked and self.measure == "tone" else "none"


class IqTrace:
    """Turns captures into traces, for the tuning and rate that the receiver reported."""

    def __init__(self, settings: IqSettings, centre_hz: float, rate_hz: float) -> None:
        self.settings, self.rate_hz = settings, rate_hz
        self.offset_hz = settings.frequency - centre_hz
        raw = settings.measure == "samples"
        self.sample_rate_hz = rate_hz if raw else None
        self.frequencies_hz = (
            np.full(settings.samples, centre_hz) if raw else np.array([settings.frequency])
        )
        self.duration_s = settings.samples / rate_hz
        self._off_centre = abs(self.offset_hz) > SEARCH * rate_hz
        self._radians = -2j * np.pi * np.arange(settings.samples)
        self._mixer = np.exp(self._radians * self.offset_hz / rate_hz)

    def __call__(self, samples: np.ndarray, start_s: Fraction = Fraction(0)) -> np.ndarray:
        """`start_s` is the first sample's time on the receiver's own clock."""
        if self.settings.measure == "samples":
            return samples
        if self.settings.measure == "power":
            return np.array([np.sqrt(np.vdot(samples, samples).real / len(samples))], complex)
        mixed = (samples - samples.mean() if self._off_centre else samples) * self._mixer
        if not self.settings.locked:
            return np.array([self._strongest(mixed)], complex)
        cycles = float(Fraction(self.offset_hz) * start_s % 1)
        return np.array([mixed.mean() * np.exp(-2j * np.pi * cycles)])

    def _strongest(self, mixed: np.ndarray) -> float:
        """The amplitude of the strongest tone near zero, wherever it falls between bins."""
        size = _PADDING * len(mixed)
        bins = np.arange(-int(SEARCH * size), int(SEARCH * size) + 1)
        spectrum = np.abs(np.fft.fft(mixed, size))
        peak = bins[spectrum[bins].argmax()]
        left, top, right = spectrum[[peak - 1, peak, peak + 1]]
        bend = left - 2 * top + right
        shift = np.clip((left - right) / (2 * bend), -1, 1) if bend < 0 else 0.0
        return float(abs(np.mean(mixed * np.exp(self._radians * (peak + shift) / size))))


class IqReceiver:
    """The attributes of a `Receiver`, which `tuned` makes valid."""

    name: str
    phase: Phase
    frequencies_hz = np.empty(0)
    sample_rate_hz: float | None = None
    sweep_time_s = 0.0

    def tuned(self, settings: IqSettings, centre_hz: float, rate_hz: float) -> dict[str, object]:
        """Returns the settings to describe."""
        if abs(settings.frequency - centre_hz) >= rate_hz / 2:
            raise DeviceError(
                f"{self.name}: it tuned to {centre_hz:.9g} Hz at {rate_hz:.6g} samples a second, "
                f"and cannot hear {settings.frequency:.9g} Hz from there. Check its range."
            )
        self._trace_of = trace = IqTrace(settings, centre_hz, rate_hz)
        self.frequencies_hz, self.sample_rate_hz = trace.frequencies_hz, trace.sample_rate_hz
        self.sweep_time_s = trace.duration_s
        kept = settings.model_dump(include={"frequency", "samples", "measure", "locked"})
        return kept | {"centre": centre_hz, "sample_rate": rate_hz}
