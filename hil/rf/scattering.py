"""The path transmitter -> element -> scatterer -> receiver (the sensing paper's equation 3)."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hil.rf.occlusion import Shadows
from hil.rf.propagation import phasors, wave, wavenumber
from hil.rf.voxels import Region

BLOCK_VALUES = 65_536  # of (points, elements) at a time, so that temporaries stay in the cache


@dataclass(frozen=True, eq=False)
class Layout:
    """Where everything stands. It caches what depends on that alone, so reuse one."""

    elements_m: np.ndarray  # (M, 3), facing +z
    tx_m: np.ndarray
    rx_m: np.ndarray
    region: Region
    occlusion_m: float | None = None  # the paper's tau_d; half a voxel by default
    _channels: dict[float, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def shadows(self) -> Shadows:
        return Shadows(self.elements_m, self.rx_m, self.region, self.occlusion_m)

    def feed(self, frequencies_hz: np.ndarray | float) -> np.ndarray:
        """(M, F) wave that reaches each element from the transmitter."""
        return wave(self.elements_m, self.tx_m, frequencies_hz).astype(np.complex64)

    def echo_paths(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(points, M) float32 amplitude and length (m) of element -> point -> receiver.

        This is `propagation.leg` and one more leg, arranged for millions of paths.
        """
        points, elements = points_m.astype(np.float32), self.elements_m.T.astype(np.float32, "C")
        height_m = points[:, 2:] - elements[2]
        length_m = np.square(height_m)
        for axis in (0, 1):
            length_m += np.square(points[:, axis, None] - elements[axis])
        np.sqrt(length_m, out=length_m)
        back_m = np.linalg.norm(points_m - self.rx_m, axis=1, keepdims=True).astype(np.float32)
        cosine = np.abs(height_m, out=height_m) / length_m
        amplitude = np.sqrt(cosine) * cosine / (length_m * back_m)
        amplitude[points[:, 2] < elements[2].min()] = 0
        return amplitude, length_m + back_m

    def blocks(self, count: int) -> list[slice]:
        step = max(1, BLOCK_VALUES // len(self.elements_m))
        return [slice(start, start + step) for start in range(0, count, step)]

    def field(self, occupied: np.ndarray, frequency_hz: float) -> np.ndarray:
        """(M,) in the paper's model: a unit scatterer at the centre of each occupied voxel."""
        filled = np.flatnonzero(occupied)
        return (self.channel(frequency_hz)[filled] * self.shadows.paths(occupied)[filled]).sum(0)

    def channel(self, frequency_hz: float) -> np.ndarray:
        """(voxels, M) with nothing in the way, up to a constant gain. Read-only."""
        if frequency_hz not in self._channels:
            centres_m, feed = self.region.centres_m, self.feed(frequency_hz)[:, 0]
            channel = np.empty((len(centres_m), len(feed)), np.complex64)
            for block in self.blocks(len(centres_m)):
                amplitude, length_m = self.echo_paths(centres_m[block])
                phase = length_m * np.float32(wavenumber(frequency_hz))
                np.multiply(phasors(phase, amplitude), feed, out=channel[block])
            channel.flags.writeable = False
            self._channels.clear()
            self._channels[frequency_hz] = channel
        return self._channels[frequency_hz]
