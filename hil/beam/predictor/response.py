"""How strongly each beam serves a user at each place in the codebook."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hil.beam.codebook import Codebook, beam_places
from hil.rf.propagation import wave, wavenumber
from hil.rf.surface import SurfaceModel

RANKED = 4
_STEPS = np.array([8, 4])  # table entries from one beam to the next: across, and up
_MARGIN = np.array([2.0, 1.5])  # beams beyond the codebook's edge
_DRAWN_MISFIT = 0.015
_COVERED = 0.6  # of the best beam's amplitude


def table_places(shape: tuple[int, int]) -> np.ndarray:
    """(rows, columns, 2) places at which a response is tabulated."""
    axes = [
        np.arange(-margin, count - 1 + margin + 1e-9, 1 / steps) if count > 1 else np.zeros(1)
        for count, margin, steps in zip(shape[::-1], _MARGIN, _STEPS, strict=True)
    ]
    return np.stack(np.meshgrid(*axes), axis=-1)


@dataclass(frozen=True, eq=False)
class BeamResponse:
    shape: tuple[int, int]
    amplitudes: np.ndarray  # (entries, beams), about 1 at a beam's peak
    misfit: float  # rms error of an amplitude near its peak
    # The sine of the azimuth at column 0 and its step to the next, where they are known.
    sine: tuple[float, float] = (0.0, 0.0)
    # With few states, neighbouring beams can be the very same pattern. One probe does for all.
    distinct: np.ndarray | bool = True
    rise: float = 0.0  # of the elevation's sine from one row to the next, where it is known

    @cached_property
    def places(self) -> np.ndarray:
        return table_places(self.shape).reshape(-1, 2)

    @cached_property
    def free(self) -> np.ndarray:
        """(2,) whether the codebook has more than one beam along each axis."""
        return np.array(self.shape[::-1]) > 1

    @cached_property
    def _last(self) -> np.ndarray:
        return np.rint((self.places[-1] - self.places[0]) * _STEPS)

    def entries(self, places: np.ndarray) -> np.ndarray:
        steps = np.minimum(np.maximum(np.rint((places - self.places[0]) * _STEPS), 0), self._last)
        return (steps[..., 0] + steps[..., 1] * (self._last[0] + 1)).astype(np.intp)

    def reaches(self, places: np.ndarray, margin: float) -> np.ndarray:
        """Whether each place is within that many beams of the codebook's columns."""
        return (places[..., 0] >= -margin) & (places[..., 0] <= self.shape[1] - 1 + margin)

    def acceleration(self, column: float, speed: float) -> float:
        """In beams per second squared, of a user who passes the surface in a straight line."""
        sine = min(max(self.sine[0] + self.sine[1] * column, -0.95), 0.95)
        return -3 * sine * self.sine[1] * speed**2 / (1 - sine**2)

    @cached_property
    def ranked(self) -> np.ndarray:
        """(entries, RANKED) beams, best first."""
        return np.argsort(-self.amplitudes * self.distinct, axis=1)[:, :RANKED].copy()

    @cached_property
    def cover(self) -> np.ndarray:
        """Few beams, of which one serves passably wherever any does: a short sweep."""
        grid = beam_places(self.shape)[: self.amplitudes.shape[1]]
        at_beams = self.amplitudes[self.entries(grid)]
        serves = at_beams >= _COVERED * at_beams.max(axis=1, keepdims=True)
        beams = []
        while len(serves):
            beams.append(int(serves.sum(axis=0).argmax()))
            serves = serves[~serves[:, beams[-1]]]
        return np.sort(beams)

    def lobe(self, beam: int) -> tuple[np.ndarray, np.ndarray]:
        """The middle and deviation of the places around a beam's own that it serves passably."""
        from scipy.ndimage import label

        serves = self.amplitudes[:, beam] >= _COVERED * self.amplitudes.max(axis=1)
        lobes = label(serves.reshape(table_places(self.shape).shape[:2]))[0].ravel()
        place = beam_places(self.shape)[beam]
        own = lobes[self.entries(place)]
        places = self.places[lobes == own] if own else place[None]
        return places.mean(axis=0), places.std(axis=0)

    def locate(self, amplitudes: np.ndarray) -> np.ndarray:
        """The place that best explains the lobe around the peak of a whole sweep."""
        grid = beam_places(self.shape)[: len(amplitudes)]
        peak = grid[amplitudes.argmax()]
        beams = np.flatnonzero((abs(grid - peak) <= 3).all(axis=1))
        near = np.flatnonzero((abs(self.places - peak) <= _MARGIN).all(axis=1))
        expected = self.amplitudes[near][:, beams]
        # A moving user stretches the lobe evenly, and noise lifts its skirts: fit the top alone.
        heard = np.maximum(amplitudes[beams] - 0.3 * amplitudes.max(), 0)
        expected = np.maximum(expected - 0.3 * expected.max(axis=1, keepdims=True), 0)
        return self.places[near[(expected @ heard / np.linalg.norm(expected, axis=1)).argmax()]]


