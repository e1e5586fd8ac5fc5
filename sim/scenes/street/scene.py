"""A street with traffic, seen by three cameras and served by a base station via the surface."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from pydantic import Field

from hil.files.settings import Settings, validate
from hil.files.units import Decibels, Degrees, Seconds
from hil.rf.rate import achievable_rate
from hil.sim.scenes.base import Channel, Scene, Stage
from hil.sim.scenes.street.camera import HEIGHT, VIEWS_DEG, WIDTH, StreetCamera, focal_px
from hil.sim.scenes.street.radio import FOCUSED_GAIN, StreetRadio
from hil.sim.scenes.street.shapes import road_texture, wall_texture
from hil.sim.scenes.street.traffic import Traffic, Vehicles

STATION_M = (20.0, 4.0, 35.0)
BLOCK_S = 1e-3  # the channel holds still for this long
_MOUNTING_ERROR_DEG = 1.0  # rms, about each axis


class Knock(Settings):
    """The camera turns sideways, so that the middle of its picture moves."""

    time: Seconds
    shift: float = Field(0.05, ge=-0.2, le=0.2)  # share of the picture's width
    camera: int = Field(0, ge=0, lt=len(VIEWS_DEG))


class StreetSettings(Settings):
    users: int = Field(1, ge=1, le=8)
    snr: Decibels = Field(0.0, ge=-100, le=100)  # on one subcarrier, at FOCUSED_GAIN
    coverage: Degrees = Field(55.0, ge=5, le=75)  # radios are served within this azimuth
    traffic: float = Field(0.5, gt=0, le=1)  # share of the road's slots that hold a vehicle
    speed: float = Field(10.0, ge=0, le=50)  # m/s, on average
    antennas: int = Field(8, ge=1, le=1024)  # of the base station
    direct: Decibels | None = None  # against the focused path; blocked unless given
    multipath: bool = True
    light: float = Field(1.0, ge=0, le=2)
    pixel_noise: float = Field(2.0, ge=0, le=30)  # rms, in grey levels
    knock: Knock | None = None


class Street(Scene):
    """User u's pilots are on every `users`-th frequency point, starting with point u."""

    camera_count = len(VIEWS_DEG)
    turns = None

    def __init__(self, settings: StreetSettings, stage: Stage) -> None:
        self.settings, self._stage = settings, stage
        self.traffic = Traffic(
            stage.seed, settings.traffic, settings.speed, settings.users, settings.coverage
        )
        self.noise = FOCUSED_GAIN**2 / 10 ** (settings.snr / 10)
        self._cameras: dict[tuple[int, bool], StreetCamera] = {}
        self._cached: tuple[tuple[int, bytes], Channel] | None = None

    def channel(self, frequencies_hz: np.ndarray, time_s: float, angle_deg: float) -> Channel:
        key = int(time_s // BLOCK_S), frequencies_hz.tobytes()
        if self._cached is None or self._cached[0] != key:
            self._cached = key, self._channel(frequencies_hz, key[0] * BLOCK_S)
        return self._cached[1]

    def render(self, camera: int, time_s: float) -> np.ndarray:
        image = self._camera(camera, time_s).render(self.traffic.at(time_s))
        start = (round(time_s * 1e3) + camera) * 104_729 % image.size
        up, down = (half[start : start + image.size].reshape(image.shape) for half in self._grain)
        return cv2.subtract(cv2.add(image, up, image), down, image)

    def carriers(self, time_s: float) -> np.ndarray:
        """(users,) the vehicle that carries each radio, or -1 while it is silent."""
        return self.traffic.carriers(time_s // BLOCK_S * BLOCK_S)

    def boxes(self, camera: int, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """True boxes, with the visible share as their score, and the vehicles' ids."""
        return self._camera(camera, time_s).boxes(self.traffic.at(time_s))

    def rates(
        self, reflections: np.ndarray, frequencies_hz: np.ndarray, time_s: float
    ) -> np.ndarray:
        """(users, K) bit/s/Hz on each user's own subcarriers, for (K, M) reflections."""
        static, elements = self.channel(frequencies_hz, time_s, 0.0)
        response = static + reflections.astype(np.complex64) @ elements
        users = self.settings.users
        return np.stack(
            [achievable_rate(response[:, user::users], 1 / self.noise) for user in range(users)]
        )

    def vehicle_rates(
        self, reflections: np.ndarray, frequencies_hz: np.ndarray, time_s: float, ids: np.ndarray
    ) -> np.ndarray:
        """(len(ids), K) like `rates`, had each of these vehicles a radio and every subcarrier."""
        vehicles = self.traffic.at(time_s)
        rates = np.zeros((len(ids), len(reflections)), np.float32)
        for row, index in np.argwhere(ids[:, None] == vehicles.ids):
            static, elements = self._link(vehicles, index, frequencies_hz, slice(None))
            rates[row] = achievable_rate(static + reflections @ elements, 1 / self.noise)
        return rates

    @cached_property
    def radio(self) -> StreetRadio:
        settings, stage = self.settings, self._stage
        station_m = np.array(stage.geometry.tx or STATION_M)
        rng = np.random.default_rng([stage.seed, 4])
        return StreetRadio(
            stage.model, station_m, settings.antennas, settings.multipath, settings.coverage, rng
        )

    def _channel(self, frequencies_hz: np.ndarray, time_s: float) -> Channel:
        static = np.zeros(len(frequencies_hz), np.complex64)
        elements = np.zeros((self._stage.model.element_count, len(static)), np.complex64)
        vehicles = self.traffic.at(time_s)
        for user, index in np.argwhere(self.traffic.carriers(time_s)[:, None] == vehicles.ids):
            pilots = slice(user, None, self.settings.users)
            static[pilots], elements[:, pilots] = self._link(
                vehicles, index, frequencies_hz, pilots
            )
        return Channel(static, elements)

    def _link(
        self, vehicles: Vehicles, index: int, frequencies_hz: np.ndarray, pilots: slice
    ) -> Channel:
        static = np.zeros(len(frequencies_hz[pilots]), np.complex64)
        if self.settings.direct is not None:
            direct = self.radio.direct(vehicles.antennas_m[index], frequencies_hz[pilots])
            static += 10 ** (self.settings.direct / 20) * direct
        rays = self.radio.user_rays(vehicles, index)
        return Channel(static, self.radio.cascade(rays, frequencies_hz, pilots))

    def _camera(self, camera: int, time_s: float) -> StreetCamera:
        knock = self.settings.knock
        shift = knock.shift if knock and knock.camera == camera and time_s >= knock.time else 0.0
        key = camera, bool(shift)
        if key not in self._cameras:
            rng = np.random.default_rng([self._stage.seed, 5, camera])
            errors_deg = rng.normal(0, _MOUNTING_ERROR_DEG, 3)
            errors_deg[1] += np.degrees(np.arctan(shift * WIDTH / focal_px(camera)))
            self._cameras[key] = StreetCamera(
                camera, errors_deg, self._scenery, self.settings.light
            )
        return self._cameras[key]

    @cached_property
    def _scenery(self) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([self._stage.seed, 6])
        return road_texture(rng), wall_texture(rng)

    @cached_property
    def _grain(self) -> list[np.ndarray]:
        """The positive and negative halves of two frames of noise. Each frame takes a stretch."""
        rng = np.random.default_rng([self._stage.seed, 7])
        grain = self.settings.pixel_noise * rng.standard_normal(2 * HEIGHT * WIDTH * 3, np.float32)
        return [half.round().clip(0, 255).astype(np.uint8) for half in (grain, -grain)]


def create(table: dict[str, Any], stage: Stage) -> Scene:
    station_m = stage.geometry.tx or STATION_M
    if station_m[2] <= 0:
        raise stage.place.error("the base station, [geometry] tx, must be in front: z above 0.")
    return Street(validate(StreetSettings, table, stage.place), stage)
