import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import hadamard

from hil.rf import codebooks
from hil.rf.propagation import direction, wave
from hil.rf.surface import StateTable, SurfaceModel

HALF_WAVE_M = 299_792_458 / 3e9 / 2


def test_a_wave_lags_by_its_length_and_falls_with_distance_and_angle():
    (gain,) = wave(np.zeros((1, 3)), 40.5 * HALF_WAVE_M * direction(60), 3e9)[0]
    assert gain == pytest.approx(-1j * 0.5**1.5 / (40.5 * HALF_WAVE_M))


def test_a_steered_beam_peaks_where_asked_with_the_textbook_quantisation_loss():
    model = SurfaceModel.ideal(16, 32, HALF_WAVE_M, bits=2)
    (pattern,) = codebooks.steering(model, 3e9, 1e4 * direction(0), [23], [-11])
    azimuth, elevation = np.radians(np.meshgrid(np.arange(-60, 61), np.arange(-40, 41)))
    row, column = np.indices((16, 32)).reshape(2, -1, 1, 1)
    lead = np.pi * (column * np.cos(elevation) * np.sin(azimuth) - row * np.sin(elevation))
    level = abs(np.exp(1j * (lead - np.pi / 2 * pattern.reshape(-1, 1, 1))).mean(axis=0))
    assert np.unravel_index(level.argmax(), level.shape) == (40 - 11, 60 + 23)
    assert level.max() == pytest.approx(np.sinc(1 / 4), abs=0.01)


def test_hadamard_rows_are_sylvesters():
    model = SurfaceModel.ideal(4, 8, 0.05, bits=2)
    patterns = codebooks.hadamard(model, 3e9, np.arange(codebooks.hadamard_size(model)))
    np.testing.assert_allclose(model.reflection(patterns, 3e9)[..., 0], hadamard(32), atol=1e-12)


def test_states_interpolate_across_the_phase_wrap():
    table = StateTable(np.array([1e9, 2e9]), np.array([[1, 0.5]]) * np.exp(1j * np.array([3, -3])))
    np.testing.assert_allclose(table.at([1.5e9, 9e9])[0], [-0.75, 0.5 * np.exp(-3j)], atol=1e-12)


def test_best_patterns_keep_to_the_wiring_and_match_brute_force():
    model = replace(
        SurfaceModel.ideal(2, 6, 0.05, bits=1),
        groups=np.tile(np.arange(6), 2),
        diodes_on=(0, 1),
        max_diodes_on=5,
    )
    merit = np.random.default_rng(0).normal(size=(20, 12, 2))
    allowed = np.array([row * 2 for row in itertools.product((0, 1), repeat=6) if sum(row) <= 2])
    best = allowed[merit[:, np.arange(12), allowed].sum(axis=2).argmax(axis=1)]
    np.testing.assert_array_equal(model.best_patterns(merit).reshape(20, 12), best)
    assert "12 diodes" in model.first_problem(np.ones((1, 2, 6), int))[1]
    assert "splits" in model.first_problem(np.eye(2, 6, dtype=int)[None])[1]
