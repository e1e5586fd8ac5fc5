"""Echoes from the rest of the room: every direction and delay, focused beyond the region.

An object shades the walls' echoes, and passes its own on by them. That is often most of the power.
Left out of a fit, it raises the floor of false echoes above the object's edges.
"""

import numpy as np

from hil.rf.propagation import phasors, wavenumber
from hil.rf.scattering import Layout
from hil.sensing.wideband.projector import Mixer

WIDEST = 0.9  # the sine of the widest angle; an element hardly radiates beyond it
MAX_PRODUCTS = 8e9  # in building it. So many measurements leave a low floor without its help


class Surroundings:
    """Between (count, views) strengths and (F, K, views) responses."""

    def __init__(self, layout: Layout, frequencies_hz: np.ndarray, mixer: Mixer) -> None:
        from scipy.spatial.distance import cdist

        middle_m, k = layout.elements_m.mean(axis=0), wavenumber(frequencies_hz)
        steps = 2 * np.pi / k.max() / np.maximum(np.ptp(layout.elements_m, axis=0)[:2], 1e-3)
        u, v = (np.arange(-int(WIDEST / step), int(WIDEST / step) + 1) * step for step in steps)
        sines = np.stack(np.meshgrid(u, v, indexing="ij"), axis=-1).reshape(-1, 2)
        sines = sines[np.sum(sines**2, axis=1) <= WIDEST**2]
        tones, patterns, elements = len(k), mixer.response.shape[1], len(layout.elements_m)
        flat = np.ptp(layout.elements_m[:, 2]) * k.max() < 1
        affordable = tones * len(sines) * (patterns * elements + 50 * tones**2) < MAX_PRODUCTS
        self.count = tones * len(sines) if flat and affordable and np.ptp(k) else 0
        if not self.count:
            return
        range_m = 2 * (layout.region.high_m[2] - middle_m[2])
        rays = np.column_stack([sines, np.sqrt(1 - np.sum(sines**2, axis=1))])
        lengths_m = (cdist(layout.elements_m, middle_m + range_m * rays) - range_m).astype("f4")
        self._beams = np.stack(
            [
                mixer.sent(tone) @ phasors(np.float32(k[tone]) * lengths_m, elements**-0.5)
                for tone in range(tones)
            ]
        )
        delays_m = 2 * np.pi * np.arange(tones) * (tones - 1) / tones / np.ptp(k)
        self._spectra = phasors(np.outer(k - k.min(), delays_m))

    def responses(self, strengths: np.ndarray) -> np.ndarray | float:
        if not self.count:
            return 0.0
        tones, _, directions = self._beams.shape
        spectra = self._spectra @ strengths.reshape(tones, -1)
        return self._beams @ spectra.reshape(tones, directions, -1)

    def image(self, responses: np.ndarray) -> np.ndarray:
        """The adjoint of `responses`."""
        if not self.count:
            return np.zeros((0, responses.shape[2]), np.complex64)
        spectra = (self._beams.mT @ responses.conj()).reshape(len(responses), -1)
        return (self._spectra.T @ spectra).conj().reshape(self.count, -1)
