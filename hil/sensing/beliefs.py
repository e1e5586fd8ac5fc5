"""Expectation propagation on the voxel model: the probability that each voxel echoes.

This takes the place of GAMP in the paper's Algorithm 1. Shadows are redrawn at every step, hidden
voxels stay candidates, and the noise level and the gain are learned on the way.
"""

import numpy as np

from hil.sensing.gaussian import Mixture, cavities, match
from hil.sensing.shading import Shading

DAMPING = 0.6
CALM = 2  # steps without a change of side that end the iteration
BLOCKS_ABOVE = 0.6  # probability
PARTLY = 0.15  # the share of echoes that are weakened by a shadow not yet known
MIN_NOISE = 1e-4  # of the data's power; the exact search goes on from there


def first_gain(columns: np.ndarray, data: np.ndarray) -> complex:
    """The coefficient that most of the clear echoes share, after sparse Bayesian learning."""
    energy = np.sum(abs(columns) ** 2, axis=1) + 1e-30
    variance, noise = len(data) / len(columns) / energy, 0.1
    for _ in range(5):
        cavity = cavities(columns, data, np.zeros(len(columns)), variance, noise)
        trust = variance / (variance + cavity.variance)
        variance, noise = trust * abs(cavity.mean) ** 2, max(noise * cavity.surprise, 0.05)
    weights = trust * np.sqrt(variance * energy)
    clearest = np.argsort(-weights)[:40]
    values, weights = cavity.mean[clearest], weights[clearest]
    votes = weights * np.exp(-(abs(values / values[:, None] - 1) ** 2) / 0.15)
    best = votes[votes.sum(axis=1).argmax()]
    # Shadows only ever weaken an echo.
    return complex(1.15 * best @ values / best.sum())


class Beliefs:
    """Every occupied voxel scatters alike, so with the gain divided out each unknown is 0 or 1."""

    def __init__(self, shading: Shading) -> None:
        self.shading = shading
        self.columns = shading.channel @ shading.mixing
        self.hidden = shading.table.hidden(np.zeros(shading.count, bool))
        self.restart(np.full(shading.count, min(0.035, 35 / shading.count)), 0.1)

    def restart(self, probability: np.ndarray, noise: float) -> None:
        self.probability, self.noise = probability, max(noise, MIN_NOISE)
        self.mean, self.variance = probability.copy(), probability * (1 - probability)

    def shade(self, blockers: np.ndarray) -> None:
        hidden = self.shading.table.hidden(blockers)
        changed = np.flatnonzero((hidden != self.hidden).any(axis=1))
        self.hidden, self.columns[changed] = hidden, 0
        changed = changed[self.shading.open_elements(hidden[changed]) > 0]
        self.columns[changed] = self.shading.fields(changed, hidden[changed]) @ self.shading.mixing

    def step(self, data: np.ndarray, gain: complex) -> complex:
        """One update from the first `len(data)` patterns. Returns a better gain."""
        lit = np.flatnonzero(self.shading.open_elements(self.hidden))
        columns = self.columns[lit, : len(data)]
        cavity = cavities(
            columns.view(np.float32),
            (data / gain).astype(np.complex64).view(np.float32),
            self.mean[lit],
            self.variance[lit],
            self.noise / abs(gain) ** 2 / 2,
        )
        self.noise = float(np.clip(self.noise * np.clip(cavity.surprise, 0.5, 2), MIN_NOISE, 2))
        odds = self.shading.echo_odds(self.probability)[lit]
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
        return complex(gain * np.sqrt(scale) * np.exp(1j * turn))

    def settle(self, data: np.ndarray, gain: complex, dark: np.ndarray, steps: int) -> complex:
        """Step until no voxel changes sides. `dark` voxels block without echoing."""
        calm = 0
        for step in range(steps):
            before = self.probability > 0.5
            gain = self.step(data, gain)
            if step or dark.any():
                self.shade((self.probability > BLOCKS_ABOVE) | dark)
            calm = calm + 1 if np.array_equal(before, self.probability > 0.5) else 0
            if calm == CALM:
                break
        return gain
