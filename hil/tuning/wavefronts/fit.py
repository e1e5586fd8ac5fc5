"""Explain the field on the surface by a few smooth wavefronts.

A wavefront is the product of the waves from both antennas, or from an echo of one. Its phase and
log amplitude are low polynomials in x and y, which needs no knowledge of where the antennas stand
or how they taper. Its gain is free at each frequency, so cables and delays do not matter.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from hil.rf.propagation import phasors
from hil.tuning.control_lines import Lines
from hil.tuning.wavefronts.amplitudes import power_gains, power_scores
from hil.tuning.wavefronts.probes import Probes, independent_count
from hil.tuning.wavefronts.scan import WaveScan

_FLOOR = 1e-7  # of the misfit's power, for values of about 1: single precision ends here
_SQUINT = 0.6  # radians at the window's edge, by which frequencies in one scan may disagree


@dataclass(frozen=True)
class Wavefronts:
    shapes: np.ndarray  # (P, Q) polynomial coefficients, in prior standard deviations
    surfaces: np.ndarray  # (P,) the one that each lights
    gains: np.ndarray  # (F, 1 + P): the static path, then each wavefront
    misfit: np.ndarray  # (F, K) whitened

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def power(self) -> float:
        """Of the misfit."""
        return float(np.mean(abs(self.misfit) ** 2)) + _FLOOR


class Fitter:
    """The first of the lines' frequencies is the central one. Values are scaled to about 1."""

    def __init__(self, lines: Lines, most: int) -> None:
        self.lines, self.most = lines, most
        x, y = lines.xy_m.T
        k = lines.wavenumbers[:, None]
        reach_m = max(float(np.hypot(x, y).max()), 1e-3)
        near_m = 3 * reach_m
        self._units = k[0] * [10, 10, 1 / near_m, 1 / near_m]  # of tilts and curves
        phases = [
            k / k[0] * unit * t for unit, t in zip(self._units, (x, y, x * x, y * y), strict=True)
        ]
        higher = [k * x * y * 0.4 / near_m] + [
            k * x**i * y ** (order - i) * 0.3 / near_m ** (order - 1)
            for order in (3, 4)
            for i in range(order + 1)
        ]
        # Tilts one grating lobe apart agree at one frequency, and part at the others.
        squints = [(k - k[0]) * x, (k - k[0]) * y]
        phases += [term for term in higher + squints if abs(term).max() > 0.08]
        u, v = x / reach_m, y / reach_m
        levels = [0.2 * u, 0.2 * v, 0.5 * u * u, 0.5 * v * v]
        terms = [-1j * term for term in phases] + [term + 0 * k for term in levels]
        self._is_level = np.arange(len(terms)) >= len(phases)
        self._basis = np.stack(terms, axis=2).astype(np.complex64)  # (F, G, Q)

    def waves(self, shapes: np.ndarray, surfaces: ArrayLike) -> np.ndarray:
        """(F, G, P)."""
        shapes = shapes.T.astype(np.float32)
        phase, level = self._basis.imag @ shapes, self._basis[0].real @ shapes
        lit = self.lines.surface_of[:, None] == surfaces
        return phasors(-phase, np.exp(level.clip(-20, 5)) * lit)

    def field(self, fit: Wavefronts) -> np.ndarray:
        """(F, G)."""
        return (self.waves(fit.shapes, fit.surfaces) @ fit.gains[:, 1:, None])[..., 0]

    def conjugate(self, fit: Wavefronts) -> Wavefronts:
        """With two states, this gives the same amplitudes but for the neighbour term."""
        turn = np.exp(-1j * np.angle((self.lines.states**2).sum(axis=(1, 2))))[:, None]
        gains = np.c_[fit.gains[:, :1].conj(), fit.gains[:, 1:].conj() * turn]
        return replace(fit, shapes=np.where(self._is_level, fit.shapes, -fit.shapes), gains=gains)

    def tilts_and_curves(self, fit: Wavefronts) -> np.ndarray:
        """(P, 4) at the centre, as `WaveScan.peaks` gives them."""
        return fit.shapes[:, :4] * self._units

    def none(self, probes: Probes) -> Wavefronts:
        """The static path alone."""
        static = probes.values.mean(axis=1, keepdims=True).astype(complex) * probes.has_static
        return self._refined(
            probes, np.zeros((0, self._basis.shape[2])), np.zeros(0, int), static, 2
        )

    def fit(self, probes: Probes, window: np.ndarray, start: Wavefronts | None) -> Wavefronts:
        """Refine `start`, then add wavefronts while they explain more than chance would."""
        lines, fit = self.lines, self.none(probes)
        scans = [
            WaveScan(lines, window & (lines.surface_of == n)) for n in range(len(lines.models))
        ]
        candidates = sum(scan.size for scan in scans)
        if start:
            kept = self._refined(probes, start.shapes, start.surfaces, start.gains)
            fit = kept if self._beats(probes, kept, fit, candidates) else fit
        while len(fit) < self.most:
            guesses = (guess for scan in scans for guess in self._guesses(probes, fit, scan))
            trials = [self._refined(probes, *guess) for guess in guesses]
            best = min(trials, key=lambda trial: trial.power)
            if not self._beats(probes, best, fit, candidates):
                break
            fit = best
        fields = self.waves(fit.shapes, fit.surfaces) * fit.gains[:, None, 1:]
        order = np.argsort(-(abs(fields) ** 2).sum(axis=(0, 1)))
        gains = fit.gains[:, np.r_[0, 1 + order]]
        return Wavefronts(fit.shapes[order], fit.surfaces[order], gains, fit.misfit)

    def _beats(self, probes: Probes, more: Wavefronts, fewer: Wavefronts, candidates: int) -> bool:
        independent = independent_count(fewer.misfit)
        spare = self._spare(probes, len(more), independent) * independent
        evidence = spare / 2 * np.log(fewer.power / more.power)
        # What the best of so many candidates gains from noise alone, once it is refined.
        chance = np.log(candidates) + (4 if probes.coherent else 8) + 1.5 * independent
        return evidence > (len(more) - len(fewer)) * chance

    def _spare(self, probes: Probes, count: int, independent: float) -> float:
        """Real numbers measured at each frequency, less those that `count` wavefronts use up."""
        numbers = probes.values.shape[1] * (1 + probes.coherent)
        return max(numbers - 2 - count * (2 + 7 / independent), 1.0)

    def _guesses(
        self, probes: Probes, fit: Wavefronts, scan: WaveScan
    ) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Shapes, surfaces and gains from which to refine `fit` with one more wavefront."""
        k, reach_m = self.lines.wavenumbers, abs(self.lines.xy_m[scan.window]).max()
        near = abs(k - k[0]) * reach_m < _SQUINT
        surfaces = np.r_[fit.surfaces, scan.surface]
        sums = None if fit else probes.responses(scan)
        if sums is not None and not probes.coherent:
            shapes = self._from(scan.peaks(power_scores(probes, sums, near), 3))
            responses = probes.respond(self.waves(shapes, scan.surface))
            return [
                (shapes[i : i + 1], surfaces, power_gains(probes.values, responses[..., i]))
                for i in range(len(shapes))
            ]
        phases = _phases(probes, self._predicted(probes, fit.shapes, fit.surfaces, fit.gains)[2])
        image = probes.image(fit.misfit, phases)[near]
        scores = scan.match(image)
        if sums is not None:  # a few patterns see some candidates much better than others
            scores /= (abs(probes.whiten(sums - sums.mean(axis=0))) ** 2).sum(axis=0) + _FLOOR
        shapes = self._from(scan.peaks(scores, 8))
        # An echo shares one of its two waves with the strongest path, and so its shape.
        if len(own := fit.shapes[fit.surfaces == scan.surface][:1]):
            flat = WaveScan(self.lines, scan.window, curved=False)
            beside = flat.match(image * self.waves(own, scan.surface)[near, :, 0].conj())
            shapes = np.vstack([shapes, own + self._from(flat.peaks(beside, 4))])
        responses = probes.respond(self.waves(shapes, scan.surface)) * phases.conj()[..., None]
        responses = probes.whiten(responses)
        pulls = (fit.misfit[:, None] @ responses.conj())[:, 0]
        gains = pulls / ((abs(responses) ** 2).sum(axis=1) + _FLOOR)
        ranked = np.argsort(-(gains * pulls.conj()).real.sum(axis=0))[: 1 if fit else 2]
        return [
            (np.vstack([fit.shapes, shapes[i]]), surfaces, np.c_[fit.gains, gains[:, i]])
            for i in ranked
        ]

    def _from(self, peaks: np.ndarray) -> np.ndarray:
        return np.pad(peaks / self._units, ((0, 0), (0, self._basis.shape[2] - 4)))

    def _predicted(
        self, probes: Probes, shapes: np.ndarray, surfaces: np.ndarray, gains: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The waves, the (F, K, 1 + P) response to each gain, and the (F, K) values."""
        waves = self.waves(shapes, surfaces)
        static = np.full((*probes.values.shape, 1), probes.has_static, np.complex64)
        columns = np.concatenate([static, probes.respond(waves)], axis=2)
        return waves, columns, (columns @ gains[..., None].astype(np.complex64))[..., 0]

    def _refined(
        self,
        probes: Probes,
        shapes: np.ndarray,
        surfaces: np.ndarray,
        gains: np.ndarray,
        steps: int = 12,
    ) -> Wavefronts:
        """Levenberg-Marquardt on the misfit, with the shapes' prior."""

        def evaluate(shapes: np.ndarray, gains: np.ndarray) -> tuple[Wavefronts, tuple]:
            parts = self._predicted(probes, shapes, surfaces, gains)
            error = probes.values - (parts[2] if probes.coherent else abs(parts[2]))
            misfit = probes.whiten(error[..., None])[..., 0]
            return Wavefronts(shapes, surfaces, gains, misfit), parts

        fit, parts = evaluate(shapes, gains)
        damping = 1e-4
        for _ in range(steps):
            independent = independent_count(fit.misfit)
            spare = self._spare(probes, len(fit), independent) * independent
            prior = fit.power * fit.misfit.size / spare
            cost = fit.power * fit.misfit.size + prior * (fit.shapes**2).sum()
            system = self._system(probes, fit, *parts)
            for _ in range(5):
                shape_step, gain_step = _step(*system, fit.shapes.ravel(), prior, damping)
                trial, trial_parts = evaluate(
                    fit.shapes + shape_step.reshape(shapes.shape), fit.gains + gain_step
                )
                gained = cost - trial.power * trial.misfit.size - prior * (trial.shapes**2).sum()
                if gained > 0:
                    fit, parts, damping = trial, trial_parts, damping / 10
                    break
                damping = max(damping * 20, 1e-2)
            if gained < 0.5 * prior:
                break
        return fit

    def _system(
        self,
        probes: Probes,
        fit: Wavefronts,
        waves: np.ndarray,
        columns: np.ndarray,
        predicted: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """Normal equations at each frequency, for the gains' two parts and then the shapes."""
        fields = waves * fit.gains[:, None, 1:].astype(np.complex64)
        slopes = (fields[..., None] * self._basis[:, :, None]).reshape(*waves.shape[:2], -1)
        slopes = np.concatenate([columns, 1j * columns, probes.respond(slopes)], axis=2)
        if not probes.coherent:
            slopes = (slopes * _phases(probes, predicted).conj()[..., None]).real.copy()
        slopes = probes.whiten(slopes)
        slopes = np.concatenate([slopes, fit.misfit[..., None]], axis=2)
        if probes.coherent:
            slopes = np.concatenate([slopes.real, slopes.imag], axis=1)
        slopes = slopes.astype(float)
        normal = slopes.mT @ slopes
        return normal[:, :-1, :-1], normal[:, :-1, -1:], 2 * columns.shape[2]


def _step(
    normal: np.ndarray, pull: np.ndarray, n: int, shapes: np.ndarray, prior: float, damping: float
) -> tuple[np.ndarray, np.ndarray]:
    """Eliminating each frequency's `n` gain parts leaves one small system for the shapes."""
    normal = normal * (1 + (damping + 1e-8) * np.eye(normal.shape[1]))
    mixed = normal[:, :n, n:]
    solved = np.linalg.solve(
        normal[:, :n, :n] + _FLOOR * np.eye(n), np.concatenate([mixed, pull[:, :n]], axis=2)
    )
    reduced = (np.concatenate([normal[:, n:, n:], pull[:, n:]], axis=2) - mixed.mT @ solved).sum(0)
    step = np.linalg.solve(
        reduced[:, :-1] + prior * np.eye(len(shapes)), reduced[:, -1] - prior * shapes
    )
    parts = solved[..., -1] - solved[..., :-1] @ step
    return step, parts[:, : n // 2] + 1j * parts[:, n // 2 :]


def _phases(probes: Probes, predicted: np.ndarray) -> np.ndarray:
    """An amplitude measures the part of a value along its own phase, which the model supplies."""
    return np.ones_like(predicted) if probes.coherent else np.exp(1j * np.angle(predicted))
