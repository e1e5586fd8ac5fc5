"""What one reading has shown of the field: the wavefronts, plus a Gaussian remainder.

Where wavefronts explain the data the remainder is small. In rich scattering it is everything.
"""

import numpy as np

from hil.tuning.control_lines import Lines
from hil.tuning.optimise.model import constants as tuned
from hil.tuning.optimise.model.gaussian_process import GaussianProcess, Spread
from hil.tuning.spectrum import Spectrum, central_first, spread
from hil.tuning.wavefronts.fit import Fitter, Wavefronts
from hil.tuning.wavefronts.probes import Probes


class Posterior:
    """At the F frequencies that count, the reading is `static` plus `field` times the weights.

    Call `add` and `fit_wavefronts`, and then `fit_remainder`, which sets those two.
    """

    static: np.ndarray  # (F,)
    field: np.ndarray  # (F, G)

    def __init__(self, lines: Lines, spectrum: Spectrum, target: np.ndarray) -> None:
        swept_hz, aimed = spectrum.frequencies_hz, central_first(spread(target, tuned.MOST_AIMED))
        beside = np.flatnonzero(abs(swept_hz / swept_hz[aimed[0]] - 1) <= tuned.HELPER_SPAN)
        helpers = np.setdiff1d(spread(beside, max(tuned.HELPERS + 1 - len(aimed), 0)), aimed)
        self._used, self.aimed = np.r_[aimed, helpers], len(aimed)
        self.lines = Lines(lines.models, swept_hz[self._used])
        # References for a drifting phase would cost more of the budget than the phase is worth.
        self.coherent = spectrum.phase == "coherent"
        self.values = np.zeros((len(self._used), 0), np.complex64 if self.coherent else np.float32)
        self.explained = 0.0  # the wavefronts' share of the signal
        self.wavefronts: Wavefronts | None = None
        self._fitter = Fitter(self.lines, tuned.MOST_WAVEFRONTS * len(lines.models))
        self._scale = 0.0

    @property
    def rich(self) -> bool:
        return self.explained < tuned.RICH_BELOW

    def add(self, values: np.ndarray) -> None:
        """(K, swept frequencies), as measured."""
        values = values[:, self._used].T
        values = values if self.coherent else abs(values)
        self.values = np.hstack([self.values, values.astype(self.values.dtype)])

    def fit_wavefronts(self, choices: np.ndarray, window: np.ndarray) -> None:
        if not self._scale or not self.wavefronts:
            self._scale = float(self.values.std(axis=1).mean()) or 1.0
        most = min(tuned.MOST_FITTED, max(2**20 // self.lines.count, 128))
        kept = spread(np.arange(len(choices)), most)
        values = self.values[:, kept] / np.float32(self._scale)
        probes = Probes(self.lines, choices[kept], values, self.coherent)
        starts = [self.wavefronts]
        if self.wavefronts and not self.coherent:
            # A few amplitudes can suggest a wrong wavefront, which then stays.
            if self.explained < tuned.SURE:
                starts.append(None)
            if self.lines.neighbours:
                starts.append(self._fitter.conjugate(self.wavefronts))
        fits = [self._fitter.fit(probes, window, start) for start in starts]
        self.wavefronts = min(fits, key=lambda fit: fit.power)
        self.explained = max(0.0, 1 - self.wavefronts.power / self._fitter.none(probes).power)

    def fit_remainder(self, choices: np.ndarray) -> None:
        assert self.wavefronts is not None
        fit, lines, values = self.wavefronts, self.lines, self.values / np.float32(self._scale)
        static = fit.gains[: self.aimed, 0] * (self.coherent or bool(fit))
        field = self._fitter.field(fit)[: self.aimed].astype(np.complex64)
        weights = lines.weights(choices, self.aimed) / np.float32(np.sqrt(lines.count))

        def fitted(f: int, spread: Spread) -> GaussianProcess:
            remainder = GaussianProcess(weights[f], self.coherent, spread)
            predicted = static[f] + weights[f] @ field[f]
            if self.coherent:
                remainder.fit_values(values[f] - predicted)
            elif fit:
                remainder.fit_amplitudes(values[f], predicted, 2 * fit.power)
            else:
                remainder.fit_amplitudes_alone(values[f], 2 * fit.power)
            return remainder

        # Diffuse echoes light near elements alike. Whether these do, the central frequency tells.
        spreads: list[Spread] = [np.asarray, lines.diffused] if self.rich else [np.asarray]
        central = min((fitted(0, spread) for spread in spreads), key=lambda r: r.cost)
        self._remainders = [central, *(fitted(f, central.spread) for f in range(1, self.aimed))]
        if not self.coherent:  # amplitudes can flatter a wavefront that only sets phases
            smooth = float(np.mean(abs(field) ** 2))
            rough = float(np.mean([remainder.power for remainder in self._remainders]))
            self.explained = min(self.explained, smooth / (smooth + rough))
        self.static = (static + [r.static for r in self._remainders]) * self._scale
        self.field = self._as_measured(field + [r.field for r in self._remainders])

    def _as_measured(self, field: np.ndarray) -> np.ndarray:
        return (field * (self._scale / np.sqrt(self.lines.count))).astype(np.complex64)

    def predict(self, choices: np.ndarray) -> np.ndarray:
        """(F, K)."""
        weights = self.lines.weights(choices, self.aimed)
        return self.static[:, None] + (weights @ self.field[..., None])[..., 0]

    def table(self, choice: np.ndarray | None) -> np.ndarray:
        return self.lines.table(self.field, choice)

    def changes(self, choice: np.ndarray) -> np.ndarray:
        """(F, G, S) by which the reading changes if one line of `choice` takes another state."""
        table = self.table(choice)
        return table - self.lines.pick(table, choice[None])[:, 0, :, None]

    def errors(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(F, count, G) draws of the field's error."""
        return self._as_measured(np.array([r.errors(count, rng) for r in self._remainders]))
