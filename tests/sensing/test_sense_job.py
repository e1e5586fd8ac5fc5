"""The [sense] job, through the drivers, in the simulated room."""

import threading

import numpy as np
import pytest
import tomli_w

from hil.bench.bench import load_bench
from hil.campaign.dry_run import dry_run
from hil.campaign.runner import resume, run_campaign
from hil.campaign.store.runfile import open_run
from hil.control import Control
from hil.errors import InputError, Stopped
from hil.files.patterns import write_patterns
from hil.sensing.inputs import from_arrays, read_measurement, region_of
from hil.sensing.link_budget import echo_power
from hil.sensing.reconstruct import reconstruct, reconstruct_file
from hil.sensing.sense import Sense
from hil.sim.scenes.base import Channel
from hil.sim.scenes.room.scene import Room
from hil.studies.sensing.scores import f_score, iou
from hil.ui import demo_sense
from hil.ui.report.sense import sections

SWEEP = {"start": "2.7 GHz", "stop": "3.3 GHz", "points": 12}
BOARD = {"rows": 20, "columns": 20, "bits": 2, "frequency": "3 GHz"}
REGION = {"roi_center": [0, 0, 1.5], "roi_size": 1.5}


def files(folder, sense=(), scene=(), simulation=(), sweep=SWEEP, rx=(1.2, 0, 0), **more):
    room = {"kind": "room", "center": [0, 0, 1.5], "size": 1.4, "finish": "rough", **dict(scene)}
    bench = {
        "surface": {"profile": "board.toml"},
        "receiver": {"profile": "keysight-pna", "power": 0, "if_bandwidth": "1 kHz", **sweep},
        "geometry": {"tx": [-1.2, 0, 1.2], "rx": rx},
        "simulation": {
            "cable_delay": "9 ns",
            "drift": "600 deg",
            "scene": room,
            **dict(simulation),
        },
        **more,
    }
    campaign = {"sense": {**REGION, "patterns": 130, "model": "none", **dict(sense)}}
    for name, tables in (("sense.toml", campaign), ("bench.toml", bench), ("board.toml", BOARD)):
        (folder / name).write_text(tomli_w.dumps(tables))
    return folder / "sense.toml", folder / "bench.toml", folder / "run.h5"


def measured(campaign, bench_path, out, **options):
    with load_bench(bench_path) as bench:
        results = run_campaign(campaign, bench, out, **options)["results"]
    with open_run(out) as run:
        return results, run.result("shape").arrays["visible"], bench.stand_in.scene


@pytest.mark.parametrize(("rx", "path"), [((1.2, 0, 0), "leakage"), ((1.2, 0, 0.6), "reflection")])
def test_delay_drift_and_clutter_are_removed(tmp_path, rx, path):
    results, visible, room = measured(*files(tmp_path, rx=rx, simulation={"dead_share": 0.05}))
    assert results["setup"]["cable_delay_s"] == pytest.approx(9e-9, abs=5e-11)
    assert path in results["setup"]["cable_delay_from"]
    assert f_score(region_of(results["shape"]), visible, room.surface_m, 0.2) > 0.8


def test_a_stated_delay_serves_where_the_room_has_no_known_path(tmp_path):
    silent = {"leakage": -300, "clutter": 0}
    paths = files(tmp_path, {"cable_delay": "9 ns"}, silent, {"drift": 1})
    results, visible, room = measured(*paths)
    assert f_score(region_of(results["shape"]), visible, room.surface_m, 0.2) > 0.8


def test_one_frequency_uses_the_voxel_model_and_a_pattern_file(tmp_path):
    patterns = np.random.default_rng(5).integers(4, size=(120, 20, 20), dtype=np.uint8)
    write_patterns(tmp_path / "patterns.csv", patterns, 4)
    scene = {"finish": "voxels", "grid": 6, "size": 1.5, "object": "box"}
    paths = files(
        tmp_path, {"grid": 6, "patterns": "patterns.csv"}, scene, sweep={"frequency": 3e9}
    )
    results, visible, room = measured(*paths)
    assert results["shape"]["method"] == "voxel"
    assert iou(visible, room.layout.shadows.visible(room.body.occupancy(room.layout.region))) > 0.8
    with open_run(paths[2]) as run:
        assert np.array_equal(Sense.measurement(run)["states"], patterns)


