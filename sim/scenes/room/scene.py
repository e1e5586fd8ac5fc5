"""A room with walls, clutter and leakage, and an object that the operator places when asked."""

from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from hil.files.settings import InputPath, Settings, suggest, validate
from hil.files.shapes import Up, read_shape
from hil.files.units import Decibels, Degrees, Metres, Position
from hil.rf.antennas import horn
from hil.rf.propagation import LIGHT_M_S, direction, wave, wavenumber
from hil.rf.scattering import Layout
from hil.rf.voxels import Region, triple
from hil.sim.scenes.base import Channel, Scene, Stage
from hil.sim.scenes.room.objects import Body, Scatterers, echoes, patches, surface_scatterers
from hil.sim.scenes.room.optics import Material, Optics, Wall, speckle
from hil.sim.scenes.room.shapes import NAMES, built_in, built_in_fill
from hil.sim.scenes.room.solid import Solid

Length = Annotated[Metres, Field(gt=0, le=100)]
SIDELOBE = 0.3  # the transmitter's amplitude gain away from the surface
ROUNDING = 0.7  # cells of a shape's grid, by which a smooth object's steps and edges are rounded
# The least room, as (axis, metres): floor, ceiling, side walls and back wall.
WALLS = ((1, -1.5), (1, 2.0), (0, -3.5), (0, 3.5), (2, 5.0))
CLEARANCE_M = 0.3  # between a wall and the antennas, the surface or the object; none at the floor


class RoomSettings(Settings):
    object: str = "armchair"  # a built-in shape, or "none"
    file: InputPath | None = None  # a mesh or voxel file, in place of `object`
    pick: str | int | None = None
    up: Up = "z"
    center: Position = (0.0, 0.0, 2.5)  # of the box that the object is scaled to fit
    size: Length | tuple[Length, Length, Length] = 3.0
    heading: Degrees = -15.0
    axis: Position | None = None  # a point on the turntable's axis; by default, `center`
    finish: Literal["smooth", "specular", "rough", "voxels"] = "smooth"
    roughness: float = Field(0.1, ge=0, le=1)  # of a smooth object: the diffuse share of its power
    permittivity: float | None = Field(None, gt=1, le=1000)  # relative; by default, metal
    walls: bool | None = None  # by default, around a smooth object
    grid: int = Field(10, ge=1, le=32)  # of the paper's own model, finish = "voxels"
    tx: Position | None = None  # the truth, where it is not what [geometry] says
    rx: Position | None = None
    antenna_gain: Decibels = Field(10.0, ge=0, le=50)  # of the transmitter's horn
    leakage: Decibels = Field(-45.0, ge=-300, le=0)  # S21 straight from antenna to antenna
    clutter: float = Field(0.5, ge=0, le=100)  # its cross-section, over the box's front face


