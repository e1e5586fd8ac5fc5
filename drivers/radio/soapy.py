"""Any radio that SoapySDR drives: USRP, Pluto, LimeSDR, HackRF, RTL-SDR and others."""

import math
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from hil.devices import Context
from hil.drivers.radio.capture import Chunk, Radio, RadioSettings
from hil.errors import DeviceError
from hil.files.settings import validate
from hil.files.units import Decibels, Seconds

# From SoapySDR's Constants.h and Errors.h, so that the library is needed only to open a radio.
RX, HAS_TIME, MORE_FRAGMENTS = 1, 4, 32
TIMEOUT, OVERFLOW = -1, -4
READ_SAMPLES = 16384
READ_TIMEOUT_US = 100_000
FILTER_SAMPLES = 64  # a sample still holds some of what came this long before its time
CLIPPED = 0.99
CLOCK_TEST_S, CLOCK_SLACK_S = 0.03, 0.002


def _names_driver(text: str) -> str:
    # Without a driver, SoapySDR asks every one of them, and some search the network.
    if not re.search(r"(^|,)\s*driver\s*=\s*\w|^memory://", text):
        raise ValueError('name the driver, as in "driver=uhd,serial=31A4B2C"')
    return text


class SoapySettings(RadioSettings):
    device: Annotated[str, AfterValidator(_names_driver)]
    gain: Decibels = 20.0
    channel: int = Field(0, ge=0)
    antenna: str | None = None
    clock_source: str | None = None
    latency: Seconds = Field(0.02, le=60)  # the most that a radio without a clock holds back