def test_a_run_is_reconstructed_as_its_campaign_chose_unless_told_otherwise(tmp_path):
    paths = files(tmp_path)
    measured(*paths)
    bare = reconstruct_file(paths[2], tmp_path / "bare.npz")
    assert bare["complete_voxels"] == bare["visible_voxels"] > 0
    whole = reconstruct_file(paths[2], tmp_path / "whole.npz", model="one-pass")
    assert whole["complete_voxels"] > whole["visible_voxels"]
    with np.load(tmp_path / "whole.npz") as shape:
        assert np.array_equal(shape["confidence"] > 0.5, shape["visible"])
    with open_run(paths[2]) as run:
        assert not any("inferred" in str(f.layout.title.text) for f in sections(run)[0].figures)


def test_an_empty_room_gives_no_shape(tmp_path):
    paths = files(tmp_path, {"locate": True}, {"object": "none"}, rx=(1.2, 0, 0.6))
    results, visible, _ = measured(*paths)
    assert not results["shape"]["trusted"]
    assert not results["setup"]["located"]
    assert not visible.any()
    with open_run(paths[2]) as run:
        assert sections(run)[0].title == "No shape"


def test_the_beam_scan_finds_a_small_object(tmp_path):
    search = {"locate": True, "roi_center": [0, 0, 2], "roi_size": [3, 2, 2], "cable_delay": "9 ns"}
    scene = {"object": "box", "center": [0.7, -0.3, 2.1], "size": 0.5}
    results, visible, room = measured(*files(tmp_path, search, scene, sweep=SWEEP | {"points": 16}))
    region = region_of(results["shape"])
    assert results["setup"]["located"]
    assert np.prod(region.size_m) < 12 / 3
    assert np.mean(region.index_of(room.surface_m) >= 0) > 0.95
    assert f_score(region, visible, room.surface_m) > 0.8


def test_a_stopped_run_gives_a_picture_exports_and_resumes(tmp_path):
    campaign, bench, out = files(tmp_path, {"cable_delay": "9 ns"})
    control, previews, drawn = Control(), [], threading.Event()

    def watch(message):
        if message.topic == "sense.preview":
            previews.append(message)
            drawn.set()
        elif message.topic == "run.point" and message.body["index"] == 245:
            drawn.wait(60)
            control.stop()

    with pytest.raises(Stopped):
        run_campaign(campaign, bench, out, control=control, listeners=[watch])
    assert previews[0].arrays["strength"].shape == previews[0].body["grid"]
    with open_run(out) as run:
        assert 90 < len(Sense.measurement(run)["response"]) < 130
        assert "so far" in sections(run)[0].text
    assert resume(out)["results"]["shape"]["trusted"]
    with open_run(out) as run:
        again = reconstruct(from_arrays(Sense.measurement(run)), model="none")
        assert iou(again.arrays["visible"], run.result("shape").arrays["visible"]) > 0.98


def test_dry_run_states_the_resolution(tmp_path):
    facts = dry_run(*files(tmp_path))
    assert 0.1 < facts["resolution_across_m"] < 0.2 < facts["resolution_depth_m"] < 0.35
    assert "not calibrated" in facts["cable_delay"]


def test_dry_run_measures_the_noise_and_says_what_can_be_seen(tmp_path):
    loud, faint = (dry_run(*files(tmp_path, sweep=SWEEP | {"power": dbm})) for dbm in (0, -40))
    assert faint["noise_db"] - loud["noise_db"] == pytest.approx(40, abs=2)
    assert "a person or a chair: shape" in loud["sees"]
    assert "a 10 cm metal ball: too faint" in faint["sees"]


def test_the_link_budget_predicts_a_balls_echo(tmp_path):
    ball = {"object": "ball", "size": 0.3, "finish": "specular", "clutter": 0}
    paths = files(tmp_path, {"patterns": 200}, ball, {"drift": 0, "cable_gain": 0})
    measured(*paths)
    found = read_measurement(paths[2])
    with load_bench(paths[1]) as bench:
        predicted = echo_power(bench, found.layout) * np.pi * 0.15**2
    assert 0.5 < found.response.var(axis=0).mean() / predicted < 2


TURNTABLE = {"profile": "scpi", "limits": [-180, 180], "name": "table", "carries": "object"}


