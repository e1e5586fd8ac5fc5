"""Where a pattern sends the feed's wave, by the surface's model, quickly enough to follow a run."""

import numpy as np
from numpy.typing import ArrayLike

from hil.rf.codebooks import FAR_M
from hil.rf.decibels import amplitude_db
from hil.rf.propagation import direction, wave, wavenumber
from hil.rf.surface import SurfaceModel

AZIMUTHS_DEG = np.linspace(-90, 90, 145)
ELEVATIONS_DEG = np.linspace(-60, 60, 97)
NORMAL_FEED_M = (0.0, 0.0, FAR_M)
MAX_COLUMNS = 1024


class BeamMap:
    """Elements at one height share a factor, and so do those above one another.

    That makes the sum over elements two small products, for a flat board or a curved wall of them.
    """

    def __init__(self, model: SurfaceModel, frequency_hz: float, feed_m: ArrayLike) -> None:
        positions_m = model.positions_m.round(6)
        heights_m, self._row = np.unique(positions_m[:, 1], return_inverse=True)
        ground_m, column = np.unique(positions_m[:, ::2], axis=0, return_inverse=True)
        if len(ground_m) > MAX_COLUMNS:
            raise ValueError("too many columns to predict a beam live")
        self._column, self._grid = column.ravel(), (len(heights_m), len(ground_m))
        towards = wavenumber(frequency_hz) * direction(AZIMUTHS_DEG, ELEVATIONS_DEG[:, None])
        self._down = np.exp(1j * towards[:, :1, 1] * heights_m).astype(np.complex64)
        self._across = np.exp(1j * (towards[..., ::2] @ ground_m.T).astype(np.float32))
        self._model, self._frequency_hz = model, frequency_hz
        self._lit = wave(model.positions_m, feed_m, frequency_hz, 1.0)[:, 0]
        strongest = np.abs(model.states.at(frequency_hz)[..., 0]).max(axis=-1)
        # Each element's own pattern, against every element adding in phase along the normal.
        cosine = direction(AZIMUTHS_DEG, ELEVATIONS_DEG[:, None])[..., 2].clip(0)
        self._scale = np.sqrt(cosine) / max(np.sum(np.abs(self._lit) * strongest), 1e-30)

    def gain_db(self, pattern: np.ndarray) -> np.ndarray:
        """(elevations, azimuths), where 0 dB is a perfect beam along the normal."""
        weights = np.zeros(self._grid, np.complex64)
        reflection = self._model.reflection(pattern, self._frequency_hz)[0, :, 0]
        weights[self._row, self._column] = self._lit * reflection
        field = np.einsum("eac,ec->ea", self._across, self._down @ weights)
        return amplitude_db(field * self._scale)
