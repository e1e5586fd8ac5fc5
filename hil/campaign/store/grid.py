"""A run's points as a labelled grid, in xarray."""

import math
from typing import Any

import numpy as np
import xarray

from hil.campaign.schema import Field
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
    for field in run.schema.of_role("commanded"):
        grid[_axis_name(run, field.of)].attrs["units"] = field.unit
    for name in map(str, list(grid.dims)):
        if name not in grid.coords:
            grid.coords[name] = run.file[name][:]
            grid[name].attrs.update({k: v for k, v in run.file[name].attrs.items() if k == "units"})
    return grid


def _axis_name(run: Run, axis: str) -> str:
    name = "angle" if axis == "positioner" else axis
    return f"commanded_{axis}" if name in run.file else name


def _keys(run: Run, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Each point's label along each dimension, outermost first. No two points share them all."""
    if "pass_number" in run.names:
        keys = {"pass_number": run.pass_number[rows]}
        keys |= {_axis_name(run, f.of): run[f.name][rows] for f in run.schema.of_role("commanded")}
    else:  # format 1 has no labels, and only the angle as read back
        prompts = np.unique([e["point"] for e in run.events if e["kind"] == "prompt"])
        passes = np.searchsorted(prompts, rows, "right")
        keys = {"pass_number": passes - passes[0]}
        if run.header["axes"]:
            keys["angle"] = _as_commanded(run.angle_deg[rows], run.header["settings"].get("angles"))
    keys["power_dbm"] = run.power_dbm[rows].astype(float).round(2)
    if "beam" in run.names and run.beam[rows].min() >= 0:
        beams = run.beam[rows]
    else:
        patterns = [run[f.name][:][rows].reshape(len(rows), -1) for f in run.schema.surfaces]
        beams = _numbered(np.hstack(patterns))
    indices = [np.unique(key, return_inverse=True)[1] for key in (*keys.values(), beams)]
    cells = _numbered(np.column_stack(indices))
    order, repeats = np.argsort(cells, kind="stable"), np.empty(len(rows), int)
    repeats[order] = np.arange(len(rows)) - np.searchsorted(cells[order], cells[order])
    return keys | {"repeat": repeats, "beam": beams}


def _as_commanded(read_deg: np.ndarray, commanded_deg: list[float] | None) -> np.ndarray:
    distinct, which = np.unique(read_deg.astype(float), return_inverse=True)
    if not commanded_deg:
        return distinct.round(1)[which]
    return np.take(commanded_deg, abs(distinct[:, None] - commanded_deg).argmin(axis=1))[which]


def _numbered(rows: np.ndarray) -> np.ndarray:
    """A number for each distinct row, in the order in which they first come."""
    whole = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel()
    _, firsts, which = np.unique(whole, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[which]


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
