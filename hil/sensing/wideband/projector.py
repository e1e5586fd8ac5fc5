"""The wideband model and its adjoint, at a cost that hardly grows with the number of frequencies.

Over the band, an echo is its phase at the centre frequency times a slow function of path length.
So each element keeps one finely sampled profile against length, and a point reads or adds to a
single sample of it: a sparse matrix with one entry for each point and element.
"""

from typing import TYPE_CHECKING

import numpy as np

from hil.rf.propagation import phasors, wavenumber
from hil.rf.scattering import Layout
from hil.sensing.measurement import Measurement, unit_rms

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SAMPLES = 12  # of a profile, for each range resolution: rounding then errs by -27 dB


class Projector:
    """Between strengths at points and the (F, M) field that they leave at the elements."""

    def __init__(self, layout: Layout, frequencies_hz: np.ndarray, points_m: np.ndarray) -> None:
        self.layout = layout
        k = wavenumber(frequencies_hz)
        self._centre_k = (k.max() + k.min()) / 2
        middle_m = layout.elements_m.mean(axis=0)
        radius_m = np.linalg.norm(layout.elements_m - middle_m, axis=1).max()
        lengths_m = sum(np.linalg.norm(points_m - end, axis=1) for end in (middle_m, layout.rx_m))
        self._step_m = min(2 * np.pi / max(np.ptp(k), 1e-9) / SAMPLES, 1.0)
        self._start_m = np.min(lengths_m) - radius_m - self._step_m
        samples_m = np.arange(
            self._start_m, np.max(lengths_m) + radius_m + 2 * self._step_m, self._step_m
        )
        self._spectra = phasors(np.outer(k - self._centre_k, samples_m))  # (F, samples)

    def rows(self, points_m: np.ndarray) -> tuple["csr_array", np.ndarray]:
        """The matrix for some of the points, with rows of unit norm, and their norms before."""
        from scipy.sparse import csr_array

        count, samples = len(self.layout.elements_m), self._spectra.shape[1]
        values = np.empty((len(points_m), count), np.complex64)
        columns = np.empty(values.shape, np.int32)
        norms = np.empty(len(points_m), np.float32)
        first = np.arange(count, dtype=np.int32) * samples
        for block in self.layout.blocks(len(points_m)):
            amplitude, length_m = self.layout.echo_paths(points_m[block])
            norms[block] = np.sqrt(np.einsum("pm,pm->p", amplitude, amplitude)) + 1e-20
            amplitude /= norms[block, None]
            values[block] = phasors(length_m * np.float32(self._centre_k), amplitude)
            length_m -= np.float32(self._start_m - self._step_m / 2)
            length_m /= np.float32(self._step_m)
            np.add(length_m.astype(np.int32), first, out=columns[block])
        starts = np.arange(len(points_m) + 1, dtype=np.int32) * count
        shape = len(points_m), count * samples
        return csr_array((values.ravel(), columns.ravel(), starts), shape), norms

    def field(self, rows: "csr_array", strengths: np.ndarray) -> np.ndarray:
        return self._spectra @ (rows.T @ strengths).reshape(-1, self._spectra.shape[1]).T

    def image(self, rows: "csr_array", field: np.ndarray) -> np.ndarray:
        """The adjoint of `field`."""
        return (rows @ (field.T.conj() @ self._spectra).ravel()).conj()

    def image_once(self, points_m: np.ndarray, field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`image` and the norms, without ever holding the whole matrix."""
        step = max(1, 4_000_000 // len(self.layout.elements_m))
        parts = []
        for start in range(0, len(points_m), step):
            rows, norms = self.rows(points_m[start : start + step])
            parts.append((self.image(rows, field), norms))
        image, norms = map(np.concatenate, zip(*parts, strict=True))
        return image, norms


class Mixer:
    """Between the (F, M) field of `Projector` and the (F, K) responses to the patterns.

    Both are scaled so that a point of unit strength, and the measurements, have unit rms.
    """

    def __init__(self, measurement: Measurement) -> None:
        reflection = measurement.reflection
        if reflection.ndim == 3:
            reflection = reflection.transpose(2, 0, 1)
        self._reflection = np.ascontiguousarray(reflection, np.complex64)
        sample = reflection.reshape(-1, *reflection.shape[-2:])[:: max(1, len(reflection) // 3)]
        feed = measurement.layout.feed(measurement.frequencies_hz).T
        gain = np.sqrt(sample.var(axis=1).mean() * np.mean(abs(feed) ** 2))
        self._feed = (feed / (gain or 1)).astype(np.complex64)
        response = measurement.response
        self.response = unit_rms((response - response.mean(axis=0, dtype=complex)).T)

    def sent(self, tone: int) -> np.ndarray:
        """(K, M): the wave that each element sends in each pattern, at one frequency."""
        reflection = self._reflection if self._reflection.ndim == 2 else self._reflection[tone]
        return reflection * self._feed[tone]

    def responses(self, field: np.ndarray) -> np.ndarray:
        if self._reflection.ndim == 2:
            return (field * self._feed) @ self._reflection.T
        return (self._reflection @ (field * self._feed)[..., None])[..., 0]

    def field(self, responses: np.ndarray) -> np.ndarray:
        """The adjoint of `responses`."""
        if self._reflection.ndim == 2:
            return (responses.conj() @ self._reflection * self._feed).conj()
        return ((responses.conj()[:, None] @ self._reflection)[:, 0] * self._feed).conj()
