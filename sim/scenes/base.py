"""What a scene is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hil.bench.file import Geometry
from hil.files.settings import Place
from hil.rf.surface import StateTable, SurfaceModel


class Channel(NamedTuple):
    """S21 is `static` plus the sum over elements of `elements` times each one's reflection."""

    static: np.ndarray  # (F,)
    elements: np.ndarray  # (M, F)


@dataclass(frozen=True)
class Stage:
    """Given to each scene module's `create(table, stage) -> Scene`."""

    model: SurfaceModel
    geometry: Geometry  # as the bench file states it; the truth may differ
    seed: int
    place: Place


class Scene:
    states: StateTable | None = None  # measured, in place of the profile's
    noise: float = 0.0  # variance that the scene's own receiver adds to each value of S21

    def channel(self, frequencies_hz: np.ndarray, time_s: float, angle_deg: float) -> Channel:
        """At `time_s` since the world began, with the turntable at `angle_deg`.

        Called for every trace, so a scene that stands still returns a cached object.
        """
        raise NotImplementedError

    def act(self, action: str) -> None:
        """The operator does what a prompt asked for: "place" or "remove" the object."""

    def render(self, camera: int, time_s: float) -> np.ndarray:
        """(height, width, 3) BGR. An empty grey room unless the scene has something to show."""
        return np.full((360, 640, 3), 128, np.uint8)
