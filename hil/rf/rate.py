"""The achievable rate of an OFDM link: equation 5 of Jiang, Hindy and Alkhateeb, 2211.07563."""

import numpy as np


def achievable_rate(response: np.ndarray, snr: float) -> np.ndarray:
    """Bit/s/Hz of (..., subcarriers) channel gains. `snr` is linear, at a gain of 1."""
    return np.log2(1 + snr * (response.real**2 + response.imag**2)).mean(axis=-1)
