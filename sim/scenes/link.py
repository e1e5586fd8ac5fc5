"""Two antennas that face the surface."""

from typing import Any

import numpy as np

from hil.files.settings import Settings, validate
from hil.rf.propagation import wave
from hil.sim.scenes.base import Channel, Scene, Stage


class LinkSettings(Settings):
    pass


class Link(Scene):
    def __init__(self, settings: LinkSettings, stage: Stage) -> None:
        self.model = stage.model
        self.antennas_m = [
            stage.geometry.tx or (-1.0, 0.0, 1.5),
            stage.geometry.rx or (1.5, 0.3, 2.5),
        ]
        self._cached: tuple[bytes, Channel] | None = None

    def channel(self, frequencies_hz: np.ndarray, time_s: float, angle_deg: float) -> Channel:
        if self._cached is None or self._cached[0] != frequencies_hz.tobytes():
            legs = wave(self.model.positions_m, self.antennas_m, frequencies_hz, 1.0)
            elements = legs.prod(axis=0) * np.prod(self.model.pitch_m) * 40 / (4 * np.pi)
            self._cached = frequencies_hz.tobytes(), Channel(3 * elements[0], elements)
        return self._cached[1]


def create(table: dict[str, Any], stage: Stage) -> Scene:
    return Link(validate(LinkSettings, table, stage.place), stage)
