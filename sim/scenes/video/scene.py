"""People in a clip carry the radios, and shade one another. The ground is the room's y = 0."""

from typing import Any, Self

import cv2
import numpy as np
from pydantic import Field, model_validator

from hil.errors import InputError
from hil.files.settings import InputPath, Settings, suggest, validate
from hil.files.units import Decibels, Metres
from hil.rf.codebooks import focusing
from hil.rf.propagation import wavenumber
from hil.sim.scenes.base import Channel, Scene, Stage
from hil.sim.scenes.street.radio import (
    CARRIER_HZ,
    FOCUSED_GAIN,
    ROAD_REFLECTION,
    Rays,
    plane_waves,
)
from hil.sim.scenes.street.scene import BLOCK_S
from hil.sim.scenes.video.bodies import shadow
from hil.sim.scenes.video.clip import Clip
from hil.sim.scenes.video.walkers import Walkers, person_name

_SCALE_PLACES = 40  # along the tracks, over which the focused gain is averaged


class SideWall(Settings):
    """Upright and endless, through two points (x_m, y_m) of the track file's ground."""

    through: tuple[tuple[Metres, Metres], tuple[Metres, Metres]]
    reflection: Decibels = Field(-1.0, ge=-60, le=0)  # as of metal cladding or coated glass

    @model_validator(mode="after")
    def _has_direction(self) -> Self:
        if self.through[0] == self.through[1]:
            raise ValueError("give two different points")
        return self

    def beyond_m(self, points_m: np.ndarray) -> np.ndarray:
        """(..., 3) from the wall straight to each point of the room."""
        (x, y), (other_x, other_y) = self.through
        normal = np.array([other_y - y, 0, other_x - x]) / np.hypot(other_x - x, other_y - y)
        return np.asarray(((points_m - (x, 0, -y)) @ normal)[..., None] * normal)

    def mirrored(self, points_m: np.ndarray) -> np.ndarray:
        return points_m - 2 * self.beyond_m(points_m)


class VideoSettings(Settings):
    clip: InputPath
    tracks: InputPath
    users: int = Field(1, ge=1, le=8)
    carriers: list[int | str] | None = Field(None, min_length=1, max_length=8)  # one for each user
    antenna_height: Metres = Field(1.3, gt=0, le=10)
    snr: Decibels = Field(0.0, ge=-100, le=100)  # on one subcarrier, at FOCUSED_GAIN
    light: float = Field(1.0, ge=0, le=2)
    wall: SideWall | None = None  # gives the users a second path; the clip does not show it


