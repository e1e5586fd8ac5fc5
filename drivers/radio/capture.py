"""What software radios share: gathering one unbroken run of fresh samples."""

from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from hil.devices import Context
from hil.drivers.iq import IqReceiver, IqSettings
from hil.drivers.readback import description
from hil.errors import DeviceError, DeviceFault
from hil.files.units import Seconds


class RadioSettings(IqSettings):
    profile: str
    timeout: Seconds = Field(3.0, gt=0, le=600)


class Chunk(NamedTuple):
    samples: np.ndarray
    start_s: Fraction | None  # on the radio's clock, where it has one
    follows: bool  # no sample was lost since the previous chunk


class Radio(IqReceiver):
    unit = "full scale"
    no_time_hint: str

    def __init__(self, settings: RadioSettings, address: str, context: Context) -> None:
        self.name, self.clock, self.phase = context.name, context.clock, settings.phase
        self.label = f"{context.name} ({address})"
        self._common = settings
        self._identity = ""
        self._found: dict[str, Any] = {}
        self._capture: Chunk | None = None

    def describe(self) -> dict[str, Any]:
        return description(self._identity, self._found, self._common.model_dump())

    def fault(self, cause: str) -> DeviceFault:
        return DeviceFault(f"{self.label}: {cause}")

    def acquire(self) -> None:
        self._capture = None
        deadline_s = self.clock.now() + self._common.timeout + 2 * self.sweep_time_s
        with closing(self._fresh_chunks()) as chunks:
            self._capture = self._gather(chunks, deadline_s)

    def fetch(self) -> np.ndarray:
        if self._capture is None:
            raise self.fault("nothing has been captured.")
        samples, start_s, _ = self._capture
        if not np.isfinite(samples).all():
            raise self.fault("some samples are not numbers.")
        self._need_time(start_s is not None)
        return self._trace_of(samples, start_s or Fraction(0))

    def _need_time(self, timed: bool) -> None:
        if not timed and self.phase != "none":
            raise DeviceError(
                f"{self.label}: its samples carry no time that runs on between captures, so their "
                f"phase cannot be followed. {self.no_time_hint}"
            )

    def _fresh_chunks(self) -> Generator[Chunk, None, None]:
        """Only samples taken after this call. A chunk may be empty, to let the deadline pass."""
        raise NotImplementedError

    def _gather(self, chunks: Iterator[Chunk], deadline_s: float) -> Chunk:
        count, gathered = self._common.samples, 0
        run: list[Chunk] = []
        for chunk in chunks:
            if not chunk.follows:
                run, gathered = [], 0
            if len(chunk.samples):
                run.append(chunk)
                gathered += len(chunk.samples)
            if gathered >= count:
                samples = np.concatenate([part.samples for part in run])[:count]
                return Chunk(samples, run[0].start_s, True)
            if self.clock.now() > deadline_s:
                break
        raise self.fault(
            f"no unbroken run of {count} fresh samples came in time. Check sample_rate; "
            "if the host cannot keep up, lower it."
        )
