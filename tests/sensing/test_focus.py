"""Echoes whose delay puts them in the region, though they are elsewhere. One Open Source RIS."""

from dataclasses import replace

import numpy as np
import pytest
from support import sensing as plain

from hil.sensing.inputs import from_arrays
from hil.sensing.reconstruct import reconstruct

BENCH = plain.bench(pitch=0.02, center=(0, 0, 1), size=(1, 1, 1), grid=(10, 10, 10))
BENCH |= {"tx": np.array([-0.7, 0, 0.7]), "rx": np.array([0.7, 0, 0])}
BENCH["elements"] = BENCH["elements"] * [1, 0.65, 1]


def sensed(center, radius=0.0, points=16, late_m=0.0, delay="known"):
    band_hz = np.linspace(5.15e9, 5.875e9, points)
    arrays, _ = plain.rough_ball(BENCH, center, radius, frequencies=band_hz)
    if not radius:
        field = np.transpose([plain.channel(BENCH, np.array([center]), f)[0] for f in band_hz])
        arrays["response"] = arrays["reflection"] @ field
    arrays["response"] = arrays["response"] * np.exp(2j * np.pi * band_hz * late_m / plain.C)
    return reconstruct(replace(from_arrays(arrays), delay=delay), model="none").summary


@pytest.mark.parametrize("center", [(0, 0, 4.1), (0.5, -0.2, 4.3), (0, 0, 7.3)])
def test_someone_further_out_in_the_room_gives_no_shape(center):
    summary = sensed(center, radius=0.15)
    assert not summary["trusted"] and not summary["targets"]
    assert "sweep 122 points or more" in summary["message"]


def test_a_dense_sweep_does_not_see_them_at_all():
    assert sensed((0, 0, 4.1), 0.15, points=128)["explained"] < 0.05


@pytest.mark.parametrize("delay", ["known", "guessed"])
@pytest.mark.parametrize("center", [(0, 0, 1.24), (0.2, -0.1, 0.8)])
def test_an_object_in_the_region_is_found_there(center, delay):
    target = sensed(center, delay=delay)["targets"][0]
    assert target["position_m"] == pytest.approx(center, abs=0.12)


@pytest.mark.parametrize("late_m", [0.8, 0.5, -0.5])
def test_a_wrong_guess_of_the_delay_is_not_trusted(late_m):
    center = (0, 0, 1.24 if late_m > 0 else 0.8)
    assert not sensed(center, late_m=late_m, delay="guessed")["trusted"]
