"""Between the caller's grid and the fixed cube that a network works in.

The region is turned and mirrored about the vertical until the surface lies towards -z and the
receiver towards +x, then centred in a cube of its longest side. Blocks of the cube's points are
folded into channels, so that a network convolves few cells and still sees fine detail.
"""

import numpy as np

from hil.completion.evidence import Evidence
from hil.completion.grids import overlap, resample

FIELDS = 7
VIEW_NUMBERS = 11


class CubeFrame:
    """A cube of `cells` cells a side, each `fold` points a side."""

    def __init__(self, evidence: Evidence, cells: int, fold: int) -> None:
        self.evidence = evidence
        self.cells, self.fold = cells, fold
        x, _, z = np.abs(evidence.surface_m)
        self._axes = [2, 1, 0] if x > z else [0, 1, 2]
        surface, receiver = evidence.surface_m[self._axes], evidence.receiver_m[self._axes]
        self._signs = (-1 if receiver[0] < 0 else 1, 1, -1 if surface[2] > 0 else 1)
        self._spans = evidence.size_m / evidence.size_m.max()

    def inputs(self) -> dict[str, np.ndarray]:
        """What a network is told: `fields` [x, y, z, channel], and `view`."""
        evidence = self.evidence
        found = [evidence.visible, evidence.blocking, np.ones_like(evidence.visible)]
        lines = [evidence.to_surface, evidence.to_receiver, evidence.seen_empty]
        known = self.to_cube(np.stack(found + lines))
        if evidence.image is None:
            image = np.zeros_like(known[:1])
        else:
            image = self.to_cube(evidence.image[None])
        return {"fields": self.folded(np.concatenate([known, image])), "view": self._view()}

    def to_cube(self, fields: np.ndarray) -> np.ndarray:
        """[field, x, y, z] on any grid over the region -> on the cube's points, 0 outside it."""
        points = self.cells * self.fold
        weights = [
            overlap(points, 1.0, count, span)
            for count, span in zip(fields.shape[1:], self._spans, strict=True)
        ]
        turned = resample(fields, weights).transpose(0, *(axis + 1 for axis in self._axes))
        return turned[:, :: self._signs[0], :, :: self._signs[2]]

    def folded(self, cube: np.ndarray) -> np.ndarray:
        """[field, x, y, z] on the cube's points -> [x, y, z, channel] on its cells."""
        blocks = cube.reshape(-1, *(self.cells, self.fold) * 3)
        return blocks.transpose(1, 3, 5, 0, 2, 4, 6).reshape(*(self.cells,) * 3, -1)

    def to_grid(self, folded: np.ndarray) -> np.ndarray:
        """[sample, x, y, z, channel] from a network -> [sample, x, y, z] on the caller's grid."""
        points = self.cells * self.fold
        blocks = folded.reshape(-1, *(self.cells,) * 3, *(self.fold,) * 3)
        cube = blocks.transpose(0, 1, 4, 2, 5, 3, 6).reshape(-1, points, points, points)
        cube = cube[:, :: self._signs[0], :, :: self._signs[2]]
        weights = [
            overlap(count, span, points, 1.0)
            for count, span in zip(self.evidence.visible.shape, self._spans, strict=True)
        ]
        weights = [rows / rows.sum(axis=1, keepdims=True) for rows in weights]
        return resample(cube.transpose(0, *(axis + 1 for axis in self._axes)), weights)

    def _view(self) -> np.ndarray:
        evidence = self.evidence
        side_m = evidence.size_m.max()
        numbers: list[float] = []
        for position_m in (evidence.surface_m, evidence.receiver_m):
            # Closer than the cube's own faces, a direction means little.
            distance_m = max(float(np.linalg.norm(position_m)), side_m / 2)
            numbers += [*(position_m[self._axes] * self._signs / distance_m), side_m / distance_m]
        voxels_a_side = 1 / np.mean(self._spans / evidence.visible.shape)
        numbers += [np.log2(np.clip(voxels_a_side, 5, 32) / 10), evidence.image is not None]
        numbers += [bool(evidence.blocking.any())]
        return np.array(numbers, np.float32)
