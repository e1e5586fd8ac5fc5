"""Wideband imaging from few patterns, on measurements from the second simulator."""

import numpy as np
import pytest
from support import sensing as plain

from hil.rf.surface import SurfaceModel
from hil.sensing.design import design_patterns
from hil.sensing.inputs import from_arrays
from hil.sensing.solve import find_visible
from hil.sensing.wideband.sparse_bayes import MIN_NOISE
from hil.sensing.wideband.tones import Tones
from hil.studies.sensing.scores import f_score

BENCH = plain.bench(side=20, size=(1.8, 1.5, 1.5), grid=(14, 12, 10), center=(0.1, 0, 1.5))
BALL = (0.23, -0.11, 1.62), 0.45
# Two dense segments, unequal, out of order and with a frequency twice.
UNEVEN = np.concatenate([np.linspace(3.3e9, 3e9, 31), np.linspace(2.7e9, 3e9, 14)])


@pytest.fixture(scope="module")
def random():
    return plain.rough_ball(BENCH, *BALL, 32)


@pytest.fixture(scope="module")
def beams(random):
    model, layout = SurfaceModel.ideal(20, 20, 0.05, 2), from_arrays(random[0]).layout
    patterns = design_patterns(model, layout, plain.BAND, 16, "beams")
    return plain.rough_ball(BENCH, *BALL, model.reflection(patterns, 3e9)[..., 0])


def score(arrays, surface_m):
    sensed = find_visible(from_arrays(arrays))
    return f_score(sensed.region, sensed.visible, surface_m, 0.2)


@pytest.mark.parametrize("design", ["random", "beams"])
def test_a_ball_is_found_despite_leakage(request, design):
    arrays, surface_m = request.getfixturevalue(design)
    leakage = 100 * arrays["response"].std() * np.exp(1j * np.arange(12))
    assert score(arrays | {"response": arrays["response"] + leakage}, surface_m) > 0.8


def test_a_dense_sweep_averages_its_noise_and_states_may_turn_with_frequency():
    arrays, surface_m = plain.rough_ball(BENCH, *BALL, 32, snr_db=0, frequencies=UNEVEN)
    turn = np.exp(-2j * np.pi * UNEVEN * 0.1 / plain.C)
    arrays["reflection"] = arrays["reflection"][..., None] * turn
    assert score(arrays | {"response": arrays["response"] * turn}, surface_m) > 0.8


def test_the_chosen_tones_stand_for_the_whole_sweep(random):
    tones = Tones(from_arrays(random[0]).layout, UNEVEN)
    paths = np.array([plain.channel(BENCH, plain.centres(BENCH)[::97], f).ravel() for f in UNEVEN])
    kept = tones.from_sweep @ paths
    assert len(kept) < 14
    # What is lost, and what the model gets wrong, are less than the solver allows for.
    assert np.sum(abs(kept) ** 2) > (1 - MIN_NOISE) * np.sum(abs(paths) ** 2)
    wrong = tones.from_chosen @ paths[tones.chosen] - kept
    assert np.sum(abs(wrong) ** 2) < MIN_NOISE * np.sum(abs(kept) ** 2)
    np.testing.assert_allclose(
        tones.from_sweep @ tones.from_sweep.conj().T, np.eye(len(kept)), atol=1e-9
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("design", "fault"), [("random", "shuffled"), ("random", "noise"), ("beams", "noise")]
)
def test_data_that_no_object_explains_gives_no_shape(request, design, fault, seed):
    arrays, rng = request.getfixturevalue(design)[0], np.random.default_rng(seed)
    response = arrays["response"]
    noise = 100 + rng.normal(size=(*response.shape, 2)) @ [1, 1j]
    spoilt = rng.permutation(response) if fault == "shuffled" else noise
    sensed = find_visible(from_arrays(arrays | {"response": spoilt}))
    assert not sensed.check.trusted
    assert not sensed.visible.any()


def test_only_beams_come_with_a_caveat(random, beams):
    plain_check, beams_check = (find_visible(from_arrays(a)).check for a, _ in (random, beams))
    assert "nothing tests the element order" in beams_check.message
    assert "nothing tests" not in plain_check.message
