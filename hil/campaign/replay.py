"""The [replay] table: a bench that answers from a recorded run."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from hil.bench.file import BenchFile
from hil.bench.slots import slots
from hil.campaign.store.conditions import axes_of, conditions_of, prompted_at
from hil.campaign.store.runfile import Run, open_run
from hil.clock import Clock, RealClock
from hil.devices import Frame
from hil.errors import DeviceError, DeviceFault
from hil.files.pattern_codec import Codec
from hil.files.settings import InputPath, Settings, validate
from hil.rf.pose import Pose

_SAME_POSITION = {"degree": 0.25, "m": 0.001}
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
    such notes has cameras, and reading one moves on to the points of its next picture. A scene may
    give the time of its pictures as `captured_s`, and how long each point took as `point_s`.
    """

    def __init__(self, file: BenchFile) -> None:
        settings = validate(ReplaySettings, file.tables.replay, file.place.within("replay"))
        self.run = run = open_run(settings.run)
        self._cameras = [slot for slot in slots(file) if slot.role == "camera"]
        self._codecs = [Codec(m.pattern_shape, m.state_count) for m in run.models.values()]
        self._rows: dict[bytes, list[int]] = defaultdict(list)
        for start in range(0, len(run), 10_000):
            blocks = [run[field.name][start : start + 10_000] for field in run.schema.surfaces]
            for row, packed in enumerate(self._packed(blocks), start):
                self._rows[packed.tobytes()].append(row)
        self._prompts = prompted_at(run)
        self.scenes = [] if self._cameras else list(run.notes("scene"))
        self.scene = 0
        self.clock: Clock = _RecordedClock() if self.scenes else RealClock()
        self._start = 0
        self._next: dict[str, int] = {}  # the row after each receiver's latest
        self.patterns = {n: np.zeros(m.pattern_shape, m.code_dtype) for n, m in run.models.items()}
        self.power_dbm = float(run.power_dbm[0]) if len(run) else math.nan
        self.axes = _recorded_axes(run)

    def _packed(self, patterns: Iterable[np.ndarray]) -> np.ndarray:
        return np.hstack([c.pack(p) for c, p in zip(self._codecs, patterns, strict=True)])

    def look_up(self, receiver: str) -> int:
        """The row that answers for the bench as it now stands."""
        run, start = self.run, self._start
        end = next((point for point in self._prompts if point > start), len(run))
        if self.scenes:
            start, end = self.scenes[self.scene]["points"]
        rows = self._rows.get(self._packed(self.patterns.values()).tobytes(), [])
        following = max(start, self._next.get(receiver, 0))
        first, at, last = (bisect_left(rows, row) for row in (start, following, end))
        for index in chain(range(at, last), range(first, min(at, last))):
            row = rows[index]
            # Written so that NaN, for a bench without a source, matches.
            other_power = abs(run.power_dbm[row] - self.power_dbm) > _SAME_POWER_DB
            if not other_power and all(axis.is_at(row) for axis in self.axes):
                if self.scenes and row + 1 not in self._next.values():  # once for all receivers
                    self.clock.sleep(self.scenes[self.scene].get("point_s", 0.0))
                self._next[receiver] = row + 1
                return row
        there = " at this position and power, since this prompt" if rows else ""
        shown = zip(self._codecs, self.patterns.values(), strict=True)
        pattern = " with ".join(codec.to_hex(pattern)[0] for codec, pattern in shown)
        raise DeviceError(f"{run.path}: pattern {pattern} was never measured{there}.")

    def operator(self, text: str, action: str) -> None:
        if self._prompts:
            self._start, self._next = self._prompts.pop(0), {}

    def create_devices(self) -> dict[str, Any]:
        header, devices = self.run.header, dict[str, Any]()
        for reading in header["readings"].values():
            transmits = not devices and not math.isnan(self.power_dbm)
            if (name := reading["receiver"]) not in devices:
                devices[name] = (_Analyser if transmits else _Receiver)(name, self)
        devices |= {name: _Surface(name, self) for name in header["surfaces"]}
        devices |= {axis.name: axis for axis in self.axes}
        if self.scenes:
            names = [name for name, role in header["roles"].items() if role == "camera"]
            devices |= {name: _Camera(name, self) for name in names}
        return devices | {slot.context.name: slot.create() for slot in self._cameras}

    def describe(self) -> dict[str, Any]:
        return {"kind": "replay", "started": self.run.header["started"], "points": len(self.run)}

    def close(self) -> None:
        self.run.close()


