"""A radio behind SoapySDR's `Device` interface. It is no byte stream, so it is always in memory."""

import re
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from hil.clock import Clock
from hil.devices import Context
from hil.sim.emulators.base import Rig
from hil.sim.emulators.instruments.tuner import Tuner

BUFFER_SAMPLES, QUEUED_BUFFERS = 1024, 4
FULL_SCALE_DBM = 10.0  # at no gain
SPUR = 0.003 + 0.002j  # at the centre, of full scale
# By driver: time that runs on, counts only delivered samples, restarts with the stream, or none.
CLOCKS = {"rtlsdr": "delivered", "lime": "restarts", "plutosdr": None, "hackrf": None}
WITH_AGC = ("rtlsdr", "plutosdr")


class StreamResult(NamedTuple):
    ret: int
    flags: int = 0
    timeNs: int = 0


class SoapyDevice:
    """Stopping its stream leaves buffers queued, which the next reader gets first."""

    def __init__(self, name: str, rig: Rig, tuner: Tuner, clock: Clock, driver: str) -> None:
        self.name, self.faults, self.tuner, self.clock = name, rig.faults, tuner, clock
        self._driver, self._counts = driver, CLOCKS.get(driver, "runs on")
        self.timed, self._epoch_s = self._counts is not None, rig.world.began_s
        self._delivered = 0
        self._rate_hz, self._gain_db, self._antenna = 1e6, 0.0, "RX2"
        self._next: int | None = None  # the sample that the next buffer starts with
        self._queued: deque[int] = deque()

    def getDriverKey(self) -> str:
        return "simulated"

    def getHardwareKey(self) -> str:
        return "with a clock" if self.timed else "without a clock"

    def getHardwareInfo(self) -> dict[str, str]:
        return {}

    def setClockSource(self, source: str) -> None:
        """Whether the references are tied is the bench file's `locked`."""

    def hasGainMode(self, direction: int, channel: int) -> bool:
        return self._driver in WITH_AGC

    def setGainMode(self, direction: int, channel: int, automatic: bool) -> None:
        if self._driver == "uhd":  # as on an X310, even to switch it off
            raise RuntimeError("NotImplementedError: set_rx_agc() is not supported on this radio!")

    def setAntenna(self, direction: int, channel: int, antenna: str) -> None:
        self._antenna = antenna

    def getAntenna(self, direction: int, channel: int) -> str:
        return self._antenna

    def setSampleRate(self, direction: int, channel: int, rate_hz: float) -> None:
        self._rate_hz = min(max(rate_hz, 1e5), 61.44e6)

    def getSampleRate(self, direction: int, channel: int) -> float:
        return self._rate_hz

    def setFrequency(self, direction: int, channel: int, centre_hz: float) -> None:
        self.tuner.tune(float(round(centre_hz)))

    def getFrequency(self, direction: int, channel: int) -> float:
        return self.tuner.centre_hz

    def setGain(self, direction: int, channel: int, gain_db: float) -> None:
        self._gain_db = float(min(max(round(gain_db), 0), 76))

    def getGain(self, direction: int, channel: int) -> float:
        return self._gain_db

    def hasHardwareTime(self) -> bool:
        return self.timed

    def getHardwareTime(self) -> int:
        if self._counts != "runs on":
            return round(self._delivered / self._rate_hz * 1e9)
        return round((self.clock.now() - self._epoch_s) * 1e9)

    def setupStream(self, direction: int, form: str, channels: list[int]) -> str:
        return "stream"

    def closeStream(self, stream: str) -> None:
        self._queued.clear()

    def close(self) -> None:
        self._next = None

    def activateStream(self, stream: str) -> int:
        self._next = int((self.clock.now() - self._epoch_s) * self._rate_hz)
        self._delivered *= self._counts != "restarts"
        return 0

    def deactivateStream(self, stream: str) -> int:
        now = int((self.clock.now() - self._epoch_s) * self._rate_hz)
        starts = [now - BUFFER_SAMPLES * (n + 1) for n in reversed(range(QUEUED_BUFFERS))]
        self._queued, self._next = deque(start for start in starts if start >= 0), None
        return 0

    def readStream(
        self, stream: str, buffers: list[np.ndarray], count: int, timeoutUs: int
    ) -> StreamResult:
        if self.faults.strikes("unplug", self.name) or self.faults.strikes("drop", self.name):
            return StreamResult(-2)
        if self._queued:
            first = self._queued.popleft()
        elif self._next is None:
            self.clock.sleep(timeoutUs / 1e6)
            return StreamResult(-1)
        else:
            first, self._next = self._next, self._next + BUFFER_SAMPLES
            self.clock.sleep(self._epoch_s + self._next / self._rate_hz - self.clock.now())
        if self.faults.strikes("lost", self.name):
            return StreamResult(-4)
        count, age_s = min(count, BUFFER_SAMPLES), first / self._rate_hz
        samples = self.tuner.samples(self._epoch_s + age_s, count, self._rate_hz)
        samples = samples * 10 ** ((self._gain_db - FULL_SCALE_DBM) / 20) + SPUR
        buffers[0][:count] = samples.view(float).clip(-1, 1).view(complex)
        if self.faults.strikes("invalid", self.name):
            buffers[0][:count] = np.nan
        stamp_ns = round(age_s * 1e9) if self._counts == "runs on" else self.getHardwareTime()
        self._delivered += count
        return StreamResult(count, 4, stamp_ns) if self.timed else StreamResult(count)


def attach(table: dict[str, Any], context: Context, rig: Rig) -> dict[str, Any]:
    named = re.search(r"driver\s*=\s*(\w+)", str(table.get("device")))
    driver = named[1] if named else "uhd"
    radio = SoapyDevice(context.name, rig, Tuner(rig.world, table, context), context.clock, driver)
    return table | {"device": rig.route.offer_object(context.name, lambda arguments: radio)}
