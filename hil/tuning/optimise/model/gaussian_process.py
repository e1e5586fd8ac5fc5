"""Gaussian-process regression at one frequency: a static path, and a random field at the lines."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from hil.tuning.optimise.model.constants import NOISE_SHARES

_RAYLEIGH_POWER = 4.0  # of a random sum whose amplitude has a standard deviation of about 1

# A symmetric linear map from (N, G) independent values to the field that they make.
Spread = Callable[[np.ndarray], np.ndarray]


class GaussianProcess:
    """`weights` (K, G) turn a field into values. Call one of the `fit_` methods first."""

    def __init__(self, weights: np.ndarray, coherent: bool, spread: Spread) -> None:
        self.spread, self._coherent = spread, coherent
        self._weights = weights = spread(weights)
        self.static, self._sources = 0j, np.zeros(weights.shape[1], np.complex64)
        self.cost = np.inf  # how unlikely the data are under this spread
        self._static_prior = 30.0  # its power, against the remainder's
        self._likeness = (weights @ weights.conj().T).astype(complex)
        self._phases = np.ones(len(weights), complex)
        self._noise = np.ones(len(weights))  # of each value, against the remainder's power

    @property
    def field(self) -> np.ndarray:
        """(G,)."""
        return self.spread(self._sources[None])[0]

    def fit_values(self, misfit: np.ndarray) -> None:
        self._choose_noise(self._likeness + self._static_prior, misfit, np.zeros(len(misfit)))
        self.static, self._sources = self._solve(misfit)

    def fit_amplitudes(self, measured: np.ndarray, predicted: np.ndarray, power: float) -> None:
        """Each value's phase is taken from the model. `power` is roughly the remainder's."""
        along, across = self._parts(measured, power)
        self._linearise(along, predicted, across**2 / (along**2 + across / 4 + 1e-30) / power)

    def fit_amplitudes_alone(self, measured: np.ndarray, power: float) -> None:
        """With no wavefront to go by, the strongest pattern sets the phase.

        Another shares it only by likeness to that one, or by a static path that outweighs both.
        """
        power, self._static_prior = max(power, _RAYLEIGH_POWER), 1.0
        along, across = self._parts(measured, power)
        floor, top = measured.min(), measured.argmax()
        likeness = self._likeness[top].real.clip(0) / (self._likeness[top, top].real + 1e-30)
        sure = np.minimum(along, floor + (measured[top] - floor) * likeness)
        blur = across**2 / (sure**2 + across / 40 + 1e-30) / power
        self._linearise(along, np.full(len(along), floor, complex), blur)
        self.static += floor

    def _parts(self, measured: np.ndarray, power: float) -> tuple[np.ndarray, np.ndarray]:
        """Each value's size along the strongest pattern's phase, and the unseen power across."""
        own, top = self._likeness.diagonal().real, measured.argmax()
        across = power / 2 * (own + own[top] - 2 * self._likeness[top].real).clip(0)
        return np.sqrt(np.maximum(measured**2 - across, 0)), across

    def _linearise(self, along: np.ndarray, predicted: np.ndarray, blur: np.ndarray) -> None:
        current, prior = predicted, self._likeness + self._static_prior
        for step in range(3):
            self._phases = phases = np.exp(1j * np.angle(current))
            kernel = (phases.conj()[:, None] * prior * phases).real
            misfit = along - (predicted * phases.conj()).real
            if step == 0:
                self._choose_noise(kernel, misfit, blur)
            else:
                self._factor = cho_factor(kernel + np.diag(self._noise))
            self.static, self._sources = self._solve(misfit)
            current = predicted + self.static + self._weights @ self._sources

    def _choose_noise(self, kernel: np.ndarray, misfit: np.ndarray, blur: np.ndarray) -> None:
        """By marginal likelihood. A few random patterns cannot tell, so the middle is preferred."""
        for number, share in enumerate(NOISE_SHARES):
            factor = cho_factor(kernel + np.diag(share + blur))
            power = abs(np.vdot(misfit, cho_solve(factor, misfit))) / len(misfit) + 1e-30
            cost = len(misfit) * np.log(power) + 2 * np.log(factor[0].diagonal().real).sum()
            cost += 0.5 * (number - len(NOISE_SHARES) // 2) ** 2
            if cost < self.cost:
                self.cost, self._power = cost, power
                self._factor, self._noise = factor, share + blur

    def _solve(self, misfit: np.ndarray) -> tuple[complex, np.ndarray]:
        pull = (cho_solve(self._factor, misfit).T * self._phases).T
        field = (self._weights.T @ pull.conj().astype(np.complex64)).conj()
        return self._static_prior * pull.sum(), field

    @property
    def power(self) -> float:
        """Of the field at one line. An amplitude sees half of it."""
        return self._power * (1 if self._coherent else 2)

    def errors(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, G) draws of the field's error: a prior draw, less what the data would reveal."""
        patterns, lines = self._weights.shape
        draws = rng.standard_normal((lines + 1 + patterns, 2 * count), np.float32).view("c8")
        field, static, noise = draws[:lines], draws[lines], draws[lines + 1 :]
        seen = self._weights @ field + np.sqrt(self._static_prior) * static
        seen = seen * self._phases.conj()[:, None] + np.sqrt(self._noise)[:, None] * noise
        error = field - self._solve(seen if self._coherent else seen.real)[1]
        return self.spread(error.T) * np.sqrt(self.power / 2)
