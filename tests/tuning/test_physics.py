import json
import shutil

import numpy as np
import pytest
from support.tuning import write_bench
from typer.testing import CliRunner

from hil.bench.bench import load_bench
from hil.errors import InputError
from hil.rf.antennas import horn
from hil.rf.drift import interleave, remove_drift
from hil.rf.propagation import LIGHT_M_S, direction
from hil.studies.tuning.chamber import read_levels
from hil.studies.tuning.optimum import best_level
from hil.ui.cli import build

FREE_SPACE = {"echoes": 0, "static": -300}
HZ = np.array([5.55e9])


def world_of(folder, profile=None, **simulation):
    return load_bench(write_bench(folder, profile, simulation=simulation)).stand_in.world


def test_a_small_plate_obeys_the_radar_equation(tmp_path):
    scene = FREE_SPACE | {"tx": [0, 0, 30], "rx": [0, 0, 50], "antenna_gain": 12}
    profile = {"rows": 8, "columns": 8, "pitch": 0.02}
    world = world_of(tmp_path, profile, scene=scene, state_spread=0, cable_delay="5 ns")
    (s21,) = world.s21_of(np.zeros((8, 8), int), HZ, 0)
    wavelength_m = LIGHT_M_S / HZ[0]
    cross_section_m2 = 4 * np.pi * 0.16**4 / wavelength_m**2
    power = 10**2.4 * wavelength_m**2 * cross_section_m2 / (4 * np.pi) ** 3 / (30 * 50) ** 2
    phase = -2 * np.pi * HZ[0] * (80 / LIGHT_M_S + 5e-9)
    assert s21 == pytest.approx(np.sqrt(power) * np.exp(1j * phase), rel=0.02)


@pytest.mark.parametrize("gain_db", [6, 17, 25])
def test_a_horn_radiates_all_its_power(gain_db):
    off_axis = np.linspace(-np.pi / 2, np.pi / 2, 4001)
    arc_m = np.c_[np.sin(off_axis), 0 * off_axis, -np.cos(off_axis)]
    power = horn(arc_m, [0, 0, 0], gain_db) ** 2
    assert np.trapezoid(power * abs(np.sin(off_axis)), off_axis) / 4 == pytest.approx(1, rel=1e-3)


def test_a_turned_plate_reflects_at_half_the_angle_between_the_antennas(tmp_path):
    scene = FREE_SPACE | {"tx": [0, 0, 9], "rx": [9 * np.tan(np.radians(40)), 0, 9]}
    link = load_bench(write_bench(tmp_path, simulation={"scene": scene}, positioner={}))
    link = link.stand_in.scene
    levels = [abs(link.channel(HZ, 0, angle).elements.sum()) for angle in range(-40, 41)]
    assert np.argmax(levels) - 40 == 20


def test_echoes_and_the_static_path_have_their_stated_levels(tmp_path):
    direct = world_of(tmp_path, scene=FREE_SPACE).scene.channel(HZ, 0, 0).elements
    band_hz = np.linspace(5e9, 6e9, 201)
    room = world_of(tmp_path, scene={"echoes": 1, "echo_level": -12, "static": 3}).scene
    echo = room.channel(HZ, 0, 0).elements - direct
    static = np.sqrt(np.mean(abs(room.channel(band_hz, 0, 0).static) ** 2))
    levels = np.array([np.linalg.norm(echo), static]) / np.linalg.norm(direct)
    assert 20 * np.log10(levels) == pytest.approx([-12, 3], abs=0.3)


def test_coupling_spares_a_uniform_surface(tmp_path):
    plain, coupled = (world_of(tmp_path, coupling=c, state_spread=0).flaws for c in (0, 0.2))
    uniform, stripes = np.ones(256, int), np.arange(256) % 2
    assert coupled.reflection(uniform, HZ) == pytest.approx(plain.reflection(uniform, HZ))
    assert abs(coupled.reflection(stripes, HZ) - plain.reflection(stripes, HZ)).min() > 0.02


