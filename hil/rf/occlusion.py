"""The amodal sensing paper's occlusion rule: a voxel blocks the paths that pass close to it.

Which paths one voxel blocks depends on the geometry alone. So it is worked out once, as a bit for
each element, and the occlusion of any object is then the OR of its voxels' shadows.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from hil.rf.voxels import Region

_FEW_VIEWPOINTS = 40
_BLOCK_VALUES = 1_000_000


class ShadowTable(NamedTuple):
    """A row for each pair of voxels of which one shades the other, sorted by `target`."""

    target: np.ndarray
    blocker: np.ndarray
    bits: np.ndarray  # (pairs, words) uint64: the viewpoints that `blocker` hides from `target`

    def hidden(self, occupied: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """(voxels, words): the viewpoints that the occupied voxels hide from each voxel.

        `rows`, in rising order, limits the work to that part of the table.
        """
        hidden = np.zeros((len(occupied), self.bits.shape[1]), np.uint64)
        rows = (
            np.flatnonzero(occupied[self.blocker])
            if rows is None
            else rows[occupied[self.blocker[rows]]]
        )
        targets = self.target[rows]
        starts = np.flatnonzero(targets != np.concatenate([[-1], targets[:-1]]))
        if len(rows):
            hidden[targets[starts]] = np.bitwise_or.reduceat(self.bits.take(rows, axis=0), starts)
        return hidden


def pack_bits(flags: np.ndarray) -> np.ndarray:
    """(..., words) uint64 for (..., count) booleans; the first flag is the lowest bit."""
    packed = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64) * 8), np.uint8)
    packed[..., : -(-flags.shape[-1] // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return packed.view(np.uint64)


def unpack_bits(bits: np.ndarray, count: int) -> np.ndarray:
    return np.unpackbits(bits.view(np.uint8), axis=-1, count=count, bitorder="little").view(bool)


def _hidden_by_target(
    rows: np.ndarray,
    offset_m: np.ndarray,
    reach_m: np.ndarray,
    rays: np.ndarray,
    length_m: np.ndarray,
) -> np.ndarray:
    """(pairs, viewpoints), a target at a time, so that its rays are not copied for each pair."""
    hidden = np.empty((len(rows), rays.shape[2]), bool)
    # With a fourth axis the product subtracts the reach too, and comparing with zero is quick.
    offset_m = np.hstack([offset_m, -reach_m])
    rays = np.concatenate([rays, np.ones_like(rays[:, :1])], axis=1)
    edges = np.searchsorted(rows, np.arange(len(rays) + 1)).tolist()
    far = np.linalg.norm(offset_m[:, :3], axis=1) >= length_m.min(axis=1)[rows]
    may_overshoot = np.bincount(rows, far, len(rays)) > 0
    for row in np.unique(rows).tolist():
        pairs = slice(edges[row], edges[row + 1])
        beyond_m = offset_m[pairs] @ rays[row]
        np.greater(beyond_m, 0, out=hidden[pairs])
        if may_overshoot[row]:
            hidden[pairs] &= beyond_m + reach_m[pairs] < length_m[row]
    return hidden


class View:
    """The voxels as seen from some viewpoints outside the region."""

    def __init__(self, viewpoints_m: np.ndarray, region: Region, threshold_m: float) -> None:
        # Single precision is twice as fast, and enough about the region's centre.
        self.viewpoints_m = (viewpoints_m - region.center_m).astype(np.float32)
        self.centres_m = (region.centres_m - region.center_m).astype(np.float32)
        self.threshold_m = float(threshold_m)

    @cached_property
    def table(self) -> ShadowTable:
        return self.shadows_of(np.arange(len(self.centres_m)))

    def shadows_of(self, blockers: np.ndarray) -> ShadowTable:
        count = len(self.centres_m)
        step = max(1, _BLOCK_VALUES // (8 * max(len(self.viewpoints_m), len(blockers))))
        parts = [
            self._shadows_on(np.arange(start, min(start + step, count)), blockers)
            for start in range(0, count, step)
        ]
        return ShadowTable(*map(np.concatenate, zip(*parts, strict=True)))

    def _shadows_on(self, targets: np.ndarray, blockers: np.ndarray) -> ShadowTable:
        here_m, there_m = self.centres_m[targets], self.centres_m[blockers]
        rays = np.ascontiguousarray(self.viewpoints_m.T) - here_m[:, :, None]
        length_m = np.sqrt(np.einsum("tam,tam->tm", rays, rays))
        rays /= length_m[:, None]
        # A blocker at distance d hides a cone of rays: those along which it lies at least
        # sqrt(d^2 - threshold^2) away. Only cones that touch the bundle of rays need testing.
        apart_m2 = (here_m**2).sum(1)[:, None] + (there_m**2).sum(1) - 2 * here_m @ there_m.T
        axis = rays.sum(axis=2)
        axis /= np.linalg.norm(axis, axis=1, keepdims=True)
        cosine = np.clip((axis[:, None] @ rays).min(axis=2), -1, 1)
        along_m = axis @ there_m.T - (axis * here_m).sum(axis=1, keepdims=True)
        generous_m = 1.01 * self.threshold_m
        edge_m = np.sqrt(np.maximum(apart_m2 - generous_m**2, 0)) * cosine
        near = (along_m >= edge_m - generous_m * np.sqrt(1 - cosine**2)) | (cosine <= 0)
        rows, columns = np.divmod(
            np.flatnonzero(near & (targets[:, None] != blockers)), len(blockers)
        )
        offset_m = there_m[columns] - here_m[rows]
        reach_m = np.sqrt(
            np.maximum(np.sum(offset_m**2, 1, keepdims=True) - self.threshold_m**2, 1e-10)
        )
        if len(self.viewpoints_m) <= _FEW_VIEWPOINTS:
            along_m = (offset_m[:, None] @ rays[rows])[:, 0]
            hidden = (along_m > reach_m) & (along_m < length_m[rows])
        else:
            hidden = _hidden_by_target(rows, offset_m, reach_m, rays, length_m)
        bits = pack_bits(hidden)
        kept = bits.any(axis=1)
        return ShadowTable(targets[rows[kept]], blockers[columns[kept]], bits[kept])

    def clear(self, occupied: np.ndarray) -> np.ndarray:
        """(voxels, viewpoints) booleans: which paths the occupied voxels leave open."""
        flat = occupied.ravel().astype(bool)
        # The whole table pays for itself on a small grid, and outgrows memory on a large one.
        table = self.table if len(flat) <= 2000 else self.shadows_of(np.flatnonzero(flat))
        return unpack_bits(~table.hidden(flat), len(self.viewpoints_m))


class Shadows:
    """`threshold_m` is the paper's tau_d; by default, half the shortest side of a voxel."""

    def __init__(
        self,
        elements_m: np.ndarray,
        rx_m: np.ndarray,
        region: Region,
        threshold_m: float | None = None,
    ) -> None:
        self.region = region
        threshold_m = threshold_m or float(region.voxel_m.min()) / 2
        self.surface = View(elements_m, region, threshold_m)
        self.receiver = View(np.reshape(rx_m, (1, 3)), region, threshold_m)

    def paths(self, occupied: np.ndarray) -> np.ndarray:
        """(voxels, elements): whether the path element -> voxel -> receiver is open."""
        return self.surface.clear(occupied) & self.receiver.clear(occupied)

    def in_view(self, occupied: np.ndarray) -> np.ndarray:
        """The grid of voxels, occupied or not, that some open path reaches."""
        return np.asarray(self.paths(occupied).any(axis=1)).reshape(self.region.grid)

    def visible(self, occupied: np.ndarray) -> np.ndarray:
        return self.in_view(occupied) & occupied.reshape(self.region.grid)