class Room(Scene):
    things = ("object",)
    turns = "object"

    def __init__(self, settings: RoomSettings, stage: Stage) -> None:
        self.settings, self.seed, self.model = settings, stage.seed, stage.model
        tx_m, rx_m = settings.tx or stage.geometry.tx, settings.rx or stage.geometry.rx
        if tx_m is None or rx_m is None:
            raise stage.place.error("a room needs tx and rx positions under [geometry].")
        box = Region(settings.center, triple(settings.size), (settings.grid,) * 3)
        self.layout = Layout(stage.model.positions_m, np.array(tx_m), np.array(rx_m), box)
        self.body: Body | None = None
        if settings.object not in (*NAMES, "none"):
            advice = suggest(settings.object, [*NAMES, "none"])
            raise stage.place.within("object").error(f"unknown. {advice} Name your own as file.")
        if settings.file or settings.object != "none":
            file, pick = settings.file, settings.pick
            shape = read_shape(file, pick, settings.up) if file else built_in(settings.object)
            place = Body.filling if settings.finish == "voxels" else Body.inside
            self.body = place(shape, box, settings.heading)
        if settings.finish in ("rough", "voxels") and (settings.walls or settings.permittivity):
            raise stage.place.within("finish").error(
                'walls and permittivity need "smooth" or "specular". A roughness of 1 is rough.'
            )
        walled = settings.finish == "smooth" if settings.walls is None else settings.walls
        self._walls = walls_around(self.layout) if walled else []
        self.placed = False
        self.surface_m = np.zeros((0, 3))  # the object's visible points, once it has been measured
        self._cached: tuple[tuple[bytes, bool, float], Channel] | None = None

    def act(self, action: str) -> None:
        self.placed = {"place": True, "remove": False}.get(action, self.placed)

    def channel(self, frequencies_hz: np.ndarray, time_s: float, angle_deg: float) -> Channel:
        key = frequencies_hz.tobytes(), self.placed, angle_deg if self.placed else 0.0
        if self._cached is None or self._cached[0] != key:
            body = self.body if self.placed else None
            if body is not None and angle_deg:
                body = body.turned(angle_deg, self.settings.axis or self.settings.center)
            self._cached = key, self._trace(frequencies_hz, body)
        return self._cached[1]

    @cached_property
    def _clutter(self) -> Scatterers:
        """Walls and furniture: points all around, beyond the object's box."""
        rng, box, count = np.random.default_rng([self.seed, 2]), self.layout.region, 60
        reach_m = np.linalg.norm(np.maximum(abs(box.low_m), abs(box.high_m)))
        rays = direction(*rng.uniform(-1, 1, (2, count)) * [[75], [40]])
        rms_m = np.sqrt(self.settings.clutter * box.size_m[0] * box.size_m[1] / count / 2)
        lit = np.ones((count, len(patches(self.layout.elements_m)[0])), bool)
        points_m = rays * reach_m * rng.uniform(1, 1.5, (count, 1))
        return Scatterers(points_m, rms_m * rng.standard_normal(2 * count).view(complex), lit)

    def _trace(self, frequencies_hz: np.ndarray, body: Body | None) -> Channel:
        layout, settings, clutter = self.layout, self.settings, self._clutter
        k, wavelength_m = wavenumber(frequencies_hz), LIGHT_M_S / frequencies_hz.mean()
        static = 10 ** (settings.leakage / 20) * np.exp(-1j * k * _apart(layout.tx_m, layout.rx_m))
        optics = Optics(layout.elements_m, layout.rx_m, frequencies_hz, self._walls)
        if body is None:
            field = _fed(optics.room(), layout, frequencies_hz)
        else:
            # The object hides clutter, so subtracting the empty room leaves a ghost of it.
            viewpoints_m = np.vstack([patches(layout.elements_m)[0], layout.rx_m])
            clear = body.clear(clutter.points_m, viewpoints_m)
            clutter = clutter._replace(lit=clear[:, :-1] & clear[:, -1:])
            field, unswitched = self._object(body, optics, frequencies_hz, wavelength_m)
            static = static + SIDELOBE * wavelength_m / (4 * np.pi) ** 1.5 * unswitched
        field = (field + echoes(clutter, layout, frequencies_hz)) / np.sqrt(4 * np.pi)
        field += layout.feed(frequencies_hz) * wave(layout.elements_m, layout.rx_m, frequencies_hz)
        # The radar equation, with the gain 8 of a cos^3 element.
        gain = wavelength_m * np.sqrt(8 * np.prod(self.model.pitch_m)) / (4 * np.pi) ** 1.5
        taper = horn(layout.elements_m, layout.tx_m, settings.antenna_gain)
        return Channel(static, (gain * taper[:, None] * field).astype(np.complex64))

    def _object(
        self, body: Body, optics: Optics, frequencies_hz: np.ndarray, wavelength_m: float
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Its (M, F) echoes by way of the surface, and (F,) of what the transmitter sends past."""
        layout, finish = self.layout, self.settings.finish
        if finish == "voxels":
            occupied = body.occupancy(layout.region)
            self.surface_m = layout.region.centres_m[layout.shadows.visible(occupied).ravel()]
            return np.stack([layout.field(occupied, f) for f in frequencies_hz], axis=1), 0.0
        rng = np.random.default_rng([self.seed, 3])
        if finish != "rough":
            settings = self.settings
            named = settings.file is None
            fill = built_in_fill(settings.object) if named else body.shape.solid
            solid = Solid.smoothed(fill, body.size_m, ROUNDING, wavelength_m)
            solid, rough = solid.placed(body.center_m, body.heading_deg), speckle(solid, rng)
            material = Material(settings.roughness * (finish == "smooth"), settings.permittivity)
            field, self.surface_m = optics.echo(solid, material, rough)
            direct = np.sqrt(4 * np.pi) * optics.direct(solid, material, rough, layout.tx_m)
            return _fed(field + optics.room(solid), layout, frequencies_hz), direct
        skin = surface_scatterers(body, layout, wavelength_m, rng)
        self.surface_m = skin.points_m
        out_m, back_m = (_apart(skin.points_m, end) for end in (layout.tx_m, layout.rx_m))
        strengths = skin.strength_m / (out_m * back_m)
        unswitched = [
            strengths @ np.exp(-1j * k * (out_m + back_m)) for k in wavenumber(frequencies_hz)
        ]
        return echoes(skin, layout, frequencies_hz), np.array(unswitched)


def walls_around(layout: Layout) -> list[Wall]:
    """Concrete, where WALLS says or as much further out as the bench needs."""
    region = layout.region
    bench_m = np.vstack([layout.elements_m, layout.tx_m, layout.rx_m])
    walls = []
    for axis, least_m in WALLS:
        side, floor = np.sign(least_m), (axis, least_m) == WALLS[0]
        box_m = max(side * region.low_m[axis], side * region.high_m[axis]) + (
            0 if floor else CLEARANCE_M
        )
        needed_m = max(box_m, (side * bench_m[:, axis]).max() + CLEARANCE_M)
        walls.append(Wall(axis, float(side * max(abs(least_m), needed_m))))
    return walls


def _fed(field: np.ndarray, layout: Layout, frequencies_hz: np.ndarray) -> np.ndarray:
    """A field from `Optics`, with the transmitter's leg and in the units of `echoes`."""
    return np.sqrt(4 * np.pi) * field * layout.feed(frequencies_hz)


def _apart(points_m: np.ndarray, end_m: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points_m - end_m, axis=-1)


def create(table: dict[str, Any], stage: Stage) -> Scene:
    return Room(validate(RoomSettings, table, stage.place), stage)
