"""The one physical world that every emulator looks into. Times are on the bench's clock."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from hil.rf.surface import SurfaceModel
from hil.sim.flaws import Flaws
from hil.sim.scenes.base import Scene
from hil.sim.timeline import Timeline

THERMAL_DBM_HZ = -174.0
_BATCH_ELEMENTS = 1 << 16


class World:
    def __init__(
        self,
        model: SurfaceModel,
        scene: Scene,
        flaws: Flaws,
        noise_figure_db: float,
        rng: np.random.Generator,
        began_s: float,
    ) -> None:
        self.model, self.scene, self.flaws = model, scene, flaws
        self.noise_figure_db, self.rng, self.began_s = noise_figure_db, rng, began_s
        # The level at the transmitting antenna, or None with RF off.
        self.rf_dbm: Timeline[float | None] = Timeline(None)
        self.carrier_hz: float | None = None  # a generator's, where the bench has one
        self.triggers: Timeline[None] = Timeline(None)  # pulses on the board's trigger line
        self.angle_deg: Callable[[float], float] = lambda time_s: 0.0  # a turntable replaces this
        self._ones = np.ones(model.element_count, np.complex64)
        self._boards: dict[str, tuple[np.ndarray, Timeline[np.ndarray]]] = {}

    def add_board(self, name: str, elements: np.ndarray) -> None:
        """`elements` holds the number, on the whole surface, of each of the board's elements."""
        self._boards[name] = elements.ravel(), Timeline(np.zeros(elements.size, np.uint8))

    def latch(self, name: str, states: np.ndarray, at_s: float) -> None:
        """A board's outputs change. Its elements follow after their settling time."""
        self._boards[name][1].set(at_s + self.flaws.settings.settling, states.ravel().copy())

    def pattern(self, time_s: float) -> np.ndarray:
        """(rows, columns) states that the boards drive at that moment."""
        states = np.zeros(self.model.element_count, np.uint8)
        for elements, timeline in self._boards.values():
            states[elements] = timeline.at(time_s)
        return states.reshape(self.model.shape)

    def s21_of(self, pattern: np.ndarray, frequencies_hz: np.ndarray, time_s: float) -> np.ndarray:
        """(F,) noiseless transmission, had the surface shown `pattern` at that moment."""
        age_s = time_s - self.began_s
        static, elements = self.scene.channel(frequencies_hz, age_s, self.angle_deg(time_s))
        reflection = self.flaws.reflection(pattern.ravel(), frequencies_hz)
        total = static + self._ones @ (elements * reflection)  # much quicker than `sum`
        return total * self.flaws.cables(frequencies_hz, age_s)

    def received(
        self, frequencies_hz: np.ndarray, times_s: np.ndarray, bandwidth_hz: float
    ) -> np.ndarray:
        """Amplitude in sqrt(mW), with noise, of value i taken at frequencies_hz[i] and times_s[i].

        Times rise. A pattern that changes part-way through shows in the later values.
        """
        first_s, last_s = float(times_s[0]), float(times_s[-1])
        changes_s = self.rf_dbm.changes(first_s, last_s)
        for _, timeline in self._boards.values():
            changes_s += timeline.changes(first_s, last_s)
        # Each stretch of values in which nothing changes is worked out once.
        edges = sorted({0, *times_s.searchsorted(changes_s).tolist(), len(times_s)})
        moments_s = times_s[edges[:-1]].tolist()
        levels_dbm = [self.rf_dbm.at(moment_s) for moment_s in moments_s]
        amplitudes = [0.0 if level is None else 10 ** (level / 20) for level in levels_dbm]
        noise_mw = 10 ** ((THERMAL_DBM_HZ + self.noise_figure_db) / 10) * bandwidth_hz
        noise_mw += self.scene.noise * amplitudes[0] ** 2
        values = math.sqrt(noise_mw / 2) * self.rng.standard_normal(2 * len(times_s)).view(complex)
        one_frequency = (frequencies_hz == frequencies_hz[0]).all()
        if one_frequency and len(moments_s) > 1:
            stretches = self._s21_at(frequencies_hz[:1], moments_s) * amplitudes
            return values + stretches.repeat(np.diff(edges))
        asked_hz = frequencies_hz[:1] if one_frequency else frequencies_hz
        for (start, end), moment_s, amplitude in zip(
            pairwise(edges), moments_s, amplitudes, strict=True
        ):
            if amplitude:
                s21 = self.s21_of(self.pattern(moment_s), asked_hz, moment_s)
                values[start:end] += (s21 if one_frequency else s21[start:end]) * amplitude
        return values

    def _s21_at(self, frequency_hz: np.ndarray, times_s: list[float]) -> np.ndarray:
        """`s21_of` at one frequency, for what the boards showed at each of many moments."""
        count, parts = self.model.element_count, []
        size = 1 + _BATCH_ELEMENTS // count
        for batch_s in (times_s[at : at + size] for at in range(0, len(times_s), size)):
            states = np.empty((len(batch_s), count), np.uint8)
            for elements, timeline in self._boards.values():
                states[:, elements] = [timeline.at(time_s) for time_s in batch_s]
            channels = [
                self.scene.channel(frequency_hz, time_s - self.began_s, self.angle_deg(time_s))
                for time_s in batch_s
            ]
            static, waves = map(np.array, zip(*channels, strict=True))
            reflection = self.flaws.reflection(states, frequency_hz)
            parts.append(static[:, 0] + (waves * reflection).sum(axis=(1, 2)))
        ages_s = np.array(times_s) - self.began_s
        return np.concatenate(parts) * self.flaws.cables(frequency_hz, ages_s)
