"""One beam's traces along one axis, at any position between the stops."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import uniform_filter1d

LEAST_STOPS = 5
_FOLDS = 4  # every fourth stop is left out in turn
_POOLED = 9  # stops over which the size of the errors is averaged
_OVER_NOISE = 10.0  # median errors by which a peak tops the median; noise alone gives about 5
_OVERSHOOT = 1.5  # of the largest amplitude nearby, which a curve across a gap may not pass
_MOST_POINTS = 4000
# What to draw a spline through, its degree, and the way back to an amplitude. The field is the
# smoothest, if its phase is sound; power is smooth at nulls; amplitude suffers least from noise.
Form = tuple[Callable[[np.ndarray], np.ndarray], int, Callable[[np.ndarray], np.ndarray]]
_FIELD: Form = np.asarray, 7, np.abs
_POWER: Form = (lambda values: abs(values) ** 2), 5, (lambda power: np.sqrt(power.clip(0)))
_AMPLITUDE: Form = np.abs, 3, np.abs
_NOISE_GAINS = {3: 1.6, 5: 2.0, 7: 2.4}  # by degree: error of such a prediction, for white noise
Curve = Callable[[np.ndarray], np.ndarray]


class Cut:
    def __init__(
        self, positions: np.ndarray, values: np.ndarray, column: int, coherent: bool
    ) -> None:
        """(S,) rising positions and (S, F) values. The form that best predicts stops that were
        left out, in that column, is used."""
        self.positions, self.values, self.column = positions, values, column
        forms = [_FIELD] * coherent + [_POWER, _AMPLITUDE]
        own, misses = values[:, column], []
        for form in forms:
            misses.append(((form[2](self._left_out(form, own)) - abs(own)) ** 2).sum())
        self._form = forms[int(np.argmin(misses))]
        self.is_field = self._form is _FIELD
        count = 4 * np.ptp(positions) / np.quantile(np.diff(positions), 0.1)
        self.fine = np.linspace(positions[0], positions[-1], int(np.clip(count, 400, _MOST_POINTS)))

    def _left_out(self, form: Form, values: np.ndarray) -> np.ndarray:
        """Each stop as the others predict it. The two at each end keep their own values."""
        given, rows = form[0](values), np.arange(len(values))
        predicted = given.copy()
        for fold in range(_FOLDS):
            out = (rows % _FOLDS == fold) & (rows > 1) & (rows < len(rows) - 2)
            predicted[out] = _spline(self.positions[~out], given[~out], form[1])(
                self.positions[out]
            )
        return predicted

    def curve(self, values: np.ndarray | None = None) -> Curve:
        """From (N,) positions to (N, F) amplitudes, for its own values or others at its stops."""
        values = self.values if values is None else values
        forward, degree, back = self._form
        spline, padded = _spline(self.positions, forward(values), degree), abs(values)
        padded = np.pad(padded, [(2, 2), (0, 0)], "edge")
        nearby = np.max([padded[n : n + len(values) + 1] for n in range(4)], axis=0)
        return lambda at: np.minimum(
            back(spline(at)), _OVERSHOOT * nearby[np.searchsorted(self.positions, at)]
        )

    @cached_property
    def _errors(self) -> np.ndarray:
        """(S, F) of predicting each stop, less what its neighbours' noise adds to that."""
        _, degree, back = self._form
        predicted = self._left_out(self._form, self.values)
        errors = self.values - predicted if self.is_field else abs(self.values) - back(predicted)
        return np.asarray(errors / _NOISE_GAINS[degree])

    @property
    def stands_out(self) -> bool:
        """Whether its peak is more than noise would make. Very few stops cannot tell."""
        sizes, errors = abs(self.values[:, self.column]), abs(self._errors[2:-2, self.column])
        noise = np.median(errors) if len(errors) >= _POOLED else 0.0
        return bool(sizes.max() - np.median(sizes) > _OVER_NOISE * noise + 1e-6 * sizes.max())

    def resampled(self, count: int) -> Iterator[np.ndarray]:
        """Values that might as well have been measured: each stop is moved, with a random sign, by
        an error of the size of those around it."""
        powers = (abs(self._errors) ** 2).astype(float)
        pooled = uniform_filter1d(powers, _POOLED, axis=0).clip(0)
        errors = self._errors * np.sqrt(pooled / np.where(powers > 0, powers, np.inf))
        own = self.values if self.is_field else abs(self.values)
        for signs in np.random.default_rng(0).choice([-1, 1], (count, len(own), 1)):
            yield own + signs * errors


def _spline(positions: np.ndarray, values: np.ndarray, degree: int) -> Curve:
    degree = min(degree, (len(positions) - 2) // 2 * 2 + 1)
    # Ends with no curvature do not swing as a high degree's free ends do.
    ends = [(order, np.zeros(values.shape[1:])) for order in range((degree + 1) // 2, degree)]
    return make_interp_spline(
        positions, values, degree, bc_type=(ends, ends) if ends else None, check_finite=False
    )
