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


def fit_affine(choices: np.ndarray, values: np.ndarray, states: int, coherent: bool) -> Affine:
    """Least squares on (K, F) values, or on their amplitudes, for (K, G) random choices."""
    contrasts = (helmert(states).T * np.sqrt(states)).astype(np.float32)  # (S, S - 1)
    count, size = len(choices), unknowns(choices.shape[1], states)

    def design(rows: slice) -> np.ndarray:
        entries = contrasts[choices[rows]].reshape(-1, size - 1)
        return np.c_[np.ones(len(entries), np.float32), entries]

    blocks = [slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)]
    gram = np.zeros((size, size), np.float32)
    gram[np.diag_indices(size)] = 1e-5 * count  # a limit on diodes can leave a state almost unused
    for rows in blocks:
        block = design(rows)
        gram += block.T @ block
    factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
    scale = np.sqrt(np.mean(abs(values).astype(float) ** 2, axis=0)) + 1e-30
    values = (values / scale).astype(np.complex64)
    if coherent:
        pull = np.sum([_times(design(rows).T, values[rows]) for rows in blocks], axis=0)
        solved = _complex(cho_solve(factor, pull.view(np.float32), check_finite=False))
        errors = [values[rows] - _times(design(rows), solved) for rows in blocks]
        noise = (abs(np.concatenate(errors)) ** 2).sum(axis=0) / (count - size) ** 2
    else:
        whole = design(slice(None))
        solved, noise = _from_amplitudes(whole, cho_solve(factor, whole.T), abs(values))
    by_line = (solved[1:] * scale).T.reshape(len(scale), -1, states - 1)
    contributions = (by_line @ contrasts.T).astype(np.complex64)
    return Affine(solved[0] * scale, contributions, (noise + 1e-12) * scale**2 * (states - 1))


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
        found, predicted = _retrieved(design, inverse, amplitudes[:, f, None], guess)
        if abs(before @ found[1:]) > abs(before.conj() @ found[1:]) and f != middle:
            found = found.conj()
        solved[:, f] = found * np.exp(-1j * np.angle(before.conj() @ found[1:]))
        # Under a strong static path all values have much the same phase; little shows across it.
        alike = abs(np.mean(np.exp(2j * np.angle(predicted))))
        misfit = ((abs(predicted) - amplitudes[:, f]) ** 2).sum() / (count - 2 * size)
        noise[f] = misfit / (count - 2 * size) * 4 / max(1 - alike**2, 1e-4)
    return solved, noise


def _retrieved(
    design: np.ndarray, inverse: np.ndarray, amplitudes: np.ndarray, guess: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Alternate between the measured amplitudes and the model, with momentum; the best column."""
    ahead = current = guess.astype(np.complex64)
    misfit = np.full(guess.shape[1], np.inf)
    for step in range(1, 1001):
        solved = _times(inverse, ahead * (amplitudes / (abs(ahead) + 1e-20)))
        current, earlier = _times(design, solved), current
        ahead = current + _MOMENTUM * (current - earlier)
        if step % 25 == 0:
            misfit, before = ((abs(current) - amplitudes) ** 2).mean(axis=0), misfit
            if misfit.min() > 0.999 * before.min():
                break
    return solved[:, misfit.argmin()], current[:, misfit.argmin()]
