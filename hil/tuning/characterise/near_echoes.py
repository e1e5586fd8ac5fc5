"""Take off echoes that are too near the surface's path for a gate's slopes to part them.

The traces are a sum of arrivals, x = A c, at closely spaced delays. Their mean powers P follow from
all the traces together, by the fixed point of the likelihood, far more sharply than a Fourier
transform gives them. The Wiener estimate of the arrivals, c = P A^H (A P A^H)^-1 x, then gives what
to subtract from each trace.
"""

from dataclasses import dataclass

import numpy as np

# Tuned on seeds 0 to 47 of the closed-form beams of benchmarks/characterise.py.
_REACH_CELLS = 16  # to each side, within which arrivals are modelled
_STEP_CELLS = 0.25
_ROUNDS = 10
_LOADING = 1e-7  # of the mean power, so that traces without noise can be solved


@dataclass(frozen=True)
class NearArrivals:
    cells: np.ndarray  # (K,) delays after the surface's
    waves: np.ndarray  # (K, F) the trace of each
    estimator: np.ndarray  # (F, K) from a trace to their amplitudes

    @classmethod
    def of(cls, traces: np.ndarray) -> "NearArrivals":
        """From (N, F) traces at even frequencies, with the surface's delay taken off."""
        count = traces.shape[1]
        reach = min(_REACH_CELLS, count // 2)
        cells = np.arange(-reach, reach, _STEP_CELLS)
        waves = np.exp(-2j * np.pi * np.outer(cells, np.arange(count) / count))
        nearby = waves[:: round(1 / _STEP_CELLS)].conj().T
        # What leaks in from further away looks like a step at each end of the band.
        atoms = np.vstack([waves @ nearby, count * nearby[[0, -1]] / np.sqrt(2 * reach)]).T
        seen = traces @ nearby
        covariance, loading = seen.T @ seen.conj(), _LOADING * np.eye(2 * reach)
        covariance = covariance / (covariance.diagonal().real.mean() + 1e-300) + loading
        powers = _forms(atoms, covariance @ atoms) * _STEP_CELLS / float(count) ** 4
        for _ in range(_ROUNDS):
            filters = np.linalg.solve((atoms * powers) @ atoms.conj().T + loading, atoms)
            powers *= np.sqrt(_forms(filters, covariance @ filters) / _forms(filters, atoms))
        filters = np.linalg.solve((atoms * powers) @ atoms.conj().T + loading, atoms)
        return cls(cells, waves, nearby @ (filters.conj() * powers)[:, : len(cells)])

    def likeness(self, cells: float, traces: np.ndarray) -> float:
        """The share of an arrival's power that follows the surface's own from stop to stop and
        beam to beam, in (stops, beams, F) traces. An echo's does not, and nor does leakage."""
        middle = self.estimator * self.waves[:, self.waves.shape[1] // 2]
        own, other = (
            traces @ middle[:, abs(self.cells - centre) < abs(cells) / 2].sum(axis=1)
            for centre in (0, cells)
        )
        common = own.mean(axis=1, keepdims=True)
        parts = own - common, np.broadcast_to(common - common.mean(), own.shape)
        followed = sum(abs(np.vdot(p, other)) ** 2 / (np.vdot(p, p).real + 1e-300) for p in parts)
        return float(followed / (np.vdot(other, other).real + 1e-300))

    def outside(self, before: float, after: float, traces: np.ndarray) -> np.ndarray:
        """The part of (N, F) traces that arrives beyond so many cells to each side."""
        beyond = np.maximum(-before - self.cells, self.cells - after)
        share = np.clip(beyond / _STEP_CELLS + 0.5, 0, 1)
        estimator, waves = (m.astype(np.complex64) for m in (self.estimator * share, self.waves))
        return np.asarray(traces @ estimator @ waves)


def _forms(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.asarray((left.conj() * right).real.sum(axis=0))
