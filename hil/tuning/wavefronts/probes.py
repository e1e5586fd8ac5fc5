"""Measurements as a wavefront fit sees them: linear in the field on the surface, or its size."""

import numpy as np

from hil.tuning.control_lines import Lines
from hil.tuning.wavefronts.scan import WaveScan

_NOISE_SHARE = 0.03  # taken for noise, against the part of the field that no wavefront explains
_MOST_RESPONSES = 4_000_000


class Probes:
    """`values` (F, K) are a static path plus each line's field times its state's reflection."""

    has_static = True

    def __init__(
        self, lines: Lines, choices: np.ndarray, values: np.ndarray, coherent: bool
    ) -> None:
        self.coherent, self.values = coherent, values
        self.weights = lines.weights(choices) / np.float32(np.sqrt(lines.count))
        # Like patterns share their misfit, and must not count as independent evidence.
        varying = self.weights[0] - self.weights[0].mean(axis=0)
        shared = (varying @ varying.conj().T).astype(complex)
        shared = shared if coherent else shared.real
        shared += shared.diagonal().real.mean() * (1 + _NOISE_SHARE * np.eye(len(shared)))
        shared += 1e-6 * np.eye(len(shared))
        whitener = np.linalg.inv(np.linalg.cholesky(shared))
        self._whitener = whitener.astype(np.complex64 if coherent else np.float32)

    def respond(self, fields: np.ndarray) -> np.ndarray:
        """(F, K, N) for (F, G, N) fields."""
        return self.weights @ fields

    def responses(self, scan: WaveScan) -> np.ndarray | None:
        """(K, candidates) at the central frequency; None where that is too many, or of no use."""
        affordable = scan.size * self.values.shape[1] <= _MOST_RESPONSES
        return scan.sums(self.weights[0]) if affordable else None

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        return self._whitener @ columns

    def image(self, whitened: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """(F, G) field that best matches an (F, K) whitened misfit."""
        pull = phases * (whitened @ self._whitener.conj())
        return (pull.conj()[:, None] @ self.weights)[:, 0].conj()


class KnownField(Probes):
    """The (F, G) field itself, where each line has been measured; `trusted` masks the lines."""

    has_static = False

    def __init__(self, field: np.ndarray, trusted: np.ndarray) -> None:
        self.coherent, self.values, self._trusted = True, field[:, trusted], trusted

    def respond(self, fields: np.ndarray) -> np.ndarray:
        return fields[:, self._trusted]

    def responses(self, scan: WaveScan) -> None:
        return None

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        return columns

    def image(self, whitened: np.ndarray, phases: np.ndarray) -> np.ndarray:
        image = np.zeros((len(whitened), len(self._trusted)), np.complex64)
        image[:, self._trusted] = whitened
        return image


def independent_count(misfit: np.ndarray) -> float:
    """How many of an (F, N) misfit's frequencies are worth counting: near ones err alike."""
    shared = misfit.astype(complex) @ misfit.conj().T
    return max(1.0, float(abs(shared.trace()) ** 2 / ((abs(shared) ** 2).sum() + 1e-300)))
