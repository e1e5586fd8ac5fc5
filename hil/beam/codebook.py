"""The beams that the loop chooses among."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hil.rf.codebooks import FAR_M, focusing
from hil.rf.surface import SurfaceModel


@dataclass(frozen=True, eq=False)
class Codebook:
    patterns: np.ndarray  # (beams, rows, columns)
    shape: tuple[int, int]  # elevations, azimuths; azimuth runs fastest
    # The sines of the first and last azimuth, then of the first and last elevation. None for
    # patterns from a file, whose directions only sweeps can tell.
    sines: tuple[float, float, float, float] | None = None
    distance_m: float = FAR_M  # at which the beams are focused
    # The same beams without the neighbour term, which trims their patterns but not their aim.
    untrimmed: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.patterns)

    @cached_property
    def identity(self) -> str:
        patterns = self.patterns if self.untrimmed is None else self.untrimmed
        return hashlib.sha256(patterns.astype(np.uint8).tobytes()).hexdigest()[:16]

    def summary(self) -> dict[str, Any]:
        """As a run file keeps it. Patterns from a file have no known angles."""
        summary: dict[str, Any] = {"identity": self.identity, "shape": self.shape}
        if self.sines:
            summary["azimuth_deg"] = np.degrees(np.arcsin(self.sines[:2])).round(3).tolist()
        return summary

    def directions(self, places: np.ndarray) -> np.ndarray:
        """(N, 3) unit vectors of (N, 2) places, which count beams across and then up."""
        assert self.sines is not None
        first, last = np.array(self.sines).reshape(2, 2).T
        sines = first + places * (last - first) / np.maximum(np.array(self.shape[::-1]) - 1, 1)
        depth = np.sqrt(np.maximum(1 - (sines**2).sum(axis=1), 1e-4))
        return np.column_stack([sines, depth])


def beam_places(shape: tuple[int, int]) -> np.ndarray:
    """(beams, 2): each beam's column and row in a codebook of that shape."""
    row, column = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
    return np.column_stack([column, row]).astype(float)


def steered_codebook(
    model: SurfaceModel,
    frequency_hz: float,
    feed_m: ArrayLike,
    azimuth_deg: tuple[float, float] = (-60.0, 60.0),
    elevation_deg: tuple[float, float] = (-22.0, -7.0),
    shape: tuple[int, int] = (4, 64),
    distance_m: float = FAR_M,
) -> Codebook:
    """Beams evenly spaced in the sine of each angle, where a flat surface's are equally wide."""
    across, up = (
        np.sin(np.radians(limits if count > 1 else [np.mean(limits)] * 2)).tolist()
        for limits, count in ((azimuth_deg, shape[1]), (elevation_deg, shape[0]))
    )
    sines = (across[0], across[1], up[0], up[1])
    targets = distance_m * Codebook(np.zeros(0), shape, sines).directions(beam_places(shape))
    plain = replace(model, neighbour_terms=None)
    untrimmed = focusing(plain, frequency_hz, feed_m, targets) if model.neighbours else None
    patterns = focusing(model, frequency_hz, feed_m, targets)
    return Codebook(patterns, shape, sines, distance_m, untrimmed)
