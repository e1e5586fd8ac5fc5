"""The reweighted least-squares fit, of any number of views through the same patterns.

Back-projection leaves a floor of false echoes, because there are fewer patterns than elements.
Here it is only the first guess at where power lies. As a glint is fitted its false echoes go too,
which uncovers the edges that lie 30 dB and more below it.

The shipped wideband model was trained on these images: a change here needs a new model.
"""

from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hil.sensing.check import fitted_rows
from hil.sensing.limits import STORED_PATHS
from hil.sensing.measurement import Measurement, unit_rms
from hil.sensing.wideband.lattice import Lattice
from hil.sensing.wideband.lighting import unevenness
from hil.sensing.wideband.projector import Mixer, Projector
from hil.sensing.wideband.surroundings import Surroundings

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Tuned for the least held-out error, on smooth training shapes with and without walls.
STEPS = (3, 4, 4, 4)  # of conjugate gradients in each round; the last fits every pattern
HELD_OUT = 1 / 8  # of the patterns
CAUTION = 0.3  # how much of the unexplained power is taken for noise, not for echoes still missed
MIN_NOISE = 1e-3  # of the data's power
OVER_FLOOR, OUTSIDE_OVER_FLOOR = 1.5, 4.0  # times the false echoes' power, before a point is fitted
OUTSIDE = 0.3  # the prior weight of the surroundings, so that an even choice goes to the region
LEVELLING = 0.01  # of a point's own curvature, in the preconditioner
UNSTORED_SHARE = 0.3  # of a lattice too large to store, the most that one round fits
EMPTY = 1e-12  # the variance of a point that is not fitted


@dataclass(frozen=True, eq=False)
class EchoImage:
    """One view. Powers are at the lattice's points, as shares of the data's power."""

    lattice: Lattice
    power: np.ndarray  # what was fitted, and what is still left there
    fitted: np.ndarray
    backprojected: np.ndarray
    norms: np.ndarray  # how strongly the bench sees each point
    noise: float  # the share of the held-out power that the fit does not predict
    inside: float  # the share of the fitted power that lies in the region
    measured: np.ndarray  # the held-out values, less what the surroundings explain
    predicted: np.ndarray  # by the region's echoes


class EchoModel:
    """Between (points, views) strengths on the lattice and (F, K, views) responses."""

    def __init__(self, measurement: Measurement, alike: "EchoModel | None" = None) -> None:
        """`alike` is a model of the same bench under other patterns, which has done most of it."""
        layout, frequencies_hz = measurement.layout, measurement.frequencies_hz
        self.lattice: Lattice = alike.lattice if alike else Lattice(layout, frequencies_hz)
        self.mixer = Mixer(measurement)
        self.projector = Projector(layout, frequencies_hz, self.lattice.points_m)
        self.surroundings = Surroundings(layout, frequencies_hz, self.mixer)
        self._rows: csr_array | None = alike._rows if alike else None
        self.norms: np.ndarray = alike.norms if alike else np.ones(self.lattice.count, np.float32)
        if not alike and self.lattice.count * len(layout.elements_m) < STORED_PATHS:
            self._rows, self.norms = self.projector.rows(self.lattice.points_m)
        light = unevenness(measurement, self.mixer, self.lattice)
        # Scales each point's response to unit power, however the patterns light it.
        self.levels = np.ones((1, 1), np.float32) if light is None else light[:, None] ** -0.5

    def region_alone(self) -> "EchoModel":
        alone = copy(self)
        alone.surroundings = copy(self.surroundings)
        alone.surroundings.count = 0
        return alone

    def survey(self, responses: np.ndarray) -> np.ndarray:
        """The adjoint, at every point."""
        if self._rows is not None:
            return self.levels * self._image(self._rows, responses)
        images = []
        for view in responses.transpose(2, 0, 1):
            field = self.mixer.field(view)
            image, self.norms = self.projector.image_once(self.lattice.points_m, field)
            images.append(image)
        return self.levels * np.stack(images, axis=1)

    def choose(self, variance: np.ndarray) -> None:
        """From now on, `responses` and `image` need serve only the points that have variance."""
        most = variance.max(axis=1)
        if self._rows is None:
            variance[most <= np.quantile(most, 1 - UNSTORED_SHARE)] = 0
        kept = self._kept = np.flatnonzero(variance.any(axis=1))
        points_m = self.lattice.points_m[kept]
        self._chosen = self.projector.rows(points_m)[0] if self._rows is None else self._rows[kept]

    def responses(self, strengths: np.ndarray) -> np.ndarray:
        views = (self.levels * strengths)[self._kept].T
        fields = (self.projector.field(self._chosen, view) for view in views)
        return np.stack([self.mixer.responses(field) for field in fields], axis=2)

    def image(self, responses: np.ndarray) -> np.ndarray:
        image = np.zeros((self.lattice.count, responses.shape[2]), np.complex64)
        image[self._kept] = self._image(self._chosen, responses)
        return self.levels * image

    def _image(self, rows: "csr_array", responses: np.ndarray) -> np.ndarray:
        fields = (self.mixer.field(view) for view in responses.transpose(2, 0, 1))
        return np.stack([self.projector.image(rows, field) for field in fields], axis=1)


