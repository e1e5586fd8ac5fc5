"""A person as an upright absorbing screen, by Fresnel-Kirchhoff diffraction.

By Babinet's principle the field behind a screen is the free field less that behind an aperture of
its shape. For a rectangle that is 1 - (F(u2) - F(u1)) (F(v2) - F(v1)) j / 2, where F = C - j S is
the Fresnel integral, and u and v are the edges' distances from the ray times
sqrt(2 (1 / d1 + 1 / d2) / wavelength).
"""

import numpy as np
from scipy.special import fresnel

WIDTH_M, HEIGHT_M = 0.45, 1.75


def shadow(
    start_m: np.ndarray,
    ends_m: np.ndarray,
    feet_m: np.ndarray,
    wavelength_m: float,
    width_m: float = WIDTH_M,
) -> np.ndarray:
    """(rays,) complex gain past (people, 3), of rays that end straight above one another.

    Each body goes on below the ground as its own image, and so shades the ray off the ground too.
    """
    path_m, offsets_m = (ends_m[0] - start_m)[::2], (feet_m - start_m)[:, ::2]
    length_m = np.hypot(*path_m)
    along = offsets_m @ path_m / length_m**2
    between = (along > 0) & (along < 1)
    along, aside_m = along[between], offsets_m[between] @ (path_m[1], -path_m[0]) / length_m
    scale = np.sqrt(2 / (wavelength_m * length_m * along * (1 - along)))
    heights_m = start_m[1] + np.outer(ends_m[:, 1] - start_m[1], along)

    def aperture(middle_m: np.ndarray, half_m: float) -> np.ndarray:
        sine, cosine = fresnel(np.stack([middle_m - half_m, middle_m + half_m]) * scale)
        return np.asarray(cosine[1] - cosine[0] - 1j * (sine[1] - sine[0]))

    return (1 - 0.5j * aperture(aside_m, width_m / 2) * aperture(heights_m, HEIGHT_M)).prod(axis=1)
