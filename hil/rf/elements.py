"""What an element reflects for each of its codes.

PIN diodes, phase shifters and varactors share one model: the reflection is known at some codes
and frequencies, and between them its amplitude and its phase are each linear,

    G(c) = ((1 - s) |G_a| + s |G_b|) exp(j (arg G_a + s arg(G_b / G_a))),  s = (c - a) / (b - a).

For diodes every code is a known one. A phase shifter needs a few, and a varactor those at which
its curve was measured, so that 65,536 codes cost no more than those.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

MAX_BITS = 16
_IDEAL_KNOTS = 16
_FINE_STEPS = 1024  # of a curve, on which its length is measured


def _between(low: np.ndarray, high: np.ndarray, share: np.ndarray) -> np.ndarray:
    phase = np.angle(low) + share * np.angle(high * low.conj())
    return ((1 - share) * abs(low) + share * abs(high)) * np.exp(1j * phase)


def _bracket(points: ArrayLike, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The knots below and above each point, and how far it lies from one to the other."""
    position = np.interp(np.atleast_1d(points), knots, np.arange(len(knots)))
    below = position.astype(int)
    return below, np.minimum(below + 1, len(knots) - 1), position - below


@dataclass(frozen=True, eq=False)
class StateTable:
    """Reflection coefficients against code and frequency, constant beyond the frequencies' ends."""

    frequencies_hz: np.ndarray  # (T,), rising
    values: np.ndarray  # (knots, T) complex, or (elements, knots, T) where elements differ
    # (knots,) rising, from 0 to the highest code. None where every code is a knot.
    codes: np.ndarray | None = None

    @classmethod
    def ideal(cls, count: int) -> "StateTable":
        """State s delays the phase by s / count of a turn, without loss."""
        codes = np.linspace(0, count - 1, min(count, _IDEAL_KNOTS)).round().astype(int)
        values = np.exp(-2j * np.pi * codes / count)[:, None]
        return cls(np.zeros(1), values, codes if len(codes) < count else None)

    @property
    def count(self) -> int:
        return self.values.shape[-2] if self.codes is None else int(self.codes[-1]) + 1

    @property
    def knots(self) -> np.ndarray:
        return np.arange(self.count) if self.codes is None else self.codes

    def at(self, frequencies_hz: ArrayLike, codes: np.ndarray | None = None) -> np.ndarray:
        """`values` at F frequencies, and at S codes that are the same for every element if those
        are given: (S, F), or (elements, S, F)."""
        below, above, share = _bracket(frequencies_hz, self.frequencies_hz)
        values = _between(self.values[..., below], self.values[..., above], share)
        if codes is None or self.codes is None:
            return values if codes is None else values.take(codes, axis=-2)
        below, above, share = _bracket(codes, self.codes)
        return _between(values[..., below, :], values[..., above, :], share[:, None])

    def reflect(self, codes: np.ndarray, frequencies_hz: ArrayLike) -> np.ndarray:
        """(..., elements, F) for (..., elements) codes."""
        values = self.at(frequencies_hz)
        own = (np.arange(len(values)),) if values.ndim == 3 else ()
        if self.codes is None:
            return values[*own, codes]
        below, above, share = _bracket(codes, self.codes)
        # Each stretch between knots is turned into a size and a phase once, not for each code.
        size, steps = abs(values), values[..., 1:, :] * values[..., :-1, :].conj()
        phase = np.cumsum(np.angle(np.concatenate([values[..., :1, :], steps], axis=-2)), axis=-2)
        size, phase = (
            part[*own, below] + share[..., None] * (part[*own, above] - part[*own, below])
            for part in (size, phase)
        )
        return size * np.exp(1j * phase)

    def spread(self, count: int, frequency_hz: float) -> np.ndarray:
        """Up to `count` codes, from 0 upwards, whose reflections lie evenly along the curve."""
        if self.count <= count:
            return np.arange(self.count)
        fine = np.union1d(np.linspace(0, self.count - 1, _FINE_STEPS).astype(int), self.knots)
        curve = self._typical.at(frequency_hz, fine)[:, 0]
        # A curve that goes all the way round, or further, is followed for one turn.
        turned = abs(np.unwrap(np.angle(curve)) - np.angle(curve[0]))
        within = np.maximum.accumulate(turned) < 2 * np.pi
        fine, curve = fine[within], curve[within]
        along = np.r_[0, np.cumsum(abs(np.diff(curve)) + 1e-12)]
        # Where the ends nearly meet, the gap between them counts as one of the steps.
        last = min(along[-1], (along[-1] + abs(curve[-1] - curve[0])) * (count - 1) / count)
        return np.unique(np.interp(np.linspace(0, last, count), along, fine).round().astype(int))

    @cached_property
    def _typical(self) -> "StateTable":
        """The element whose reflection moves most, since a mean of unlike phases could vanish."""
        if self.values.ndim == 2:
            return self
        moved = abs(np.diff(self.values, axis=1)).sum(axis=(1, 2))
        return StateTable(self.frequencies_hz, self.values[moved.argmax()], self.codes)
