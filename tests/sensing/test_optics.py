"""The simulated room's physical optics, against closed forms and other people's computations."""

import numpy as np
import pytest

from hil.rf.propagation import wave
from hil.rf.voxels import Region
from hil.sim.scenes.room.optics import Material, Optics, Wall, speckle
from hil.sim.scenes.room.scene import WALLS
from hil.sim.scenes.room.shapes import built_in_fill
from hil.sim.scenes.room.solid import Solid
from hil.studies.sensing_setting import WIDEBAND_HZ, paper_layout

ELEMENTS, RX = paper_layout(side=6).elements_m, np.array([0.3, 0, 0])
METAL = Material()


def ball(radius_m, center_m):
    return Solid.smoothed(built_in_fill("ball"), radius_m / 0.49, 0.7, 0.1).placed(center_m, 0)


def echo(solid, material=METAL, walls=(), twice=True):
    optics = Optics(ELEMENTS, RX, WIDEBAND_HZ, walls)
    return optics.echo(solid, material, speckle(solid, np.random.default_rng(0)), twice)[0]


def likeness(a, b):
    return abs(np.vdot(a, b)) / np.linalg.norm(a) / np.linalg.norm(b)


def test_a_ball_has_a_balls_area_and_volume():
    solid, region = ball(0.5, (0.2, 0, 2)), Region((0, 0, 2), (2, 2, 2), (10, 10, 10))
    assert solid.facets.areas_m2.sum() == pytest.approx(np.pi, rel=0.03)
    assert solid.fill(region).sum() * 0.2**3 == pytest.approx(np.pi / 6, rel=0.03)


def test_a_ball_agrees_with_the_exact_series(data):
    exact = np.load(data / "echoes" / "computed" / "ball_metal_free.npz")
    solid, some = ball(1, (0, -0.5, 2.5)), slice(None, None, 9)
    optics = Optics(exact["elements"][some], exact["rx"], exact["frequencies"])
    ours = optics.echo(solid, METAL, speckle(solid, np.random.default_rng(0)))[0] / (4 * np.pi)
    error = np.linalg.norm(ours - exact["echo"][some]) / np.linalg.norm(exact["echo"][some])
    assert 20 * np.log10(error) < -15


def test_a_wide_plate_is_a_mirror_and_a_dielectric_one_is_fresnels():
    plate = Solid.smoothed(np.ones((40, 40, 2)), (3, 3, 0.15), 0.5, 0.1).placed((0, 0, 1.075), 0)
    image = -wave(ELEMENTS, RX + np.array([0, 0, 2]), WIDEBAND_HZ)
    assert np.vdot(image, echo(plate)) / np.vdot(image, image) == pytest.approx(1, abs=0.1)
    wood = echo(plate, Material(permittivity=4))
    assert np.vdot(image, wood) / np.vdot(image, image) == pytest.approx(1 / 3, abs=0.05)


def test_a_corner_returns_by_its_second_bounce():
    fill = np.zeros((30, 30, 30))
    fill[-3:], fill[:, :, -3:] = 1, 1
    corner = Solid.smoothed(fill, 1, 0.3, 0.1).placed((0.15, 0, 2), -45)
    # Two mirrors at right angles turn the receiver half a circle about their edge.
    image = wave(ELEMENTS, (0, 0, 2 * (2 + 0.4 * np.sqrt(2))), WIDEBAND_HZ)
    assert likeness(echo(corner), image) > 0.9 > 0.5 > likeness(echo(corner, twice=False), image)


def test_a_floor_adds_the_echo_of_the_receivers_image():
    solid, floor = ball(0.3, (0, 0, 2.5)), Wall(1, -0.8, METAL)
    added = echo(solid, walls=[floor]) - echo(solid)
    below = Optics(ELEMENTS, floor.image(RX), WIDEBAND_HZ)
    expected = -below.echo(solid, METAL, speckle(solid, np.random.default_rng(0)))[0]
    assert np.vdot(expected, added) / np.vdot(expected, expected) == pytest.approx(1, abs=0.15)


def test_an_object_shades_the_back_wall():
    optics = Optics(ELEMENTS, RX, WIDEBAND_HZ, [Wall(2, 5, METAL)])
    np.testing.assert_allclose(optics.room(), -wave(ELEMENTS, (0.3, 0, 10), WIDEBAND_HZ), atol=1e-4)
    assert not optics.room(ball(0.5, (0, 0, 2))).any()


@pytest.mark.parametrize(
    ("name", "least"), [("metal_room", 0.55), ("sionna_metal_s0_room_turned-15", 0.25)]
)
def test_an_armchair_echoes_like_one_that_others_computed(data, name, least):
    """Theirs has sharp edges, and ours round ones."""
    theirs = np.load(data / "echoes" / "computed" / f"armchair_{name}.npz")
    solid = Solid.smoothed(built_in_fill("armchair"), 2.4 / 0.9, 0.7, 0.1)
    solid, walls = solid.placed((0, -0.107, 2.5), -15), [Wall(*wall) for wall in WALLS]
    optics = Optics(theirs["elements"][::9], theirs["rx"], theirs["frequencies"], walls)
    ours = optics.echo(solid, METAL, speckle(solid, np.random.default_rng(0)))[0]
    assert likeness(ours, theirs["echo"][::9]) > least
