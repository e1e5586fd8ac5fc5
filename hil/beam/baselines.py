"""Beam selection without a camera, replayed on one user's stored sweeps.

`measured` is (frames, beams): what a probe of each beam would have read. Each method returns the
beam that it holds in each frame, and the probes that it spent there.
"""

import numpy as np

from hil.beam.codebook import beam_places

Choices = tuple[np.ndarray, np.ndarray]


def most_frequent(measured: np.ndarray, earlier_best: np.ndarray, count: int) -> Choices:
    """Always probe the `count` beams that were best most often in `earlier_best`."""
    wins = np.bincount(earlier_best, minlength=measured.shape[1])
    beams = np.argsort(-wins, kind="stable")[:count]
    return beams[measured[:, beams].argmax(axis=1)], np.full(len(measured), len(beams))


def local_search(
    measured: np.ndarray, shape: tuple[int, int], count: int, starts: np.ndarray | None = None
) -> Choices:
    """Probe the `count` beams nearest to the last choice.

    It sweeps, and pays for that, in the first frame and wherever `starts` is True: it is told
    for free when the user appears.
    """
    places = beam_places(shape)
    # A slightly longer step between rows breaks ties in favour of azimuth, in which users move.
    distances = np.linalg.norm((places[:, None] - places) * (1, 1.5), axis=2)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :count]
    chosen, probes = np.zeros((2, len(measured)), int)
    for frame, readings in enumerate(measured):
        fresh = frame == 0 or (starts is not None and starts[frame])
        beams = np.arange(len(places)) if fresh else nearest[chosen[frame - 1]]
        chosen[frame], probes[frame] = beams[readings[beams].argmax()], len(beams)
    return chosen, probes


def hierarchical(measured: np.ndarray, shape: tuple[int, int], stride: int = 4) -> Choices:
    """Probe every `stride`th azimuth of the middle row, then halve the step around the winner."""
    rows, columns = shape
    chosen, probes = np.zeros((2, len(measured)), int)
    for frame, readings in enumerate(measured):
        tried = set(range(rows // 2 * columns + stride // 2, (rows // 2 + 1) * columns, stride))
        step = stride
        while step > 1:
            step = (step + 1) // 2
            row, column = divmod(max(tried, key=readings.__getitem__), columns)
            tried |= {row * columns + c for c in (column - step, column + step) if 0 <= c < columns}
        tried |= set(range(max(tried, key=readings.__getitem__) % columns, rows * columns, columns))
        chosen[frame], probes[frame] = max(tried, key=readings.__getitem__), len(tried)
    return chosen, probes