class _Recorded:
    def __init__(self, name: str, run: Run) -> None:
        self.name, self._run = name, run

    def open(self) -> None:
        """There is nothing to connect to."""

    close = open

    def describe(self) -> dict[str, Any]:
        recorded = self._run.header["devices"].get(self.name, {})
        return {"identity": "replay", "settings": recorded.get("settings", {})}


class _Surface(_Recorded):
    role, switch_time_s = "surface", 0.0

    def __init__(self, name: str, replay: Replay) -> None:
        super().__init__(name, replay.run)
        self.replay, self.model = replay, replay.run.models[name]
        pose = replay.run.header.get("poses", {}).get(name, {})
        self.pose = Pose(**{key: np.array(value) for key, value in pose.items()})

    def send(self, pattern: np.ndarray) -> None:
        self.replay.patterns[self.name] = pattern

    def wait(self) -> None:
        """A recording switches at once."""

    confirm = wait


class _Receiver(_Recorded):
    role, sweep_time_s = "receiver", 0.0

    def __init__(self, name: str, replay: Replay) -> None:
        super().__init__(name, run := replay.run)
        self.replay, self.recording, described = replay, run.path, run.schema.described
        fields = [field for field in run.schema.readings if described[field.of]["receiver"] == name]
        self._arrays, reading = [run[field.name] for field in fields], described[fields[0].of]
        self.frequencies_hz = np.array(reading["frequencies_hz"], float)
        self.sample_rate_hz = reading["sample_rate_hz"]
        self.phase, self.unit = reading["phase"], reading["unit"]
        if len(fields) > 1:
            self.parameters = tuple(described[field.of]["parameter"] for field in fields)
        if reading["scalar"]:
            self.step, self.lag_s = reading["step"], 0.0

    def acquire(self) -> None:
        self._row = self.replay.look_up(self.name)

    def fetch(self) -> np.ndarray:
        values = np.array([array[self._row] for array in self._arrays])
        return values[0] if values.ndim == 2 and len(values) == 1 else values


class _Analyser(_Receiver):
    @property
    def power_dbm(self) -> float:
        return self.replay.power_dbm

    def set_power(self, power_dbm: float) -> None:
        self.replay.power_dbm = power_dbm

    def set_rf(self, on: bool) -> None:
        """A recording does not transmit."""


class _Camera(_Recorded):
    role, live = "camera", False

    def __init__(self, name: str, replay: Replay) -> None:
        super().__init__(name, replay.run)
        self.replay = replay
        times_s = np.array(
            [
                scene["captured_s"] if "captured_s" in scene else replay.run.time_s[scene["point"]]
                for scene in replay.scenes
            ]
        )
        self._times_s = np.maximum.accumulate(times_s - times_s[0])
        self.frame_rate_hz = (len(times_s) - 1) / self._times_s[-1] if self._times_s[-1] else 1.0
        self._next = 0

    @property
    def scene(self) -> dict[str, Any]:
        """The note that goes with the latest picture."""
        return dict(self.replay.scenes[self.replay.scene])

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
    role, limits_deg, speed_deg_s = "positioner", (-math.inf, math.inf), math.inf

    def __init__(self, name: str, run: Run, unit: str, positions: np.ndarray) -> None:
        super().__init__(name, run)
        self.unit, self._positions, self._stops = unit, positions, np.unique(positions)
        self._position = float(positions[0]) if len(positions) else math.nan

    def move(self, position: float) -> float:
        """To the nearest recorded stop, if that is as good as the same place."""
        self._position = position
        gaps = abs(self._stops - position)
        if gaps.min(initial=math.inf) <= _SAME_POSITION.get(self.unit, 0):
            self._position = float(self._stops[gaps.argmin()])
        return self._position

    def is_at(self, row: int) -> bool:
        return self._positions[row] == self._position


def _recorded_axes(run: Run) -> list[_Positioner]:
    conditions = conditions_of(run, np.arange(len(run)))
    names = run.header["axes"] or ["positioner"]  # an import may have angles, but no device
    return [
        _Positioner(name, run, unit, conditions[key])
        for name, (key, unit) in zip(names, axes_of(run).items(), strict=False)
    ]
