"""Sweeps and scripts on a bench of two surfaces, three readings and two axes."""

import numpy as np
import pytest

import hil

BENCH = {
    "surface": [
        {"name": "front", "profile": "open-source-ris"},
        {"name": "wall", "profile": "pin-32x8", "position": [3, 0, 2], "facing": [-1, 0, 0]},
    ],
    "receiver": [
        {
            "name": "vna",
            "profile": "keysight-pna",
            "frequency": "5.53 GHz",
            "parameter": ["S21", "S11"],
        },
        {
            "name": "phone",
            "profile": "command",
            "unit": "dBm",
            "lag": "20 ms",
            "position": [1, 0, 3],
        },
    ],
    "positioner": [
        {"name": "azimuth", "profile": "scpi"},
        {"name": "x", "profile": "scpi", "unit": "m", "limits": [0, 0.3], "carries": "vna"},
    ],
    "geometry": {"tx": [0, -0.4, 1.5], "rx": [1.5, 0.3, 2.5]},
    "simulation": {"noise_figure": 0},
}
AXES = {"azimuth": [0, "10 deg"], "X": {"start": 0, "stop": "30 cm", "step": 0.1}}


def test_a_grid_has_its_first_axis_outermost_and_every_point_its_labels(tmp_path):
    sweep = {"surface": "wall", "steering": {"azimuth": [-20, 15]}, "axes": AXES, "repeats": 2}
    summary = hil.run_campaign({"sweep": sweep}, BENCH, tmp_path / "run.h5")
    assert summary["results"]["pairing"]["settling_checked"]
    with hil.open_run(tmp_path / "run.h5") as run:
        assert run["commanded_azimuth"][:].tolist() == [0] * 16 + [10] * 16
        assert run["axis_x"][:] == pytest.approx(np.tile(np.repeat([0, 0.1, 0.2, 0.3], 4), 2))
        assert run["beam_azimuth_deg"][:].tolist() == [-20, 15] * 16
        assert run["repeat"][:].tolist() == [0, 0, 1, 1] * 8
        assert not run["states_front"][:].any() and run["states_wall"][:].any()
        assert run["reading_phone"].shape == (32,) and run["reading_vna_S11"].shape == (32, 1)
    assert hil.dry_run({"sweep": sweep}, BENCH)["points"] == 32


def test_a_focus_is_a_place_in_the_room(tmp_path):
    places = [[1.5, 0.3, 2.5], [1.5, 0.3, 1.0], [0.5, 0.0, 3.5]]
    surfaces = [BENCH["surface"][1] | {"profile": "open-source-ris"}]
    bench = BENCH | {"surface": surfaces}
    hil.run_campaign({"sweep": {"focusing": places}}, bench, tmp_path / "run.h5")
    with hil.open_run(tmp_path / "run.h5") as run:
        assert abs(run.response[:, 0]).argmax() == 0


def test_a_script_reads_what_the_world_gives_and_resumes(tmp_path):
    def script(stop):
        with hil.load_bench(BENCH) as bench, hil.record(bench, tmp_path / "a.h5", resume=True) as s:
            rng = np.random.default_rng(0)
            given = {name: model.random_patterns(5, rng) for name, model in bench.models.items()}
            s.move(0.2, "x")
            first = s.read(given)
            if stop:
                raise hil.Stopped
            held = s.read({"wall": given["wall"][0]})
            shown = {"front": given["front"][-1], "wall": given["wall"][0]}
            world, now_s = bench.stand_in.world, bench.clock.now()
            truth = world.s21_of(shown, bench.receiver.frequencies_hz, now_s, "vna")
            assert held["vna_S21"] == pytest.approx(truth, abs=5e-6)
            assert list(first) == ["vna_S21", "vna_S11", "phone"] and first["phone"].shape == (5,)

    with pytest.raises(hil.Stopped):
        script(stop=True)
    script(stop=False)
    with hil.open_run(tmp_path / "a.h5") as run:
        assert run["axis_x"][:] == pytest.approx([0.2] * 6)


def test_the_doctor_checks_every_link():
    found = hil.doctor(BENCH)
    assert found["ok"], found
    assert "effect_of_switching_db" in found["devices"]["link"]["wall to vna_S21"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"surface": "wal"}, 'Did you mean "wall"'),
        ({"axes": {"y": [0]}}, "no such"),
        ({"axes": {"x": [0, 0.4]}}, "outside its limits"),
        ({"axes": {"x": ["3 deg"]}}, "unit"),
        ({"axes": {"x": [0]}, "angles": [0]}, "under `axes`"),
        ({"stepped": True}, "one surface and one receiver"),
    ],
)
def test_what_the_bench_cannot_do_is_refused(keys, cause):
    with pytest.raises(hil.InputError, match=cause):
        hil.dry_run({"sweep": {"random": 2, **keys}}, BENCH)
