import numpy as np
import pytest
from support.completion import bench, crate, seen

from hil.completion.evidence import Evidence
from hil.completion.frame import CubeFrame
from hil.completion.grids import regrid
from hil.errors import InputError


def test_regrid_is_the_mean_over_each_new_voxel():
    values = np.random.default_rng(0).random((4, 6, 10))
    common = values.repeat(3, 0).repeat(2, 1).repeat(3, 2)  # 12 x 12 x 30
    expected = common.reshape(3, 4, 4, 3, 6, 5).mean(axis=(1, 3, 5))
    assert regrid(values, (3, 4, 6)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("center", [(0, 0, 2.5), (4, 1, 2), (-4, 0, 2)])
@pytest.mark.parametrize("rx", [(2, 0, 0), (-6, 1, 0), (0, 0, 8)])
def test_a_grid_survives_the_trip_through_the_cube(center, rx):
    layout = bench((10, 5, 8), (3, 1.5, 2.4), center, rx)
    values = np.random.default_rng(0).random((10, 5, 8))
    frame = CubeFrame(Evidence.of(layout, values > 0.99), cells=10, fold=2)
    assert frame.to_grid(frame.folded(frame.to_cube(values[None]))[None])[0] == pytest.approx(
        values, abs=1e-4
    )
    view = frame.inputs()["view"]
    assert view[2] <= -abs(view[0]) and view[4] >= 0  # surface towards -z, receiver towards +x


@pytest.mark.parametrize("center", [(0, 0, 2.5), (4, 0, 2), (-4, 0, 2)])
def test_the_side_nearest_the_surface_comes_first_in_the_cube(center):
    layout = bench(center=center)
    distance = np.linalg.norm(layout.region.centres_m, axis=1).reshape(1, 10, 10, 10)
    frame = CubeFrame(seen(layout, crate(layout)), cells=10, fold=2)
    assert np.all(np.diff(frame.to_cube(distance)[0, :, :, ::2].mean(axis=(0, 1))) > 0)


def test_space_before_a_wall_is_seen_empty_and_space_behind_is_not():
    wall = np.zeros((10, 10, 10), bool)
    wall[:, :, 4] = True
    empty = Evidence.of(bench(), wall).seen_empty
    assert empty[:, :, :3].all()
    assert not empty[2:8, 2:8, 4:].any()


def test_a_faint_echo_in_the_image_is_not_called_empty():
    image = np.zeros((20, 20, 20))
    image[:2, :2, :2] = 0.3
    empty = Evidence.of(bench(), np.zeros((10, 10, 10), bool), image=image).seen_empty
    assert np.argwhere(~empty).tolist() == [[0, 0, 0]]


def test_wrong_arrays_are_refused():
    with pytest.raises(InputError, match=r"visible.*\(9, 10, 10\)"):
        Evidence.of(bench(), np.zeros((9, 10, 10), bool))
    with pytest.raises(InputError, match="finite"):
        Evidence.of(bench(), np.zeros((10, 10, 10), bool), image=np.full((4, 4, 4), np.nan))
