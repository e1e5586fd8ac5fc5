"""Objects from mesh and voxel files, turned +y up and scaled into a unit cube about the origin."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from hil.errors import InputError
from hil.files.meshes import SUFFIXES as MESH_SUFFIXES
from hil.files.meshes import read_triangles
from hil.files.text import check_readable

Up = Literal["x", "y", "z"]
SUFFIXES = (*MESH_SUFFIXES, ".binvox", ".npy", ".npz")
MAX_BYTES = 500_000_000
MAX_SIDE = 512
SOLID_SIDE = 64  # meshes are voxelised, and finer voxel files reduced, to this
_ROUNDING = 1e-6  # of the largest value: occupancy that was resampled may dip this far below 0
# Cyclic orders of the axes are rotations, so nothing is mirrored.
_TO_Y_UP = {"x": (2, 0, 1), "y": (0, 1, 2), "z": (1, 2, 0)}


@dataclass(frozen=True, eq=False)
class Shape:
    solid: np.ndarray  # (n, n, n) booleans
    name: str = "object"
    category: str = ""
    mesh: np.ndarray | None = None  # (triangles, 3, 3), where the object came as a mesh

    @cached_property
    def triangles(self) -> np.ndarray:
        return voxel_faces(self.solid) / len(self.solid) - 0.5 if self.mesh is None else self.mesh


def voxel_faces(solid: np.ndarray) -> np.ndarray:
    """(triangles, 3, 3) corners of the exposed faces, in voxels, anticlockwise from outside."""
    faces = []
    square = np.array([[0, 0, 0], [0, 1, 0], [0, 1, 1], [0, 0, 0], [0, 1, 1], [0, 0, 1]])
    for axis in range(3):
        change = np.diff(solid.astype(np.int8), axis=axis, prepend=0, append=0)
        corners = np.roll(square, axis, axis=1)
        faces += [np.argwhere(change == -1)[:, None] + corners]
        faces += [np.argwhere(change == 1)[:, None] + corners[::-1]]
    return np.concatenate(faces).reshape(-1, 3, 3).astype(float)


def area_vectors(triangles: np.ndarray) -> np.ndarray:
    """(triangles, 3) normals whose lengths are the areas."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def sample_surface(
    triangles: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`count` points spread evenly over the triangles, and the unit normal at each."""
    vectors = area_vectors(triangles)
    areas = np.linalg.norm(vectors, axis=1)
    total = np.cumsum(areas)
    chosen = np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
    points = np.einsum("pc,pca->pa", rng.dirichlet(np.ones(3), count), triangles[chosen])
    return points, vectors[chosen] / areas[chosen, None]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    check_readable(path, MAX_BYTES)
    try:
        yield
    except (ValueError, LookupError, TypeError, EOFError, NameError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot read a shape from this file: {error}.") from None


def read_shape(path: Path, pick: str | int | None = None, up: Up = "z") -> Shape:
    """`up` is the file's own up axis. `pick` names one of a set: its id, category or number."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: a shape file ends in one of {', '.join(SUFFIXES)}.")
    with _reading(path):
        if suffix in MESH_SUFFIXES:
            return _from_mesh(read_triangles(path, MAX_BYTES)[..., _TO_Y_UP[up]], path.stem)
        if suffix == ".npz":
            return _picked(read_shape_set(path, up), pick, path)
        return _from_voxels(_binvox(path) if suffix == ".binvox" else np.load(path), up, path.stem)


