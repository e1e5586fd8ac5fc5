"""The street's wideband geometric channel: equations 1 to 4 of arXiv:2211.07563.

Each cluster gives one ray. With ideal pulses, equations 3 and 4 together make a subcarrier's
channel the sum over rays of gain x e^(-j 2 pi f delay) x array response, which is what is
computed here.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from hil.rf.codebooks import focusing
from hil.rf.propagation import direction, wavenumber
from hil.rf.surface import SurfaceModel
from hil.sim.scenes.street.traffic import LANES_Z_M, ROAD_Y_M, WALL_Z_M, Vehicles

CARRIER_HZ = 28e9  # for a surface that names no design frequency
FOCUSED_GAIN = 0.01  # rms S21, over the covered road, with the surface focused on the user
ROAD_REFLECTION, _WALL_REFLECTION = -0.3, -0.35
_POLE_SCATTER_M = 1.0  # a pole's ray is this long divided by the product of its two legs
_BLOCKED_DB = 22.0
_SHADOW_EDGE_M = 0.15  # about the first Fresnel zone


class Rays(NamedTuple):
    """Paths between one antenna and the surface."""

    gains: np.ndarray  # (L,)
    lengths_m: np.ndarray  # (L,)
    towards_m: np.ndarray  # (L, 3) where each ray seems to come from, seen from the surface


def plane_waves(
    model: SurfaceModel, carrier_hz: float, rays: Rays, frequencies_hz: np.ndarray
) -> np.ndarray:
    """(M, F) channel between the rays' antenna and each element."""
    unit = rays.towards_m / np.linalg.norm(rays.towards_m, axis=1, keepdims=True)
    array = np.exp(1j * wavenumber(carrier_hz) * (model.positions_m @ unit.T))
    delays = np.exp(-1j * np.outer(rays.lengths_m, wavenumber(frequencies_hz)))
    gains = rays.gains * np.sqrt(np.maximum(unit[:, 2], 0))  # an element's cosine pattern
    return (array * gains).astype(np.complex64) @ delays.astype(np.complex64)


class StreetRadio:
    def __init__(
        self,
        model: SurfaceModel,
        station_m: np.ndarray,
        antennas: int,
        multipath: bool,
        coverage_deg: float,
        rng: np.random.Generator,
    ) -> None:
        self.model, self.station_m, self.antennas = model, station_m, antennas
        self.carrier_hz = model.frequency_hz or CARRIER_HZ
        self._poles_m = rng.uniform([-30, -3, 24.5], [30, 0, 26], (3, 3))
        self._ray_count = None if multipath else 1
        rays = self._free_rays(station_m)
        # An image's ray leaves the real antenna mirrored, which keeps its x; a pole's ray
        # leaves towards the pole.
        aims_m = np.vstack([np.zeros((3, 3)), self._poles_m])[: self._ray_count]
        origins_m = np.vstack([rays.towards_m[:3], np.tile(station_m, (3, 1))])[: len(aims_m)]
        self.station_rays = rays._replace(gains=rays.gains * self.station_gain(aims_m - origins_m))
        self._lit: tuple[bytes, np.ndarray] = (b"", np.zeros(0))
        self.scale = FOCUSED_GAIN / self._focused_gain(coverage_deg)

    def station_gain(self, departures_m: np.ndarray) -> np.ndarray:
        """a^T f / sqrt(N), for a half-wave array along x whose beam f points at the surface."""
        sines = departures_m[:, 0] / np.linalg.norm(departures_m, axis=1)
        aim = -self.station_m[0] / np.linalg.norm(self.station_m)
        return np.exp(1j * np.pi * np.outer(sines - aim, np.arange(self.antennas))).mean(axis=1)

    def user_rays(self, vehicles: Vehicles, index: int) -> Rays:
        """Line of sight, road, wall and poles, each dimmed by the vehicles in its way."""
        rays = self._free_rays(vehicles.antennas_m[index])
        others = np.arange(len(vehicles.ids)) != index
        (x, _, z), (length, height, width) = vehicles.feet_m[others].T, vehicles.sizes_m[others].T
        slope_x, slope_y = (rays.towards_m[:, :2] / rays.towards_m[:, 2:]).T[..., None]
        beside_m = abs(slope_x * z - x) - (length + abs(slope_x) * width) / 2
        above_m = slope_y * (z + width / 2) - (ROAD_Y_M + height)
        shadow = expit(-np.maximum(beside_m, above_m) / _SHADOW_EDGE_M) * (
            z < rays.towards_m[:, 2:]
        )
        loss_db = _BLOCKED_DB * shadow.max(axis=1, initial=0.0)
        return rays._replace(gains=rays.gains * 10 ** (-loss_db / 20))

    def cascade(self, rays: Rays, frequencies_hz: np.ndarray, subset: slice) -> np.ndarray:
        """(M, F[subset]): h_R times H_T f, element by element, as in equation 5."""
        if self._lit[0] != frequencies_hz.tobytes():
            lit = self.scale * self.response(self.station_rays, frequencies_hz)
            self._lit = frequencies_hz.tobytes(), lit.astype(np.complex64)
        return self.response(rays, frequencies_hz[subset]) * self._lit[1][:, subset]

    def direct(self, antenna_m: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
        """(F,) the path from the base station to a user, at most as strong as the focused one."""
        path_m = antenna_m - self.station_m
        turn = np.exp(-1j * wavenumber(frequencies_hz) * np.linalg.norm(path_m))
        return FOCUSED_GAIN * self.station_gain(path_m[None]) * turn

    def response(self, rays: Rays, frequencies_hz: np.ndarray) -> np.ndarray:
        return plane_waves(self.model, self.carrier_hz, rays, frequencies_hz)

    def _free_rays(self, antenna_m: np.ndarray) -> Rays:
        x, y, z = antenna_m
        images_m = np.array([[x, y, z], [x, 2 * ROAD_Y_M - y, z], [x, y, 2 * WALL_Z_M - z]])
        towards_m = np.vstack([images_m, self._poles_m])
        near_m = np.linalg.norm(towards_m, axis=1)
        far_m = np.linalg.norm(self._poles_m - antenna_m, axis=1)
        wall = _WALL_REFLECTION if z < WALL_Z_M else 0.0
        gains = np.r_[1.0, ROAD_REFLECTION, wall, _POLE_SCATTER_M / far_m] / near_m
        lengths_m = near_m + np.r_[0, 0, 0, far_m]
        return Rays(*(part[: self._ray_count] for part in (gains, lengths_m, towards_m)))

    def _focused_gain(self, coverage_deg: float) -> float:
        """Before scaling, for the two lines of sight alone, at car roofs evenly along each lane."""
        edge = direction(coverage_deg)
        slope, z = np.meshgrid(np.linspace(-1, 1, 9) * edge[0] / edge[2], LANES_Z_M)
        roofs_m = np.stack([slope * z, np.full(z.shape, ROAD_Y_M + 1.6), z], axis=-1).reshape(-1, 3)
        carrier = np.array([self.carrier_hz])
        patterns = focusing(self.model, self.carrier_hz, self.station_m, roofs_m)

        def sight(antenna_m: np.ndarray) -> np.ndarray:
            rays = Rays(*(part[:1] for part in self._free_rays(antenna_m)))
            return self.response(rays, carrier)

        terms = self.model.reflection(patterns, carrier) * [sight(roof) for roof in roofs_m]
        return float(np.sqrt(np.mean(abs((terms * sight(self.station_m)).sum(axis=1)) ** 2)))
