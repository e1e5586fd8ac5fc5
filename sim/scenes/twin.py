"""A lab's own link, as a calibrate campaign measured it."""

from typing import Any

import numpy as np

from hil.files.settings import InputPath, Settings, validate
from hil.rf.calibration import load_link
from hil.rf.neighbours import Neighbours
from hil.rf.surface import StateTable
from hil.sim.scenes.base import Channel, Scene, Stage


class TwinSettings(Settings):
    calibration: InputPath


class Twin(Scene):
    def __init__(self, settings: TwinSettings, stage: Stage) -> None:
        self._place = stage.place.within("calibration")
        self._link = link = load_link(settings.calibration)
        link.check(stage.model)
        static, reflections = link.static, link.contributions
        # A link cannot be split into waves and reflections, so the states carry both.
        field = np.ones((len(link.drawn_m), len(static)))
        if link.neighbour_terms is not None:  # unless the neighbour term told them apart
            field, means, places_m, (across, up) = link.neighbourhood()
            reflections = reflections / field[:, None] + means[:, None]
            static = static - (field * means).sum(axis=0)
            self.neighbours = Neighbours.of(places_m, stage.model.pitch_m, (across, up))
        self.states = StateTable(link.frequencies_hz, reflections)
        self._static, self._field = (StateTable(link.frequencies_hz, v) for v in (static, field))
        self._cached: tuple[bytes, Channel] | None = None

    def channel(self, frequencies_hz: np.ndarray, time_s: float, angle_deg: float) -> Channel:
        if angle_deg:
            raise self._place.error("a twin was measured at one angle, and cannot be turned.")
        if self._cached is None or self._cached[0] != frequencies_hz.tobytes():
            low_hz, high_hz = self._link.frequencies_hz[[0, -1]]
            if frequencies_hz.min() < low_hz * 0.9999 or frequencies_hz.max() > high_hz * 1.0001:
                raise self._place.error(
                    f"this twin was measured from {low_hz / 1e9:g} to {high_hz / 1e9:g} GHz. "
                    "Keep the receiver within that band."
                )
            delay = np.exp(-2j * np.pi * frequencies_hz * self._link.delay_s)
            elements = self._field.at(frequencies_hz) * delay
            static = self._static.at(frequencies_hz) * delay
            self._cached = frequencies_hz.tobytes(), Channel(static, elements)
        return self._cached[1]


def create(table: dict[str, Any], stage: Stage) -> Scene:
    return Twin(validate(TwinSettings, table, stage.place), stage)
