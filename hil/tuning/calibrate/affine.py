"""Fit a static path plus each line's contribution in each state, at every frequency."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, helmert

from hil.tuning.wavefronts.amplitudes import power_gains

_BLOCK = 1024  # patterns
_STARTS = 4
_MOMENTUM = 0.9


@dataclass(frozen=True)
class Affine:
    static: np.ndarray  # (F,) the mean over all patterns
    contributions: np.ndarray  # (F, G, S), which sum to 0 over the states
    noise: np.ndarray  # (F,) variance of an entry of `contributions`

    def predict(self, choices: np.ndarray) -> np.ndarray:
        """(K, F) for (K, G) choices."""
        states = self.contributions.transpose(2, 1, 0)
        return self.static + sum((choices == s).astype("c8") @ by for s, by in enumerate(states))

    def conjugate(self) -> "Affine":
        """This gives the same amplitudes for every pattern."""
        return Affine(self.static.conj(), self.contributions.conj(), self.noise)


def unknowns(lines: int, states: int) -> int:
    return 1 + lines * (states - 1)


class AffineFit:
    """Least squares on (K, F) values, or on their amplitudes, for (K, G) random choices."""

    def __init__(
        self, choices: np.ndarray, values: np.ndarray, states: int, coherent: bool
    ) -> None:
        self.choices, self.values, self.coherent = choices, values, coherent
        self._contrasts = (helmert(states).T * np.sqrt(states)).astype(np.float32)  # (S, S - 1)
        count, size = len(choices), unknowns(choices.shape[1], states)
        self.spare = 1 - size / count * (1 if coherent else 2)  # share of the data that is left
        self._blocks = [slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)]
        gram = np.zeros((size, size), np.float32)
        gram[np.diag_indices(size)] = 1e-5 * count  # a limit on diodes can leave a state unused
        for rows in self._blocks:
            block = self._design(rows)
            gram += block.T @ block
        self._factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
        self._scale = np.sqrt(np.mean(abs(values).astype(float) ** 2, axis=0)) + 1e-30
        if not coherent:
            self._whole = self._design(slice(None))
            self._inverse = cho_solve(self._factor, self._whole.T)

    def _design(self, rows: slice) -> np.ndarray:
        entries = self._contrasts[self.choices[rows]]
        return np.c_[np.ones(len(entries), np.float32), entries.reshape(len(entries), -1)]

    def first(self) -> Affine:
        values = (self.values / self._scale).astype(np.complex64)
        if self.coherent:
            return self._from_values(values)
        return self._link(*_from_amplitudes(self._whole, self._inverse, abs(values)))

    def again(self, link: Affine, offset: np.ndarray) -> Affine:
        """With (K, F) values that are known to add to the link's."""
        values, offset = ((each / self._scale).astype("c8") for each in (self.values, offset))
        if self.coherent:
            return self._from_values(values - offset)
        guess = (link.predict(self.choices) / self._scale).astype(np.complex64) + offset
        solved, predicted, _ = _retrieved(self._whole, self._inverse, abs(values), guess, offset)
        return self._link(solved, _amplitude_noise(predicted, abs(values), len(solved)))

    def _from_values(self, values: np.ndarray) -> Affine:
        pull = np.sum([_times(self._design(rows).T, values[rows]) for rows in self._blocks], axis=0)
        solved = _complex(cho_solve(self._factor, pull.view(np.float32), check_finite=False))
        errors = [values[rows] - _times(self._design(rows), solved) for rows in self._blocks]
        spare = len(values) - len(solved)
        return self._link(solved, (abs(np.concatenate(errors)) ** 2).sum(axis=0) / spare**2)

    def _link(self, solved: np.ndarray, noise: np.ndarray) -> Affine:
        scale, contrasts = self._scale, self._contrasts.shape[1]
        by_line = (solved[1:] * scale).T.reshape(len(scale), -1, contrasts)
        contributions = (by_line @ self._contrasts.T).astype(np.complex64)
        return Affine(solved[0] * scale, contributions, (noise + 1e-12) * scale**2 * contrasts)


def _complex(pairs: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pairs).view(np.complex64)


def _times(real: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A real matrix times a complex one, without a complex copy of the first."""
    return _complex(real @ np.ascontiguousarray(columns, np.complex64).view(np.float32))


def _from_amplitudes(
    design: np.ndarray, inverse: np.ndarray, amplitudes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Phase retrieval: the central frequency from random starts, each other from its neighbour."""
    (count, size), middle = design.shape, amplitudes.shape[1] // 2
    solved = np.zeros((size, amplitudes.shape[1]), np.complex64)
    noise = np.zeros(amplitudes.shape[1])
    spreads = np.geomspace(0.3, 3, _STARTS)
    guess = np.exp(1j * spreads * np.random.default_rng(0).normal(size=(count, _STARTS)))
    for f in (*range(middle, amplitudes.shape[1]), *range(middle - 1, -1, -1)):
        before = solved[1:, f - np.sign(f - middle)].copy()
        if f != middle:
            response = _times(design[:, 1:], before[:, None])
            static, gain = power_gains(amplitudes[None, :, f], response.T)[0]
            guess = static + gain * response
        each, predictions, misfits = _retrieved(design, inverse, amplitudes[:, f, None], guess)
        found, predicted = each[:, misfits.argmin()], predictions[:, misfits.argmin()]
        if abs(before @ found[1:]) > abs(before.conj() @ found[1:]) and f != middle:
            found = found.conj()
        solved[:, f] = found * np.exp(-1j * np.angle(before.conj() @ found[1:]))
        noise[f] = _amplitude_noise(predicted, amplitudes[:, f], size)
    return solved, noise


def _amplitude_noise(predicted: np.ndarray, amplitudes: np.ndarray, size: int) -> np.ndarray:
    # Under a strong static path all values have much the same phase; little shows across it.
    alike = abs(np.mean(np.exp(2j * np.angle(predicted)), axis=0))
    misfit = ((abs(predicted) - amplitudes) ** 2).sum(axis=0)
    return misfit / (len(predicted) - 2 * size) ** 2 * 4 / np.maximum(1 - alike**2, 1e-4)


def _retrieved(
    design: np.ndarray,
    inverse: np.ndarray,
    amplitudes: np.ndarray,
    guess: np.ndarray,
    offset: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Alternate between the measured amplitudes and the model, with momentum, in each column."""
    ahead = current = guess.astype(np.complex64)
    misfit = np.full(guess.shape[1], np.inf)
    for step in range(1, 1001):
        solved = _times(inverse, ahead * (amplitudes / (abs(ahead) + 1e-20)) - offset)
        current, earlier = _times(design, solved) + offset, current
        ahead = current + _MOMENTUM * (current - earlier)
        if step % 25 == 0:
            misfit, before = ((abs(current) - amplitudes) ** 2).mean(axis=0), misfit
            if misfit.min() > 0.999 * before.min():
                break
    return solved, current, misfit
