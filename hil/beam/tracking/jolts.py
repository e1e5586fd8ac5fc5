"""Whether a camera's whole picture has moved, by phase correlation (Kuglin and Hines, 1975)."""

import math

import cv2
import numpy as np

# Checked on the simulated street and on the PETS 2009 clip.
_THUMBNAIL = 128, 72  # pixels
# The correlation at no shift keeps this share of the highest peak beside a passing lorry, and of
# its own last value. A camera that turns smears its peak, so the first alone would miss some.
_STILL_SHARE = 0.55
_CHECK_S = 0.1  # between comparisons
_REFERENCE_S = 2.0  # how long a picture is compared with, so that a slow slip shows too


class JoltDetector:
    """Traffic changes parts of a picture, but leaves a peak of the correlation at no shift."""

    def __init__(self) -> None:
        self._window = cv2.createHanningWindow(_THUMBNAIL, cv2.CV_32F)
        self._reference: np.ndarray | None = None
        self._still = 0.0
        self._checked_s = self._reference_s = -math.inf

    def moved(self, image: np.ndarray, captured_s: float) -> bool:
        if captured_s - self._checked_s < _CHECK_S:
            return False
        self._checked_s, step = captured_s, max(1, image.shape[1] // (2 * _THUMBNAIL[0]))
        green = image[::step, ::step, 1].astype(np.float32)
        thumbnail = cv2.resize(green, _THUMBNAIL, interpolation=cv2.INTER_AREA)
        spectrum = np.fft.rfft2((thumbnail - thumbnail.mean()) * self._window)
        spectrum /= abs(spectrum) + 1e-9
        moved = False
        if self._reference is not None:
            correlation = np.fft.irfft2(spectrum * self._reference.conj())
            moved = bool(correlation[0, 0] < _STILL_SHARE * max(correlation.max(), self._still))
            self._still = 0.0 if moved else float(correlation[0, 0])
        if moved or captured_s - self._reference_s > _REFERENCE_S:
            self._reference, self._reference_s = spectrum, captured_s
        return moved
