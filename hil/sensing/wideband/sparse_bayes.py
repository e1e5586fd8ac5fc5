"""Wideband imaging from few patterns, by sparse Bayesian learning.

The quick solver in `wideband` takes every point to be lit alike and every false echo to be equally
strong, which holds only for many patterns. This one works out the covariance of the measurements,
so it knows what each pattern lights and which echoes can be mistaken for which.

Each point's echo is Gaussian, with a variance that is smooth across the region. Each round compares
the power that the data give to a neighbourhood with the power that the variances lead one to
expect there, and scales the variances by the ratio.
"""

from dataclasses import replace

import numpy as np

from hil.rf.propagation import phasors, wavenumber
from hil.rf.scattering import Layout
from hil.sensing.check import fitted_rows, judge_image
from hil.sensing.measurement import unit_rms
from hil.sensing.prior import echo_chances
from hil.sensing.result import UNCHECKED, Sensed
from hil.sensing.wideband.lattice import Lattice, rough_count
from hil.sensing.wideband.thresholding import find_surfaces
from hil.sensing.wideband.tones import Tones, tone_count

# Tuned for the F-score of rough training shapes, on the paper's bench with few patterns.
MAX_PATTERNS = 199  # a round's cost grows with their square, and the quick solver copes from here
MAX_VALUES, MAX_ECHOES = 4000, 40_000_000  # for one point, and for all of them
# Rounds before the check and after it. From `ENOUGH` patterns, fewer are needed.
ROUNDS, QUICK_ROUNDS, ENOUGH = (5, 3), (3, 1), 150
STRIDE = 1.2  # the power of the ratio that a round applies
DOUBT = 0.25  # measured values' worth of evidence for an empty neighbourhood; it keeps noise out
FIRST_NOISE, MIN_NOISE = 0.3, 0.03  # of the data's power
BLOCK = 256  # points at a time
PROBES = 12  # random draws that stand for the expected power
EXACT_POINTS = 1500  # the brightest; the others count as independent noise
ACROSS, DEEP = 0.5, 0.7  # a neighbourhood's radius: in patterns' shares of a plane, and in planes
WEAK_WIDTH, WEAK_DOUBT = 3.0, 0.9  # growth of radius and doubt with noise past FIRST_NOISE
WEAK_ACROSS = 2.0  # lattice steps, at which that growth stops
SEPARATE = 0.35  # the overlap of two patterns' light, below which they are beams
CAVEAT = (
    "These patterns light separate places, so nothing tests the element order, or that each "
    "response belongs to its pattern."
)


def are_few(layout: Layout, frequencies_hz: np.ndarray, patterns: int) -> bool:
    """Whether they are fewer than the directions that the surface resolves, and affordable."""
    if patterns > MAX_PATTERNS or not np.ptp(frequencies_hz):
        return False
    values = patterns * tone_count(layout, frequencies_hz)
    if values > MAX_VALUES or values * rough_count(layout, frequencies_hz) > MAX_ECHOES:
        return False
    return patterns <= directions(Lattice(layout, frequencies_hz))


def directions(lattice: Lattice) -> float:
    """How many the surface resolves across the middle of the region."""
    return float(np.median(lattice.inside.sum(axis=(0, 1))))


