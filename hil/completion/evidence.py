"""What a measurement says about a region, on the caller's grid."""

import itertools
import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from hil.completion.grids import regrid
from hil.errors import InputError
from hil.rf.occlusion import Shadows
from hil.rf.scattering import Layout
from hil.rf.voxels import lattice

VIEWPOINTS = 8  # along each side of the surface
SIGHT_VOXELS = 2000  # lines of sight are traced on a grid no larger
DIM = 0.12  # of a wideband image's peak; anything brighter may be an object
_SHADOWS: WeakKeyDictionary[Layout, Shadows] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Evidence:
    """Grids are indexed [x, y, z], with +y up. Positions count from the region's centre."""

    visible: np.ndarray
    blocking: np.ndarray
    to_surface: np.ndarray  # the share of the surface that has a clear line to each voxel
    to_receiver: np.ndarray
    seen_empty: np.ndarray
    size_m: np.ndarray
    surface_m: np.ndarray
    receiver_m: np.ndarray
    image: np.ndarray | None
    echoing: np.ndarray | None

    @classmethod
    def of(
        cls,
        layout: Layout,
        visible: np.ndarray,
        blocking: np.ndarray | None = None,
        image: np.ndarray | None = None,
        echoing: np.ndarray | None = None,
    ) -> "Evidence":
        """`blocking` voxels gave no echo but cast a shadow. `image` is a wideband image's
        amplitude over its peak, on any grid over the same region, and `echoing` says on any
        finer grid which parts of the visible voxels echoed.
        """
        region = layout.region
        visible = np.asarray(visible, bool)
        blocking = np.zeros_like(visible) if blocking is None else np.asarray(blocking, bool)
        for name, grid in (("visible", visible.shape), ("blocking", blocking.shape)):
            if grid != tuple(region.grid):
                raise InputError(f"`{name}` has shape {grid}, but the grid is {region.grid}.")
        if image is not None and (image.ndim != 3 or not np.isfinite(image).all()):
            raise InputError("`image` must be a 3D array of finite numbers.")

        shadows = sparse_shadows(layout)
        traced = shadows.region.grid
        solid = regrid(visible | blocking, traced) > 1e-4
        to_surface = shadows.surface.clear(solid).mean(axis=1, dtype=np.float32).reshape(traced)
        to_receiver = shadows.receiver.clear(solid).reshape(traced)
        # Hidden voxels cast shadows too, so a line to only part of the surface proves nothing.
        empty = (to_surface == 1) & to_receiver & ~solid
        if image is not None:
            empty &= regrid(image, traced) < DIM
        lines = regrid(np.stack([to_surface, to_receiver, empty]), region.grid)
        return cls(
            visible=visible,
            blocking=blocking & ~visible,
            to_surface=lines[0],
            to_receiver=lines[1],
            seen_empty=(lines[2] > 0.999) & ~visible,
            size_m=np.array(region.size_m, float),
            surface_m=layout.elements_m.mean(axis=0) - region.center_m,
            receiver_m=np.subtract(layout.rx_m, region.center_m),
            image=image,
            echoing=echoing,
        )


def sparse_shadows(layout: Layout) -> Shadows:
    """Occlusion from a few points across the surface, on a grid coarse enough to be quick."""
    if layout not in _SHADOWS:
        grids = ([-(-n // step) for n in layout.region.grid] for step in itertools.count(1))
        region = layout.region.with_grid(next(g for g in grids if math.prod(g) <= SIGHT_VOXELS))
        x, y, z = np.linspace(layout.elements_m.min(0), layout.elements_m.max(0), VIEWPOINTS).T
        _SHADOWS[layout] = Shadows(lattice(x, y, z.mean()), layout.rx_m, region)
    return _SHADOWS[layout]
