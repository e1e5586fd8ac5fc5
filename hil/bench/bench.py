"""A bench: the devices of a bench file, opened together and left with RF off."""

import os
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hil.bench.file import BenchFile
from hil.bench.guardian import claimed
from hil.bench.plugins import plugins
from hil.bench.readings import Reading, readings_of
from hil.bench.retry import RF_OFF_PATIENCE_S, connect
from hil.bench.slots import StandIn, slots
from hil.bench.tiling import join_surfaces
from hil.clock import Clock, RealClock
from hil.devices import (
    Camera,
    Positioner,
    Receiver,
    Source,
    SteppingSurface,
    Surface,
    TriggeredReceiver,
)
from hil.errors import DeviceError
from hil.rf.surface import SurfaceModel
from hil.signals import signals_deferred, signals_interrupt

if TYPE_CHECKING:
    from hil.rf.calibration import Calibration

# One lost reply should not cost a night, and a missing device should still fail quickly.
OPEN_PATIENCE_S = 0.5


class Bench:
    """Use as a context manager. Constructing one checks the file and opens no device."""

    def __init__(self, file: BenchFile) -> None:
        self.file = file
        self.geometry = file.tables.geometry
        self.stand_in: StandIn | None = None
        for name, entry in plugins("stand_ins").items():
            if getattr(file.tables, name, None) is not None:
                self.stand_in = entry.load()(file)
        self.clock: Clock = self.stand_in.clock if self.stand_in else RealClock()
        self._cleanup = ExitStack()
        self._opened: set[str] = set()
        # By slot name, a tiled surface's boards one by one.
        self.devices: dict[str, Any] = (
            self.stand_in.create_devices()
            if self.stand_in
            else {slot.context.name: slot.create() for slot in slots(file)}
        )
        if not (boards := self._with_role("surface")):
            raise file.place.error("there is no [surface] table. `hil init` writes an example.")
        self.surface: Surface = join_surfaces(boards)
        self.cameras: list[Camera] = self._with_role("camera")
        self.positioner: Positioner | None = self.devices.get("positioner")
        self.source = self._find_source()
        self.home_deg = 0.0  # where a job that gives no angle turns to; the geometry holds at 0

    @property
    def is_open(self) -> bool:
        return bool(self._opened)

    def _with_role(self, role: str) -> list[Any]:
        return [device for name, device in self.devices.items() if name.startswith(role)]

    @property
    def has_receiver(self) -> bool:
        return "receiver" in self.devices

    @property
    def receiver(self) -> Receiver:
        if not self.has_receiver:
            raise self.file.place.error("this job measures, so the bench needs a [receiver].")
        return self.devices["receiver"]

    @property
    def readings(self) -> dict[str, Reading]:
        """What each point holds, by name. Valid once the bench is open."""
        return readings_of({"receiver": self.receiver} if self.has_receiver else {})

    def _find_source(self) -> Source | None:
        """The generator, or the network analyser; None where the bench does not transmit."""
        device = self.devices.get("source") or self.devices.get("receiver")
        return device if isinstance(device, Source) else None

    @cached_property
    def calibration(self) -> "Calibration | None":
        if self.file.tables.calibration is None:
            return None
        from hil.rf.calibration import load_calibration

        return load_calibration(self.file.tables.calibration)

    @cached_property
    def model(self) -> SurfaceModel:
        """The surface as measured where the bench names a calibration, otherwise as drawn."""
        if self.calibration is None:
            return self.surface.model
        self.calibration.check_layout(self.surface.describe())
        return self.calibration.apply(self.surface.model)

    def check_power(self, power_dbm: float) -> None:
        limit = self.file.tables.limits.max_power
        if self.source is None:
            raise self.file.place.error("setting the power needs a network analyser or [source].")
        if limit is not None and not power_dbm <= limit:
            raise self.file.place.within("limits", "max_power").error(
                f"{power_dbm:g} dBm is above this bench's limit of {limit:g} dBm."
            )

    def check_angle(self, angle_deg: float) -> None:
        if self.positioner is None:
            raise self.file.place.error("turning to an angle needs a [positioner].")
        low, high = self.positioner.limits_deg
        if not low <= angle_deg <= high:
            raise self.file.place.within("positioner").error(
                f"{angle_deg:g} degrees is outside its limits, {low:g} to {high:g}."
            )

    def check_stepping(self) -> int:
        """How many points the board and the receiver can step through unaided."""
        surface, receiver = self.surface, self.receiver
        if not isinstance(surface, SteppingSurface):
            raise self.file.place.error(
                "stepping needs one board that stores a table of patterns. Tiled boards cannot "
                "step, since each would keep its own time."
            )
        if not isinstance(receiver, TriggeredReceiver) or not receiver.max_triggers:
            raise self.file.place.error(
                "stepping needs a receiver at one frequency, with a trigger input."
            )
        return min(surface.table_size, receiver.max_triggers - 1)  # one pulse closes a block

    def open_each(self) -> dict[str, DeviceError]:
        """Open every device that will open, the source first; returns why the others did not."""
        self._cleanup.enter_context(signals_interrupt())
        if self.stand_in:
            self._cleanup.callback(self.stand_in.close)
        else:
            self._cleanup.enter_context(claimed(slots(self.file)))
        failures = {}
        for name, device in self.devices.items():
            self._cleanup.callback(device.close)
            try:
                connect(device, self.clock, OPEN_PATIENCE_S)
                self._opened.add(name)
            except DeviceError as error:
                failures[name] = error
        self.source = self._find_source()  # a remote receiver says only now whether it transmits
        return failures

    def __enter__(self) -> Self:
        try:
            if failures := self.open_each():
                raise DeviceError("\n".join(map(str, failures.values())))
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._cleanup:
            try:
                self.rf_off()
            finally:
                self._opened.clear()

    def rf_off(self) -> None:
        """Switch off everything that can transmit, over a new connection if the old one fails."""
        failures = []
        with signals_deferred():
            for name in self._opened:
                if isinstance(self.devices[name], Source):
                    try:
                        self._switch_off(self.devices[name])
                    except DeviceError as error:
                        failures.append(str(error))
        if failures:
            raise DeviceError("\n".join([*failures, "RF MAY STILL BE ON. Switch it off by hand."]))

    def _switch_off(self, source: Any) -> None:
        try:
            source.set_rf(False)
        except DeviceError:
            connect(source, self.clock, RF_OFF_PATIENCE_S)


def load_bench(path: str | os.PathLike[str]) -> Bench:
    """The bench that a file describes: `with load_bench("bench.toml") as bench:` opens it."""
    return Bench(BenchFile.load(Path(path)))


def opened(bench: Bench | str | os.PathLike[str]) -> AbstractContextManager[Bench]:
    """For `with`: a bench that is open stays so; any other is open for the block."""
    if not isinstance(bench, Bench):
        return load_bench(bench)
    return nullcontext(bench) if bench.is_open else bench
