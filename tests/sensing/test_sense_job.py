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
from hil.sensing.inputs import from_arrays, region_of
from hil.sensing.reconstruct import reconstruct, reconstruct_file
from hil.sensing.sense import Sense
from hil.studies.sensing.scores import f_score, iou
from hil.ui import demo_sense
from hil.ui.report.sense import sections

SWEEP = {"start": "2.7 GHz", "stop": "3.3 GHz", "points": 12}
BOARD = {"rows": 20, "columns": 20, "bits": 2, "frequency": "3 GHz"}
REGION = {"roi_center": [0, 0, 1.5], "roi_size": 1.5}


def files(folder, sense=(), scene=(), simulation=(), sweep=SWEEP, rx=(1.2, 0, 0)):
    room = {"kind": "room", "center": [0, 0, 1.5], "size": 1.4, **dict(scene)}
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
    search = {"locate": True, "roi_center": [0, 0, 2], "roi_size": [3, 2, 2]}
    scene = {"object": "box", "center": [0.7, -0.3, 2.1], "size": 0.5}
    results, visible, room = measured(*files(tmp_path, search, scene, sweep=SWEEP | {"points": 16}))
    region = region_of(results["shape"])
    assert results["setup"]["located"]
    assert np.prod(region.size_m) < 12 / 3
    assert np.mean(region.index_of(room.surface_m) >= 0) > 0.95
    assert f_score(region, visible, room.surface_m) > 0.8


def test_a_stopped_run_gives_a_picture_exports_and_resumes(tmp_path):
    campaign, bench, out = files(tmp_path)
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


@pytest.mark.parametrize(
    ("sense", "sweep", "words"),
    [
        ({}, SWEEP | {"points": 4}, "aliases this region"),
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
    assert float(section.facts["Surface F-score"]) > 0.85
    assert [[t.name for t in f.data] for f in section.figures] == [
        ["measured", "inferred"],
        ["the object"],
    ]
    assert (tmp_path / "sense.h5").exists()
