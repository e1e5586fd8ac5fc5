"""Horns that face the surfaces, in a room with echoes and paths that miss the surfaces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from hil.files.settings import Settings, suggest, validate
from hil.files.units import Decibels, Metres, Position
from hil.rf.antennas import horn
from hil.rf.pose import Pose
from hil.rf.propagation import direction, leg
from hil.rf.surface import SurfaceModel
from hil.sim.scenes.base import ANTENNA_MATCH, Scene, Stage
from hil.sim.scenes.still import TX, Antenna, Patches, StillScene

Level = Annotated[Decibels, Field(ge=-300, le=100)]
Distance = Annotated[Metres, Field(gt=0)]
# In the first surface's frame, for whatever has no position.
_USUAL_M = ((-1.0, 0.0, 1.5), (1.5, 0.3, 2.5))
_FURTHER_RANGE_M = (1.5, 4.0)
_OBJECT_M = (0.3, 0.0, 1.0)
# From where the receiving antenna first stood, as shares of its distance from the surface.
_SHIFTS = {"shift right": (0.2, 0, 0), "shift up": (0, 0.2, 0), "shift back": (0, 0, 0)}
_NEAREST_M = 0.1  # nothing gets closer to an antenna's phase centre


class LinkSceneSettings(Settings):
    """Levels are against the direct wave by way of lossless surfaces in a random pattern."""

    tx: Position | None = None  # the truth, where it is not what the bench file says
    rx: Position | None = None
    receivers: dict[str, Position] = {}  # likewise, by name
    distance: tuple[Distance, Distance] | None = None  # places antennas at random, by the seed
    antenna_gain: Decibels = Field(16.0, ge=0, le=50)
    element_exponent: float = Field(1.0, ge=0, le=20)  # an element's power pattern is cos^this
    echoes: int = Field(3, ge=0, le=200)
    echo_level: Level = -16.0  # each
    static: Level = -10.0  # the paths that miss the surface, together
    leakage: Level | None = None  # the same as S21, in place of `static`
    object: Position | None = None  # of a point scatterer, once the operator has placed it
    cross_section: float = Field(0.5, gt=0, le=1e4)  # its radar cross-section, in square metres

    @model_validator(mode="after")
    def _one_static_level(self) -> Self:
        if self.leakage is not None and "static" in self.model_fields_set:
            raise ValueError("give `static` or `leakage`, which set the same level")
        return self


@dataclass(frozen=True)
class _Wall:
    """A surface at rest, and its echoes. Odd ones reach tx, and even ones the other antennas."""

    model: SurfaceModel
    pose: Pose
    scatterers_m: np.ndarray  # in its own frame
    echo_phases: np.ndarray


class LinkScene(StillScene):
    things = ("object", "plate", "surface", "antenna")

    def __init__(self, settings: LinkSceneSettings, stage: Stage) -> None:
        super().__init__(stage, settings.element_exponent)
        self.settings, self._front = settings, next(iter(stage.poses.values()))
        rng = np.random.default_rng([stage.seed, 2])
        drawn = _scattered(rng, 2, settings.distance, 60, 20) if settings.distance else _USUAL_M
        self._walls = {}
        for number, (name, model) in enumerate(stage.models.items()):
            own = np.random.default_rng([stage.seed, 2, number]) if number else rng
            scatterers_m = _scattered(own, settings.echoes, (1.0, 6.0), 75, 40)
            phases = np.exp(2j * np.pi * own.random(settings.echoes))
            self._walls[name] = _Wall(model, stage.poses[name], scatterers_m, phases)
        self._detour_m = np.array([0, rng.uniform(1, 8)])
        self._static_gains = np.sqrt([0.9, 0.1]) * np.exp(2j * np.pi * rng.random(2))
        self._object_m = np.array(settings.object or self._front.to_room(_OBJECT_M))
        self.places_m = self._place_antennas(self._front.to_room(drawn))
        self.antennas_m = np.array([self.places_m[TX], self.places_m[self.receivers[0], 0]])

    def _place_antennas(self, usual_m: np.ndarray) -> dict[Antenna, np.ndarray]:
        settings, stage = self.settings, self.stage
        for name in settings.receivers.keys() - set(self.receivers):
            advice = suggest(name, self.receivers)
            raise stage.place.within("receivers").error(f'no receiver is named "{name}". {advice}')
        given = {
            (name, port): np.array(position_m)
            for name, positions_m in stage.antennas_m.items()
            for port, position_m in enumerate(positions_m)
        }
        true = {"tx": settings.tx, self.receivers[0]: settings.rx} | settings.receivers
        given |= {(name, 0): np.array(at_m) for name, at_m in true.items() if at_m}
        for (name, _), at_m in given.items():
            if not any(wall.pose.to_surface(at_m)[2] > 0 for wall in self._walls.values()):
                raise stage.place.error(
                    f"the antenna of {name} is not in front of any surface. Unless it is `facing` "
                    "another way, a surface faces +z, so the antennas need z above 0."
                )
        places_m: dict[Antenna, np.ndarray] = {}
        for number, name in enumerate(self.receivers):
            rng = np.random.default_rng([stage.seed, 8, number])
            drawn_m = _scattered(rng, 3, settings.distance or _FURTHER_RANGE_M, 60, 20)
            places_m |= {(name, port): at for port, at in enumerate(self._front.to_room(drawn_m))}
        return places_m | {TX: usual_m[0], (self.receivers[0], 0): usual_m[1]} | given

    def act(self, action: str) -> None:
        if action in _SHIFTS:
            first_m = self.antennas_m[1]
            middle_m = self._front.to_room(self.stage.model.positions_m.mean(axis=0))
            step = self._front.rotation @ _SHIFTS[action] * np.linalg.norm(first_m - middle_m)
            self.places_m[self.receivers[0], 0] = first_m + step
            self.changed()
        else:
            super().act(action)

    def rest_m(self, antenna: Antenna) -> np.ndarray:
        return self.places_m[antenna]

    def waves(self, patches: Patches, antenna: Antenna, wavenumbers: np.ndarray) -> np.ndarray:
        wall, (_, pose, points_m, exponent) = self._walls[patches.surface], patches
        antenna_m, object_m = self.antenna_m(antenna), self._object_now_m()
        settings = self.settings
        amplitude, length_m = leg(points_m, seen_m := pose.to_surface(antenna_m), exponent)
        gain = horn(points_m, seen_m, settings.antenna_gain)
        waves = _wave(gain * amplitude, length_m, wavenumbers)
        echoes = []  # each goes by a point scatterer in the room
        level = np.linalg.norm(self._at_rest(wall, antenna)) * 10 ** (settings.echo_level / 20)
        for echo in range(antenna == TX, settings.echoes, 2):
            own_m = wall.scatterers_m[echo]
            strength = level / np.linalg.norm(self._leg(wall, own_m))
            echoes.append((wall.pose.to_room(own_m), strength * wall.echo_phases[echo]))
        if self.placed:
            echoes.append((object_m, self._object_gain(object_m, antenna_m)))
        for point_m, strength in echoes:
            amplitude, length_m = leg(points_m, pose.to_surface(point_m), exponent)
            length_m = length_m + np.linalg.norm(point_m - antenna_m)
            waves += _wave(strength * amplitude, length_m, wavenumbers)
        return waves

    def static(self, pair: Sequence[Antenna], wavenumbers: np.ndarray) -> np.ndarray:
        ends_m, object_m = [self.antenna_m(end) for end in pair], self._object_now_m()
        settings, between_m = self.settings, float(np.linalg.norm(ends_m[0] - ends_m[1]))
        by_surfaces = [
            np.prod(w.model.pitch_m) / (4 * np.pi) * self._at_rest(w, pair[0])
            * self._at_rest(w, pair[1])
            for w in self._walls.values()
        ]  # fmt: skip
        level = np.linalg.norm(np.concatenate(by_surfaces)) * 10 ** (settings.static / 20)
        if settings.leakage is not None:
            level = 10 ** (settings.leakage / 20)
        rest_m = float(np.linalg.norm(self.places_m[pair[0]] - self.places_m[pair[1]]))
        gains = level * self._static_gains
        gains[0] *= max(rest_m, _NEAREST_M) / max(between_m, _NEAREST_M)
        if pair[0] == pair[1]:
            gains[0] = ANTENNA_MATCH * np.exp(1j * np.angle(self._static_gains[0]))
        static = np.exp(-1j * wavenumbers[:, None] * (between_m + self._detour_m)) @ gains
        if self.placed:  # the radar equation, through side lobes of 0 dBi
            out_m, back_m = (np.linalg.norm(object_m - end_m) for end_m in ends_m)
            strength = self._object_gain(object_m, ends_m[0]) / max(float(back_m), _NEAREST_M)
            static += strength / (2 * wavenumbers) * np.exp(-1j * wavenumbers * (out_m + back_m))
        return static

    def _object_now_m(self) -> np.ndarray:
        return self.motion("object").to_room(self._object_m)

    def _object_gain(self, object_m: np.ndarray, antenna_m: np.ndarray) -> float:
        apart_m = max(float(np.linalg.norm(object_m - antenna_m)), _NEAREST_M)
        return np.sqrt(self.settings.cross_section / (4 * np.pi)) / apart_m

    def _leg(self, wall: _Wall, own_m: np.ndarray) -> np.ndarray:
        return leg(wall.model.positions_m, own_m, self.settings.element_exponent)[0]

    def _at_rest(self, wall: _Wall, antenna: Antenna) -> np.ndarray:
        """The direct wave's amplitude at each element, which the other levels are against."""
        own_m = wall.pose.to_surface(self.places_m[antenna])
        gain = horn(wall.model.positions_m, own_m, self.settings.antenna_gain)
        return gain * self._leg(wall, own_m)


def _scattered(
    rng: np.random.Generator,
    count: int,
    range_m: tuple[float, float],
    azimuth_deg: float,
    elevation_deg: float,
) -> np.ndarray:
    azimuth, elevation = rng.uniform(-1, 1, (2, count)) * [[azimuth_deg], [elevation_deg]]
    return rng.uniform(min(range_m), max(range_m), (count, 1)) * direction(azimuth, elevation)


def _wave(amplitude: np.ndarray, length_m: np.ndarray, wavenumbers: np.ndarray) -> np.ndarray:
    """(M, F). Single precision is several times quicker, and enough for differences in length."""
    middle_m = length_m.mean()
    phase = np.outer((middle_m - length_m).astype("f4"), wavenumbers.astype("f4"))
    common = np.exp(-1j * wavenumbers * middle_m).astype("c8")
    return (np.cos(phase) + 1j * np.sin(phase)) * amplitude.astype("c8")[:, None] * common


def create(table: dict[str, Any], stage: Stage) -> Scene:
    return LinkScene(validate(LinkSceneSettings, table, stage.place), stage)
