"""The [replay] table: a bench that answers from a recorded run."""

import math
from bisect import bisect_left
from collections import defaultdict
from itertools import chain
from typing import Any

import numpy as np

from hil.bench.file import BenchFile
from hil.bench.slots import slots
from hil.campaign.store.runfile import open_run
from hil.clock import Clock, RealClock
from hil.devices import Frame
from hil.errors import DeviceError, DeviceFault
from hil.files.pattern_codec import Codec
from hil.files.settings import InputPath, Settings, validate

_SAME_ANGLE_DEG = 0.25
_SAME_POWER_DB = 0.05


class ReplaySettings(Settings):
    run: InputPath


class _RecordedClock:
    """A recording takes no time: this moves only when told to, and never waits."""

    time_s = 0.0

    def now(self) -> float:
        return self.time_s

    def sleep(self, seconds: float) -> None:
        self.time_s += max(seconds, 0)


class Replay:
    """Repeated measurements come back in their recorded order. A prompt moves on to what was
    measured after the recorded prompt, so the empty room is never given for the full one.

    A note of kind "scene" ties `images`, taken at one `point`, to a range of `points`. A run with
    such notes has cameras, and reading one moves on to the points of its next picture.
    """

    def __init__(self, file: BenchFile) -> None:
        settings = validate(ReplaySettings, file.tables.replay, file.place.within("replay"))
        self.run = run = open_run(settings.run)
        self._cameras = [slot for slot in slots(file) if slot.role == "camera"]
        self._codec = Codec(run.model.shape, run.model.state_count)
        self._rows: dict[bytes, list[int]] = defaultdict(list)
        for start in range(0, len(run), 10_000):
            for row, packed in enumerate(
                self._codec.pack(run.states[start : start + 10_000]), start
            ):
                self._rows[packed.tobytes()].append(row)
        prompts = [e["point"] for e in run.events if e["kind"] == "prompt"]
        self._prompts = sorted(set(prompts))
        self.scenes = [] if self._cameras else list(run.notes("scene"))
        self.scene = 0
        self.clock: Clock = _RecordedClock() if self.scenes else RealClock()
        self._start = self._next = 0
        self.pattern = np.zeros(run.model.shape, np.uint8)
        self.angle_deg = float(run.angle_deg[0]) if len(run) else math.nan
        self.power_dbm = float(run.power_dbm[0]) if len(run) else math.nan

    def look_up(self) -> np.ndarray:
        run, start = self.run, self._start
        end = next((point for point in self._prompts if point > start), len(run))
        if self.scenes:
            start, end = self.scenes[self.scene]["points"]
        rows = self._rows.get(self._codec.pack(self.pattern).tobytes(), [])
        first, at, last = (bisect_left(rows, row) for row in (start, max(start, self._next), end))
        for index in chain(range(at, last), range(first, min(at, last))):
            row = rows[index]
            # Written so that NaN, for a bench without a turntable or a source, matches.
            if not (
                abs(run.angle_deg[row] - self.angle_deg) > _SAME_ANGLE_DEG
                or abs(run.power_dbm[row] - self.power_dbm) > _SAME_POWER_DB
            ):
                self._next = row + 1
                return run.response[row]
        there = " at this angle and power, since this prompt" if rows else ""
        raise DeviceError(
            f"{run.path}: pattern {self._codec.to_hex(self.pattern)[0]} was never measured{there}."
        )

    def operator(self, text: str, action: str) -> None:
        if self._prompts:
            self._start = self._next = self._prompts.pop(0)

    def create_devices(self) -> dict[str, Any]:
        receiver = _Receiver if math.isnan(self.power_dbm) else _Analyser
        devices = {"receiver": receiver("receiver", self), "surface": _Surface("surface", self)}
        if not math.isnan(self.angle_deg):
            devices["positioner"] = _Positioner("positioner", self)
        if self.scenes:
            names = [name for name in self.run.header["devices"] if name.startswith("camera")]
            devices |= {name: _Camera(name, self) for name in names}
        return devices | {slot.context.name: slot.create() for slot in self._cameras}

    def describe(self) -> dict[str, Any]:
        return {"kind": "replay", "started": self.run.header["started"], "points": len(self.run)}

    def close(self) -> None:
        self.run.close()


class _Recorded:
    def __init__(self, name: str, replay: Replay) -> None:
        self.name, self.replay = name, replay

    def open(self) -> None:
        """There is nothing to connect to."""

    close = open

    def describe(self) -> dict[str, Any]:
        recorded = self.replay.run.header["devices"].get(self.name, {})
        return {"identity": "replay", "settings": recorded.get("settings", {})}


class _Surface(_Recorded):
    switch_time_s = 0.0

    def __init__(self, name: str, replay: Replay) -> None:
        super().__init__(name, replay)
        self.model = replay.run.model

    def send(self, pattern: np.ndarray) -> None:
        self.replay.pattern = pattern

    def wait(self) -> None:
        """A recording switches at once."""

    confirm = wait


class _Receiver(_Recorded):
    sweep_time_s = 0.0

    def __init__(self, name: str, replay: Replay) -> None:
        super().__init__(name, replay)
        header, self.recording = replay.run.header, replay.run.path
        self.frequencies_hz = replay.run.frequencies
        self.sample_rate_hz = header["sample_rate_hz"]
        self.phase, self.unit = header["phase"], header["unit"]

    def acquire(self) -> None:
        self._trace = self.replay.look_up()

    def fetch(self) -> np.ndarray:
        return self._trace


class _Analyser(_Receiver):
    @property
    def power_dbm(self) -> float:
        return self.replay.power_dbm

    def set_power(self, power_dbm: float) -> None:
        self.replay.power_dbm = power_dbm

    def set_rf(self, on: bool) -> None:
        """A recording does not transmit."""


class _Camera(_Recorded):
    live = False

    def __init__(self, name: str, replay: Replay) -> None:
        super().__init__(name, replay)
        times_s = replay.run.time_s[[scene["point"] for scene in replay.scenes]]
        self._times_s = np.maximum.accumulate(times_s - times_s[0])
        self.frame_rate_hz = (len(times_s) - 1) / self._times_s[-1] if self._times_s[-1] else 1.0
        self._next = 0

    def read(self) -> Frame | None:
        replay = self.replay
        # Another camera may have moved on while this one was not read.
        if (number := max(self._next, replay.scene)) == len(replay.scenes):
            return None
        replay.scene, self._next, captured_s = number, number + 1, float(self._times_s[number])
        replay.clock.sleep(captured_s - replay.clock.now())
        if (image := replay.scenes[number]["images"].get(self.name)) is None:
            raise DeviceFault(f"{self.name}: it was away when scene {number} was recorded.")
        return Frame(replay.run.image(image), captured_s, number)


class _Positioner(_Recorded):
    limits_deg = (-math.inf, math.inf)
    speed_deg_s = math.inf

    def move(self, angle_deg: float) -> float:
        self.replay.angle_deg = angle_deg
        return angle_deg
