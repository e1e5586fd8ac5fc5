"""A bench: the devices of a bench file, opened together and left with RF off."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from hil.bench.file import BenchFile, Geometry
from hil.bench.guardian import claimed
from hil.bench.readings import Reading, readings_of
from hil.bench.retry import RF_OFF_PATIENCE_S, connect
from hil.bench.rf_off import BY_HAND
from hil.bench.slots import StandIn, slots
from hil.bench.suspension import Suspension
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
from hil.files.plugins import find_plugin, plugin_names
from hil.files.settings import FileOrDict, suggest
from hil.rf.pose import Pose
from hil.rf.surface import SurfaceModel, neighbour_terms_in
from hil.signals import signals_deferred, signals_interrupt

if TYPE_CHECKING:
    from hil.rf.calibration import Calibration

# One lost reply should not cost a night, and a missing device should still fail quickly.
OPEN_PATIENCE_S = 0.5


class Bench:
    """The named devices of a bench file. Get one from `hil.load_bench`.

    Constructing one checks the file and opens nothing. `with bench:` opens every device with RF
    off, and switches RF off again however the block ends. Each mapping is in the file's order, and
    a name in the singular (`surface`, `model`, `receiver`, `source`, `positioner`) is the first.

    Args:
        file: The checked bench file.
        stand_in: Replaces the hardware, in place of the file's [simulation] or [replay].

    Attributes:
        devices: Every device by name, a tiled surface's boards one by one. `roles` has their roles.
        surfaces: Each surface by name, with its tiles joined.
        models: Each surface's elements and states, with its calibration, in its own frame.
        poses: Where each surface's own frame stands in the room.
        geometry: `tx` and `rx` in metres, in the frame of `model`. See also `geometry_of`.
        receivers: Each receiver by name. `readings` has what they give, once the bench is open.
        sources: Whatever must be on to measure: generators, and analysers that transmit.
        axes: Each positioner by name. `mounts` says what each carries, and which way it moves.
        cameras: A list; each has `read()`, which gives a frame with its `image`.
        home_deg: Where the first axis turns to for a job that gives no angle.
        stand_in: The simulation or replay behind the devices; None for real ones.
    """

    def __init__(self, file: BenchFile, stand_in: StandIn | None = None) -> None:
        self.file, self.stand_in = file, stand_in
        for name in plugin_names("stand_ins"):
            if stand_in is None and getattr(file.tables, name, None) is not None:
                self.stand_in = find_plugin("stand_ins", name, file.place)(file)
        self.clock: Clock = self.stand_in.clock if self.stand_in else RealClock()
        self.suspension = Suspension()
        self._cleanup = ExitStack()
        self._opened: set[str] = set()
        self.devices: dict[str, Any] = (
            self.stand_in.create_devices()
            if self.stand_in
            else {slot.context.name: slot.create() for slot in slots(file)}
        )
        written = {entry.name: entry.role for entry in file.layout.entries}
        self.roles: dict[str, str] = {
            name: written.get(name) or getattr(device, "role", name.rstrip("0123456789"))
            for name, device in self.devices.items()
        }
        self.surfaces = joined_surfaces(file, self._with_role("surface"))
        self.surface: Surface = next(iter(self.surfaces.values()))
        # A replay's surfaces have no tables in the file, and bring their recorded poses.
        self.poses = file.layout.poses = {
            name: getattr(surface, "pose", None) or file.layout.poses.get(name, Pose())
            for name, surface in self.surfaces.items()
        }
        self.receivers: dict[str, Receiver] = self._with_role("receiver")
        self.axes: dict[str, Positioner] = self._with_role("positioner")
        self.mounts = file.layout.mounts
        self.positioner = next(iter(self.axes.values()), None)
        self.cameras: list[Camera] = list(self._with_role("camera").values())
        self.geometry = self.geometry_of()
        self._find_sources()
        self.home_deg = 0.0  # the geometry holds with every axis at 0

    @property
    def is_open(self) -> bool:
        return bool(self._opened)

    def _with_role(self, role: str) -> dict[str, Any]:
        return {name: device for name, device in self.devices.items() if self.roles[name] == role}

    @property
    def has_receiver(self) -> bool:
        return bool(self.receivers)

    @property
    def receiver(self) -> Receiver:
        for receiver in self.receivers.values():
            return receiver
        raise self.file.place.error("this job measures, so the bench needs a [receiver].")

    @property
    def readings(self) -> dict[str, Reading]:
        """What each point holds, by name. Valid once the bench is open."""
        return readings_of(self.receivers)

    def _find_sources(self) -> None:
        radios = [*self._with_role("source").values(), *self.receivers.values()]
        self.sources: list[Source] = [radio for radio in radios if isinstance(radio, Source)]
        self.source = next(iter(self.sources), None)

    def geometry_of(self, surface: str | None = None, receiver: str | None = None) -> Geometry:
        """`tx`, and a receiver's antenna as `rx`, in a surface's own frame; None where unknown."""
        pose = self.poses[self._named("surface", self.surfaces, surface)]
        if receiver is not None:
            self._named("receiver", self.receivers, receiver)
        return self.file.geometry_in(pose, receiver)

    def _named(self, kind: str, known: Collection[str], name: str | None) -> str:
        if name is not None and name not in known:
            raise self.file.place.error(f'there is no {kind} "{name}". {suggest(name, known)}')
        return name or next(iter(known))

    @cached_property
    def calibrations(self) -> dict[str, "Calibration"]:
        """Of the surfaces that name one."""
        given = self.file.tables.calibration
        paths = {next(iter(self.surfaces)): given} if given else {}
        for entry in self.file.layout.with_role("surface"):
            path = entry.keys.calibration
            if path and paths.setdefault(entry.whole, path) != path:
                raise entry.place.within("calibration").error("this surface already has another.")
        if not paths:
            return {}
        from hil.rf.calibration import load_calibration

        return {name: load_calibration(path) for name, path in paths.items()}

    @property
    def calibration(self) -> "Calibration | None":
        return self.calibrations.get(next(iter(self.surfaces)))

    @cached_property
    def models(self) -> dict[str, SurfaceModel]:
        """Each surface as measured where the bench names its calibration, otherwise as drawn."""
        models = {}
        for name, surface in self.surfaces.items():
            models[name] = surface.model
            if calibration := self.calibrations.get(name):
                calibration.check_layout(surface.describe())
                models[name] = calibration.apply(surface.model)
        return models

    @cached_property
    def model(self) -> SurfaceModel:
        return next(iter(self.models.values()))

    def carry_on(self, began: Mapping[str, Mapping[str, Any]]) -> None:
        """Take each surface's neighbour term from the header of a run that is resumed.

        Its patterns were computed with that term, whatever the profile has gained since.
        """
        for name in began.keys() & self.models.keys():
            terms = neighbour_terms_in(began[name])
            if terms != self.models[name].neighbour_terms:
                self.models[name] = replace(self.models[name], neighbour_terms=terms)
                if terms is None and (forget := getattr(self.stand_in, "forget_neighbours", None)):
                    forget(name)
        self.model = next(iter(self.models.values()))

    def check_power(self, power_dbm: float) -> None:
        limit = self.file.tables.limits.max_power
        if self.source is None:
            raise self.file.place.error("setting the power needs a network analyser or [source].")
        if limit is not None and not power_dbm <= limit:
            raise self.file.place.within("limits", "max_power").error(
                f"{power_dbm:g} dBm is above this bench's limit of {limit:g} dBm."
            )

    def check_position(self, axis: str | None, position: float) -> None:
        """Refuse a position that an axis cannot reach; None is the first axis."""
        if not self.axes:
            raise self.file.place.error("moving to an angle or position needs a [positioner].")
        name = self._named("axis", self.axes, axis)
        low, high = self.axes[name].limits_deg
        if not low <= position <= high:
            places = {entry.name: entry.place for entry in self.file.layout.entries}
            unit = "m" if getattr(self.axes[name], "unit", None) == "m" else "degrees"
            raise places.get(name, self.file.place).error(
                f"{position:g} {unit} is outside its limits, {low:g} to {high:g}."
            )

    def check_angle(self, angle_deg: float) -> None:
        self.check_position(None, angle_deg)

    def check_prompt(self, text: str, action: str = "continue") -> None:
        """Refuse a prompt that a simulated operator could not carry out."""
        if check := getattr(self.stand_in, "check_prompt", None):
            check(text, action)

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
        guardian = None
        if self.stand_in:
            self._cleanup.callback(self.stand_in.close)
        else:
            guardian = self._cleanup.enter_context(claimed(slots(self.file)))
        self._cleanup.enter_context(self.suspension.armed(self.rf_off, guardian))
        failures = {}
        for name, device in self.devices.items():
            self._cleanup.callback(device.close)
            try:
                connect(device, self.clock, OPEN_PATIENCE_S)
                self._opened.add(name)
            except DeviceError as error:
                failures[name] = error
        self._find_sources()  # a remote receiver says only now whether it transmits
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
        with self.suspension, self._cleanup:
            try:
                self.rf_off()
            finally:
                self._opened.clear()

    def rf_off(self) -> None:
        """Switch off everything that can transmit, over a new connection if the old one fails."""
        failures = []
        with signals_deferred(), self.suspension:
            for name in list(self._opened):
                if isinstance(self.devices[name], Source):
                    try:
                        self._switch_off(self.devices[name])
                    except DeviceError as error:
                        failures.append(str(error))
        if failures:
            raise DeviceError("\n".join([*failures, BY_HAND]))

    def _switch_off(self, source: Any) -> None:
        try:
            source.set_rf(False)
        except DeviceError:
            connect(source, self.clock, RF_OFF_PATIENCE_S)


def joined_surfaces(file: BenchFile, boards: dict[str, Surface]) -> dict[str, Surface]:
    """Each surface by name, from its boards by theirs."""
    if not boards:
        raise file.place.error("there is no [surface] table. `hil init` writes an example.")
    wholes = {entry.name: entry.whole for entry in file.layout.entries}
    tiles: dict[str, list[Surface]] = {}
    for name, board in boards.items():
        tiles.setdefault(wholes.get(name, name), []).append(board)
    surfaces = {name: join_surfaces(parts) for name, parts in tiles.items()}
    for name, surface in surfaces.items():
        surface.name = name
    return surfaces


def load_bench(path: FileOrDict) -> Bench:
    """The bench that a file describes: `with load_bench("bench.toml") as bench:` opens it.

    Args:
        path: A bench file, or its tables as a dict, whose paths start in the current folder.
    """
    return Bench(BenchFile.load(path))


def opened(bench: Bench | FileOrDict) -> AbstractContextManager[Bench]:
    """For `with`: a bench that is open stays so; any other is open for the block."""
    if not isinstance(bench, Bench):
        return load_bench(bench)
    return nullcontext(bench) if bench.is_open else bench
