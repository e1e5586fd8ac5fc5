"""The one physical world that every emulator looks into. Times are on the bench's clock."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hil.rf.surface import SurfaceModel
from hil.sim.flaws import Flaws
from hil.sim.scenes.base import Scene
from hil.sim.timeline import Timeline

THERMAL_DBM_HZ = -174.0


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
        total = static + np.einsum("mf,mf->f", elements, reflection)
        return total * self.flaws.cables(frequencies_hz, age_s)

    def received(
        self, frequencies_hz: np.ndarray, times_s: np.ndarray, bandwidth_hz: float
    ) -> np.ndarray:
        """Amplitude in sqrt(mW), with noise, of value i taken at frequencies_hz[i] and times_s[i].

        Times rise. A pattern that changes part-way through shows in the later values.
        """
        timelines: list[Timeline[Any]] = [
            self.rf_dbm,
            *(timeline for _, timeline in self._boards.values()),
        ]
        changes = [t for line in timelines for t in line.changes(times_s[0], times_s[-1])]
        edges = sorted({0, *np.searchsorted(times_s, changes).tolist(), len(times_s)})
        # One frequency sampled many times is worked out once.
        steady = (frequencies_hz == frequencies_hz[0]).all()
        asked_hz = frequencies_hz[:1] if steady else frequencies_hz
        signal = np.zeros(len(times_s), complex)
        for start, end in zip(edges, edges[1:], strict=False):  # noqa: RUF007
            time_s = float(times_s[start])
            if (level_dbm := self.rf_dbm.at(time_s)) is not None:
                s21 = self.s21_of(self.pattern(time_s), asked_hz, time_s)
                signal[start:end] = (s21 if steady else s21[start:end]) * 10 ** (level_dbm / 20)
        noise_mw = 10 ** ((THERMAL_DBM_HZ + self.noise_figure_db) / 10) * bandwidth_hz
        if (level_dbm := self.rf_dbm.at(float(times_s[0]))) is not None:
            noise_mw += self.scene.noise * 10 ** (level_dbm / 10)
        return signal + np.sqrt(noise_mw / 2) * self.rng.standard_normal(2 * len(signal)).view(
            complex
        )
