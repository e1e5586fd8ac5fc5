import numpy as np
import pytest
from scipy.spatial import KDTree

from hil.completion.echoes import credit_echoes


def test_echoes_that_graze_a_voxel_go_to_the_wall_behind_it():
    probability = np.zeros((4, 4, 4))
    probability[:, :, 2:] = 0.9
    echoing = np.zeros((8, 8, 8), bool)
    echoing[:, :, 3] = True  # the far half of layer 1
    visible = credit_echoes(echoing, np.zeros((4, 4, 4), bool), probability)
    assert visible[:, :, 2].all() and visible.sum() == 16


def test_an_echo_stays_where_it_is_if_nothing_is_likelier():
    echoing = np.random.default_rng(0).random((6, 5, 7)) < 0.2
    assert np.array_equal(credit_echoes(echoing, echoing & False, np.zeros((6, 5, 7))), echoing)


@pytest.mark.parametrize("split", [(1, 1, 1), (2, 2, 2), (3, 1, 4)])
def test_no_echo_is_lost_and_no_voxel_invented_whatever_the_network_says(split):
    random, grid = np.random.default_rng(0), np.array([5, 6, 7])
    echoing = random.random(grid * split) < 0.03
    sure = random.random(grid) < 0.05
    visible = credit_echoes(echoing, sure, random.random(grid))
    echoes = (np.argwhere(echoing) + 0.5) / split
    assert visible[sure].all()
    assert KDTree(np.argwhere(visible) + 0.5).query(echoes)[0].max() < 1.01
    assert KDTree(echoes).query(np.argwhere(visible & ~sure) + 0.5)[0].max() < 1.01
