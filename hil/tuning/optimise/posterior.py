"""What each line contributes: the wavefronts, plus a Gaussian remainder that fits what they miss.

Where wavefronts explain the data the remainder is small. In rich scattering it is everything.
"""

import numpy as np

from hil.tuning.optimise.gaussian_process import Remainder, Spread
from hil.tuning.optimise.history import History
from hil.tuning.wavefronts.fit import Fitter, Wavefronts

_AIMS = 24
# An amplitude is linear in the changes only while the sum stays strong, so without phase the
# doubt may be this large at most, against the belief.
_MOST_DOUBT = 0.7


class Belief:
    """At the goal's frequencies, a value is `static` plus the chosen entries of `table`."""

    def __init__(
        self, history: History, values: np.ndarray, fitter: Fitter, fit: Wavefronts, rich: bool
    ) -> None:
        self.lines = lines = history.lines
        aimed = slice(history.aimed)
        self._coherent = history.coherent
        self._states = lines.states[aimed] / np.float32(np.sqrt(lines.count))
        self.static = fit.gains[aimed, 0] * (history.coherent or bool(fit))
        field = fitter.field(fit)[aimed].astype(np.complex64)
        smooth = float(np.mean(abs(field) ** 2))
        weights = lines.pick(self._states, history.choices)

        def fitted(f: int, spread: Spread) -> Remainder:
            remainder = Remainder(weights[f], history.coherent, spread)
            predicted = self.static[f] + weights[f] @ field[f]
            if history.coherent:
                remainder.fit_values(values[f] - predicted)
            elif fit:
                remainder.fit_amplitudes(values[f], predicted, 2 * fit.power)
            else:
                remainder.fit_amplitudes_alone(values[f], 2 * fit.power)
            return remainder

        # Diffuse echoes light near elements alike. Whether these do, the central frequency tells.
        spreads: list[Spread] = [np.asarray, lines.diffused] if rich else [np.asarray]
        central = min((fitted(0, spread) for spread in spreads), key=lambda r: r.cost)
        self._remainders = [central, *(fitted(f, central.spread) for f in range(1, history.aimed))]
        self.static += [remainder.static for remainder in self._remainders]
        field += [remainder.field for remainder in self._remainders]
        self.table = self._states * field[..., None]  # (F, G, S)
        # The wavefronts' share of the field's power.
        self.explained = smooth / (smooth + float(np.mean([r.power for r in self._remainders])))

    def predict(self, choices: np.ndarray) -> np.ndarray:
        """(F, K)."""
        return self.static[:, None] + self.lines.pick(self.table, choices).sum(axis=2)

    def strongest(self) -> np.ndarray:
        """The choice with the most mean power. A line's best state depends on the sum's phase."""
        flat = self.table.reshape(len(self.table), -1)
        common = np.linalg.eigh(flat @ flat.conj().T)[1][:, -1:]
        sums = np.c_[common * np.exp(2j * np.pi * np.arange(_AIMS) / _AIMS), self.static]
        for _ in range(4):
            choices = self.lines.best(self._merit(sums))
            sums = self.predict(choices)
        return choices[(abs(sums) ** 2).sum(axis=0).argmax()]

    def opposite(self, choice: np.ndarray) -> np.ndarray:
        """The strongest choice whose sum points the other way."""
        return self.lines.best(-self._merit(self.predict(choice[None])))[0]

    def plausible(self, best: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Twice `count` rivals of `best`, which differ from it where the belief is least sure.

        The second half is bolder, for when the first has been measured already.
        """
        aim = self.predict(best[None])
        doubts = np.array([remainder.doubts(2 * count, rng) for remainder in self._remainders])
        merit = self._merit(aim)
        doubt = np.einsum("fkg,fgs->kgs", doubts * aim.conj()[..., None], self._states).real
        boldness = np.repeat([1.0, 4.0], count)
        if not self._coherent:
            boldness = boldness.clip(0, _MOST_DOUBT * merit.std() / (doubt.std() + 1e-30))
        return self.lines.best(merit + boldness[:, None, None] * doubt)

    def _merit(self, sums: np.ndarray) -> np.ndarray:
        """(K, G, S) worth of each entry towards more power in (F, K) sums."""
        flat = self.table.reshape(len(self.table), -1)
        return (sums.T.conj().astype(np.complex64) @ flat).real.reshape(-1, *self.table.shape[1:])
