from dataclasses import replace

import numpy as np
import pytest
from support import sensing

from hil.errors import InputError
from hil.rf.scattering import Layout
from hil.rf.surface import StateTable, SurfaceModel
from hil.rf.voxels import Region, lattice
from hil.sensing.design import choose_design, design_patterns, echo_gain_db
from hil.sensing.design.correlation import Correlations, descend, sub_regions
from hil.sensing.measurement import Measurement
from hil.sensing.prior import echo_chances
from hil.sensing.wideband.reweighting import EchoModel
from hil.studies.sensing_setting import paper_layout, paper_surface

MODEL = SurfaceModel.ideal(16, 16, 0.05, 2)
BENCH = sensing.bench()
REGION = Region(*(tuple(BENCH[key].tolist()) for key in ("roi_center", "roi_size", "grid")))
LAYOUT = Layout(MODEL.positions_m, BENCH["tx"], BENCH["rx"], REGION)
TONE, BAND = np.array([3e9]), np.linspace(2.7e9, 3.3e9, 9)
PARTS = sub_regions(REGION.grid)


def echoes(model, patterns, points=REGION.centres_m, frequency=3e9):
    """(K, points), by the second simulator."""
    reflection = model.reflection(patterns, frequency)[..., 0]
    return reflection @ sensing.channel(BENCH, points, frequency).T


def equation_6(composite):
    unit, count = composite / np.linalg.norm(composite, axis=0), composite.shape[1]
    return np.linalg.norm(abs(unit.conj().T @ unit) - np.eye(count)) / (count**2 - count)


def test_the_correlations_are_those_of_equation_6():
    composite = echoes(MODEL, design_patterns(MODEL, LAYOUT, TONE, 20, "random"))
    assert sorted(np.concatenate(PARTS[1:])) == list(range(216))
    for part, rms in zip(PARTS, Correlations(composite, PARTS).rms, strict=True):
        assert rms / np.sqrt(len(part) ** 2 - len(part)) == pytest.approx(
            equation_6(composite[:, part])
        )


def test_the_slope_matches_finite_differences():
    rng = np.random.default_rng(0)
    composite, nudge = rng.normal(size=(2, 12, 216, 2)) @ [1, 1j]
    weights = rng.normal(size=9)
    up, down = (weights @ Correlations(composite + h * nudge, PARTS).rms for h in (1e-5, -1e-5))
    slope = Correlations(composite, PARTS).slope(weights)
    assert np.vdot(slope, nudge).real == pytest.approx((up - down) / 2e-5, rel=1e-5)


def test_correlation_minimisation_reaches_the_welch_bound():
    channel, bound = LAYOUT.channel(3e9), np.sqrt((216 - 24) / (24 * 215))
    phases = np.random.default_rng(0).uniform(0, 6.3, (24, 256)).astype(np.float32)
    composite = np.exp(-1j * descend(phases, [channel], PARTS[:1])) @ channel.T
    assert Correlations(composite, PARTS).rms[0] == pytest.approx(bound, rel=0.002)


