"""What scenes for a whole bench share: the axes, the operator's changes, and the two legs."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from hil.rf.pose import Pose
from hil.rf.propagation import LIGHT_M_S, wavenumber
from hil.rf.surface import SurfaceModel, grid_positions
from hil.sim.scenes.base import Channel, Ends, Scene, Stage

Antenna = tuple[str, int]  # "tx" or a receiver's name, and which of its antennas, from 0
TX: Antenna = ("tx", 0)
_CACHED = 64  # paths: four analysers of four ports
_PLATE_STEPS = 6  # to a wavelength; the sum is then within 0.1 dB of the integral up to 30 degrees


class Patches(NamedTuple):
    """A surface's elements, or the pieces of a plate in its place."""

    surface: str
    pose: Pose  # as the axes have moved it
    points_m: np.ndarray  # in its own frame
    exponent: float  # each one's power pattern is cos^this


class StillScene(Scene):
    """A scene for a whole bench, in which only the axes and the operator change anything.

    A subclass gives `rest_m`, `waves` and `static`, and the result is kept until one of them does.
    """

    def __init__(self, stage: Stage, element_exponent: float) -> None:
        self.stage, self._exponent = stage, element_exponent
        self.receivers = [name for name in stage.antennas_m if name != "tx"]
        self.absent: set[str] = set()  # surfaces that have been taken away
        self.plated: set[str] = set()  # those with a metal plate in their place
        self.placed = False  # the object
        self._positions: tuple[float, ...] = ()
        self._cached: dict[tuple[Ends, bytes], Channel] = {}

    def rest_m(self, antenna: Antenna) -> np.ndarray:
        """Where it is in the room, with every axis at 0."""
        raise NotImplementedError

    def waves(self, patches: Patches, antenna: Antenna, wavenumbers: np.ndarray) -> np.ndarray:
        """(points, F) along one leg; e^(-jkd) / d for isotropic ends in free space."""
        raise NotImplementedError

    def static(self, pair: Sequence[Antenna], wavenumbers: np.ndarray) -> np.ndarray:
        """(F,) of all that misses the surfaces."""
        raise NotImplementedError

    def between(
        self, ends: Ends, frequencies_hz: np.ndarray, time_s: float, positions: tuple[float, ...]
    ) -> Channel:
        key = ends, frequencies_hz.tobytes()
        if positions != self._positions or len(self._cached) > _CACHED:
            self._positions, self._cached = positions, {}
        if (channel := self._cached.get(key)) is None:
            pair = [TX if port == 1 else (ends.receiver, port - 2) for port in sorted(ends.ports)]
            channel = self._cached[key] = self._trace(pair, frequencies_hz)
            channel.elements.flags.writeable = False  # so that the world may keep sums over them
        return channel

    def channel(self, frequencies_hz: np.ndarray, time_s: float, angle_deg: float) -> Channel:
        positions = (angle_deg,) + (0.0,) * (len(self.stage.mounts) - 1)
        return self.between(Ends(self.receivers[0]), frequencies_hz, time_s, positions)

    def _trace(self, pair: Sequence[Antenna], frequencies_hz: np.ndarray) -> Channel:
        wavenumbers = wavenumber(frequencies_hz)
        static, parts = self.static(pair, wavenumbers), []

        def cascade(patches: Patches, area_m2: float) -> np.ndarray:
            near, far = (self.waves(patches, end, wavenumbers) for end in pair)
            return np.complex64(area_m2 / (4 * np.pi)) * near * far

        for name, model in self.stage.models.items():
            if name in self.plated:  # physical optics: every patch reflects with -1
                points_m, area_m2 = _plate(model, frequencies_hz.max())
                patches = Patches(name, self.pose(name), points_m, 1.0)
                static = static - cascade(patches, area_m2).sum(axis=0)
            if name in self.plated | self.absent:
                parts.append(np.zeros((model.element_count, len(wavenumbers)), np.complex64))
            else:
                patches = Patches(name, self.pose(name), model.positions_m, self._exponent)
                parts.append(cascade(patches, float(np.prod(model.pitch_m))))
        return Channel(static, np.concatenate(parts))

    def motion(self, thing: str) -> Pose:
        """How the axes that carry a surface, a receiver, "tx" or the "object" have moved it."""
        moves = [
            mount.motion(position)
            for mount, position in zip(self.stage.mounts.values(), self._positions, strict=False)
            if thing in mount.carries
        ]
        return reduce(Pose.carrying, moves, Pose())

    def pose(self, surface: str) -> Pose:
        return self.motion(surface).carrying(self.stage.poses[surface])

    def antenna_m(self, antenna: Antenna) -> np.ndarray:
        return self.motion(antenna[0]).to_room(self.rest_m(antenna))

    def act(self, action: str) -> None:
        verb, thing, surface = [*action.split(), "object", ""][:3]
        if thing == "object":
            self.placed = verb == "place"
        elif thing == "plate":
            (self.plated.add if verb == "place" else self.plated.discard)(surface)
        else:
            (self.absent.discard if verb == "place" else self.absent.add)(surface)
            self.plated.discard(surface)
        self.changed()

    def changed(self) -> None:
        self._cached = {}


def _plate(model: SurfaceModel, frequency_hz: float) -> tuple[np.ndarray, float]:
    """The middles of small patches that cover the surface, and each one's area.

    The elements' own grid would not do: it has grating lobes, which a plate has not.
    """
    steps = np.ceil(np.multiply(model.pitch_m, _PLATE_STEPS * frequency_hz / LIGHT_M_S)).clip(1, 16)
    width_m, height_m = model.pitch_m / steps
    offsets_m = grid_positions(int(steps[1]), int(steps[0]), (width_m, height_m))
    return (model.positions_m[:, None] + offsets_m).reshape(-1, 3), width_m * height_m
