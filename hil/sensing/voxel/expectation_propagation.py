"""Expectation propagation on the voxel model: the probability that each voxel echoes.

This takes the place of GAMP in the paper's Algorithm 1. Shadows are redrawn at every step, hidden
voxels stay candidates, and the noise level and the gain are learned on the way.
"""

import numpy as np

from hil.sensing.voxel.constants import (
    BLOCKS_ABOVE,
    BOLDNESS,
    DAMPING,
    FEW,
    GAINS,
    KEEP,
    MIN_NOISE,
    PARTLY,
    TURNS,
)
from hil.sensing.voxel.gaussian import Mixture, cavities, match, norms
from hil.sensing.voxel.shading import Guess, Shading


def first_gains(shading: Shading, data: np.ndarray) -> list[complex]:
    """Coefficients that many of the clear echoes share, the likeliest first.

    They come from a few steps of sparse Bayesian learning, which lets every echo have its own.
    """
    columns = shading.unshaded[:, : len(data)].copy()
    energy = norms(columns) + 1e-30
    variance, noise = len(data) / len(columns) / energy, 0.1
    for _ in range(5):
        cavity = cavities(columns, data, np.zeros(len(columns)), variance, noise)
        trust = variance / (variance + cavity.variance)
        variance, noise = trust * abs(cavity.mean) ** 2, max(noise * cavity.surprise, 0.05)
    weights = trust * np.sqrt(variance * energy)
    clearest = np.argsort(-weights)[:40]
    values, weights = cavity.mean[clearest], weights[clearest]
    alike = np.exp(-(abs(values / (values[:, None] + 1e-30) - 1) ** 2) / 0.15)
    gains = []
    for _ in range(GAINS):
        chosen = alike[(alike @ weights).argmax()]
        # Shadows only ever weaken an echo, so the mean is too low.
        gains.append(complex(1.15 * (chosen * weights) @ values / (chosen @ weights + 1e-30)))
        weights = weights * (1 - chosen) ** 2
    if len(data) < FEW:
        gains += [gains[0] * np.exp(2j * np.pi * turn / TURNS) for turn in range(1, TURNS)]
    return [gain for gain in gains if gain]


class ExpectationPropagation:
    """Every occupied voxel scatters alike, so with the gain divided out each unknown is 0 or 1."""

    def __init__(self, shading: Shading, data: np.ndarray, start: Guess | complex) -> None:
        """Fits the first `len(data)` patterns, from an earlier guess or from a gain alone."""
        self.shading, self.data = shading, data
        self._mixing = np.ascontiguousarray(shading.mixing[:, : len(data)])
        self.columns = shading.unshaded[:, : len(data)].copy()
        self.dark = np.zeros(shading.count, bool)
        self.hidden = shading.table.hidden(self.dark)
        if isinstance(start, Guess):
            self.dark, self.gain, self.noise = start.dark, start.gain, max(start.misfit, MIN_NOISE)
            self.probability = np.where(start.bright, KEEP, 0.01)
        else:
            self.gain, self.noise = start, 0.1
            self.probability = np.full(shading.count, min(0.035, 35 / shading.count))
        self._shade((self.probability > BLOCKS_ABOVE) | self.dark)
        # Too high a gain leaves only the voxels that seem strong, and they would raise it further.
        self._highest_gain = 1.15 * abs(self.gain)
        self.mean, self.variance = (
            self.probability.copy(),
            self.probability * (1 - self.probability),
        )

    def _shade(self, blockers: np.ndarray) -> None:
        hidden = self.shading.table.hidden(blockers)
        changed = np.flatnonzero((hidden != self.hidden).any(axis=1))
        self.hidden, self.columns[changed] = hidden, 0
        changed = changed[self.shading.open_elements(hidden[changed]) > 0]
        self.columns[changed] = self.shading.fields(changed, hidden[changed]) @ self._mixing

    def _step(self) -> None:
        data, gain = self.data, self.gain
        lit = np.flatnonzero(self.shading.open_elements(self.hidden) > 0)
        columns = self.columns[lit]
        cavity = cavities(
            columns.view(np.float32),
            (data / gain).astype(np.complex64).view(np.float32),
            self.mean[lit],
            self.variance[lit],
            self.noise / abs(gain) ** 2 / 2,
        )
        self.noise = float(np.clip(self.noise * np.clip(cavity.surprise, 0.5, 2), MIN_NOISE, 2))
        odds = self.shading.echo_odds(self.probability)[lit] + BOLDNESS
        prior = Mixture(
            np.stack([np.zeros(len(lit)), odds, odds + np.log(PARTLY)]),
            np.array([[0], [1], [0.4]]),
            np.array([[0], [min(0.02, 0.2 * self.noise)], [0.06]]),
        )
        (silent, whole, part), mean, variance = match(cavity, prior)
        self.mean[lit] += DAMPING * (mean - self.mean[lit])
        self.variance[lit] += DAMPING * (variance - self.variance[lit])
        # A voxel that the data say little about must not cast shadows on its prior alone.
        self.probability = (1 - DAMPING) * self.probability
        self.probability[lit] += DAMPING * (1 - silent) * np.minimum(0.5 / cavity.variance, 1)
        turn = np.angle(np.vdot(gain * ((whole + 0.4 * part).astype(np.float32) @ columns), data))
        weights = whole * self.probability[lit] / (cavity.variance + 0.01) + 1e-30
        scale = np.clip(weights @ cavity.mean / weights.sum(), 0.8, 1.25)
        scale = min(np.sqrt(scale), self._highest_gain / abs(gain))
        self.gain = complex(gain * scale * np.exp(1j * turn))

    def settle(self, patience: int) -> np.ndarray:
        """Step until no voxel changes sides for so many steps. Returns those that probably echo."""
        calm, likely, best = 0, self.probability > 0.5, (np.inf, self.probability > 0.5)
        for _ in range(10 * patience):
            self._step()
            before, likely = likely, self.probability > 0.5
            self._shade((self.probability > BLOCKS_ABOVE) | self.dark)
            # Once the model's own errors dominate, the iteration can run away from a good answer.
            misfit = np.mean(abs(self.data - self.gain * self.columns[likely].sum(axis=0)) ** 2)
            if misfit < 1.5 * best[0]:
                best = min(misfit, best[0]), likely
            calm = calm + 1 if np.array_equal(before, likely) and likely.any() else 0
            if calm == patience or misfit > 10 * best[0]:
                break
        return best[1]
