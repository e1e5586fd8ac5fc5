from dataclasses import replace

import numpy as np
import pytest
from support import sensing as plain

from hil.rf.scattering import Layout
from hil.rf.voxels import Region
from hil.sensing import limits
from hil.sensing.inputs import region_of
from hil.sensing.wideband.projector import Projector
from hil.studies.sensing.scores import f_score, iou, shape_error
from hil.studies.sensing_setting import WIDEBAND_HZ, paper_layout


def layout_of(bench):
    return Layout(bench["elements"], bench["tx"], bench["rx"], region_of(bench))


@pytest.mark.parametrize("grid", [(5, 4, 6), (13, 13, 13)])
@pytest.mark.parametrize("share", [0.5, 0.97])
def test_occlusion_follows_the_papers_three_conditions(grid, share):
    bench = plain.bench(side=7, pitch=0.21, size=(1.5, 1.3, 1.7), grid=grid)
    threshold_m = share * min(bench["roi_size"] / grid)
    occupied = np.zeros(np.prod(grid), bool)
    occupied[np.random.default_rng(0).permutation(len(occupied))[:25]] = True
    points = plain.centres(bench)
    expected = plain.open_paths(bench["elements"], points, points[occupied], threshold_m)
    expected &= plain.open_paths(bench["rx"][None], points, points[occupied], threshold_m)
    found = replace(layout_of(bench), occlusion_m=threshold_m).shadows.paths(occupied)
    assert 0.02 < expected.mean() < 0.98
    assert np.mean(found != expected) < 1e-4


def test_a_voxel_beyond_the_receiver_does_not_block_it():
    region = Region((0, 0, 2), (1, 1, 3), (1, 1, 3))
    layout = Layout(np.array([[9.0, 0, 0]]), np.ones(3), np.array([0, 0, 2.4]), region)
    assert layout.shadows.receiver.clear(np.array([0, 0, 1])).all()


def test_channel_is_equation_3():
    bench = plain.bench(grid=(3, 4, 5))
    expected = plain.channel(bench, plain.centres(bench), 3.1e9)
    np.testing.assert_allclose(layout_of(bench).channel(3.1e9), expected, rtol=1e-3)


def test_projector_matches_the_exact_model_and_its_adjoint():
    bench, rng = plain.bench(), np.random.default_rng(0)
    layout, points = layout_of(bench), plain.centres(bench)
    frequencies = np.sort(rng.uniform(2.7e9, 3.3e9, 7))
    projector = Projector(layout, frequencies, points)
    rows, norms = projector.rows(points)
    strengths = rng.normal(size=(len(points), 2)) @ [1, 1j]
    exact = np.array([strengths @ plain.channel(bench, points, f) for f in frequencies])
    field = projector.field(rows, strengths * norms)
    assert np.linalg.norm(field * layout.feed(frequencies).T - exact) < 0.12 * np.linalg.norm(exact)
    other = rng.normal(size=(*field.shape, 2)) @ [1, 1j]
    image = projector.image(rows, other)
    assert np.vdot(other, field) == pytest.approx(np.vdot(image, strengths * norms), rel=1e-4)


def test_resolution_agrees_with_the_far_field_formulas():
    layout = replace(
        paper_layout(), rx_m=np.zeros(3), region=Region((0, 0, 10), (1, 1, 1), (1, 1, 1))
    )
    found = limits.resolution(layout, np.linspace(2.7e9, 3.3e9, 201))
    assert found["resolution_across_m"] == pytest.approx(0.1 * 10 / 1.6, rel=0.05)
    assert found["resolution_up_m"] == pytest.approx(0.1 * 10 / 1.6, rel=0.05)
    assert found["resolution_depth_m"] == pytest.approx(plain.C / 2 / 0.6e9, rel=0.05)


def test_the_points_that_an_aliased_sweep_is_told_to_use_suffice():
    layout = paper_layout()
    assert limits.aliasing(layout, WIDEBAND_HZ) is None
    assert "at least 16 points" in limits.aliasing(layout, np.linspace(2.7e9, 3.3e9, 15))


def test_scores():
    truth, answer = np.array([1, 1, 1, 1, 0], bool), np.array([1, 0, 0, 0, 1], bool)
    assert (iou(answer, truth), shape_error(answer, truth)) == (0.2, 1.0)
    region = Region((2.5, 0, 0), (5, 1, 1), (5, 1, 1))
    surface = np.array([[0.7, 0, 0], [0.9, 0, 0], [2.5, 0, 0], [3, 0, 0]])
    assert f_score(region, answer, surface) == pytest.approx(2 * 0.5 * 0.25 / 0.75)
