"""Objects and what an exact solver would see of them; tasks that worker processes can import."""

import os

import numpy as np

from hil.completion.evidence import Evidence
from hil.rf.scattering import Layout
from hil.rf.voxels import Region
from hil.studies.sensing_setting import paper_surface


def bench(grid=(10, 10, 10), size=(3, 3, 3), center=(0, 0, 2.5), rx=(2, 0, 0)):
    elements = paper_surface(32).positions_m[::7]
    return Layout(elements, np.array([-2.0, 0, 2]), np.array(rx, float), Region(center, size, grid))


def crate(layout, half=(1.1, 0.9, 0.7), heading_deg=30):
    """The voxels whose centres lie in a turned box at the middle of the region."""
    x, y, z = (layout.region.centres_m - layout.region.center_m).T
    cos, sin = np.cos(np.radians(heading_deg)), np.sin(np.radians(heading_deg))
    inside = half >= np.abs([cos * x - sin * z, y, sin * x + cos * z]).T
    return inside.all(axis=1).reshape(layout.region.grid)


def seen(layout, occupied):
    return Evidence.of(layout, layout.shadows.visible(occupied))


def draws(seed, count=3):
    if seed < 0:
        raise ValueError("a negative seed")
    return {"values": np.random.default_rng(seed).random(count), "process": os.getpid()}


def unstorable():
    return {"values": {"a": 1}}