class SparseBayes:
    """The model of one bench and one set of patterns, which serves any number of objects.

    `_echoes` is (points, tones * K): the response to a unit echo from each point.
    """

    def __init__(self, layout: Layout, frequencies_hz: np.ndarray, reflection: np.ndarray) -> None:
        self._layout, self._lattice = layout, Lattice(layout, frequencies_hz)
        self._tones, points_m = Tones(layout, frequencies_hz), self._lattice.points_m
        chosen_hz = frequencies_hz[self._tones.chosen]
        states = (
            reflection[..., self._tones.chosen] if reflection.ndim == 3 else reflection[..., None]
        )
        sent = (states - states.mean(axis=0)) * layout.feed(chosen_hz)
        sent = np.ascontiguousarray(sent.T, np.complex64)  # (tones, M, K)
        self._shape = len(chosen_hz), len(reflection)
        echoes = np.empty((len(points_m), *self._shape), np.complex64)
        self._norms = np.empty(len(points_m))
        for start in range(0, len(points_m), BLOCK):
            block = slice(start, start + BLOCK)
            amplitude, length_m = layout.echo_paths(points_m[block])
            self._norms[block] = np.linalg.norm(amplitude, axis=1)
            for tone, k in enumerate(wavenumber(chosen_hz).astype(np.float32)):
                echoes[block, tone] = phasors(k * length_m, amplitude) @ sent[tone]
            echoes[block] = self._tones.from_chosen @ echoes[block]
        self._echoes = echoes.reshape(len(points_m), -1)
        self._powers = abs(self._echoes) ** 2
        self._energy = self._powers.mean(axis=1)
        planes = np.nonzero(self._lattice.inside)[2]
        self._first = echo_chances(layout, points_m) * self._lattice.steps_m.prod(axis=1)[planes]
        self._first *= (1 - FIRST_NOISE) / (self._first @ self._energy)
        self._across = ACROSS * np.sqrt(directions(self._lattice) / len(reflection))
        self._beams = self._overlap() < SEPARATE

    def image(self, response: np.ndarray, check: bool = True) -> Sensed:
        data = unit_rms(self._tones.from_sweep @ (response - response.mean(axis=0)).T)
        beams, rng = self._beams, np.random.default_rng(0)
        # One beam says nothing of another, but a beam's other frequencies do.
        used = fitted_rows(data.size if beams else len(response), 1 / 8)
        used = np.resize(used, self._shape)
        before, after = ROUNDS if len(response) < ENOUGH else QUICK_ROUNDS
        variance, noise = self._first, FIRST_NOISE
        for _ in range(before):
            strengths, variance, noise = self._learn(data, used, variance, noise, rng)
        predicted = (strengths @ self._echoes).reshape(self._shape)
        held = (_centred(values, used)[~used] for values in (data, predicted))
        verdict = judge_image(*held) if check else UNCHECKED
        if not verdict.trusted:
            return Sensed.nothing(self._layout.region, "wideband", verdict)
        for _ in range(after):
            strengths, variance, noise = self._learn(data, np.ones_like(used), variance, noise, rng)
        if beams and check:
            verdict = replace(verdict, message=f"{verdict.message} {CAVEAT}")
        # The norms leave half of the loss with distance in, in decibels, as the quick solver does.
        power = abs(strengths) ** 2 * self._norms
        return find_surfaces(self._lattice, self._layout, power, np.zeros_like(power), verdict)

    def _overlap(self) -> float:
        """The cosine between the maps of power that two patterns lay on the likely places."""
        light = self._powers.reshape(-1, *self._shape).sum(axis=1)
        light *= np.sqrt(self._first / (self._energy + 1e-30))[:, None]
        light /= np.linalg.norm(light, axis=0) + 1e-30
        return float(np.median(light.T @ light))

    def _learn(
        self,
        data: np.ndarray,
        used: np.ndarray,
        variance: np.ndarray,
        noise: float,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The most probable strengths, and the next round's variances and noise."""
        from scipy.linalg import solve_triangular

        root = self._covariance_root(used, variance, noise)
        white = solve_triangular(root, _centred(data, used)[used], lower=True, check_finite=False)
        # Beside the data go draws from the model itself, whose results are what to expect.
        draws = phasors(rng.uniform(0, 2 * np.pi, (len(white), PROBES)))
        weights = np.zeros((1 + PROBES, *self._shape), np.complex64)
        weights[:, used] = solve_triangular(
            root, np.column_stack([white, draws]), "C", lower=True, check_finite=False
        ).T
        weights = (_centred(weights, used) * used).reshape(1 + PROBES, -1)
        pulls = (self._echoes @ weights.conj().T).conj()
        powers, left = variance[:, None] * abs(pulls) ** 2, np.sum(abs(weights) ** 2, axis=1)
        # A weak echo needs a wider neighbourhood and more evidence, or noise is taken for it.
        weak = max(noise - FIRST_NOISE, 0)
        across = max(min(self._across * (1 + WEAK_WIDTH * weak), WEAK_ACROSS), self._across)
        doubt = DOUBT + WEAK_DOUBT * weak * (across / self._across) ** 2
        found = self._local_sum(powers[:, 0], across)
        expected = self._local_sum(powers[:, 1:].mean(axis=1), across)
        return (
            (variance * pulls[:, 0]).astype(np.complex64),
            variance * (found / (expected + doubt)) ** STRIDE,
            max(noise * left[0] / left[1:].mean(), MIN_NOISE),
        )

    def _covariance_root(self, used: np.ndarray, variance: np.ndarray, noise: float) -> np.ndarray:
        """The lower Cholesky factor, for the used values."""
        from scipy.linalg import blas, cholesky

        exact = np.argsort(-variance * self._energy)[: max(EXACT_POINTS, len(variance) // 6)]
        spread = _centred(self._echoes[exact].reshape(-1, *self._shape), used)[:, used]
        spread *= np.sqrt(variance[exact, None], dtype=np.float32)
        rest = variance.astype(np.float32)
        rest[exact] = 0
        covariance = blas.cherk(1, spread.T, lower=1)
        covariance[np.diag_indices(len(covariance))] += noise + (rest @ self._powers)[used.ravel()]
        return cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)

    def _local_sum(self, values: np.ndarray, across: float) -> np.ndarray:
        from scipy.ndimage import gaussian_filter

        radii = np.array([across, across, DEEP])
        volume = gaussian_filter(self._lattice.volume(values), radii, mode="constant")
        return volume[self._lattice.inside] * np.maximum(np.sqrt(2 * np.pi) * radii, 1).prod()


def _centred(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    """(..., tones, K) less each tone's mean over the used patterns: leakage that was left in."""
    shares = (used / used.sum(axis=1, keepdims=True)).astype(np.float32)
    return values - np.einsum("...tk,tk->...t", values, shares)[..., None]