class Video(Scene):
    """User u's pilots are on every `users`-th frequency point. The clip starts again at its end."""

    camera_count = 1
    turns = None

    def __init__(self, settings: VideoSettings, stage: Stage) -> None:
        self.settings, self._model = settings, stage.model
        self._pose = next(iter(stage.poses.values()))
        self._carrier_hz = stage.model.frequency_hz or CARRIER_HZ
        self.noise = FOCUSED_GAIN**2 / 10 ** (settings.snr / 10)
        try:
            self.clip = Clip(settings.clip)
        except InputError as error:
            raise stage.place.within("clip").error(str(error)) from None
        self.frame_rate_hz = self.clip.rate_hz
        self.walkers = Walkers(settings.tracks, self.clip.count)
        if wall := settings.wall:
            feet_m = self.walkers.feet_m[self.walkers.present]
            if (wall.beyond_m(feet_m) @ wall.beyond_m(self._pose.origin_m) <= 0).any():
                raise stage.place.within("wall").error(
                    "it stands between the surface and a person."
                )
        self._carriers = self._hand_out(stage)
        self._station = self._rays(np.array(stage.antennas_m["tx"][0]))
        self._scale = FOCUSED_GAIN / self._focused_gain(stage)
        self._lit: tuple[bytes, np.ndarray] = (b"", np.zeros(0))
        self._cached: tuple[tuple[int, bytes], Channel] | None = None

    def _hand_out(self, stage: Stage) -> np.ndarray:
        settings, names = self.settings, self.walkers.names.tolist()
        if settings.carriers is None:
            rng = np.random.default_rng([stage.seed, 2])
            return self.walkers.handed_on(settings.users, self.frame_rate_hz, rng)
        place, wanted = stage.place.within("carriers"), list(map(person_name, settings.carriers))
        if len(wanted) != settings.users:
            raise place.error(f"name one person for each of the {settings.users} users.")
        for name in sorted({*wanted} - {*names}):
            raise place.error(f'the track file has no person "{name}". {suggest(name, names)}')
        return self.walkers.carried_by([names.index(name) for name in wanted])

    def _frame(self, time_s: float) -> float:
        return (time_s * self.frame_rate_hz + 1e-6) % self.clip.count

    def carriers(self, time_s: float) -> np.ndarray:
        """(users,) the person who carries each radio, or -1 while it is silent."""
        return self._carriers[int(self._frame(time_s))]

    def render(self, camera: int, time_s: float) -> np.ndarray:
        image = self.clip.frame(round(self._frame(time_s)) % self.clip.count)
        return cv2.convertScaleAbs(image, alpha=self.settings.light)

    def channel(self, frequencies_hz: np.ndarray, time_s: float, angle_deg: float) -> Channel:
        key = int(time_s // BLOCK_S), frequencies_hz.tobytes()
        if self._lit[0] != key[1]:
            self._lit = key[1], self._scale * self._waves(self._station, frequencies_hz)
        if self._cached is None or self._cached[0] != key:
            elements = np.zeros_like(self._lit[1])
            feet_m = self.walkers.at(self._frame(time_s))
            for user, person in enumerate(self.carriers(time_s)):
                if person >= 0:
                    pilots = slice(user, None, self.settings.users)
                    waves = self._waves(self.user_rays(feet_m, person), frequencies_hz[pilots])
                    elements[:, pilots] = waves * self._lit[1][:, pilots]
            self._cached = key, Channel(np.zeros(len(frequencies_hz), np.complex64), elements)
        return self._cached[1]

    def user_rays(self, feet_m: np.ndarray, person: int) -> Rays:
        """Each is dimmed by the other people. The carrier's own body is left out."""
        antenna_m = feet_m[person] + (0, self.settings.antenna_height, 0)
        others_m, wall = np.delete(feet_m, person, axis=0), self.settings.wall
        direct = self._shaded(antenna_m, others_m)
        if wall is None:
            return direct
        # Unfolded, the ray runs to the user's image, past the people and then past their images.
        image = self._shaded(
            wall.mirrored(antenna_m), np.vstack([others_m, wall.mirrored(others_m)])
        )
        image = image._replace(gains=-(10 ** (wall.reflection / 20)) * image.gains)
        return Rays(*map(np.concatenate, zip(direct, image, strict=True)))

    def _shaded(self, antenna_m: np.ndarray, others_m: np.ndarray) -> Rays:
        rays = self._rays(antenna_m)
        ends_m = self._pose.to_room(rays.towards_m)
        wavelength_m = 2 * np.pi / float(wavenumber(self._carrier_hz))
        gains = rays.gains * shadow(self._pose.origin_m, ends_m, others_m, wavelength_m)
        return rays._replace(gains=gains)

    def _rays(self, antenna_m: np.ndarray) -> Rays:
        """The line of sight, and the ray off the ground."""
        towards_m = self._pose.to_surface([antenna_m, antenna_m * (1, -1, 1)])
        lengths_m = np.linalg.norm(towards_m, axis=1)
        return Rays(np.array([1, ROAD_REFLECTION]) / lengths_m, lengths_m, towards_m)

    def _waves(self, rays: Rays, frequencies_hz: np.ndarray) -> np.ndarray:
        return plane_waves(self._model, self._carrier_hz, rays, frequencies_hz)

    def _focused_gain(self, stage: Stage) -> float:
        """Before scaling, for the two lines of sight alone, at places along the tracks."""
        antennas_m = self.walkers.feet_m[self.walkers.present]
        antennas_m[:, 1] = self.settings.antenna_height
        antennas_m = antennas_m[self._pose.to_surface(antennas_m)[:, 2] > 0]
        if not len(antennas_m):
            raise stage.place.error("nobody walks in front of the surface. Check its `facing`.")
        antennas_m = antennas_m[:: len(antennas_m) // _SCALE_PLACES + 1]
        carrier, targets_m = np.array([self._carrier_hz]), self._pose.to_surface(antennas_m)
        patterns = focusing(self._model, self._carrier_hz, self._station.towards_m[0], targets_m)
        lit, *sights = (
            self._waves(Rays(*(part[:1] for part in rays)), carrier)
            for rays in (self._station, *map(self._rays, antennas_m))
        )
        terms = self._model.reflection(patterns, carrier) * sights * lit
        return float(np.sqrt(np.mean(abs(terms.sum(axis=1)) ** 2)))


def create(table: dict[str, Any], stage: Stage) -> Scene:
    settings = validate(VideoSettings, table, stage.place)
    if next(iter(stage.poses.values())).origin_m[1] <= 0:
        raise stage.place.error(
            "the ground is at y = 0, so give the [surface] a `position` above it, and a `facing`."
        )
    if not stage.geometry.tx or stage.geometry.tx[2] <= 0 or stage.antennas_m["tx"][0][1] <= 0:
        raise stage.place.error("give [geometry] a tx above the ground, in front of the surface.")
    return Video(settings, stage)
