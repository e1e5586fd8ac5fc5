"""Measurements from a second simulator, through the files that outside programs write."""

import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.io import loadmat, savemat
from support import sensing as plain

from hil.errors import InputError
from hil.files.shapes import read_shape_set
from hil.sensing.inputs import from_arrays, read_measurement
from hil.sensing.reconstruct import reconstruct, reconstruct_file
from hil.sensing.solve import find_visible
from hil.sensing.wideband import reweighting as wideband
from hil.studies import sensing_setting as setting
from hil.studies.sensing.no_surface import sense_without_surface
from hil.studies.sensing.scores import f_score, iou

BENCH = plain.bench(side=24, size=(1.8, 1.5, 1.5), grid=(7, 6, 5), center=(0.1, 0, 1.5))


@pytest.fixture(scope="module")
def narrow():
    return plain.on_grid(BENCH, plain.steps(BENCH["grid"]))


@pytest.fixture(scope="module")
def wide():
    return plain.rough_ball(BENCH | {"grid": np.array([14, 12, 10])}, (0.33, -0.11, 1.62), 0.45)


def test_the_command_reads_what_matlab_writes(tmp_path, narrow):
    arrays, visible = narrow
    columns = {k: v.reshape(-1, 1) * 1.0 if v.ndim == 1 else v for k, v in arrays.items()}
    savemat(tmp_path / "in.mat", columns)
    command = ["sense", "reconstruct", "in.mat", "--out", "s.npz", "--mesh", "s.obj", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "hil", *command], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["method"] == "voxel"
    shape = np.load(tmp_path / "s.npz")
    assert shape["visible"].dtype == shape["complete"].dtype == bool
    assert iou(shape["visible"], visible) > 0.95
    assert np.array_equal(shape["confidence"] > 0.5, shape["visible"])
    assert shape["complete"][shape["visible"]].all()
    assert (tmp_path / "s.obj").stat().st_size


def test_an_unstated_horn_noise_and_leakage_do_no_harm():
    taper = np.exp(-np.sum(BENCH["elements"] ** 2, axis=1) + 0.3j * BENCH["elements"][:, 0])
    arrays, visible = plain.on_grid(BENCH, plain.steps(BENCH["grid"]), 120, 30, taper)
    arrays["response"] = 1e-25 * (arrays["response"] + 30 * arrays["response"].std())
    assert iou(find_visible(from_arrays(arrays)).visible, visible) > 0.9


def test_real_shapes_in_the_papers_setting_beat_its_algorithm_and_baselines(data):
    layout, model, rng = setting.paper_layout(), setting.paper_surface(), np.random.default_rng(0)
    reflection = model.reflection(model.random_patterns(100, rng), 3e9)[..., 0]
    shapes, scores = read_shape_set(data / "shapes" / "test.npz")[::48], []
    for _, occupied in setting.paper_objects(shapes, layout.region, 0):
        measurement = setting.measure_voxels(layout, occupied, reflection, rng)
        found = [find_visible(measurement, m).visible for m in ("auto", "gamp", "metasketch")]
        found.append(sense_without_surface(layout, occupied, 100, rng))
        scores.append([iou(answer, layout.shadows.visible(occupied)) for answer in found])
    ours, *others = np.mean(scores, axis=0)
    assert ours > 0.9 > max(others)
    assert min(others) > 0.2


def test_wideband_finds_a_ball_off_the_grid(tmp_path, wide):
    arrays, surface_m = wide
    each = np.repeat(arrays["reflection"][..., None], 12, axis=2)
    # A reflection that turns with frequency, as a delay of a metre would.
    turn = np.exp(-2j * np.pi * arrays["frequencies"] / plain.C)
    changed = {"reflection": each * turn, "response": arrays["response"] * turn}
    np.savez(tmp_path / "in.npz", **arrays | changed)
    summary = reconstruct_file(tmp_path / "in.npz", tmp_path / "out.mat", model="none")
    region = read_measurement(tmp_path / "in.npz").layout.region
    assert summary["method"] == "wideband"
    assert f_score(region, loadmat(tmp_path / "out.mat")["visible"] > 0, surface_m, 0.2) > 0.85


def test_a_large_bench_gives_the_same_image_without_storing_its_paths(wide, monkeypatch):
    stored = find_visible(from_arrays(wide[0]))
    monkeypatch.setattr(wideband, "STORED_PATHS", 0)
    np.testing.assert_allclose(find_visible(from_arrays(wide[0])).image, stored.image, atol=0.05)


