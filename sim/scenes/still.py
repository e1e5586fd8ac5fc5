"""Where each surface and antenna is as the axes move, and what the operator has put in place."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from hil.rf.pose import Pose
from hil.sim.scenes.base import Channel, Ends, Scene, Stage

Antenna = tuple[str, int]  # "tx" or a receiver's name, and which of its antennas, from 0
TX: Antenna = ("tx", 0)
_CACHED = 64  # paths: four analysers of four ports


class StillScene(Scene):
    """A scene for a whole bench, in which only the axes and the operator change anything.

    A subclass gives `trace`, whose result is kept until one of them does.
    """

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.receivers = [name for name in stage.antennas_m if name != "tx"]
        self.absent: set[str] = set()  # surfaces that have been taken away
        self.plated: set[str] = set()  # those with a metal plate in their place
        self.placed = False  # the object
        self._positions: tuple[float, ...] = ()
        self._cached: dict[tuple[Ends, bytes], Channel] = {}

    def trace(
        self, pair: Sequence[Antenna], frequencies_hz: np.ndarray, positions: tuple[float, ...]
    ) -> Channel:
        raise NotImplementedError

    def between(
        self, ends: Ends, frequencies_hz: np.ndarray, time_s: float, positions: tuple[float, ...]
    ) -> Channel:
        key = ends, frequencies_hz.tobytes()
        if positions != self._positions or len(self._cached) > _CACHED:
            self._positions, self._cached = positions, {}
        if (channel := self._cached.get(key)) is None:
            pair = [TX if port == 1 else (ends.receiver, port - 2) for port in sorted(ends.ports)]
            channel = self._cached[key] = self.trace(pair, frequencies_hz, positions)
        return channel

    def channel(self, frequencies_hz: np.ndarray, time_s: float, angle_deg: float) -> Channel:
        positions = (angle_deg,) + (0.0,) * (len(self.stage.mounts) - 1)
        return self.between(Ends(self.receivers[0]), frequencies_hz, time_s, positions)

    def motion(self, thing: str, positions: Sequence[float]) -> Pose:
        """How the axes that carry a surface, a receiver, "tx" or the "object" have moved it."""
        moves = [
            mount.motion(position)
            for mount, position in zip(self.stage.mounts.values(), positions, strict=False)
            if thing in mount.carries
        ]
        return reduce(Pose.carrying, moves, Pose())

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