def read_shape_set(path: Path, up: Up = "z") -> list[Shape]:
    """An .npz whose `voxels` are one grid, a stack of grids, or rows of packed 32^3 bits."""
    with _reading(path), np.load(path) as file:
        if "voxels" not in file and len(file.files) != 1:
            raise ValueError("it needs an array named voxels")
        grids = file["voxels" if "voxels" in file else file.files[0]]
        if grids.shape[1:] == (32**3 // 8,):
            grids = np.unpackbits(grids, axis=1).view(bool).reshape(-1, 32, 32, 32)
        grids = grids[None] if grids.ndim == 3 else grids
        names = file["id"] if "id" in file else [f"{path.stem}-{n}" for n in range(len(grids))]
        named = "category_names" in file
        kinds = file["category_names"][file["category"]] if named else [""] * len(grids)
        return [
            _from_voxels(grid, up, str(name), str(kind))
            for grid, name, kind in zip(grids, names, kinds, strict=True)
        ]


def _picked(shapes: list[Shape], pick: str | int | None, path: Path) -> Shape:
    for number, shape in enumerate(shapes):
        if pick in (number, shape.name, shape.category) or (pick is None and len(shapes) == 1):
            return shape
    kinds = ", ".join(sorted({shape.category for shape in shapes}))
    raise InputError(
        f"{path} holds {len(shapes)} shapes. Set pick to a number from 0, an id"
        + (f", or a category: {kinds}." if kinds else ".")
    )


def _from_voxels(grid: np.ndarray, up: Up, name: str, category: str = "") -> Shape:
    if grid.ndim != 3 or max(grid.shape) > MAX_SIDE:
        raise ValueError(f"a grid has three sides of at most {MAX_SIDE}, not {grid.shape}")
    solid = _inside(grid).transpose(_TO_Y_UP[up])
    if not solid.any():
        raise ValueError(f"{name} has no occupied voxel")
    factor = -(-max(solid.shape) // SOLID_SIDE)
    side = -(-max(solid.shape) // factor)
    if solid.shape != (side,) * 3:
        spare = side * factor - np.array(solid.shape)
        solid = np.pad(solid, np.stack([spare // 2, spare - spare // 2], axis=1))
        solid = solid.reshape((side, factor) * 3).max(axis=(1, 3, 5))
    return Shape(solid, name, category)


def _inside(grid: np.ndarray) -> np.ndarray:
    """Occupancy from 0 upwards, or signed distances, whose sign at the corners is outside."""
    if grid.dtype == bool or not grid.size:
        return grid.astype(bool)
    if grid.dtype.kind not in "uif" or np.isnan(grid).any():
        raise ValueError("a grid holds real numbers, and no NaN")
    corners = grid[np.ix_([0, -1], [0, -1], [0, -1])]
    if grid.min() < -_ROUNDING * grid.max():
        if (corners > 0).all() or (corners < 0).all():
            return np.asarray(grid <= 0 if corners.flat[0] > 0 else grid >= 0)
        raise ValueError(
            "it has negative values, as signed distances do, but its corners do not show which "
            "sign is outside. Save the inside as true and false"
        )
    if corners.min() > (float(grid.min()) + float(grid.max())) / 2 and len(np.unique(grid)) > 2:
        raise ValueError(
            "its values fall from the corners inwards, as distances without a sign do. "
            "Save the inside as true and false"
        )
    return grid > 0.5


def _binvox(path: Path) -> np.ndarray:
    header = re.match(rb"#binvox.*?dim +(\d+) (\d+) (\d+).*?\ndata\r?\n", path.read_bytes(), re.S)
    if header is None:
        raise ValueError("the binvox header is missing")
    sides = [int(side) for side in header.groups()]
    values, runs = np.frombuffer(header.string[header.end() :], np.uint8).reshape(-1, 2).T
    if max(sides) > MAX_SIDE or runs.sum() != np.prod(sides):
        raise ValueError(f"its data is cut short, or its grid is past {MAX_SIDE} a side")
    return np.repeat(values > 0, runs).reshape(sides).transpose(0, 2, 1)


def _from_mesh(triangles: np.ndarray, name: str) -> Shape:
    from scipy.ndimage import binary_fill_holes

    if not np.isfinite(triangles).all() or not area_vectors(triangles).any():
        raise ValueError("it has no faces, or a vertex that is not a number")
    low, high = triangles.min(axis=(0, 1)), triangles.max(axis=(0, 1))
    mesh = (triangles - (low + high) / 2) / (high - low).max()
    cells = np.linalg.norm(area_vectors(mesh), axis=1).sum() * SOLID_SIDE**2
    points, _ = sample_surface(mesh, int(min(16 * cells, 2e6)) + 1, np.random.default_rng(0))
    skin = np.zeros((SOLID_SIDE,) * 3, bool)
    skin[tuple(np.clip((points.T + 0.5) * SOLID_SIDE, 0, SOLID_SIDE - 1).astype(int))] = True
    return Shape(binary_fill_holes(skin), name, mesh=mesh)