def test_noise_follows_the_if_bandwidth(tmp_path):
    world, hertz = world_of(tmp_path, noise_figure=20), np.repeat(HZ, 20_000)
    for bandwidth_hz, level_dbm in ((1e3, -124), (1e5, -104)):
        noise = world.received(hertz, np.zeros(len(hertz)), bandwidth_hz)
        assert 10 * np.log10(noise.var()) == pytest.approx(level_dbm, abs=0.15)


@pytest.mark.parametrize(
    ("simulation", "message"),
    [
        ({"miswired": "mirored"}, 'Did you mean "mirrored"'),
        ({"dead_board": 1}, "no board 1"),
        ({"stuck": [{"row": 16, "column": 0}]}, "has no row=16"),
        ({"stuck": [{"row": 0, "column": 0, "bit": 1}]}, "bit=1"),
        ({"scene": {"tx": [0, 0, -1]}}, "z above 0"),
    ],
)
def test_impossible_worlds_are_refused(tmp_path, simulation, message):
    with pytest.raises(InputError, match=message):
        world_of(tmp_path, **simulation)


def test_drift_is_removed_without_adding_the_references_noise():
    rng = np.random.default_rng(0)
    truth, is_reference = interleave(rng.normal(size=(400, 1)) + 2j, np.ones(1), 4)
    assert is_reference.sum() == 101 and is_reference[[0, 5, -1]].all()
    steps = np.arange(len(truth))[:, None]
    seen = truth * np.exp(1e-3 * steps + 0.03j * steps + 0.3j * np.sin(steps / 60))
    seen[is_reference] *= 1 + 0.05 * rng.normal(size=(101, 1, 2)) @ [1, 1j]
    ratio = (remove_drift(seen, is_reference) / truth)[~is_reference]
    assert ratio.std() < 0.035
    assert abs(ratio.mean() - 1) < 0.08


def test_the_search_reaches_the_levels_measured_in_the_bochum_chamber(data, tmp_path):
    folder, fewer = data / "ris-measured" / "rub-s21", tmp_path / "data"
    fewer.mkdir()
    shutil.copyfile(folder / "s21_magnitude.csv", fewer / "s21_magnitude.csv")
    rows = (folder / "turntable_5375mhz.csv").read_text().splitlines()
    (fewer / "turntable_5375mhz.csv").write_text("\n".join([rows[0], *rows[1::6]]))
    arguments = ["study", "chamber", str(fewer), "--out", str(tmp_path), "--json"]
    summary = json.loads(CliRunner().invoke(build(), arguments, catch_exceptions=False).stdout)
    assert len(summary["geometries"]) == 15
    assert all(abs(r["simulated_db"] - r["measured_db"]) < 1 for r in summary["geometries"])
    assert summary["turntable_within_60_degrees"]["rms_db"] < 1
    assert "Turntable" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(("on_db", "short_db"), [(0, 5.7), (-20, 0.6)])
def test_bochums_searches_fall_short_of_the_free_space_optimum(data, tmp_path, on_db, short_db):
    """The figures are those of a separate script, with the same formula and nothing fitted."""
    profile = {"rows": 16, "columns": 16, "pitch": [0.025, 0.02]}
    profile["states"] = {"gains": [0, on_db], "phases": [0, 180]}
    levels = read_levels(data / "ris-measured" / "rub-s21" / "s21_magnitude.csv")
    shorts_db, over_plate_db = [], []
    for place, traces in levels.items():
        if place[0] != -place[2] and "max_elementwise" in traces:
            tx, rx = ((place[n + 1] * direction(place[n])).tolist() for n in (0, 2))
            scene = FREE_SPACE | {"tx": tx, "rx": rx, "antenna_gain": 16.8}
            world = world_of(tmp_path, profile, scene=scene, state_spread=0, cable_gain=16.8)
            shorts_db.append(20 * np.log10(best_level(world, 5375e6)) - traces["max_elementwise"])
            over_plate_db.append(traces["max_elementwise"] - traces["metal_plate"])
    assert [np.mean(shorts_db), np.std(shorts_db)] == pytest.approx([short_db, 0.35], abs=0.15)
    assert np.median(over_plate_db) == pytest.approx(20.5, abs=0.05)