def reweight(model: EchoModel, responses: list[np.ndarray]) -> list[EchoImage]:
    """An image of each (K, F) view."""
    data = np.stack([unit_rms((view - view.mean(axis=0)).T) for view in responses], axis=2)
    fit, used = _Fit(model, data), fitted_rows(data.shape[1], HELD_OUT)
    backprojected, noise = None, np.ones(len(responses), np.float32)
    for steps in STEPS[:-1]:
        power = fit.restored(used, noise)
        backprojected = power if backprojected is None else backprojected
        fit.refine(power, used, noise, steps)
        noise = np.maximum(_mean_power(_centred(fit.left, used)[:, ~used]), np.float32(MIN_NOISE))
    assert backprojected is not None
    inside, every = slice(model.lattice.count), np.ones_like(used)
    predicted = _centred(model.responses(fit.strengths[inside]), used)[:, ~used]
    measured = _centred(fit.left, used)[:, ~used] + predicted
    fit.refine(fit.restored(every, noise), every, noise, STEPS[-1])
    restored, fitted = fit.restored(every), _power(fit.strengths)
    return [
        EchoImage(
            model.lattice,
            power=restored[inside, view],
            fitted=fitted[inside, view],
            backprojected=backprojected[inside, view],
            norms=model.norms / model.levels[:, 0],
            noise=float(noise[view]),
            inside=float(fitted[inside, view].sum() / (fitted[:, view].sum() + 1e-30)),
            measured=measured[..., view],
            predicted=predicted[..., view],
        )
        for view in range(len(responses))
    ]


class _Fit:
    """`strengths` are the lattice's and then the surroundings'. `left` is what they leave."""

    def __init__(self, model: EchoModel, data: np.ndarray) -> None:
        self._model, self._data, self._points = model, data, model.lattice.count
        count = self._points + model.surroundings.count
        self.strengths, self.left = np.zeros((count, data.shape[2]), np.complex64), data.copy()

    def restored(self, used: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """Each point's power, judged afresh from the data."""
        left = _centred(self.left, used) * used[:, None]
        if noise is not None:
            # Fitting has shrunk what is left, and with it the signs of what was missed.
            left /= np.sqrt(_mean_power(left[:, used]) / noise) + np.float32(1e-20)
        missed = np.concatenate([self._model.survey(left), self._model.surroundings.image(left)])
        return _power(self.strengths + missed / (len(left) * int(used.sum())))

    def refine(self, power: np.ndarray, used: np.ndarray, noise: np.ndarray, steps: int) -> None:
        model, points, values = self._model, self._points, len(self._data) * int(used.sum())
        floor = noise / values
        local = np.stack([model.lattice.smooth(view) for view in power[:points].T], axis=1)
        outside = OUTSIDE * (power[points:] - OUTSIDE_OVER_FLOOR * floor)
        variance = np.maximum(np.concatenate([local - OVER_FLOOR * floor, outside]), 0)
        variance /= np.maximum(variance.sum(axis=0), 1)
        model.choose(variance[:points])
        ridge = CAUTION * noise / (variance + EMPTY)
        scale = 1 / (ridge + LEVELLING * values)
        if self.strengths.any():
            self.strengths *= variance / (variance + floor)
            self.left = self._data - self._responses(self.strengths)
        direction, before = np.zeros_like(self.strengths), np.float32(1)
        for _ in range(steps):
            left = _centred(self.left, used) * used[:, None]
            slope = np.concatenate([model.image(left), model.surroundings.image(left)])
            slope -= ridge * self.strengths
            steepness = np.sum(scale * _power(slope), axis=0) + np.float32(1e-30)
            direction, before = scale * slope + steepness / before * direction, steepness
            change = self._responses(direction)
            curvature = values * _mean_power(_centred(change, used)[:, used])
            step = steepness / (curvature + np.sum(ridge * _power(direction), axis=0) + 1e-30)
            self.strengths += step * direction
            self.left -= step * change

    def _responses(self, strengths: np.ndarray) -> np.ndarray:
        inside, outside = np.split(strengths, [self._points])
        return self._model.responses(inside) + self._model.surroundings.responses(outside)


def _centred(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    """(F, K, views) less the mean of the used patterns: leakage that was not subtracted."""
    return values - (used / used.sum()).astype(np.float32)[None] @ values


def _power(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2


def _mean_power(values: np.ndarray) -> np.ndarray:
    return _power(values).mean(axis=(0, 1))
