"""Free-space waves between points and the elements of a surface that faces +z."""

import numpy as np
from numpy.typing import ArrayLike

LIGHT_M_S = 299_792_458.0


def wavenumber(frequencies_hz: ArrayLike) -> np.ndarray:
    """Radians per metre."""
    return 2 * np.pi * np.asarray(frequencies_hz, float) / LIGHT_M_S


def phasors(phase: np.ndarray, amplitude: np.ndarray | float = 1.0) -> np.ndarray:
    """amplitude * e^(-j phase) as complex64, several times faster than `np.exp`."""
    phase = np.negative(phase, dtype=np.float32)
    out = np.empty(phase.shape, np.complex64)
    np.multiply(np.cos(phase), amplitude, out=out.real, casting="same_kind")
    np.multiply(np.sin(phase), amplitude, out=out.imag, casting="same_kind")
    return out


def direction(azimuth_deg: ArrayLike, elevation_deg: ArrayLike = 0.0) -> np.ndarray:
    """(..., 3) unit vectors. Azimuth turns from the normal towards +x, elevation towards +y."""
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    level = np.cos(elevation)
    return np.stack([level * np.sin(azimuth), np.sin(elevation), level * np.cos(azimuth)], axis=-1)


def leg(
    elements_m: np.ndarray, points_m: ArrayLike, pattern_exponent: float = 3.0
) -> tuple[np.ndarray, np.ndarray]:
    """Amplitude and length (m) of the path from each of M elements to (..., 3) points: (..., M).

    An element's power pattern is cos^exponent of the angle from the normal; amplitude falls as 1/d.
    """
    offset = np.asarray(points_m, float)[..., None, :] - elements_m
    length_m = np.linalg.norm(offset, axis=-1)
    cosine = np.maximum(offset[..., 2] / length_m, 0.0)
    return cosine ** (pattern_exponent / 2) / length_m, length_m


def wave(
    elements_m: np.ndarray,
    points_m: ArrayLike,
    frequencies_hz: ArrayLike,
    pattern_exponent: float = 3.0,
) -> np.ndarray:
    """(..., M, F) complex gain of `leg`, with phase e^(-jkd)."""
    amplitude, length_m = leg(elements_m, points_m, pattern_exponent)
    phase = length_m[..., None] * np.atleast_1d(wavenumber(frequencies_hz))
    return amplitude[..., None] * np.exp(-1j * phase)
