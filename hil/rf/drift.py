"""Follow the gain and phase of cables and oscillators with a pattern measured again and again."""

import numpy as np

REFERENCE = "reference"  # the tag of those points in a run


def interleave(
    patterns: np.ndarray, reference: np.ndarray, every: int, start: int = 0, total: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """`patterns` with `reference` first, last and after each `every`; and which are references.

    A list of `total` patterns can be given in parts, each with its `start` in that list.
    """
    gaps = np.arange(-start % every, len(patterns), every)
    if start + len(patterns) >= total:
        gaps = np.append(gaps, len(patterns))
    is_reference = np.insert(np.zeros(len(patterns), bool), gaps, True)
    return np.insert(patterns, gaps, reference, axis=0), is_reference


def drift(references: np.ndarray, reference_times: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Complex gain at `times`, 1 at the first of the (R, F) traces of the reference pattern.

    Times may be point numbers. The phase must turn less than half a circle between references.
    """
    template = references[0]
    for _ in range(2):  # the second pass compares with an average, which has less noise
        gains = references @ template.conj()
        template = gains.conj() @ references
        if not gains.all():
            return np.ones(len(times), complex)
        template = template / np.linalg.norm(template)
    level, phase = _smoothed(np.log(abs(gains))), _smoothed(np.unwrap(np.angle(gains)))
    track = level + 1j * phase
    return np.exp(np.interp(times, reference_times, track - track[0]))


def remove_drift(
    response: np.ndarray, is_reference: np.ndarray, times: np.ndarray | None = None
) -> np.ndarray:
    """(K, F) traces, references included, as they would have been at the first reference."""
    times = np.arange(len(response)) if times is None else times
    gains = drift(response[is_reference], times[is_reference], times)
    return response / gains[:, None].astype(np.complex64)


def _smoothed(track: np.ndarray) -> np.ndarray:
    """The likeliest trend and random walk under white noise, which would else enter every point."""
    if len(track) < 8:
        return track
    from scipy.fft import dct, idct

    steps = np.arange(len(track))
    trend = np.polyval(np.polyfit(steps, track, 1), steps)
    modes = dct(track - trend, norm="ortho")
    # In this basis a random walk's variance falls as 1 / roughness, and noise is flat.
    roughness = 2 - 2 * np.cos(np.pi * steps[1:] / len(track))
    variance = 1 + np.logspace(-6, 4, 21)[:, None] / roughness
    misfit = np.log(np.mean(modes[1:] ** 2 / variance, axis=1) + 1e-300)
    modes[1:] *= 1 - 1 / variance[np.argmin(misfit + np.log(variance).mean(axis=1))]
    return trend + idct(modes, norm="ortho")
