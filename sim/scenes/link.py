"""Two horns that face the surface, in a room with echoes and paths that miss the surface."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hil.files.settings import Settings, validate
from hil.files.units import Decibels, Metres, Position
from hil.rf.antennas import horn
from hil.rf.propagation import LIGHT_M_S, direction, leg, wavenumber
from hil.sim.scenes.base import Channel, Scene, Stage

Level = Annotated[Decibels, Field(ge=-300, le=100)]
Distance = Annotated[Metres, Field(gt=0)]
_USUAL_M = ((-1.0, 0.0, 1.5), (1.5, 0.3, 2.5))


class LinkSettings(Settings):
    """Levels are against the direct wave by way of a lossless surface in a random pattern."""

    tx: Position | None = None  # the truth, where it is not what [geometry] says
    rx: Position | None = None
    distance: tuple[Distance, Distance] | None = None  # places antennas at random, by the seed
    antenna_gain: Decibels = Field(16.0, ge=0, le=50)
    element_exponent: float = Field(1.0, ge=0, le=20)  # an element's power pattern is cos^this
    echoes: int = Field(3, ge=0, le=200)
    echo_level: Level = -16.0  # each
    static: Level = -10.0  # the paths that miss the surface, together
    leakage: Level | None = None  # the same as S21, in place of `static`


class Link(Scene):
    def __init__(self, settings: LinkSettings, stage: Stage) -> None:
        self.settings, self.model = settings, stage.model
        rng = np.random.default_rng([stage.seed, 2])
        drawn = _scattered(rng, 2, settings.distance, 60, 20) if settings.distance else _USUAL_M
        given = (settings.tx or stage.geometry.tx, settings.rx or stage.geometry.rx)
        self.antennas_m = np.array([g or d for g, d in zip(given, drawn, strict=True)])
        if not self.antennas_m[:, 2].min() > 0:
            raise stage.place.error("the surface faces +z, so both antennas need z above 0.")
        # Echo i goes by a point scatterer between the surface and the antenna (i + 1) % 2.
        self._scatterers_m = _scattered(rng, settings.echoes, (1.0, 6.0), 75, 40)
        self._echo_phases = np.exp(2j * np.pi * rng.random(settings.echoes))
        between_m = np.linalg.norm(self.antennas_m[0] - self.antennas_m[1])
        self._static_s = (between_m + np.array([0, rng.uniform(1, 8)])) / LIGHT_M_S
        self._static_gains = np.sqrt([0.9, 0.1]) * np.exp(2j * np.pi * rng.random(2))
        self._cached: tuple[tuple[bytes, float], Channel] | None = None

    def channel(self, frequencies_hz: np.ndarray, time_s: float, angle_deg: float) -> Channel:
        key = frequencies_hz.tobytes(), angle_deg
        if self._cached is None or self._cached[0] != key:
            self._cached = key, self._trace(frequencies_hz, angle_deg)
        return self._cached[1]

    def _trace(self, frequencies_hz: np.ndarray, angle_deg: float) -> Channel:
        settings, wavenumbers = self.settings, wavenumber(frequencies_hz)
        aperture = float(np.prod(self.model.pitch_m)) / (4 * np.pi)
        elements, unturned = np.complex64(aperture), np.float64(aperture)
        for side, antenna_m in enumerate(self.antennas_m):
            facing = self._lit(antenna_m)[0]
            unturned = unturned * facing
            waves = _wave(*self._lit(_turned(antenna_m, angle_deg)), wavenumbers)
            for echo in range(1 - side, settings.echoes, 2):
                point_m = self._scatterers_m[echo]
                strength = np.linalg.norm(facing) / np.linalg.norm(self._leg(point_m)[0])
                gain = strength * 10 ** (settings.echo_level / 20) * self._echo_phases[echo]
                amplitude, length_m = self._leg(_turned(point_m, angle_deg))
                length_m = length_m + np.linalg.norm(point_m - antenna_m)
                waves += _wave(gain * amplitude, length_m, wavenumbers)
            elements = elements * waves
        level = np.linalg.norm(unturned) * 10 ** (settings.static / 20)
        if settings.leakage is not None:
            level = 10 ** (settings.leakage / 20)
        paths = np.exp(-2j * np.pi * frequencies_hz[:, None] * self._static_s)
        return Channel(level * paths @ self._static_gains, np.asarray(elements))

    def _leg(self, point_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return leg(self.model.positions_m, point_m, self.settings.element_exponent)

    def _lit(self, antenna_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        amplitude, length_m = self._leg(antenna_m)
        gain = horn(self.model.positions_m, antenna_m, self.settings.antenna_gain)
        return gain * amplitude, length_m


def _scattered(
    rng: np.random.Generator,
    count: int,
    range_m: tuple[float, float],
    azimuth_deg: float,
    elevation_deg: float,
) -> np.ndarray:
    azimuth, elevation = rng.uniform(-1, 1, (2, count)) * [[azimuth_deg], [elevation_deg]]
    return rng.uniform(min(range_m), max(range_m), (count, 1)) * direction(azimuth, elevation)


def _turned(point_m: np.ndarray, angle_deg: float) -> np.ndarray:
    """A point of the room as the surface sees it. A positive angle turns its normal towards +x."""
    cosine, sine = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    return np.array([[cosine, 0, -sine], [0, 1, 0], [sine, 0, cosine]]) @ point_m


def _wave(amplitude: np.ndarray, length_m: np.ndarray, wavenumbers: np.ndarray) -> np.ndarray:
    """(M, F). Single precision is several times quicker, and enough for differences in length."""
    middle_m = length_m.mean()
    phase = np.outer((middle_m - length_m).astype("f4"), wavenumbers.astype("f4"))
    common = np.exp(-1j * wavenumbers * middle_m).astype("c8")
    return (np.cos(phase) + 1j * np.sin(phase)) * amplitude.astype("c8")[:, None] * common


def create(table: dict[str, Any], stage: Stage) -> Scene:
    return Link(validate(LinkSettings, table, stage.place), stage)
