"""Endless seeded traffic. Any moment can be asked for, in any order, at the same cost."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

ROAD_Y_M = -6.0  # the surface is the origin, six metres above the road
WALL_Z_M = 28.0  # the house fronts across the street
LANES_Z_M = np.array([10.5, 14.0, 18.0, 21.5])
HEADINGS = np.array([1, 1, -1, -1])
KINDS = ("car", "van", "bus", "truck")
SIZES_M = np.array([[4.4, 1.5, 1.8], [5.4, 2.3, 2.0], [11.0, 3.1, 2.5], [8.5, 3.7, 2.5]])
_KIND_SHARES = [0.6, 0.18, 0.1, 0.12]
_LANE_PACES = np.array([0.8, 1.15, 1.2, 0.85])
_SLOT_M = 17.0  # each vehicle drifts within a slot that moves with its lane, so none collide
_SLOTS_SEEN = 14  # covers the side cameras' views
_CHUNK = 128  # slots drawn from one random stream
_FIRST_SLOT = 1024  # keeps slot numbers positive
_SHIFT_S = 240.0  # radios are given out to vehicles for this long at a time
_WARM_UP_S = 20.0  # so that time 0 falls within a shift


class Vehicles(NamedTuple):
    ids: np.ndarray
    kinds: np.ndarray  # index into KINDS
    lanes: np.ndarray
    feet_m: np.ndarray  # (N, 3) centre of the footprint
    sizes_m: np.ndarray  # (N, 3) along x, y, z
    paint: np.ndarray  # (N, 3) in 0..1

    @property
    def antennas_m(self) -> np.ndarray:
        return self.feet_m + (self.sizes_m + 0.1) * [0, 1, 0]


class Traffic:
    def __init__(
        self, seed: int, density: float, speed_m_s: float, users: int, coverage_deg: float
    ) -> None:
        self.seed, self.density, self.speed_m_s, self.users = seed, density, speed_m_s, users
        self._reach = np.tan(np.radians(coverage_deg))
        rng = np.random.default_rng([seed, 2])
        self._surge_phases = rng.uniform(0, 2 * np.pi, len(LANES_Z_M))
        self._surge_rates = 2 * np.pi / rng.uniform(12, 30, len(LANES_Z_M))
        self._chunk = lru_cache(maxsize=32)(self._draw_chunk)
        self._rides = lru_cache(maxsize=2)(self._plan_rides)
        self._roster = lru_cache(maxsize=4)(self._list_roster)

    def at(self, time_s: float) -> Vehicles:
        """Every vehicle within sight of any camera."""
        nearest = (self._travelled_m(np.array([time_s]))[0] // _SLOT_M).astype(int)
        first = nearest - _SLOTS_SEEN // 2 + 1
        parked, draws = self._roster(tuple(first), tuple(first + _SLOTS_SEEN))
        feet_m = parked.feet_m.copy()
        feet_m[:, 0] = self._x_m(parked, draws, np.array([time_s]))[0]
        return parked._replace(feet_m=feet_m)

    def covered(self, time_s: float) -> np.ndarray:
        """Ids of the vehicles within the coverage."""
        vehicles = self.at(time_s)
        return vehicles.ids[abs(vehicles.feet_m[:, 0]) <= self._reach * vehicles.feet_m[:, 2]]

    def carriers(self, time_s: float) -> np.ndarray:
        """(users,) the vehicle that carries each radio, or -1 between two rides."""
        rides = self._rides(int((time_s + _WARM_UP_S) // _SHIFT_S))
        user, vehicle = rides[(rides[:, 2] <= time_s) & (time_s < rides[:, 3]), :2].T.astype(int)
        carriers = np.full(self.users, -1)
        carriers[user] = vehicle
        return carriers

    def _travelled_m(self, times_s: np.ndarray) -> np.ndarray:
        """(T, lanes). Each lane speeds up and slows down by 30 %."""
        times_s = times_s[:, None]
        surge_s = 0.3 / self._surge_rates * np.sin(self._surge_rates * times_s + self._surge_phases)
        return self.speed_m_s * _LANE_PACES * (times_s + surge_s) + _FIRST_SLOT * _SLOT_M

    def _x_m(self, vehicles: Vehicles, draws: np.ndarray, times_s: np.ndarray) -> np.ndarray:
        """(T, N)."""
        slots = vehicles.ids // len(LANES_Z_M)
        play_m = (_SLOT_M - vehicles.sizes_m[:, 0]) / 2 - 1
        rate = self.speed_m_s * (0.01 + 0.03 * draws[:, 0])
        drift_m = play_m * np.sin(rate * times_s[:, None] + 2 * np.pi * draws[:, 1])
        along_m = self._travelled_m(times_s)[:, vehicles.lanes] - slots * _SLOT_M + drift_m
        return HEADINGS[vehicles.lanes] * along_m

    def _draw_chunk(self, lane: int, chunk: int) -> np.ndarray:
        return np.random.default_rng([self.seed, 3, lane, chunk]).random((_CHUNK, 11))

    def _list_roster(
        self, first: tuple[int, ...], end: tuple[int, ...]
    ) -> tuple[Vehicles, np.ndarray]:
        """The vehicles in each lane's range of slots, at x = 0, and the draws that move them."""
        slots = [(lane, s) for lane in range(len(first)) for s in range(first[lane], end[lane])]
        draws = np.array([self._chunk(lane, s // _CHUNK)[s % _CHUNK] for lane, s in slots])
        filled = draws[:, 2] < self.density
        draws, (lanes, numbers) = draws[filled], np.array(slots)[filled].T
        kinds = np.searchsorted(np.cumsum(_KIND_SHARES)[:-1], draws[:, 3])
        feet_m = np.zeros((len(lanes), 3))
        feet_m[:, 1], feet_m[:, 2] = ROAD_Y_M, LANES_Z_M[lanes] + 0.8 * (draws[:, 4] - 0.5)
        sizes_m = SIZES_M[kinds] * (1 + (draws[:, 5:8] - 0.5) * [0.2, 0.16, 0.06])
        ids = numbers * len(LANES_Z_M) + lanes
        return Vehicles(ids, kinds, lanes, feet_m, sizes_m, draws[:, 8:]), draws

    def _plan_rides(self, shift: int) -> np.ndarray:
        """Rows of user, vehicle, start and end. An idle radio takes the next vehicle to arrive."""
        times_s = shift * _SHIFT_S - _WARM_UP_S + np.arange(0, _SHIFT_S, 0.1)
        first, last = (self._travelled_m(times_s[[0, -1]]) // _SLOT_M).astype(int)
        vehicles, draws = self._list_roster(tuple(first - 1), tuple(last + 2))
        covered = abs(self._x_m(vehicles, draws, times_s)) <= self._reach * vehicles.feet_m[:, 2]
        starts_s = times_s[covered.argmax(axis=0)]
        ends_s = times_s[::-1][covered[::-1].argmax(axis=0)]
        # A vehicle that is in view as the shift changes serves for the part within the shift.
        idle_from_s, rides = np.full(self.users, -np.inf), [(-1, -1, 0.0, 0.0)]
        for index in np.argsort(starts_s, kind="stable"):
            user = int(idle_from_s.argmin())
            if covered[:, index].any() and idle_from_s[user] < starts_s[index]:
                rides.append((user, vehicles.ids[index], starts_s[index], ends_s[index]))
                idle_from_s[user] = ends_s[index]
        return np.array(rides, float)
