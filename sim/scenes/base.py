"""What a scene is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hil.bench.file import Geometry
from hil.bench.layout import Mount
from hil.files.settings import Place
from hil.files.units import Position
from hil.rf.neighbours import Neighbours
from hil.rf.pose import Pose
from hil.rf.surface import StateTable, SurfaceModel

ANTENNA_MATCH = 0.1  # an antenna's own reflection: a return loss of 20 dB, as of a good horn


class Channel(NamedTuple):
    """S21 is `static` plus the sum over elements of `elements` times each one's reflection.

    A scene that will give the same `elements` many times gains speed by making them read-only.
    """

    static: np.ndarray  # (F,)
    elements: np.ndarray  # (M, F); with several surfaces, one's elements after another's


class Ends(NamedTuple):
    """S_ij of a receiver. Port 1 is the tx antenna; ports 2 to 4 are the receiver's own."""

    receiver: str
    ports: tuple[int, int] = (2, 1)


@dataclass(frozen=True)
class Stage:
    """Given to each scene's `create(table, stage) -> Scene`.

    Positions are as the bench file states them; the truth may differ.
    """

    model: SurfaceModel  # of the first surface
    geometry: Geometry  # in that surface's frame
    seed: int
    place: Place
    # The whole bench, by name and in the room's frame, for a scene that gives `between`.
    models: Mapping[str, SurfaceModel] = field(default_factory=dict)
    poses: Mapping[str, Pose] = field(default_factory=dict)
    antennas_m: Mapping[str, list[Position]] = field(default_factory=dict)  # "tx", each receiver
    mounts: Mapping[str, Mount] = field(default_factory=dict)


class Scene:
    """Give `channel` for one surface, one pair of antennas and a turntable, or else `between`."""

    states: StateTable | None = None  # measured, in place of the first surface's profile's
    neighbours: Neighbours | None = None  # the neighbour term that goes with those
    noise: float = 0.0  # variance that the scene's own receiver adds to each value of S21
    things: tuple[str, ...] = ()  # that the operator can handle: object, plate, surface, antenna
    turns: str | None = "surface"  # what `angle_deg` turns: "surface", "object" or nothing

    def channel(self, frequencies_hz: np.ndarray, time_s: float, angle_deg: float) -> Channel:
        """At `time_s` since the world began, with the turntable at `angle_deg`.

        Called for every trace, so a scene that stands still returns a cached object.
        """
        raise NotImplementedError

    def between(
        self, ends: Ends, frequencies_hz: np.ndarray, time_s: float, positions: tuple[float, ...]
    ) -> Channel:
        """Like `channel`, for any pair of antennas, with each of `Stage.mounts` at its position."""
        channel = self.channel(frequencies_hz, time_s, positions[0] if positions else 0.0)
        if ends.ports in ((2, 1), (1, 2)):
            return channel
        # A bench that asks for these is refused, but a NanoVNA sends its S11 unasked.
        match = ANTENNA_MATCH * (ends.ports[0] == ends.ports[1])
        return Channel(np.full(len(frequencies_hz), match), np.zeros_like(channel.elements))

    def act(self, action: str) -> None:
        """The operator does what a prompt asked for: "place" or "remove" the object.

        For its other `things`, a scene gets "place plate wall", "remove surface wall" and so on,
        and "shift right", "shift up" or "shift back" for the first receiver's antenna.
        """

    def render(self, camera: int, time_s: float) -> np.ndarray:
        """(height, width, 3) BGR. An empty grey room unless the scene has something to show."""
        return np.full((360, 640, 3), 128, np.uint8)
