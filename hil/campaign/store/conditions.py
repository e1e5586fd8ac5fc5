"""Which pass, position, power, repeat and beam each point of a run belongs to."""

import numpy as np

from hil.campaign.store.runfile import Run

_READ_BACK_DEG = 0.04  # angles that differ by less were one stop of the turntable


def axes_of(run: Run) -> dict[str, str]:
    """The unit of each axis, by its name among the conditions."""
    units = {_axis_name(run, name): axis["unit"] for name, axis in run.header["axes"].items()}
    imported = not units and np.isfinite(run.angle_deg).any()
    return {"angle": "degree"} if imported else units


def _axis_name(run: Run, axis: str) -> str:
    name = "angle" if axis == "positioner" else axis
    return f"commanded_{axis}" if name in run.file else name


def prompted_at(run: Run) -> list[int]:
    """The points that follow a prompt, other than one that a resumed run only repeated."""
    events = run.events
    asked = {event["point"]: event["text"] for event in events if event["kind"] == "prompt"}
    if "pass_number" in run.names and run.pass_number.any():
        return sorted(asked.keys() & {0, *(np.flatnonzero(np.diff(run.pass_number)) + 1).tolist()})
    resumed = {event["point"] for event in events if event["kind"] == "resume"}
    before = dict(zip(asked, [None, *asked.values()], strict=False))
    return sorted(p for p, text in asked.items() if not (p in resumed and text == before[p]))


def conditions_of(run: Run, rows: np.ndarray) -> dict[str, np.ndarray]:
    """For each of those rows: `pass_number`, each axis's position as commanded, and `power_dbm`."""
    if "pass_number" in run.names and run.pass_number.any():
        passes = run.pass_number[rows]
    else:
        passes = np.searchsorted([point for point in prompted_at(run) if point], rows, "right")
    positions = [run[field.name][rows] for field in run.schema.of_role("commanded")]
    if (axes := axes_of(run)) and not positions:  # format 1, or an import
        positions = [_as_commanded(run.angle_deg[rows], run.header["settings"].get("angles"))]
    power_dbm = run.power_dbm[rows].astype(float).round(2)
    return {
        "pass_number": passes,
        **dict(zip(axes, positions, strict=True)),
        "power_dbm": power_dbm,
    }


def _as_commanded(read_deg: np.ndarray, commanded_deg: list[float] | None) -> np.ndarray:
    distinct, which = np.unique(read_deg.astype(float), return_inverse=True)
    if not commanded_deg:
        stops = np.cumsum(~(np.diff(distinct, prepend=-np.inf) <= _READ_BACK_DEG)) - 1
        return (np.bincount(stops, distinct) / np.bincount(stops)).round(2)[stops[which]]
    return np.take(commanded_deg, abs(distinct[:, None] - commanded_deg).argmin(axis=1))[which]


def beams_of(run: Run, rows: np.ndarray) -> np.ndarray:
    """As the job numbered them; failing that, a number for each distinct pattern."""
    if "beam" in run.names and run.beam[rows].min() >= 0:
        return run.beam[rows]
    numbers: dict[int, int] = {}
    beams = np.empty(len(run), int)
    wanted = np.isin(np.arange(len(run)), rows)
    for start in range(0, len(run), 1000):
        blocks = [run[field.name][start : start + 1000] for field in run.schema.surfaces]
        for row in np.flatnonzero(wanted[start : start + 1000]).tolist():
            key = hash(b"".join(block[row].tobytes() for block in blocks))
            beams[start + row] = numbers.setdefault(key, len(numbers))
    return beams[rows]


def groups_of(*keys: np.ndarray) -> np.ndarray:
    """A number for each row, the same where every key is. NaN equals NaN."""
    groups = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        distinct, which = np.unique(key, return_inverse=True)
        groups = np.unique(groups * len(distinct) + which, return_inverse=True)[1]
    return groups
