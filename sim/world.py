"""The one physical world that every emulator looks into. Times are on the bench's clock."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from hil.sim.flaws import Flaws
from hil.sim.scenes.base import Channel, Ends, Scene
from hil.sim.timeline import Timeline

THERMAL_DBM_HZ = -174.0
OUTSIDE_DBM = -10.0  # of somebody else's transmitter, always on, where a bench has no generator
_BATCH_ELEMENTS = 1 << 16


class World:
    """A surface, receiver or axis that is not named is the bench's first."""

    def __init__(
        self,
        surfaces: Mapping[str, Flaws],
        receivers: Sequence[str],
        scene: Scene,
        noise_figure_db: float,
        rng: np.random.Generator,
        began_s: float,
    ) -> None:
        self.surfaces, self.scene = dict(surfaces), scene
        self._surface, self.flaws = next(iter(surfaces.items()))
        self.model = self.flaws.drawn
        self._receiver = next(iter(receivers), "receiver")
        self.noise_figure_db, self.rng, self.began_s = noise_figure_db, rng, began_s
        # Each source's level at the transmitting antenna, or None with RF off.
        self.sources: dict[str, Timeline[float | None]] = {}
        self.carriers_hz: dict[str, float] = {}  # of the sources that are generators
        self.triggers: Timeline[None] = Timeline(None)  # pulses on the board's trigger line
        self.axes: dict[str, Callable[[float], float]] = {}
        self._outside: Timeline[float | None] = Timeline(OUTSIDE_DBM)
        self._ones = np.ones(sum(f.drawn.element_count for f in surfaces.values()), np.complex64)
        self._boards: dict[str, tuple[str, np.ndarray, Timeline[np.ndarray]]] = {}

    def add_board(self, name: str, codes: np.ndarray, surface: str | None = None) -> None:
        """`codes` holds the place, in the surface's flattened pattern, of each of the board's."""
        dtype = self.surfaces[surface := surface or self._surface].drawn.code_dtype
        self._boards[name] = surface, codes.ravel(), Timeline(np.zeros(codes.size, dtype))

    def add_axis(self, name: str, position_at: Callable[[float], float]) -> None:
        """In degrees, or metres for a linear axis."""
        self.axes[name] = position_at

    def set_rf(self, source: str, level_dbm: float | None, at_s: float) -> None:
        """An emulator that can transmit calls this once as it starts, and at each change."""
        self.sources.setdefault(source, Timeline(None)).set(at_s, level_dbm)

    def latch(self, name: str, states: np.ndarray, at_s: float) -> None:
        """A board's outputs change. Its elements follow after their settling time."""
        surface, _, timeline = self._boards[name]
        timeline.set(at_s + self.surfaces[surface].settings.settling, states.ravel().copy())

    @property
    def rf_dbm(self) -> Timeline[float | None]:
        """The first source's level."""
        return next(iter(self.sources.values()), self._outside)

    def carrier_near(self, frequency_hz: float) -> float:
        """What a radio that is tuned there finds: a generator, or else an outside transmitter."""
        return self.carriers_hz.get(self._generator_near(frequency_hz), frequency_hz)

    def _generator_near(self, frequency_hz: float) -> str:
        carriers_hz = self.carriers_hz
        return min(carriers_hz, key=lambda name: abs(carriers_hz[name] - frequency_hz), default="")

    def positions(self, time_s: float) -> tuple[float, ...]:
        return tuple([position_at(time_s) for position_at in self.axes.values()])

    def angle_deg(self, time_s: float) -> float:
        return next(iter(self.positions(time_s)), 0.0)

    def pattern(self, time_s: float, surface: str | None = None) -> np.ndarray:
        """The states that a surface's boards drive at that moment."""
        model = self.surfaces[surface := surface or self._surface].drawn
        states = np.zeros(model.pattern_shape, model.code_dtype)
        for whole, codes, timeline in self._boards.values():
            if whole == surface:
                states.ravel()[codes] = timeline.at(time_s)
        return states

    def s21_of(
        self,
        pattern: np.ndarray | Mapping[str, np.ndarray],
        frequencies_hz: np.ndarray,
        time_s: float,
        receiver: str | None = None,
        ports: tuple[int, int] = (2, 1),
    ) -> np.ndarray:
        """(F,) noiseless transmission, had the surface shown `pattern` at that moment.

        Several patterns are given by their surfaces' names. The others show what they did then.
        """
        given = {self._surface: pattern} if isinstance(pattern, np.ndarray) else pattern
        age_s, ends = time_s - self.began_s, Ends(receiver or self._receiver, ports)
        total, paths = self.scene.between(ends, frequencies_hz, age_s, self.positions(time_s))
        first = 0
        for name, flaws in self.surfaces.items():
            states = given[name] if name in given else self.pattern(time_s, name)
            total = total + flaws.scattered(states.ravel(), frequencies_hz, paths, first)
            first += flaws.model.element_count
        return total * self.flaws.cables(frequencies_hz, age_s) if self.flaws.has_cables else total

    def received(
        self,
        frequencies_hz: np.ndarray,
        times_s: np.ndarray,
        bandwidth_hz: float,
        receiver: str | None = None,
        ports: tuple[int, int] = (2, 1),
    ) -> np.ndarray:
        """Amplitude in sqrt(mW), with noise, of value i taken at frequencies_hz[i] and times_s[i].

        Times rise. A pattern that changes part-way through shows in the later values. An analyser
        hears its own source, and any other receiver the generator that is nearest in frequency.
        """
        receiver = receiver or self._receiver
        rf_dbm = self.sources.get(receiver) or self.sources.get(
            self._generator_near(frequencies_hz[0]), self._outside
        )
        first_s, last_s = float(times_s[0]), float(times_s[-1])
        changes_s = rf_dbm.changes(first_s, last_s)
        for _, _, timeline in self._boards.values():
            changes_s += timeline.changes(first_s, last_s)
        # Each stretch of values in which nothing changes is worked out once.
        edges, moments_s = [0, len(times_s)], [first_s]
        if changes_s:
            edges = sorted({*edges, *times_s.searchsorted(changes_s).tolist()})
            moments_s = times_s[edges[:-1]].tolist()
        levels_dbm = rf_dbm.at_each(moments_s) if changes_s else [rf_dbm.at(first_s)]
        amplitudes = [0.0 if level is None else 10 ** (level / 20) for level in levels_dbm]
        noise_mw = 10 ** ((THERMAL_DBM_HZ + self.noise_figure_db) / 10) * bandwidth_hz
        noise_mw += self.scene.noise * amplitudes[0] ** 2
        values = math.sqrt(noise_mw / 2) * self.rng.standard_normal(2 * len(times_s)).view(complex)
        one_frequency = frequencies_hz[-1] == frequencies_hz[0] and not np.ptp(frequencies_hz)
        if one_frequency and len(moments_s) > 1:
            stretches = self._s21_at(Ends(receiver, ports), frequencies_hz[:1], moments_s)
            return values + (stretches * amplitudes).repeat(np.diff(edges))
        asked_hz = frequencies_hz[:1] if one_frequency else frequencies_hz
        for (start, end), moment_s, amplitude in zip(
            pairwise(edges), moments_s, amplitudes, strict=True
        ):
            if amplitude:
                s21 = self.s21_of({}, asked_hz, moment_s, receiver, ports)
                values[start:end] += (s21 if one_frequency else s21[start:end]) * amplitude
        return values

    def _s21_at(self, ends: Ends, frequency_hz: np.ndarray, times_s: list[float]) -> np.ndarray:
        """`s21_of` at one frequency, for what the boards showed at each of many moments."""

        def channel_at(at_s: float) -> Channel:
            return self.scene.between(ends, frequency_hz, at_s - self.began_s, self.positions(at_s))

        parts, size = [], 1 + _BATCH_ELEMENTS // len(self._ones)
        for batch_s in (times_s[at : at + size] for at in range(0, len(times_s), size)):
            states = {
                name: np.empty((len(batch_s), math.prod(f.drawn.pattern_shape)), f.drawn.code_dtype)
                for name, f in self.surfaces.items()
            }
            for surface, codes, timeline in self._boards.values():
                states[surface][:, codes] = np.concatenate(timeline.at_each(batch_s)).reshape(
                    len(batch_s), -1
                )
            channels = [channel_at(batch_s[0])]
            if channels[0] is not channel_at(batch_s[-1]):  # which a still scene has kept
                channels = list(map(channel_at, batch_s))
            static, waves = map(np.array, zip(*channels, strict=True))
            reflection = np.hstack(
                [f.reflection(states[name], frequency_hz) for name, f in self.surfaces.items()]
            )
            parts.append(static[:, 0] + (waves * reflection)[..., 0] @ self._ones)
        ages_s = np.array(times_s) - self.began_s
        return np.concatenate(parts) * self.flaws.cables(frequency_hz, ages_s)
