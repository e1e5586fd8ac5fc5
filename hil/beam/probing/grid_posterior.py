"""Where one radio may be during one frame, and which probe would tell the most.

Each guess is a small lattice of places with a gain. A probe reweights the lattice points by how
well they explain its reading, and sharpens each one's gain.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from hil.beam.predictor.response import BeamResponse

_CANDIDATES = 8  # beams compared at each step
_RUNNER_UP = 0.2  # share of a point's vote for one beam that goes to its next best
_NEGLIGIBLE = 1e-4  # of the likeliest point's weight
_LIKELY_SILENT = 0.5  # from this chance of silence, probes go to the loudest beams
_OFF_PEAK_MISFIT = 0.1  # of the gain: side lobes and other paths are poorly known
_SLOPE = 0.15  # rms change of amplitude within a lattice cell one beam wide
# A probe this long must win back all the power that the user loses during it. The cost goes with
# the square: a slow probe takes more airtime, and less is left in which its lesson pays.
_COSTLY_S = 0.06
_OUTCOMES = np.array([-2.0, -1.0, -0.3, 0.3, 1.0, 2.0])[:, None, None]  # of a probe, in deviations
_OUTCOME_ODDS = np.array([0.067, 0.191, 0.242, 0.242, 0.191, 0.067])
_DRAWS = np.random.default_rng(0).standard_normal((4096, _CANDIDATES)).astype(np.float32)


class ProbeReading(NamedTuple):
    beam: int
    amplitude: float
    noise: float  # its standard deviation
    time_s: float


class NoiseFloor(NamedTuple):
    """What a beam reads when it points at nobody."""

    amplitude: float
    spread: float


class Hypothesis(NamedTuple):
    chance: float
    place: np.ndarray
    spread: np.ndarray
    velocity: np.ndarray
    gain: float
    gain_spread: float
    columns: int  # of its lattice
    measured: bool = False  # the gain comes from readings of this place's best beam
    gain_per_row: float = 0.0  # share by which it is higher for a place one row further on


@cache
def _lattice(columns: int, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points in standard deviations, their weights, and the size of a cell."""
    axes = [np.linspace(-r, r, n) if n > 1 else [0.0] for n, r in ((columns, 2.6), (rows, 2.0))]
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    weights = np.exp(-(points**2).sum(axis=1) / 2)
    weights /= weights.sum()
    cell = np.array([5.2 / columns, 4.0 / rows])
    # Exactly unit variance, or a frame that taught nothing would still narrow the guess.
    scale = (weights @ points**2 + cell**2 / 12) ** -0.5
    return points * scale, weights, cell * scale


def heard(signal: np.ndarray, floor: float) -> np.ndarray:
    """Between the root of summed powers, as from a power meter, and the larger of the two."""
    squared = signal * signal
    return np.sqrt(np.sqrt(squared * squared + floor**4))


@dataclass(frozen=True)
class ProbeAdvice:
    hold: int  # the best beam on present knowledge
    power: float  # expected of it
    regret: float  # expected power lost against the best beam of all
    worth: float  # power that the next probe is expected to win back, less what its airtime costs
    probe: int | None  # the most telling one that has not been tried


