from dataclasses import replace

import numpy as np
import pytest
from support.beam import accuracy, camera_site, passing_cars

from hil.beam.predictor.association import carriers
from hil.beam.predictor.model import fit_model
from hil.beam.predictor.samples import Samples
from hil.studies.beam import real as beam_real
from hil.studies.beam.deepsense import boxed, scenario5, scenario41
from hil.studies.beam.replay import replay


@pytest.mark.parametrize("flip", [False, True])
def test_twenty_samples_serve_in_either_index_direction(flip):
    model, test = fit_model(camera_site(20, flip=flip), 48), camera_site(500, 1, flip=flip)
    assert accuracy(model.rank(test, 3), test) > 0.95


@pytest.mark.parametrize(("shape", "count"), [((8, 16), 60), ((5, 13), 600), ((16, 32), 600)])
def test_the_rows_of_a_two_dimensional_codebook_are_found(shape, count):
    model, test = fit_model(camera_site(count, shape=shape)), camera_site(500, 1, shape=shape)
    assert model.shape[1] == shape[1]
    assert accuracy(model.rank(test, 3), test) > 0.9


def test_a_codebook_in_no_order_is_learned_from_neighbours():
    order = np.random.default_rng(0).permutation(48)
    train, test = (camera_site(1500, seed) for seed in (0, 1))
    train, test = (replace(s, beams=order[s.beams]) for s in (train, test))
    assert accuracy(fit_model(train).rank(test, 3), test) > 0.8


def test_wrong_labels_do_not_bend_the_fit():
    train, test = camera_site(100), camera_site(500, 1)
    train.beams[::7] = np.random.default_rng(0).integers(48, size=15)
    assert accuracy(fit_model(train).rank(test, 3), test) > 0.95


@pytest.mark.parametrize("beams", [[0] * 30, [0, 1] * 15])
def test_samples_that_never_move_still_give_a_model(beams):
    samples = Samples(np.full((30, 4), 0.5), np.array(beams))
    assert set(fit_model(samples).rank(samples, max(beams) + 1)[0]) == set(beams)


@pytest.fixture(scope="module")
def moving():
    return fit_model(passing_cars(12)), passing_cars(6, seed=1)


def test_velocity_of_interleaved_tracks_makes_up_for_a_clock_offset(moving):
    model, test = moving
    assert accuracy(model.rank(test, 1), test) > 0.8
    assert accuracy(model.rank(replace(test, tracks=None), 1), test) < 0.4


def test_a_row_depends_on_no_later_row_and_no_other_track(moving):
    model, test = moving
    ranked = model.rank(test, 3)
    assert (model.rank(test[:100], 3) == ranked[:100]).all()
    assert (model.rank(test[test.tracks == 2], 3) == ranked[test.tracks == 2]).all()


def test_velocity_never_comes_from_a_later_time_in_an_earlier_row():
    boxes = np.tile([[0.1], [0.2], [0.3]], 4)
    samples = Samples(boxes, times_s=np.array([2.0, 1.0, 1.5]), tracks=np.zeros(3, int))
    np.testing.assert_allclose(samples.features()[:, 4], [np.nan, np.nan, 0.2])


def crowded(site, rng):
    """Each sample's box among seven others, and the row that it is in."""
    rows = rng.integers(8, size=len(site))
    boxes = np.dstack([rng.random((len(site), 8, 2)), np.zeros((len(site), 8, 4))])
    boxes[np.arange(len(site)), rows, :2] = site.boxes[:, :2]
    return np.column_stack([site.beams, 0 * rows]).astype(float), boxes, rows


def test_the_carrier_is_told_from_other_objects_with_no_model():
    rng = np.random.default_rng(0)
    places, boxes, rows = crowded(camera_site(60), rng)
    assert (carriers(places, list(boxes)) == rows).mean() > 0.7
    assert (carriers(rng.permutation(places), list(boxes)) == -1).all()


def test_real_data_is_ranked_at_least_as_well_as_by_nearest_neighbours(data):
    for train, test in (map(boxed, scenario5(data)), scenario41(data)):
        ours = beam_real.top_percent(beam_real.modelled(train, test), test)
        theirs = beam_real.top_percent(beam_real.nearest_neighbours(train, test), test)
        assert ours[0] > theirs[0] - 1
        assert ours[1] > theirs[1]


def test_the_loop_keeps_most_of_the_power_on_real_data(data):
    train, test = map(boxed, scenario5(data))
    assert (len(train), len(test)) == (1543, 453)
    assert (train.powers.argmax(axis=1) == train.beams).all()
    share, probes = beam_real.power_and_probes(test, *replay(fit_model(train), test))
    assert share > 0.97 and probes < 1.7
    share, probes = beam_real.power_and_probes(test, *replay(fit_model(train), test, 0.003))
    assert share > 0.985 and probes < 3.2
