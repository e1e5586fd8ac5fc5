"""The [simulation] table: an emulator behind each device of a bench, and one world behind all."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from hil.bench.bench import joined_surfaces
from hil.bench.file import BenchFile
from hil.bench.layout import Table
from hil.bench.slots import Slot, slots
from hil.bench.tiling import board_codes
from hil.clock import Clock, RealClock
from hil.errors import InputError
from hil.files.plugins import find_plugin, installed
from hil.files.settings import suggest, validate
from hil.files.units import Decibels
from hil.rf.surface import SurfaceModel
from hil.sim.clock import VirtualClock
from hil.sim.emulators.base import Rig
from hil.sim.faults import Faults, FaultSettings
from hil.sim.flaws import Flaws, FlawSettings, SurfaceFlaws
from hil.sim.memory_route import MemoryRoute
from hil.sim.prompts import actions_for
from hil.sim.scenes.staging import create_scene
from hil.sim.wire_route import WireRoute
from hil.sim.world import World


class SimulationSettings(FlawSettings):
    """A new key's default is None, so that a run from before it existed still resumes."""

    seed: int = Field(0, ge=0)
    route: Literal["memory", "wire"] = "memory"
    real_time: bool = False  # the wire route always is
    noise_figure: Decibels = 30.0
    scene: Table = {}  # `kind`, and that scene's own keys
    faults: FaultSettings = FaultSettings()
    surfaces: dict[str, SurfaceFlaws] | None = None  # each one's own flaws, by name
    prompts: dict[str, str] | None = None  # what the operator takes a prompt to say


class Simulation:
    def __init__(self, file: BenchFile, route: Literal["memory", "wire"] | None = None) -> None:
        self._place = place = file.place.within("simulation")
        self.settings = settings = validate(SimulationSettings, file.tables.simulation or {}, place)
        on_wire = (route or settings.route) == "wire"
        self.clock: Clock = RealClock() if on_wire or settings.real_time else VirtualClock()
        self._last_action = "place"
        in_memory: dict[str, Any] = {}
        self._layout, self._slots = file.layout, slots(file, self.clock, in_memory)
        for slot in self._slots:
            if "remote" in slot.table:
                raise slot.context.place.error(
                    "a simulated bench has no remote devices. To simulate several machines, "
                    "let each node's bench file name the devices that `hil emulate` serves."
                )
        boards = {s.context.name: _unwired(s) for s in self._slots if s.role == "surface"}
        if not boards:
            raise place.error("the simulator needs a [surface] to build its world around.")
        models = {name: whole.model for name, whole in joined_surfaces(file, boards).items()}
        scene = create_scene(settings.scene, file, models, settings.seed)
        flaw_rng, noise_rng = np.random.default_rng([settings.seed, 1]).spawn(2)
        self.world = World(
            self._flaws(models, flaw_rng, scene.states),
            file.layout.names("receiver"),
            scene,
            settings.noise_figure,
            noise_rng,
            self.clock.now(),
        )
        self.world.flaws.neighbours = scene.neighbours or self.world.flaws.neighbours
        self.scene: Any = scene  # whose own truth a study or test may read
        for whole in models:
            names = [e.name for e in file.layout.with_role("surface") if e.whole == whole]
            tiles = board_codes([boards[name] for name in names])
            for name, codes in zip(names, tiles, strict=True):
                self.world.add_board(name, codes, whole)
        try:
            roles = {slot.context.name: slot.role for slot in self._slots}
            self.faults = Faults(settings.faults, settings.seed, roles)
        except InputError as error:
            raise place.within("faults").error(str(error)) from None
        self.route = (WireRoute if on_wire else MemoryRoute)(self.clock, self.faults, in_memory)

    def _flaws(
        self, models: dict[str, SurfaceModel], rng: np.random.Generator, measured: Any
    ) -> dict[str, Flaws]:
        own = self.settings.surfaces or {}
        for name in own.keys() - models.keys():
            advice = suggest(name, models)
            raise self._place.within("surfaces").error(f'no surface is named "{name}". {advice}')
        flaws: dict[str, Flaws] = {}
        for name, model in models.items():
            settings = self.settings.for_surface(own.get(name), first=not flaws)
            flaws[name] = Flaws(settings, model, rng, None if flaws else measured)
        return flaws

    def attach(self) -> list[Slot]:
        """Start the emulators; returns the bench's slots with the addresses that reach them."""
        attached: list[Slot] = []
        try:
            for slot, entry in zip(self._slots, self._layout.entries, strict=True):
                place, emulator = slot.context.place, entry.keys.emulator or slot.driver
                if entry.keys.emulator is None and emulator not in installed("emulators"):
                    raise place.within("profile").error(
                        'the simulator has no emulator for it. Add emulator = "module:function".'
                    )
                attach = find_plugin("emulators", emulator, place.within("emulator"))
                number = sum(earlier.role == slot.role for earlier in attached)
                rig = Rig(self.world, self.faults, self.route, number)
                attached.append(replace(slot, table=attach(dict(slot.table), slot.context, rig)))
                if slot.role == "positioner" and entry.name not in self.world.axes:
                    raise place.error("its emulator must call rig.world.add_axis.")
        except BaseException:
            self.close()
            raise
        return attached

    def create_devices(self) -> dict[str, Any]:
        try:
            return {slot.context.name: slot.create() for slot in self.attach()}
        except BaseException:
            self.close()
            raise

    def check_prompt(self, text: str, action: str) -> list[str]:
        """What the scene would be asked to do; an error if it cannot."""
        if text in (meanings := self.settings.prompts or {}):
            text, action = meanings[text], "continue"
        things, surfaces = tuple(self.scene.things), list(self.world.surfaces)
        return actions_for(text, action, things, surfaces, self._last_action)

    def operator(self, text: str, action: str = "continue") -> None:
        for done in self.check_prompt(text, action):
            self.scene.act(done)
            self._last_action = self._last_action if done.startswith("shift") else done

    def forget_neighbours(self, surface: str) -> None:
        if (flaws := self.world.surfaces[surface]).settings.neighbours is None:
            flaws.neighbours = None

    def describe(self) -> dict[str, Any]:
        settings = self.settings.model_dump(exclude={"faults", "route", "real_time", "prompts"})
        return {"kind": "simulation", **settings}

    def close(self) -> None:
        self.route.cleanup.close()


def _unwired(board: Slot) -> Any:
    """The board, for its model alone. A simulated one needs no address."""
    address = {"port": "memory://", "usb_serial": None} if board.driver == board.role else {}
    return replace(board, table=board.table | address).create()
