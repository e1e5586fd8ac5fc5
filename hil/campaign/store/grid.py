"""A run's points as a labelled grid, in xarray."""

import math
from typing import Any

import numpy as np
import xarray

from hil.campaign.schema import Field
from hil.campaign.store.conditions import axes_of, beams_of, conditions_of, groups_of
from hil.campaign.store.runfile import Run
from hil.errors import InputError

# A run that fills less of its grid than this, such as a random walk on two axes, is not a grid.
_LEAST_FILLED = 0.01
_SMALL_GRID = 100_000  # cells, up to which any share will do


def labelled_grid(run: Run, tag: str) -> xarray.Dataset:
    rows = np.flatnonzero(run.tag == tag)
    if not len(rows):
        tags = ", ".join(np.unique(run.tag)) or "none"
        raise InputError(f"{run.path}: no point has the tag {tag}. Its tags are: {tags}.")
    keys = _keys(run, rows)
    labels = {name: np.unique(key, return_inverse=True) for name, key in keys.items()}
    labels = {name: found for name, found in labels.items() if len(found[0]) > 1 or name == "beam"}
    cells = math.prod(len(values) for values, _ in labels.values())
    if cells > max(_SMALL_GRID, len(rows) / _LEAST_FILLED):
        raise InputError(
            f"{run.path}: its {len(rows):,} points would lie in a grid of {cells:,} cells. "
            "`xarray.open_dataset` gives the run file as a list of points."
        )
    about = {name: run.header[name] for name in ("job", "started", "software")}
    grid = xarray.Dataset(
        coords={name: labels[name][0] if name in labels else keys[name][0] for name in keys},
        attrs=about | {"status": run.status, "tag": tag},
    )
    for field in run.fields:
        if field.name in keys or field.role == "commanded" or field.name == "tag":
            continue
        if (variable := _variable(run, field, rows, labels)) is not None:
            names_a_dimension = field.name.startswith(("beam_", "label")) and variable.ndim == 1
            (grid.coords if names_a_dimension else grid).update(
                dict.fromkeys(field.names, variable)
            )
    for name, unit in axes_of(run).items():
        grid[name].attrs["units"] = unit
    for name in map(str, list(grid.dims)):
        if name not in grid.coords:
            grid.coords[name] = run.file[name][:]
            grid[name].attrs.update({k: v for k, v in run.file[name].attrs.items() if k == "units"})
    return grid


def _keys(run: Run, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Each point's label along each dimension, outermost first. No two points share them all."""
    conditions, beams = conditions_of(run, rows), beams_of(run, rows)
    cells = groups_of(*conditions.values(), beams)
    order, repeats = np.argsort(cells, kind="stable"), np.empty(len(rows), int)
    repeats[order] = np.arange(len(rows)) - np.searchsorted(cells[order], cells[order])
    return conditions | {"repeat": repeats, "beam": beams}


def _variable(run: Run, field: Field, rows: np.ndarray, labels: dict[str, Any]) -> Any:
    """Patterns and labels that follow from one dimension are given along that one alone."""
    values = run[field.name][:][rows]
    blank = values == "" if values.dtype.kind == "U" else np.isnan(values)
    if field.role != "reading" and blank.all():
        return None
    along = list(labels)
    if field.role in ("states", "condition") and field.name != "time_s":
        for name in reversed(labels):
            which = labels[name][1]
            firsts = np.unique(which, return_index=True)[1]
            if np.array_equal(values[firsts][which], values):
                along = [name]
                break
    shape = [len(labels[name][0]) for name in along]
    whole = len(along) == 1 or math.prod(shape) == len(rows)
    if not whole and values.dtype.kind in "ui":
        values = values.astype(np.float32)
    gridded = np.zeros((*shape, *values.shape[1:]), values.dtype)
    if values.dtype.kind in "fc":
        gridded[:] = np.nan
    gridded[tuple(labels[name][1] for name in along)] = values
    about = {"long_name": field.meaning} | ({"units": field.unit} if field.unit else {})
    return xarray.Variable((*along, *field.dimensions), gridded, about)
