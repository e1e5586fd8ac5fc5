"""The [simulation] table: an emulator behind each device of a bench, and one world behind all."""

from dataclasses import replace
from importlib import import_module
from typing import Any, Literal

import numpy as np
from pydantic import Field

from hil.bench.file import BenchFile, Table
from hil.bench.slots import Slot, slots
from hil.bench.tiling import board_elements, join_surfaces
from hil.clock import Clock, RealClock
from hil.errors import InputError
from hil.files.settings import fold_keys, suggest, validate
from hil.files.units import Decibels
from hil.sim.clock import VirtualClock
from hil.sim.emulators.base import Rig
from hil.sim.faults import Faults, FaultSettings
from hil.sim.flaws import Flaws, FlawSettings
from hil.sim.memory_route import MemoryRoute
from hil.sim.scenes.base import Stage
from hil.sim.wire_route import WireRoute
from hil.sim.world import World

# Modules of hil.sim.scenes.
SCENES = {"link": "link", "room": "room.scene", "street": "street.scene", "twin": "twin"}
# Modules of hil.sim.emulators, by "role.profile" or else by role.
EMULATORS = {
    "surface": "boards.choice",
    "camera": "camera",
    "positioner": "instruments.positioner",
    "source": "instruments.generator",
    "receiver": "instruments.receivers",
    "receiver.nanovna": "instruments.nanovna",
    "receiver.nanovna-v2": "instruments.nanovna_v2",
    "receiver.soapysdr": "instruments.soapy",
    "receiver.gnuradio": "instruments.gnuradio",
}


class SimulationSettings(FlawSettings):
    seed: int = Field(0, ge=0)
    route: Literal["memory", "wire"] = "memory"
    real_time: bool = False  # the wire route always is
    noise_figure: Decibels = 30.0
    scene: Table = {}  # `kind`, and that scene's own keys
    faults: FaultSettings = FaultSettings()


class Simulation:
    def __init__(self, file: BenchFile, route: Literal["memory", "wire"] | None = None) -> None:
        place = file.place.within("simulation")
        self.settings = settings = validate(SimulationSettings, file.tables.simulation or {}, place)
        on_wire = (route or settings.route) == "wire"
        self.clock: Clock = RealClock() if on_wire or settings.real_time else VirtualClock()
        in_memory: dict[str, Any] = {}
        # A simulated device is here, and whatever address its table gives is replaced.
        self._slots = [
            replace(slot, table=fold_keys(slot.table))
            for slot in slots(file, self.clock, in_memory)
        ]
        for slot in self._slots:
            if "remote" in slot.table:
                raise slot.context.place.error(
                    "a simulated bench has no remote devices. To simulate several machines, "
                    "let each node's bench file name the devices that `hil emulate` serves."
                )
        boards = [slot for slot in self._slots if slot.role == "surface"]
        if not boards:
            raise place.error("the simulator needs a [surface] to build its world around.")
        unwired = [
            replace(b, table=b.table | {"port": "memory://", "usb_serial": None}).create()
            for b in boards
        ]
        model = join_surfaces(unwired).model
        table = fold_keys(settings.scene)
        kind = str(table.pop("kind", "link")).lower()
        if kind not in SCENES:
            raise place.within("scene", "kind").error(f"unknown scene. {suggest(kind, SCENES)}")
        stage = Stage(model, file.tables.geometry, settings.seed, place.within("scene"))
        self.scene = import_module(f"hil.sim.scenes.{SCENES[kind]}").create(table, stage)
        flaw_rng, noise_rng = np.random.default_rng([settings.seed, 1]).spawn(2)
        flaws = Flaws(settings, model, flaw_rng, self.scene.states)
        self.world = World(
            model, self.scene, flaws, settings.noise_figure, noise_rng, self.clock.now()
        )
        for board, elements in zip(boards, board_elements(unwired), strict=True):
            self.world.add_board(board.context.name, elements)
        try:
            self.faults = Faults(
                settings.faults, settings.seed, [s.context.name for s in self._slots]
            )
        except InputError as error:
            raise place.within("faults").error(str(error)) from None
        self.route = (WireRoute if on_wire else MemoryRoute)(self.clock, self.faults, in_memory)

    def attach(self) -> list[Slot]:
        """Start the emulators; returns the bench's slots with the addresses that reach them."""
        rig = Rig(self.world, self.faults, self.route)
        attached = []
        try:
            for slot in self._slots:
                profile = str(slot.table.get("profile")).lower()
                module = EMULATORS.get(f"{slot.role}.{profile}", EMULATORS[slot.role])
                attach = import_module(f"hil.sim.emulators.{module}").attach
                attached.append(replace(slot, table=attach(slot.table, slot.context, rig)))
        except BaseException:
            self.close()
            raise
        return attached

    def create_devices(self) -> dict[str, Any]:
        return {slot.context.name: slot.create() for slot in self.attach()}

    def operator(self, text: str, action: str) -> None:
        self.scene.act(action)

    def describe(self) -> dict[str, Any]:
        settings = self.settings.model_dump(exclude={"faults", "route", "real_time"})
        return {"kind": "simulation", **settings}

    def close(self) -> None:
        self.route.cleanup.close()
