"""The front end of a signal analyser or radio: the world's tone as complex baseband samples."""

from typing import Any

import numpy as np

from hil.devices import Context
from hil.drivers.iq import IqSettings
from hil.files.settings import validate
from hil.sim.world import THERMAL_DBM_HZ, World

FREE_REFERENCE_ERROR = 0.8e-6  # between two good crystals
WANDER_RAD, WANDER_S = 0.5, 40.0  # of the phase between locked synthesisers


class Tuner:
    def __init__(self, world: World, table: dict[str, Any], context: Context) -> None:
        shared = {key: table[key] for key in IqSettings.model_fields if key in table}
        settings = validate(IqSettings, shared, context.place)
        self.world, self._name = world, context.name
        self._error = 0.0 if settings.locked else FREE_REFERENCE_ERROR
        self._expected_hz = settings.frequency
        self.tune(settings.frequency)

    def tune(self, centre_hz: float) -> None:
        self.centre_hz = centre_hz
        self._phase_rad = self.world.rng.uniform(0, 2 * np.pi)

    def samples(self, start_s: float, count: int, rate_hz: float) -> np.ndarray:
        """In sqrt(mW)."""
        world, carrier_hz = self.world, self.world.carrier_near(self._expected_hz)
        offset_hz = carrier_hz * (1 + self._error) - self.centre_hz
        if abs(offset_hz) >= rate_hz / 2:
            noise_mw = 10 ** ((THERMAL_DBM_HZ + world.noise_figure_db) / 10) * rate_hz
            return np.sqrt(noise_mw / 2) * world.rng.standard_normal(2 * count).view(complex)
        times_s = start_s + np.arange(count) / rate_hz
        age_s = times_s - world.began_s
        wander_rad = WANDER_RAD * np.sin(2 * np.pi * age_s[0] / WANDER_S)
        turning = np.exp(1j * (2 * np.pi * offset_hz * age_s + self._phase_rad + wander_rad))
        return world.received(np.full(count, carrier_hz), times_s, rate_hz, self._name) * turning
