"""Resampling between voxel grids, by the share of one voxel that another covers."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

FILLED = 0.25 - 1e-4  # a voxel is occupied when a quarter of it is filled


@lru_cache(maxsize=1024)
def overlap(count: int, span: float, source_count: int, source_span: float) -> np.ndarray:
    """(count, source_count) weights that resample between two centred rows of voxels.

    Each weight is the share of the new voxel that the source voxel covers.
    """
    width, source_width = span / count, source_span / source_count
    centres = (np.arange(count) + 0.5) * width - span / 2
    edges = np.arange(source_count + 1) * source_width - source_span / 2
    covered = np.clip((edges - centres[:, None]) / width + 0.5, 0, 1)
    return np.diff(covered, axis=1).astype(np.float32)


def resample(fields: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
    """Apply one matrix along each of the last three axes."""
    along_x, along_y, along_z = weights
    fields = along_y @ (fields.astype(np.float32) @ along_z.T)
    flat = along_x @ fields.reshape(*fields.shape[:-2], -1)
    return flat.reshape(*flat.shape[:-1], *fields.shape[-2:])


def regrid(fields: np.ndarray, grid: Sequence[int]) -> np.ndarray:
    """The mean of [..., x, y, z] over each voxel of another grid on the same region."""
    pairs = zip(grid, fields.shape[-3:], strict=True)
    return resample(fields, [overlap(int(new), 1.0, old, 1.0) for new, old in pairs])