class GridPosterior:
    """Amplitudes are in units of the user's usual one. Past the guesses, the radio is silent."""

    def __init__(
        self,
        response: BeamResponse,
        guesses: list[Hypothesis],
        silence: float,
        floor: NoiseFloor,
        time_s: float,
        probe_s: float = 0.0,  # for which a probe takes the user off their beam
    ) -> None:
        self._response, self._floor, self._time_s = response, floor, time_s
        self._airtime = (probe_s / _COSTLY_S) ** 2
        lattices = [_lattice(g.columns, 5 if response.free[1] else 1) for g in guesses]
        sizes = [len(lattice[0]) for lattice in lattices]
        self.guess_of = np.repeat(np.arange(len(guesses)), sizes)
        chance, place, spread, velocity, gain, gain_spread, _, measured, gain_per_row = (
            np.array(column)[self.guess_of] for column in zip(*guesses, strict=True)
        )
        points, weights = (np.concatenate([each[n] for each in lattices]) for n in range(2))
        self.places, self._velocities = place + spread * points, velocity
        self._cells = spread * np.array([each[2] for each in lattices])[self.guess_of]
        self._blur = (_SLOPE * self._cells[:, 0]) ** 2
        if response.free[1]:
            # Readings in one row cannot tell a user in that row from a stronger one beside it.
            centre = response.entries(place)
            shifted = response.entries(np.column_stack([place[:, 0], self.places[:, 1]]))
            here, there = response.amplitudes[[centre, shifted], response.ranked[centre, 0]]
            gain = gain * np.where(measured, np.minimum(here / (there + 1e-6), 2), 1)
        self._tilts = np.exp(gain_per_row * spread[:, 1] * points[:, 1])
        self.gains, self._gain_variances = gain * self._tilts, gain_spread**2
        total = chance @ weights + silence
        self.weights, self.silence = chance * weights / total, silence / total
        self.readings: list[ProbeReading] = []

    def _entries(self, time_s: float) -> np.ndarray:
        return self._response.entries(self.places + self._velocities * (time_s - self._time_s))

    def update(self, reading: ProbeReading) -> None:
        shape = self._response.amplitudes[self._entries(reading.time_s), reading.beam]
        floor, amplitude = self._floor, max(reading.amplitude, self._floor.amplitude)
        signal = self.gains * shape
        expected = heard(signal, floor.amplitude)
        # Even under the floor, a loud reading must be able to raise the gain.
        slope = shape * np.maximum(signal / expected, min(amplitude / floor.amplitude - 1, 1)) ** 3
        misfit = self._response.misfit**2 + (_OFF_PEAK_MISFIT * (1 - shape) ** 2) ** 2
        misfit = self.gains * np.sqrt(misfit + self._blur * np.minimum(4 * shape, 1))
        # What stays under the floor is not heard, or a probe elsewhere would count against a guess.
        misfit = (
            heard(signal + misfit, floor.amplitude)
            - heard(np.maximum(signal - misfit, 0), floor.amplitude)
        ) / 2
        noise = (
            max(reading.noise, 1e-4) ** 2 + (floor.spread * (floor.amplitude / expected) ** 2) ** 2
        )
        variance = slope**2 * self._gain_variances + misfit**2 + noise
        miss = amplitude - expected
        self.weights = self.weights * _likelihood(miss, variance)
        self.silence *= _likelihood(amplitude - floor.amplitude, floor.spread**2 + reading.noise**2)
        total = self.weights.sum() + self.silence
        self.weights /= total
        self.silence /= total
        pull = slope * self._gain_variances / variance
        self.gains = np.maximum(self.gains + pull * miss, 0)
        self._gain_variances = self._gain_variances * (1 - pull * slope)
        self.readings.append(reading)

    def advise(self, time_s: float) -> ProbeAdvice:
        """For a beam applied at that moment."""
        response = self._response
        live = np.flatnonzero(self.weights > _NEGLIGIBLE * self.weights.max())
        entries, weights, gains = self._entries(time_s)[live], self.weights[live], self.gains[live]
        ranked = response.ranked[entries]
        votes = (weights * gains**2)[:, None] * _RUNNER_UP ** np.arange(ranked.shape[1]) + 1e-300
        support = np.bincount(ranked.ravel(), votes.ravel(), response.amplitudes.shape[1])
        beams = np.argsort(-support)[: min(_CANDIDATES, np.count_nonzero(support))]
        values = gains[:, None] * response.amplitudes[entries[:, None], beams]
        misfit_sd = np.full(len(beams), response.misfit * np.sqrt(weights @ gains**2))
        tried = np.zeros(len(beams), bool)
        for reading in self.readings:
            for column in np.flatnonzero(beams == reading.beam):
                self._correct(values[:, column], reading, live)
                misfit_sd[column] *= reading.noise / np.hypot(
                    reading.noise, misfit_sd[column] + 1e-12
                )
                tried[column] = True
        powers = weights @ values**2
        best = int(powers.argmax())
        drawn = (values + misfit_sd * _DRAWS[live % len(_DRAWS), : len(beams)]) ** 2
        # A point whose own best beam is not among the candidates still counts as a loss.
        unlisted = (gains * response.amplitudes[entries, ranked[:, 0]]) ** 2
        unlisted[(ranked[:, :1] == beams).any(axis=1)] = 0
        regret = weights @ (np.maximum(drawn.max(axis=1), unlisted) - drawn[:, best])
        if (
            self.silence > _LIKELY_SILENT
        ):  # no beam is worth anything until the radio has been heard
            regret, worth = regret + powers[best], powers
        else:
            worth = 2 * np.sqrt(powers[best]) * self._worth(values, misfit_sd, weights, live)
            # With a slow receiver, this keeps the probes to the held beam and its neighbours.
            worth -= (self._airtime + 1e-5) * (powers[best] - powers)
        worth = np.where(tried, -np.inf, worth)
        probe = None if tried.all() else int(beams[worth.argmax()])
        return ProbeAdvice(
            int(beams[best]), float(powers[best]), float(regret), float(worth.max()), probe
        )

    def contrast(self, beam: int) -> int:
        """The beam whose reading, beside that one's, would tell most about the place."""
        shapes = self._response.amplitudes[self._entries(self._time_s)]
        own = self.weights * shapes[:, beam]
        apart = shapes - np.outer(shapes[:, beam], own @ shapes / (own @ shapes[:, beam] + 1e-12))
        return int(((self.weights @ apart**2) * (self.weights @ shapes)).argmax())

    def _correct(self, values: np.ndarray, reading: ProbeReading, live: np.ndarray) -> None:
        """Trust a beam's own reading over the table, as far as its noise allows."""
        gains, floor = self.gains[live], self._floor.amplitude
        then = gains * self._response.amplitudes[self._entries(reading.time_s)[live], reading.beam]
        signal = max(reading.amplitude**4 - floor**4, 0) ** 0.25
        misfit = (self._response.misfit * gains) ** 2 + 1e-12
        values += misfit / (misfit + reading.noise**2) * (signal - then)

    def _worth(
        self, values: np.ndarray, misfit_sd: np.ndarray, weights: np.ndarray, live: np.ndarray
    ) -> np.ndarray:
        """For each candidate, the amplitude to be gained by choosing after its reading."""
        means = weights @ values
        covariance = (values.T * weights) @ values - means[:, None] * means + np.diag(misfit_sd**2)
        shapes = values / np.maximum(self.gains[live], 1e-3)[:, None]
        covariance += (shapes.T * (weights * self._gain_variances[live])) @ shapes
        noise = self.readings[-1].noise if self.readings else self._floor.spread
        shifts = covariance / np.sqrt(covariance.diagonal() + noise**2 + 1e-12)[:, None]
        return _OUTCOME_ODDS @ (means + _OUTCOMES * shifts).max(axis=2) - means.max()

    def chances(self) -> np.ndarray:
        return np.bincount(self.guess_of, self.weights)

    def estimate(self, guesses: list[int]) -> tuple[np.ndarray, np.ndarray, float, float]:
        """Place and gain, each with its variance, supposing that one of those guesses is right."""
        weights = (self.weights + 1e-300) * np.isin(self.guess_of, guesses)
        weights /= weights.sum()
        place = weights @ self.places
        variance = weights @ ((self.places - place) ** 2 + self._cells**2 / 12)
        gains = self.gains / self._tilts
        gain = float(weights @ gains)
        return place, variance, gain, float(weights @ ((gains - gain) ** 2 + self._gain_variances))


def _likelihood(miss: np.ndarray | float, variance: np.ndarray | float) -> np.ndarray:
    """Student's t with 9 degrees of freedom, so that one wild reading rules nothing out."""
    return np.asarray((1 + miss * miss / (9 * variance)) ** -5 / np.sqrt(variance))