def drawn_response(
    codebook: Codebook, model: SurfaceModel, frequency_hz: float, feed_m: ArrayLike
) -> BeamResponse:
    """From the surface's geometry and states, with every side lobe and mirror lobe."""
    lit = wave(model.positions_m, feed_m, frequency_hz, 1.0)[:, 0]
    apertures = (model.reflection(codebook.patterns, frequency_hz)[..., 0] * lit).T.astype("c8")
    rows = []
    for places in table_places(codebook.shape):
        targets_m = codebook.distance_m * codebook.directions(places)
        squares = (model.positions_m**2).sum(axis=1) - 2 * targets_m @ model.positions_m.T
        further_m = np.sqrt(codebook.distance_m**2 + squares) - codebook.distance_m
        phase = (wavenumber(frequency_hz) * further_m).astype(np.float32)
        rows.append(abs((np.cos(phase) - 1j * np.sin(phase)) @ apertures))
    amplitudes = np.concatenate(rows)
    first, next_one = codebook.directions(np.array([[0.0, 0.0], [1.0, 1.0]])).tolist()
    sine, rise = (first[0], next_one[0] - first[0]), next_one[1] - first[1]
    firsts = np.unique(codebook.patterns, axis=0, return_index=True)[1]
    distinct = np.isin(np.arange(len(codebook)), firsts)
    return BeamResponse(
        codebook.shape, amplitudes / amplitudes.max(), _DRAWN_MISFIT, sine, distinct, rise
    )


def measured_response(
    shape: tuple[int, int], places: np.ndarray, powers: np.ndarray
) -> BeamResponse:
    """From (S, beams) sweeps: their common lobe, and each beam's departures from it.

    With no sweeps at all, the lobe is a bell about three beams wide.
    """
    from scipy.ndimage import gaussian_filter

    grid, entries = beam_places(shape)[: powers.shape[1]], table_places(shape).reshape(-1, 2)
    # Floor and signal add as in `grid_posterior.heard`.
    above = np.maximum(powers**2 - np.median(powers, axis=1, keepdims=True) ** 2, 0) ** 0.25
    sweeps = above / np.maximum(above.max(axis=1, keepdims=True), 1e-30)
    half = 4 * (np.array(shape[::-1]) + 2)

    def bins(at: np.ndarray) -> tuple[np.ndarray, ...]:
        offsets = (np.rint(4 * (grid[:, axis] - at[:, axis, None])) for axis in range(2))
        return tuple(o.clip(-h, h).astype(np.intp) + h for o, h in zip(offsets, half, strict=True))

    total, count = np.zeros((2, *(2 * half + 1)))
    np.add.at(total, bins(places), sweeps)
    np.add.at(count, bins(places), 1)
    across, up = np.ogrid[-half[0] : half[0] + 1, -half[1] : half[1] + 1]
    bell = np.exp(-(across**2 + up**2) / 100)
    lobe = (gaussian_filter(total, 0.7) + 0.02 * bell) / (gaussian_filter(count, 0.7) + 0.02)
    departures = sweeps - lobe[bins(places)]
    amplitudes = np.empty((len(entries), len(grid)), np.float32)
    for block in np.array_split(np.arange(len(entries)), len(entries) // 1000 + 1):
        nearness = np.exp(-2 * ((entries[block, None] - places) ** 2).sum(axis=2))
        local = nearness @ departures / (nearness.sum(axis=1, keepdims=True) + 1)
        amplitudes[block] = np.maximum(lobe[bins(entries[block])] + local, 0)
    expected = amplitudes[BeamResponse(shape, amplitudes, 0).entries(places)]
    errors = (sweeps - expected)[expected > 0.85]
    # In-sample errors understate new ones a little.
    misfit = 1.45 * float(abs(errors).mean()) if len(errors) > 20 else 0.1
    return BeamResponse(shape, amplitudes, max(misfit, 0.01))
