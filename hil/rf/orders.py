"""Ways in which a board's elements can lie elsewhere than its profile says.

Each is an array that gives, for every element of a grid, the number of the site where it really is.
"""

import numpy as np


def turns(rows: int, columns: int) -> dict[str, np.ndarray]:
    """The grid moved as a whole, seen from the front."""
    grid = np.arange(rows * columns).reshape(rows, columns)
    moved = {"mirrored": grid[:, ::-1], "upside down": grid[::-1], "half turn": grid[::-1, ::-1]}
    if rows == columns:
        moved |= {
            "transposed": grid.T,
            "quarter turn clockwise": np.rot90(grid),
            "quarter turn anticlockwise": np.rot90(grid, -1),
            "transposed and half turn": grid[::-1, ::-1].T,
        }
    return _distinct(moved)


def shuffles(rows: int, columns: int) -> dict[str, np.ndarray]:
    """Mistakes in the order of a chain of shift registers."""
    grid = np.arange(rows * columns).reshape(rows, columns)
    odd_row, odd_column = np.indices(grid.shape) % 2
    moved = {
        "serpentine rows": np.where(odd_row, grid[:, ::-1], grid),
        "serpentine columns": np.where(odd_column, grid[::-1], grid),
    }
    for run in (8, 4, 16, 32):
        if columns > run and columns % run == 0:
            moved[f"reversed in runs of {run}"] = grid.reshape(-1, run)[:, ::-1]
    if rows != columns:  # on a square this is a turn
        moved["columns first"] = grid.T
        moved["rows first"] = grid.reshape(columns, rows).T
    return _distinct(moved)


def _distinct(moved: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A single row or column has fewer ways than a grid."""
    kept: dict[str, np.ndarray] = {}
    for name, grid in moved.items():
        sites = grid.ravel()
        if not any(np.array_equal(sites, other) for other in (np.sort(sites), *kept.values())):
            kept[name] = sites
    return kept
