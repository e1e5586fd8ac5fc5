"""The bench, stood in a ray-traced room or street."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from hil.bench.layout import Direction
from hil.files.settings import Settings, validate
from hil.files.units import Decibels, Position, RadioHertz
from hil.rf.antennas import horn_pattern
from hil.rf.pose import Pose
from hil.sim.scenes.base import ANTENNA_MATCH, Ends, Scene, Stage
from hil.sim.scenes.raytrace.rays import Tracer
from hil.sim.scenes.still import TX, Antenna, Patches, StillScene

_RAYS_AT_ONCE = 1 << 12
_Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])  # from coordinates with y up to Sionna's


class RaytraceSettings(Settings):
    file: str  # a Mitsuba .xml file, or the name of a scene that Sionna ships
    origin: Position  # of the bench's room, in the scene's coordinates, where z is up
    facing: Direction  # likewise, the direction of the bench's +z
    frequency: RadioHertz | None = None  # for the materials; the first surface's by default
    depth: int = Field(3, ge=0, le=10)  # interactions along one leg
    samples: int = Field(100_000, ge=1000, le=10_000_000)  # rays shot to find the faces
    diffraction: bool = False
    antenna_gain: Decibels = Field(0.0, ge=0, le=50)
    element_exponent: float = Field(1.0, ge=0, le=20)
    cache: str = "raytrace-cache"


class Raytraced(StillScene):
    things = ("plate", "surface")

    def __init__(self, settings: RaytraceSettings, stage: Stage) -> None:
        super().__init__(stage, settings.element_exponent)
        self.settings, place = settings, stage.place
        if not (frequency_hz := settings.frequency or stage.model.frequency_hz):
            raise place.error("give a `frequency`, since the surface's profile has none.")
        if any("object" in mount.carries for mount in stage.mounts.values()):
            raise place.error("a ray-traced scene has no object for an axis to carry.")
        options = {"max_depth": settings.depth, "diffraction": settings.diffraction}
        options["samples_per_src"] = settings.samples
        cache = place.resolve(settings.cache)
        self._tracer = Tracer(settings.file, frequency_hz, options, cache, place.within("file"))
        upright = Pose.facing(np.array(settings.origin) @ _Z_UP, np.array(settings.facing) @ _Z_UP)
        self._room = Pose(rotation=_Z_UP).carrying(upright)  # the bench's room, in the scene
        for name in self.receivers:  # now, so that whatever is missing is said before a run
            self.between(Ends(name), np.array([frequency_hz]), 0.0, (0.0,) * len(stage.mounts))

    def rest_m(self, antenna: Antenna) -> np.ndarray:
        name, port = antenna
        if port >= len(positions_m := self.stage.antennas_m[name]):
            which = "tx" if antenna == TX else f"port {port + 2} of {name}"
            raise self.stage.place.error(f"ray tracing needs the position of {which}.")
        return np.array(positions_m[port])

    def waves(self, patches: Patches, antenna: Antenna, wavenumbers: np.ndarray) -> np.ndarray:
        pose = self._room.carrying(patches.pose)
        points_m, antenna_m = pose.to_room(patches.points_m), self._in_scene(antenna)
        rays = self._tracer.rays(antenna_m, points_m)
        cosine = rays.arriving @ pose.rotation[:, 2]
        gains = rays.gain * (cosine > 0) * abs(cosine) ** (patches.exponent / 2)
        gains = gains * self._horn(rays.leaving, points_m.mean(axis=0) - antenna_m)
        waves = np.zeros((len(points_m), len(wavenumbers)), np.complex64)
        for start in range(0, len(gains), _RAYS_AT_ONCE):
            some = slice(start, start + _RAYS_AT_ONCE)
            phases = np.exp(-1j * np.outer(rays.length_m[some], wavenumbers))
            np.add.at(waves, rays.target[some], (gains[some, None] * phases).astype(np.complex64))
        return waves

    def static(self, pair: Sequence[Antenna], wavenumbers: np.ndarray) -> np.ndarray:
        near_m, far_m = map(self._in_scene, pair)
        first = self._room.carrying(self.pose(next(iter(self.stage.models))))
        middle_m = first.to_room(self.stage.model.positions_m.mean(axis=0))
        rays = self._tracer.rays(near_m, far_m[None])
        gains = rays.gain * self._horn(rays.leaving, middle_m - near_m)
        gains = gains * self._horn(rays.arriving, middle_m - far_m)
        room = np.exp(-1j * np.outer(wavenumbers, rays.length_m)) @ gains / (2 * wavenumbers)
        return room + ANTENNA_MATCH * (pair[0] == pair[1])

    def _in_scene(self, antenna: Antenna) -> np.ndarray:
        return self._room.to_room(self.antenna_m(antenna))

    def _horn(self, directions: np.ndarray, axis: np.ndarray) -> np.ndarray:
        return horn_pattern(directions @ axis / np.linalg.norm(axis), self.settings.antenna_gain)


def create(table: dict[str, Any], stage: Stage) -> Scene:
    return Raytraced(validate(RaytraceSettings, table, stage.place), stage)