def test_turntable_views_stop_resume_and_answer_for_angle_0(tmp_path):
    ball = {"object": "ball", "size": 0.15, "center": [0.4, 0, 1.4], "axis": [0, 0, 1.5]}
    sense = {"angles": [60, 150, -90], "patterns": 200, "cable_delay": 9e-9}
    campaign, bench, out = files(
        tmp_path,
        sense,
        ball | {"finish": "specular", "clutter": 0},
        {"drift": 1},
        positioner=TURNTABLE,
    )
    control = Control()

    def watch(message):
        if message.topic == "run.point" and message.body["index"] == 500:
            control.stop()

    with pytest.raises(Stopped):
        run_campaign(campaign, bench, out, control=control, listeners=[watch])
    shape = resume(out)["results"]["shape"]
    assert shape["views"] == 3
    assert shape["targets"][0]["position_m"] == pytest.approx(ball["center"], abs=0.13)
    with open_run(out) as run:
        assert len(run) == 4 * 211  # the empty room is measured once
        exported = Sense.measurement(run)
    assert exported["angle_deg"][::200].tolist() == sense["angles"]
    assert len(exported["states"]) == len(exported["response"]) == 600


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({}, "exactly one"),
        ({"positioner": TURNTABLE | {"limits": [0, 45]}}, "outside its limits"),
    ],
)
def test_angles_need_a_turntable_that_reaches_them(tmp_path, more, words):
    with pytest.raises(InputError, match=words):
        dry_run(*files(tmp_path, {"angles": [0, 90]}, **more))


def test_a_solver_beside_the_campaign_runs_but_not_when_its_run_is_read(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from hil.sensing.wideband.solver import image_wideband\n"
        "def solve(measurement):\n"
        "    return image_wideband(measurement).visible\n"
    )
    paths = files(tmp_path, {"method": "mine:solve", "patterns": 200}, {}, {"drift": 1})
    results, visible, room = measured(*paths)
    assert results["shape"]["method"] == "mine:solve"
    assert f_score(region_of(results["shape"]), visible, room.surface_m) > 0.7
    with pytest.raises(InputError, match="runs no code"):
        reconstruct_file(paths[2], tmp_path / "again.npz")


def test_a_wall_echo_stronger_than_the_leakage_is_not_taken_for_it(tmp_path, monkeypatch):
    trace = Room._trace

    def with_echo(room, frequencies_hz, body):
        static, elements = trace(room, frequencies_hz, body)
        path_m = np.linalg.norm(room.layout.tx_m - room.layout.rx_m) + 0.8
        echo = 10 ** (-39 / 20) * np.exp(-2j * np.pi * frequencies_hz * path_m / 299_792_458)
        return Channel(static + echo, elements)

    monkeypatch.setattr(Room, "_trace", with_echo)
    paths = files(tmp_path, {"patterns": 200}, {"clutter": 0}, {"drift": 1})
    results, visible, room = measured(*paths)
    assert not results["shape"]["trusted"] and not visible.any()
    with open_run(paths[2]) as run:
        assert not reconstruct(from_arrays(Sense.measurement(run))).summary["trusted"]
    assert reconstruct_file(paths[2], tmp_path / "s.npz", cable_delay_s=9e-9)["trusted"]
    visible = np.load(tmp_path / "s.npz")["visible"]
    assert f_score(region_of(results["shape"]), visible, room.surface_m, 0.2) > 0.8


@pytest.mark.parametrize(
    ("sense", "sweep", "words"),
    [
        ({}, SWEEP | {"points": 4}, "aliases this region"),
        ({"cable_delay": 12}, SWEEP, "cable_delay"),
        ({"method": "wideban"}, SWEEP, "Did you mean"),
        ({"patterns": 5}, SWEEP, "16 patterns or more"),
        ({"patterns": "absent.csv"}, SWEEP, r"sense\.patterns: .*does not exist"),
        ({"locate": True}, {"frequency": 3e9}, "several frequencies"),
        ({"roi_center": [0, 0, 0.5]}, SWEEP, "in front of the surface"),
        ({"grid": 5000}, SWEEP, "GB of memory"),
    ],
)
def test_what_cannot_work_is_refused_before_measuring(tmp_path, sense, sweep, words):
    with pytest.raises(InputError, match=words):
        dry_run(*files(tmp_path, sense, sweep=sweep))


def test_the_demo_draws_the_shape_beside_the_truth(tmp_path):
    (section,) = demo_sense.run(tmp_path)
    true, expected = (float(section.facts[f"{kind} IoU"]) for kind in ("True", "Expected"))
    assert true > 0.35 and abs(true - expected) < 0.25
    assert [[t.name for t in f.data] for f in section.figures] == [
        ["measured", "inferred"],
        ["the object"],
    ]
    with open_run(tmp_path / "sense.h5") as run:
        assert [part.title for part in sections(run)] == ["Shape", "Targets"]
