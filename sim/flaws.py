"""How the true surface and its cables differ from their drawings."""

import numpy as np
from pydantic import Field

from hil.files.settings import Settings
from hil.files.units import Decibels, Degrees, Seconds
from hil.rf.surface import SurfaceModel


class FlawSettings(Settings):
    """Keys of the [simulation] table."""

    dead_share: float = Field(0.0, ge=0, le=1)  # of the elements, stuck in state 0
    state_spread: Degrees = 5.0  # rms phase error of each element's states
    cable_delay: Seconds = 0.0
    cable_gain: Decibels = 0.0
    drift: Degrees = 0.0  # of the cables' phase, each minute
    settling: Seconds = 1e-6


class Flaws:
    def __init__(
        self, settings: FlawSettings, model: SurfaceModel, rng: np.random.Generator
    ) -> None:
        self.settings, self.model = settings, model
        count = model.element_count
        self.dead = np.zeros(count, bool)
        self.dead[rng.permutation(count)[: round(settings.dead_share * count)]] = True
        spread = np.radians(settings.state_spread)
        self._errors = np.exp(spread * rng.normal(size=(count, model.state_count, 2)) @ [0.5, 1j])
        self._cached: tuple[bytes, np.ndarray] = (b"", np.zeros(0))

    def reflection(self, states: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
        """(M, F) true reflection of each element, given the (M,) states that its board latched."""
        if self._cached[0] != frequencies_hz.tobytes():
            table = self.model.state_reflections(frequencies_hz) * self._errors[..., None]
            self._cached = frequencies_hz.tobytes(), table.astype(np.complex64)
        return self._cached[1][np.arange(len(states)), np.where(self.dead, 0, states)]

    def cables(self, frequencies_hz: np.ndarray, time_s: float) -> np.ndarray:
        settings = self.settings
        phase = 2 * np.pi * frequencies_hz * settings.cable_delay
        phase = phase + np.radians(settings.drift) * time_s / 60
        return 10 ** (settings.cable_gain / 20) * np.exp(-1j * phase)