@pytest.mark.parametrize("model", [MODEL, replace(MODEL, groups=np.arange(256) // 2)])
def test_rounded_patterns_keep_a_lower_correlation_than_random_ones(model):
    designed, random = (
        equation_6(echoes(model, design_patterns(model, LAYOUT, TONE, 32, method)))
        for method in ("correlation", "random")
    )
    assert designed < 0.95 * random


LIMITED = {
    "columns": replace(MODEL, groups=np.arange(256) % 16),
    "supply": replace(MODEL, diodes_on=(0, 1, 1, 2), max_diodes_on=100),
    "one bit": SurfaceModel.ideal(16, 16, 0.05, 1),
}


@pytest.mark.parametrize("board", LIMITED)
@pytest.mark.parametrize(("method", "frequencies"), [("graded", BAND), ("correlation", TONE)])
def test_designs_keep_to_the_wiring(board, method, frequencies):
    patterns = design_patterns(LIMITED[board], LAYOUT, frequencies, 17, method)
    assert patterns.shape == (17, 16, 16)
    assert LIMITED[board].first_problem(patterns) is None
    assert len(np.unique(patterns, axis=0)) == 17


@pytest.mark.parametrize("frequencies", [TONE, BAND])
def test_graded_patterns_use_the_measured_states(frequencies):
    """Each element's states are shuffled, so patterns for the drawn board are as good as random."""
    rng = np.random.default_rng(0)
    shuffled = rng.permuted(np.tile(0.8j ** np.arange(4), (256, 1)), axis=1)
    measured = replace(MODEL, states=StateTable(np.zeros(1), shuffled[..., None]))
    small = replace(LAYOUT, region=Region((0.3, 0.2, 2.0), (0.6, 0.6, 0.6), (6, 6, 6)))
    fitted, drawn = (
        design_patterns(m, small, frequencies, 64, "graded") for m in (measured, MODEL)
    )
    power = [
        np.mean(abs(echoes(measured, p, small.region.centres_m)) ** 2) for p in (fitted, drawn)
    ]
    gain_db = 10 * np.log10(power[0] / power[1])
    assert gain_db > 7
    assert echo_gain_db(measured, small, frequencies, fitted) == pytest.approx(gain_db, abs=2)


def test_only_the_first_patterns_at_one_frequency_fade_from_the_receivers_side():
    patterns = design_patterns(MODEL, LAYOUT, TONE, 64, "graded")
    power = abs(echoes(MODEL, patterns).reshape(2, 32, 6, 6, 6)) ** 2
    first, later = power[:, :, 3:, :3].mean((1, 2, 3, 4)) / power[:, :, :3, 3:].mean((1, 2, 3, 4))
    assert first > 4 * later


def test_a_seed_fixes_the_design_and_a_longer_one_begins_with_the_shorter():
    short, long, other = (
        design_patterns(MODEL, LAYOUT, TONE, count, "graded", seed)
        for count, seed in ((20, 1), (40, 1), (20, 2))
    )
    assert np.array_equal(short, long[:20])
    assert not np.array_equal(short, other)


def test_the_default_descends_only_where_that_is_quick():
    assert choose_design(MODEL, LAYOUT, BAND, 200) == "correlation"
    assert choose_design(MODEL, LAYOUT, BAND, 2000) == "graded"
    assert len(design_patterns(MODEL, LAYOUT, TONE, 2049)) == 2049


def test_the_default_is_beams_only_for_few_patterns_over_a_band_on_a_fine_surface():
    model, layout = paper_surface(), paper_layout()
    assert choose_design(model, layout, BAND, 24) == "beams"
    assert choose_design(model, layout, BAND, 64) == "correlation"
    assert choose_design(model, layout, TONE, 24) == "correlation"
    assert choose_design(MODEL, LAYOUT, BAND, 24) == "correlation"
    columns = replace(model, groups=np.arange(1024) % 32)
    assert choose_design(columns, layout, BAND, 24) == "correlation"


@pytest.mark.parametrize("model", [MODEL, LIMITED["supply"], LIMITED["one bit"]])
def test_each_beam_lights_a_place_of_its_own_and_together_they_light_the_middle(model):
    patterns = design_patterns(model, LAYOUT, BAND, 16, "beams")
    assert model.first_problem(patterns) is None
    plane = lattice(np.linspace(-0.4, 0.4, 21), np.linspace(-0.4, 0.4, 21), 1.2)
    power = abs(echoes(model, patterns, plane)) ** 2
    scattered = abs(echoes(model, design_patterns(model, LAYOUT, BAND, 16, "random"), plane)) ** 2
    assert len(set(power.argmax(axis=0))) >= 12
    assert np.mean(power.max(axis=0) > 4 * scattered.mean(axis=0)) > 0.6  # random: about 0.2


def test_the_prior_favours_the_sides_that_face_the_surface_and_the_receiver():
    chances = echo_chances(LAYOUT, REGION.centres_m).reshape(REGION.grid)
    assert chances.sum() == pytest.approx(1)
    assert chances[..., :3].sum() > 0.6
    assert chances[3:].sum() > 0.52
    assert chances.min() > 0.05 / 216


@pytest.mark.parametrize(
    ("count", "method", "message"),
    [
        (20, "grade", "graded"),
        (5000, "correlation", "at most 2048"),
        (20, "beams", "a sweep"),
    ],
)
def test_refusals(count, method, message):
    with pytest.raises(InputError, match=message):
        design_patterns(MODEL, LAYOUT, TONE, count, method)


@pytest.mark.parametrize("method", ["random", "graded"])
def test_imaging_allows_for_how_a_design_lights_each_place(method):
    reflection = MODEL.reflection(design_patterns(MODEL, LAYOUT, BAND, 96, method), 3e9)[..., 0]
    model = EchoModel(Measurement(LAYOUT, BAND, reflection, np.zeros((96, len(BAND)), complex)))
    points = np.eye(model.lattice.count, dtype=np.complex64)[:, ::40]
    model.choose(abs(points))
    power_db = 10 * np.log10(model.responses(points).var(axis=1).mean(axis=0))
    assert abs(power_db).max() < 2
    assert (model.levels.size == 1) == (method == "random")
