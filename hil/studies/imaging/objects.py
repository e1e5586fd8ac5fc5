"""Objects for training: a shape from a set or from parts, at some size and place in a region."""

from collections.abc import Sequence

import numpy as np

from hil.rf.voxels import Region, turn_about_y
from hil.sim.scenes.room.solid import Solid
from hil.studies.completion.poses import warped
from hil.studies.completion.procedural import MAKERS, Part

Random = np.random.Generator
SIDE = 64  # cells along the longest side of an object that is made from parts


def soft_fill(parts: list[Part], headings_deg: Sequence[float] | None = None) -> np.ndarray:
    """The filled share of each cell of a box around the parts, each turned about its own middle."""
    centres, halves = (np.array([part[column] for part in parts]) for column in (1, 2))
    turns = [turn_about_y(heading) for heading in headings_deg or [0] * len(parts)]
    reach = np.array([abs(turn) @ half for turn, half in zip(turns, halves, strict=True)])
    low, high = (centres - reach).min(axis=0), (centres + reach).max(axis=0)
    cell = (high - low).max() / (SIDE - 2)
    counts = np.ceil((high - low) / cell).astype(int) + 2
    axes = [(np.arange(count, dtype=np.float32) - (count - 1) / 2) for count in counts]
    outside = np.full(counts, np.inf, np.float32)
    for (kind, _, _), centre, half, turn in zip(parts, centres, halves, turns, strict=True):
        middle, (w, h, d) = (centre - (low + high) / 2) / cell, np.maximum(half / cell, 1).tolist()
        u, y, v = np.ix_(*(axis - at for axis, at in zip(axes, middle.tolist(), strict=True)))
        cos, sin = turn[0, ::2].tolist()
        x, z = cos * u - sin * v, sin * u + cos * v
        if kind == "box":
            distance = np.maximum(np.maximum(abs(x) - w, abs(z) - d), abs(y) - h)
        else:
            rise = y / h if kind == "ball" else 0
            radius = np.sqrt((x / w) ** 2 + (z / d) ** 2 + rise**2)
            slope = np.sqrt((x / w**2) ** 2 + (z / d**2) ** 2 + (rise / h) ** 2)
            distance = np.maximum((radius - 1) * (radius + 1e-6) / (slope + 1e-6), abs(y) - h)
        np.minimum(outside, distance, out=outside)
    return np.clip(0.5 - outside, 0, 1)


def _several(random: Random) -> np.ndarray:
    """Two to four plain solids that stand apart."""
    parts: list[Part] = []
    wanted, level = random.choice([2, 2, 2, 3, 4]), random.random() < 0.7
    while len(parts) < wanted:
        ((kind, _, half),) = MAKERS[0](random)
        w, h, d = np.multiply(half, random.uniform(0.4, 1)).tolist()
        x, y, z = random.uniform(-1, 1, 3) * [1 + wanted / 4, 0.7, 1 + wanted / 4]
        apart = [np.hypot(x - c[0], z - c[2]) - np.hypot(s[0], s[2]) for _, c, s in parts]
        if min(apart, default=np.inf) > np.hypot(w, d):
            parts.append((kind, (x, h if level else y, z), (w, h, d)))
        elif random.random() < 0.1:
            parts.clear()  # there may be no room left
    alike = random.random() < 0.5
    return soft_fill(parts, [0 if alike else random.uniform(0, 180) for _ in parts])


def made_fill(random: Random) -> tuple[np.ndarray, float]:
    """A procedural object, and how many cells to round it by."""
    kind = random.choice(3, p=[0.42, 0.28, 0.3])
    maker = MAKERS[random.integers(1, len(MAKERS)) if kind == 0 else 0]
    fill = _several(random) if kind == 2 else soft_fill(maker(random))
    return fill, float(random.choice([0.5, random.uniform(0.5, 2.2)]))


def given_fill(solid: np.ndarray, random: Random) -> tuple[np.ndarray, float]:
    """The same for a voxel shape, mirrored and distorted."""
    if random.random() < 0.03:
        solid = np.rot90(solid, axes=(1, random.choice([0, 2])))  # on its side
    if random.random() < 0.4:
        solid = warped(solid, random)
    used = [np.flatnonzero(solid.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    solid = solid[tuple(slice(cells[0], cells[-1] + 1) for cells in used)]
    return solid[:: random.choice([-1, 1])], random.uniform(0.3, 1.1)


def stand(
    fill: np.ndarray,
    rounding: float,
    region: Region,
    wavelength_m: float,
    random: Random,
    turntable: bool,
    stretch: float = 0.0,
) -> Solid:
    """At a random size, heading and place. On a `turntable` it stays inside as it turns."""
    sides = np.array(fill.shape) * np.exp(random.normal(0, stretch, 3))
    heading_deg = random.uniform(0, 360)
    if random.random() < 0.15:
        heading_deg = 90 * random.integers(4) + random.normal(0, 12)
    plan = (np.argwhere(fill.max(axis=1) > 0.5) + 0.5) / fill.shape[::2] - 0.5
    plan = plan * sides[::2] @ turn_about_y(heading_deg)[::2, ::2].T
    across = 2 * abs(plan).max(axis=0) + 1
    room_m = np.array(region.size_m)
    if turntable:
        across[:] = 2 * np.linalg.norm(plan, axis=1).max() + 1
        room_m[::2] = room_m[::2].min()
    box = np.array([across[0], sides[1], across[1]])
    share = random.uniform(0.7, 1) if random.random() < 0.78 else random.uniform(0.15, 0.7)
    scale_m = share * (room_m / box).min()
    place = random.uniform(-0.5, 0.5, 3) * ([0.75, 1, 0.75] if turntable else 1)
    place *= random.random() < 0.8
    if random.random() < 0.3:
        place[1] = -0.5  # on the region's floor
    solid = Solid.smoothed(fill, sides * scale_m, rounding, wavelength_m)
    return solid.placed(region.center_m + place * (room_m - box * scale_m), heading_deg)
