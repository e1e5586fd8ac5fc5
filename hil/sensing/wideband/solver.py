"""Imaging from several frequencies, for objects of any material, anywhere in the region.

Back-projection leaves a floor of false echoes, because there are fewer patterns than elements.
Here it is only the first guess at where power lies. Each round then fits the data by least squares
with that guess as the prior variance, and sharpens the guess from the fit. Few patterns go to
the slower solver in `few_patterns`.
"""

from typing import TYPE_CHECKING

import numpy as np

from hil.sensing.check import fitted_rows, judge_image
from hil.sensing.limits import STORED_PATHS
from hil.sensing.measurement import Measurement
from hil.sensing.result import UNCHECKED, Sensed
from hil.sensing.wideband.lattice import Lattice
from hil.sensing.wideband.projector import Mixer, Projector
from hil.sensing.wideband.sparse_bayes import FewPatterns, are_few
from hil.sensing.wideband.thresholding import find_surfaces

if TYPE_CHECKING:
    from scipy.sparse import csr_array

STEPS = 3  # of conjugate gradients in a round
SHARES = (0.3, 0.25, 0.2, 0.18)  # of the lattice that each round fits
CAUTION = 0.3  # how much of the unexplained power is taken for noise, not for echoes still missed
MIN_NOISE = 0.03


class _Fit:
    """Strengths at the lattice's points, in units of the measurements' rms amplitude."""

    def __init__(self, measurement: Measurement) -> None:
        layout, frequencies_hz = measurement.layout, measurement.frequencies_hz
        self.lattice = Lattice(layout, frequencies_hz)
        self.projector = Projector(layout, frequencies_hz, self.lattice.points_m)
        self.rows: csr_array | None = None
        if self.lattice.count * len(layout.elements_m) < STORED_PATHS:
            self.rows, self.norms = self.projector.rows(self.lattice.points_m)
        self.mixer = Mixer(measurement)
        self.strengths = np.zeros(self.lattice.count, np.complex64)
        self.predicted = np.zeros_like(self.mixer.response)

    def residual(self, used: np.ndarray) -> np.ndarray:
        return centred(self.mixer.response - self.predicted, used) * used

    def image(self, rows: "csr_array", residual: np.ndarray) -> np.ndarray:
        return self.projector.image(rows, self.mixer.field(residual))

    def predict(self, rows: "csr_array", strengths: np.ndarray) -> np.ndarray:
        return self.mixer.responses(self.projector.field(rows, strengths))

    def unexplained(self, used: np.ndarray, rows: np.ndarray) -> float:
        """Mean power left in the given patterns, after fitting the used ones."""
        return float(
            np.mean(abs(centred(self.mixer.response - self.predicted, used)[:, rows]) ** 2)
        )

    def prior(self, used: np.ndarray, noise: float) -> np.ndarray:
        """Each point's local mean power, judged afresh from the data, less that of the noise."""
        # Fitting has shrunk the residual by this much, and with it the signs of what was missed.
        shrunk = np.sqrt(self.unexplained(used, used) / noise) or 1.0
        values = int(used.sum()) * len(self.predicted)
        residual = self.residual(used) / np.float32(shrunk * values)
        if self.rows is None:
            field = self.mixer.field(residual)
            missed, self.norms = self.projector.image_once(self.lattice.points_m, field)
        else:
            missed = self.image(self.rows, residual)
        return np.maximum(
            self.lattice.smooth(abs(self.strengths + missed) ** 2) - noise / values, 0
        )

    def refine(self, prior: np.ndarray, share: float, noise: float, used: np.ndarray) -> None:
        """Fit the `share` of the points that have the most prior variance."""
        prior = prior / (prior.sum() + 1e-30)
        kept = np.flatnonzero(prior > max(np.quantile(prior, 1 - share), 1e-9))
        variance, strengths = prior[kept], self.strengths[kept]
        stored = self.rows
        rows = (
            self.projector.rows(self.lattice.points_m[kept])[0] if stored is None else stored[kept]
        )
        if self.strengths.any():
            self.predicted = self.predict(rows, strengths)
        direction, before = np.zeros_like(strengths), 1.0
        for _ in range(STEPS):
            slope = self.image(rows, self.residual(used)) - noise * strengths / variance
            steepness = float(np.vdot(slope, variance * slope).real)
            if not steepness:
                break
            direction, before = variance * slope + steepness / before * direction, steepness
            change = self.predict(rows, direction)
            curvature = np.sum(abs(centred(change, used)[:, used]) ** 2)
            step = steepness / (curvature + noise * np.sum(abs(direction) ** 2 / variance))
            strengths = strengths + step * direction
            self.predicted += step * change
        self.strengths[:] = 0
        self.strengths[kept] = strengths


def centred(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    """(F, K) values less the mean of the used patterns: leakage that was not subtracted."""
    return values - values[:, used].mean(axis=1, keepdims=True)


def image_wideband(measurement: Measurement, check: bool = True) -> Sensed:
    layout, frequencies_hz = measurement.layout, measurement.frequencies_hz
    if are_few(layout, frequencies_hz, len(measurement.response)):
        solver = FewPatterns(layout, frequencies_hz, measurement.reflection)
        return solver.image(measurement.response, check)
    region, fit = layout.region, _Fit(measurement)
    used, noise = fitted_rows(len(measurement.response), 1 / 8), 1.0
    for share in SHARES[:-1]:
        fit.refine(fit.prior(used, noise), share, CAUTION * noise, used)
        noise = max(fit.unexplained(used, ~used), MIN_NOISE)
    measured, predicted = (centred(v, used)[:, ~used] for v in (fit.mixer.response, fit.predicted))
    verdict = judge_image(measured, predicted) if check else UNCHECKED
    if not verdict.trusted:
        return Sensed.nothing(region, "wideband", verdict)
    fit.refine(fit.prior(used, noise), SHARES[-1], CAUTION * noise, np.ones_like(used))
    # Dividing by the norms makes up half of the loss with distance, in decibels.
    power, floor = abs(fit.strengths) ** 2 / fit.norms, noise / fit.predicted.size / fit.norms
    return find_surfaces(fit.lattice, layout, power, floor, verdict)
