"""What the engine asks of hardware. Jobs depend on these protocols, never on a driver."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np

from hil.clock import Clock, RealClock
from hil.files.settings import Place
from hil.rf.surface import SurfaceModel

Phase = Literal["coherent", "drifting", "none"]


@dataclass(frozen=True)
class Context:
    """What a driver's factory gets beside its table: `create(table, context) -> device`."""

    name: str = "device"
    place: Place = field(default_factory=lambda: Place(Path("bench.toml")))
    clock: Clock = field(default_factory=RealClock)
    # Addresses that are served inside this process: a Link, or for a camera a capture factory.
    in_memory: Mapping[str, Any] = field(default_factory=dict)
    # No level above this may ever be sent, including one left on the instrument's front panel.
    max_power_dbm: float | None = None
    patience_s: float = 0.0  # for a device on another machine to turn up at the start


class Device(Protocol):
    """Constructing a device opens nothing. After a `DeviceFault` it is closed and opened again."""

    name: str

    def open(self) -> None:
        """Connect, discard anything stale, switch RF off and apply every setting."""

    def close(self) -> None:
        """Release the link. Never raises, and is safe on a device that is not open."""

    def describe(self) -> dict[str, Any]:
        """`{"identity": str, "settings": {...}}` as read back by `open`: JSON, and no I/O.

        A run resumes only if both are unchanged. Other keys (profile text, supply voltage)
        are stored but not compared.
        """


class Surface(Device, Protocol):
    model: SurfaceModel
    switch_time_s: float  # expected, from `send` to the end of `wait`

    def send(self, pattern: np.ndarray) -> None:
        """Start switching to a checked (rows, columns) uint8 pattern, without waiting."""

    def wait(self) -> None:
        """Return when the pattern is acknowledged and has settled.

        Success also vouches that the board held the previous pattern until `send`: any sign of
        a restart since the previous `wait` is a `DeviceFault`.
        """

    def confirm(self) -> None:
        """Vouch for the pattern in the same way when no other follows it."""


@runtime_checkable
class PreloadingSurface(Protocol):
    """A board that can take in the next pattern while it still shows this one."""

    preloads: bool  # False where its profile does not allow it
    preload_time_s: float  # the part of `switch_time_s` that can pass during a sweep

    def preload(self, pattern: np.ndarray) -> None:
        """Send all but the latch, without waiting. Before a `wait`, the bytes go out as soon as
        that has its acknowledgement.

        A `send` of the same pattern then latches it. Another pattern, or any other call but
        `wait`, abandons it.
        """


@runtime_checkable
class SteppingSurface(Protocol):
    """A board that steps through a stored table and pulses a trigger line at each entry."""

    table_size: int
    upload_time_s: float  # for each entry; a table that the board already holds is not sent again
    entry_time_s: float  # to latch and settle one

    def load_table(self, patterns: np.ndarray) -> None: ...

    def step_table(self, dwell_s: float) -> None:
        """For each entry: latch, settle, pulse, dwell. Returns when the last dwell has ended."""

    def pulse(self) -> None:
        """One more pulse, with the pattern as it is."""


@runtime_checkable
class UnattendedStepper(Protocol):
    """A stepping board whose `step_table` also comes in two halves."""

    def start_table(self, dwell_s: float) -> None: ...

    def await_table(self) -> None: ...


class Receiver(Device, Protocol):
    """Attributes are valid once the device is open."""

    frequencies_hz: np.ndarray  # one for each value of a trace
    sample_rate_hz: float | None  # set when a trace is IQ samples in time, at one frequency
    phase: Phase  # "drifting": usable against an interleaved reference; "none": amplitude alone
    unit: str  # of a value's amplitude: "1" for S-parameters, "sqrt(mW)", or "full scale"
    sweep_time_s: float

    def acquire(self) -> None:
        """Take a fresh trace, started after this call. On return the surface may change."""

    def fetch(self) -> np.ndarray:
        """The complex trace that `acquire` took. A short, stale or invalid one is a fault."""


@runtime_checkable
class MultiPortReceiver(Protocol):
    """An analyser whose `fetch` gives a row for each of `parameters`, where there are several."""

    parameters: tuple[str, ...]  # such as ("S21", "S11")


@runtime_checkable
class ScalarReceiver(Protocol):
    """One real number a point, such as a modem's RSRP, in whatever `unit` it reports.

    `fetch` gives that number as it was read, with shape (1,). `frequencies_hz` has one entry,
    NaN if it is not known, and `sweep_time_s` includes the lag.
    """

    step: float  # between the values that it can report; 0 if they are continuous
    lag_s: float  # from a switch until a reading shows it; `acquire` waits that long


@runtime_checkable
class OverlappingReceiver(Protocol):
    """A receiver that can measure while others do."""

    def begin(self) -> None:
        """Start the next trace without waiting. The `acquire` that follows only waits for it."""


@runtime_checkable
class RememberingReceiver(Protocol):
    """A receiver that, if it ignores a trigger, answers with the trace still in its memory."""

    def peek(self) -> np.ndarray | None:
        """That trace, without measuring; None if there is no valid one."""


@runtime_checkable
class RecordedReceiver(Protocol):
    """A receiver that answers from a recording: it can repeat itself, and knows few patterns."""

    recording: Path


@runtime_checkable
class TriggeredReceiver(Protocol):
    """A receiver at one frequency that can measure one value for each external trigger."""

    max_triggers: int  # 0 where the dialect has no point trigger
    trigger_interval_s: float  # shortest safe time between triggers

    def arm(self, count: int) -> None:
        """Return when the instrument awaits the first of `count` triggers."""

    def confirm_waiting(self) -> None:
        """Vouch that it still awaits a trigger. If it has had them all, that is a `DeviceFault`."""

    def collect(self) -> np.ndarray:
        """The `count` values. A missed trigger is a `DeviceFault`. `acquire` works afterwards."""


@runtime_checkable
class PanelDevice(Protocol):
    """An instrument whose settings somebody can change, at its front panel or from elsewhere."""

    def changed_setting(self) -> str | None:
        """Ask it. Returns a phrase that names the device and one setting that is not as it was."""


@runtime_checkable
class Source(Protocol):
    """Whatever transmits: a generator, or a network analyser that is also the receiver."""

    name: str
    power_dbm: float | None  # as read back; None where the level is not in dBm

    def set_power(self, power_dbm: float) -> None: ...

    def set_rf(self, on: bool) -> None:
        """Return only when the instrument has confirmed the change."""


@runtime_checkable
class GuardedSource(Protocol):
    """A source that can switch itself off, as one on another machine does when it is cut off."""

    def confirm_rf(self) -> None:
        """Vouch that RF has stayed as it was last set."""


@dataclass(frozen=True)
class Frame:
    image: np.ndarray  # (height, width, 3) uint8, BGR
    captured_s: float  # on the bench's clock
    sequence: int  # counts captured frames, so a gap shows how many were dropped


class Camera(Device, Protocol):
    live: bool  # False for a file, which gives every frame in turn
    frame_rate_hz: float

    def read(self) -> Frame | None:
        """The newest frame not yet given, waiting for one if need be; None when a file ends.

        A dead or frozen camera is a `DeviceFault`.
        """


class Positioner(Device, Protocol):
    limits_deg: tuple[float, float]
    speed_deg_s: float

    def move(self, angle_deg: float) -> float:
        """Turn, wait until still, and return the angle as read back."""


# Shows the operator a request and returns when it is done. The second argument names the action
# ("place", "remove", "continue"), so that a simulated operator can carry it out.
Operator = Callable[[str, str], None]
