"""Correlate fields on the surface with a grid of tilted and curved wavefronts."""

from typing import NamedTuple

import numpy as np

from hil.rf.propagation import phasors
from hil.tuning.control_lines import Lines

_CURVE_STEP = 2.2  # radians at the window's edge; halfway between two costs 5% of the power
_MOST_CURVES = 4
_MOST_TILTS = 160


class WaveScan:
    """Candidate n is exp(-j (tilt x + curve x^2 + the same in y)) within a window, else 0."""

    def __init__(self, lines: Lines, window: np.ndarray, curved: bool = True) -> None:
        """The window lies within one surface."""
        self.window, self.surface = window, int(lines.surface_of[window][0])
        self._sites, self._waves, self._shapes = [], [], []
        reach_m = max(np.ptp(lines.xy_m[window], axis=0).max() / 2, 1e-6)
        # As curved as by two antennas at 1.3 widths of the window.
        most_curve = lines.wavenumbers.mean() * 0.375 / reach_m if curved else 0.0
        for along_m, sites in lines.lattice(window):
            shapes = _shapes(along_m, most_curve)
            phase = shapes @ np.stack([along_m, along_m**2])
            self._sites.append(sites)
            self._shapes.append(shapes)
            self._waves.append(phasors(phase))
        self.size = len(self._shapes[0]) * len(self._shapes[1])

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """(N, size): each of (N, G) rows of weights times each candidate, summed over the lines."""
        in_x, in_y = self._waves
        grid = np.zeros((len(weights), in_y.shape[1], in_x.shape[1]), np.complex64)
        grid[:, self._sites[1], self._sites[0]] = weights[:, self.window]
        return ((in_y @ grid).reshape(-1, in_x.shape[1]) @ in_x.T).reshape(len(weights), -1)

    def match(self, fields: np.ndarray) -> np.ndarray:
        """(size,) power of (F, G) fields in each candidate, with a free gain at each frequency."""
        return (abs(self.sums(fields.conj())) ** 2).sum(axis=0)

    def peaks(self, scores: np.ndarray, count: int) -> np.ndarray:
        """(count, 4) best candidates: tilts (rad/m) and curves (rad/m^2), each in x and y."""
        best = np.argpartition(-scores, min(count, self.size) - 1)[:count]
        row, column = np.divmod(best[np.argsort(-scores[best])], len(self._shapes[0]))
        return np.stack([self._shapes[0][column], self._shapes[1][row]], axis=2).reshape(-1, 4)


class Wave(NamedTuple):
    share: float  # of the power that would add up if every phase fitted
    tilts: np.ndarray  # rad/m in x and y, at the window's centre
    bends: np.ndarray  # rms radians of its x^2, y^2 and xy terms over the window

    @property
    def misfit(self) -> float:
        return 1 - self.share


def strongest_wave(scan: WaveScan, xy_m: np.ndarray, field: np.ndarray) -> Wave:
    """The scan's best candidate for a (G,) field, refined off the scan's grid."""
    peak = scan.peaks(scan.match(field[None]), 1)[0]
    xy_m, field = xy_m[scan.window], field[scan.window]
    centre_m = xy_m.mean(axis=0)
    x, y = (xy_m - centre_m).T
    terms = np.stack([x, y, x * x, y * y, x * y, np.ones_like(x)], axis=1)
    shape = np.r_[peak[:2] + 2 * peak[2:] * centre_m, peak[2:], 0, 0]
    weights = np.sqrt(abs(field))
    solver = np.linalg.pinv(terms * weights[:, None], 1e-9) * weights
    for _ in range(4):
        left = field * np.exp(1j * terms @ shape)
        shape -= solver @ np.sin(np.angle(left * left.sum().conj()))
    share = abs(field @ np.exp(1j * terms @ shape)) ** 2 / (abs(field).sum() ** 2 + 1e-300)
    return Wave(float(share), shape[:2], shape[2:5] * terms[:, 2:5].std(axis=0))


def _shapes(along_m: np.ndarray, most_curve: float) -> np.ndarray:
    """(N, 2) pairs of tilt and curve along one axis."""
    if len(along_m) == 1:
        return np.zeros((1, 2))
    pitch_m, width_m = np.median(np.diff(along_m)), np.ptp(along_m)
    count = min(2 * round(width_m / pitch_m + 1), _MOST_TILTS)
    tilts = 2 * np.pi * np.fft.fftfreq(count, pitch_m)
    step = _CURVE_STEP / (width_m / 2) ** 2
    steps = np.arange(np.clip(np.ceil(most_curve / step), 1, _MOST_CURVES))
    curves = steps * step + min(0.3 * step, most_curve / 4)
    return np.stack(np.meshgrid(tilts, curves), axis=2).reshape(-1, 2)