class SoapyRadio(Radio):
    no_time_hint = "Remove locked, and work with amplitude alone."

    def __init__(self, settings: SoapySettings, context: Context) -> None:
        super().__init__(settings, settings.device, context)
        self.settings = settings
        self._make = context.in_memory.get(settings.device)
        if self._make is None and settings.device.startswith("memory://"):
            raise context.place.within("device").error(
                "a simulated SoapySDR radio exists only inside the process that simulates it. "
                'To serve a radio to another process, simulate profile = "gnuradio".'
            )
        self._radio: Any = None
        self._stream: Any = None
        self._timed = self._mid_buffer = False
        self._buffer = np.empty(READ_SAMPLES, np.complex64)

    def open(self) -> None:
        self.close()
        make = self._make or self._library().Device
        try:
            with self._library_errors("Check that it is plugged in, and the device key."):
                self._radio = make(self.settings.device)
                self._configure(self._radio)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        radio, stream, self._radio, self._stream = self._radio, self._stream, None, None
        if stream is not None:
            with suppress(RuntimeError):
                radio.closeStream(stream)
        if radio is not None:
            with suppress(RuntimeError):
                radio.close()

    def fetch(self) -> np.ndarray:
        trace = super().fetch()
        assert self._capture is not None
        if np.abs(self._capture.samples.view(np.float32)).max() >= CLIPPED:
            raise self.fault("the signal clips. Lower the gain or the power.")
        return trace

    def _library(self) -> Any:
        try:
            import SoapySDR
        except ImportError as error:
            raise DeviceError(
                f"{self.label}: SoapySDR cannot be imported ({error}). Install it from your "
                "system's packages (python3-soapysdr on Debian), and make the virtual environment "
                "with --system-site-packages."
            ) from None
        return SoapySDR

    @contextmanager
    def _library_errors(self, hint: str) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError, IndexError) as error:
            raise self.fault(f"{str(error).rstrip('.')}. {hint}") from None

    def _configure(self, radio: Any) -> None:
        settings, where = self.settings, (RX, self.settings.channel)
        if settings.clock_source:
            radio.setClockSource(settings.clock_source)
        if settings.antenna:
            radio.setAntenna(*where, settings.antenna)
        radio.setSampleRate(*where, settings.sample_rate)
        radio.setFrequency(*where, settings.frequency - settings.radio_offset_hz())
        try:
            radio.setGainMode(*where, False)  # automatic gain would undo what the surface does
        except RuntimeError:
            # Asked only now, since some modules have the setting and do not say so.
            if radio.hasGainMode(*where):
                raise
        radio.setGain(*where, settings.gain)
        self._found = self.tuned(settings, radio.getFrequency(*where), radio.getSampleRate(*where))
        self._found |= {"gain": radio.getGain(*where), "antenna": radio.getAntenna(*where)}
        serial = dict(radio.getHardwareInfo()).get("serial", "")
        self._identity = f"{radio.getDriverKey()},{radio.getHardwareKey()},{serial}".rstrip(",")
        self._stream = radio.setupStream(RX, "CF32", [settings.channel])
        self._timed = radio.hasHardwareTime() and self._clock_runs_on()
        self._need_time(self._timed)
        self.sweep_time_s += 0.0 if self._timed else settings.latency

    def _clock_runs_on(self) -> bool:
        """An RTL-SDR's time counts only delivered samples, and a LimeSDR's restarts."""
        readings = []
        for pause_s in (0.0, CLOCK_TEST_S):
            self.clock.sleep(pause_s)
            with self._streaming():
                before_s = self.clock.now()
                radio_s = Fraction(self._radio.getHardwareTime(), 10**9)
                readings.append((before_s, radio_s, self.clock.now()))
                self._read()  # an RTL-SDR hangs if it is stopped before it has started
        (early_s, first_s, late_s), (before_s, second_s, after_s) = readings
        passed_s = float(second_s - first_s)
        return before_s - late_s - CLOCK_SLACK_S <= passed_s <= after_s - early_s + CLOCK_SLACK_S

    @contextmanager
    def _streaming(self) -> Iterator[None]:
        if (status := self._radio.activateStream(self._stream)) != 0:
            raise self.fault(f"its stream would not start (SoapySDR error {status}).")
        try:
            yield
        finally:
            # Stopped in mid-buffer, SoapyRTLSDR loses its place in its ring and gives old samples.
            while self._mid_buffer:
                self._read()
            self._radio.deactivateStream(self._stream)

    def _read(self) -> Any:
        self._mid_buffer = False
        result = self._radio.readStream(
            self._stream, [self._buffer], READ_SAMPLES, timeoutUs=READ_TIMEOUT_US
        )
        self._mid_buffer = result.ret > 0 and bool(result.flags & MORE_FRAGMENTS)
        return result

    def _fresh_chunks(self) -> Generator[Chunk, None, None]:
        """A burst for each capture, less whatever the radio's buffers held from before."""
        if self._stream is None:
            raise self.fault("it is not open.")
        began_s = self.clock.now()
        with self._library_errors("Check the radio's cable."), self._streaming():
            asked_s = Fraction(self._radio.getHardwareTime(), 10**9) if self._timed else None
            yield from self._after(asked_s, began_s)

    def _after(self, asked_s: Fraction | None, began_s: float) -> Iterator[Chunk]:
        rate_hz = self._trace_of.rate_hz
        depth, received, backlog = self.settings.latency * rate_hz, 0, 0.0
        next_s: Fraction | None = None
        while True:
            result = self._read()
            count = max(result.ret, 0)
            if result.ret < 0 and result.ret not in (TIMEOUT, OVERFLOW):
                raise self.fault(f"its stream failed (SoapySDR error {result.ret}).")
            follows, start_s = result.ret != OVERFLOW, None
            if count and asked_s is not None and result.flags & HAS_TIME:
                start_s = Fraction(result.timeNs, 10**9)
                follows = (
                    next_s is not None and abs(start_s - next_s) * rate_hz < 0.5 + rate_hz / 1e9
                )
                next_s = start_s + count / Fraction(rate_hz)
                old = max(math.ceil((asked_s - start_s) * rate_hz) + FILTER_SAMPLES, 0)
                start_s += old / Fraction(rate_hz)
            else:
                # Samples that come faster than the radio takes them were waiting in a queue.
                excess = received + count - (self.clock.now() - began_s) * rate_hz
                backlog = max(backlog, excess)
                old = max(math.ceil(backlog + depth - received), 0)
                follows &= not old
            received += count
            yield Chunk(self._buffer[old:count].copy(), start_s, follows)


def create_receiver(table: dict[str, Any], context: Context) -> SoapyRadio:
    return SoapyRadio(validate(SoapySettings, table, context.place), context)