@pytest.mark.parametrize("band", ["narrow", "wide"])
@pytest.mark.parametrize("fault", ["shuffled", "one late", "noise", "zeros", "leakage"])
def test_data_that_no_object_explains_gives_no_shape(request, band, fault):
    arrays, rng = request.getfixturevalue(band)[0], np.random.default_rng(1)
    response = arrays["response"]
    noise = rng.normal(size=(*response.shape, 2)) @ [1, 1j]
    spoilt = {
        "shuffled": rng.permutation(response),
        "one late": np.roll(response, 1, axis=0),
        "noise": noise,
        "zeros": np.zeros(response.shape),
        "leakage": 100 + noise,
    }
    shape = reconstruct(from_arrays(arrays | {"response": spoilt[fault]}))
    assert not shape.summary["trusted"]
    assert shape.summary["message"].startswith("No shape")
    assert not any(grid.any() for grid in shape.arrays.values())


@pytest.mark.parametrize("off_m", [0.012, 0.02, 0.03])
def test_an_object_off_the_grid_is_right_or_refused(narrow, off_m):
    arrays, visible = narrow
    found = find_visible(from_arrays(arrays | {"roi_center": arrays["roi_center"] + off_m}))
    assert not found.check.trusted or iou(found.visible, visible) > 0.75


def test_one_row_of_elements_cannot_vouch_for_a_solid():
    bench = plain.bench()
    bench["elements"] = bench["elements"][:16] * [1, 0, 1]
    arrays, _ = plain.on_grid(bench, plain.steps(bench["grid"]), 100)
    assert "16 of the patterns are independent" in find_visible(from_arrays(arrays)).check.message


@pytest.mark.parametrize(("axis", "lines"), [(0, "rows"), (1, "columns")])
def test_a_board_that_switches_whole_lines_gives_only_a_flat_view(axis, lines):
    rng = np.random.default_rng(0)
    states = rng.integers(4, size=(40, 24, 1) if lines == "rows" else (40, 1, 24))
    gains = rng.uniform(0.5, 1, 576)  # as after a calibration
    reflection = gains * 1j ** np.broadcast_to(states, (40, 24, 24)).reshape(40, -1)
    arrays, _ = plain.rough_ball(BENCH, (0.33, -0.11, 1.62), 0.3, reflection)
    with pytest.raises(InputError, match=f"whole {lines}.*1 voxel along {'xy'[axis]}"):
        find_visible(from_arrays(arrays))
    flat = find_visible(from_arrays(arrays | {"grid": np.where(np.arange(3) == axis, 1, 10)}))
    across_m = flat.region.centres_m[flat.visible.ravel(), 1 - axis]
    assert across_m.mean() == pytest.approx((0.33, -0.11)[1 - axis], abs=0.15)


def test_an_aliased_sweep_is_reported(wide):
    arrays = wide[0] | {k: wide[0][k][..., ::3] for k in ("frequencies", "response")}
    summary = reconstruct(from_arrays(arrays), model="none").summary
    assert "aliases this region" in summary["message"] and not summary["trusted"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tx": None}, "tx is missing"),
        ({"rx": np.zeros(2)}, "rx holds three numbers"),
        ({"response": np.full((200, 12), np.nan)}, "NaN"),
        ({"response": np.ones((200, 12))}, "complex"),
        ({"response": np.ones((99, 12), complex)}, r"should be \(99, 576\)"),
        ({"frequencies": np.linspace(2.7, 3.3, 12)}, "hertz"),
        ({"grid": np.array([10, 10.5, 10])}, "whole numbers"),
        ({"roi_center": np.array([0, 2.5, 0])}, "in front of the surface"),
        ({"tx": np.array([-70, 0, 70])}, "tx is 99 m .* metres"),
        ({"rx": np.array([110, -10, 0])}, "rx is 110 m .* metres"),
        ({"angle_deg": np.zeros(8)}, "one for each of the 200"),
        ({"rx": np.array([0, 0, 1.5])}, "receiver is inside"),
        ({"reflection": np.ones((200, 576))}, "same reflection"),
        ({"roi_size": np.array([1, 0, 1])}, "above zero"),
        ({"grid": np.array([9000, 9000, 9000])}, r"needs about [\d,.]+ GB"),
        (
            {"roi_center": np.array([0, 0, 1e6]), "roi_size": np.array(1e6)},
            r"needs about [\d,.]+ GB",
        ),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, wide, change, words):
    np.savez(tmp_path / "in.npz", **{k: v for k, v in (wide[0] | change).items() if v is not None})
    with pytest.raises(InputError, match=words):
        reconstruct_file(tmp_path / "in.npz", tmp_path / "out.npz")
    assert not (tmp_path / "out.npz").exists()


def test_nothing_is_overwritten(tmp_path, narrow):
    path, taken = tmp_path / "in.npz", tmp_path / "taken.npz"
    np.savez(path, **narrow[0])
    taken.touch()
    with pytest.raises(InputError, match="already exists"):
        reconstruct_file(path, taken)
    with pytest.raises(InputError, match="measurement itself"):
        reconstruct_file(path, path, overwrite=True)
