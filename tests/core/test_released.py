"""Files that the first release wrote, against the values that it read from them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import hil
from hil.beam.detectors.create import create_detector
from hil.beam.detectors.settings import DetectorSettings
from hil.beam.predictor.model import load_model
from hil.beam.predictor.samples import Samples
from hil.devices import Frame
from hil.net.messages import decode
from hil.sensing.design.predictor import ErrorPredictor
from hil.sensing.reconstruct import reconstruct_file

RELEASED = Path(__file__).parents[1] / "released"
VALUES = dict(np.load(RELEASED / "values.npz"))
FACTS = json.loads((RELEASED / "values.json").read_text("utf-8"))
ARRAYS = ("states", "response", "frequencies", "time_s", "angle_deg", "power_dbm", "tag")


@pytest.fixture
def lab(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "lab")


@pytest.mark.parametrize("name", FACTS)
def test_a_run_opens_whole(name):
    with hil.open_run(RELEASED / f"{name}.h5") as run:
        for key, expected in VALUES.items():
            match key.split("/"):
                case [owner, array] if owner == name:
                    np.testing.assert_array_equal(getattr(run, array)[:], expected, key)
                case [owner, "results", result, array] if owner == name:
                    np.testing.assert_array_equal(run.result(result).arrays[array], expected, key)
                case [owner, "images", image] if owner == name:
                    np.testing.assert_array_equal(run.image(image), expected, key)
        for key, expected in FACTS[name].items():
            notes = {kind: list(run.notes(kind)) for kind in FACTS[name]["notes"]}
            assert (notes if key == "notes" else getattr(run, key)) == expected, key
        elements = VALUES[f"{name}/results/surface/elements"]
        np.testing.assert_array_equal(run.model.positions_m, elements)
        assert run.warnings == []


@pytest.mark.parametrize("name", FACTS)
def test_a_run_exports_and_reports(name, tmp_path):
    hil.export(RELEASED / f"{name}.h5", tmp_path / "run.npz")
    with np.load(tmp_path / "run.npz") as exported:
        for array in ["frequencies"] if name == "sense" else ARRAYS:
            np.testing.assert_array_equal(exported[array], VALUES[f"{name}/{array}"])
    assert hil.write_report(RELEASED / f"{name}.h5", tmp_path / "run.html").stat().st_size


def test_a_journal_resumes_to_the_rows_of_the_whole_sweep(lab):
    (lab / "patterns.csv").unlink()
    assert hil.resume(lab / "unfinished.h5", lab / "turntable.toml")["points"] == 54
    with hil.open_run(lab / "unfinished.h5") as run:
        np.testing.assert_array_equal(run.response[:17], VALUES["unfinished/response"])
        for array in ("states", "angle_deg", "power_dbm", "tag"):
            np.testing.assert_array_equal(run[array][:], VALUES[f"sweep/{array}"])
        whole = VALUES["sweep/response"]
        assert np.linalg.norm(run.response[:] - whole) < 0.2 * np.linalg.norm(whole)


def test_a_stopped_run_on_a_shipped_board_resumes_though_its_journal_is_damaged(lab):
    with hil.open_run(lab / "stopped.h5") as run:
        before = run.response[:]
    journal = bytearray((lab / "stopped.h5.journal").read_bytes())
    journal[-1500] ^= 1
    (lab / "stopped.h5.journal").write_bytes(journal)
    assert hil.resume(lab / "stopped.h5", lab / "shipped-board.toml")["points"] == 12
    with hil.open_run(lab / "stopped.h5") as run:
        np.testing.assert_array_equal(run.response[:8], before)


def test_a_file_with_no_checksum_is_refused_where_hdf5_would_hang(tmp_path):
    data = bytearray((RELEASED / "sweep.h5").read_bytes())
    at = data.index(b"GCOL") + 16
    data[at : at + 512] = bytes(512)
    (tmp_path / "sweep.h5").write_bytes(data)
    with pytest.raises(hil.HilError, match="damaged"):
        hil.open_run(tmp_path / "sweep.h5")


def test_a_sweep_is_a_grid():
    with hil.open_run(RELEASED / "sweep.h5") as run:
        grid = run.to_xarray()
    assert grid.response.dims == ("angle", "repeat", "beam", "frequencies")
    assert grid.angle.values.tolist() == [-10, 0, 10]
    points = VALUES["sweep/response"][VALUES["sweep/tag"] == "point"]
    np.testing.assert_array_equal(grid.response, points.reshape(3, 2, 6, 5))


@pytest.mark.parametrize(("name", "key"), [("bench", "profile"), ("calibrated", "calibrated")])
def test_a_profile_and_its_calibration(name, key):
    with hil.load_bench(RELEASED / f"{name}.toml") as bench:
        patterns = hil.load_patterns(RELEASED / "patterns.csv", bench.model)
        reflection = bench.model.reflection(patterns, VALUES["sweep/frequencies"])
        np.testing.assert_allclose(reflection, VALUES[f"{key}/reflection"], atol=1e-5)
        np.testing.assert_allclose(bench.model.positions_m, VALUES[f"{key}/positions_m"])


@pytest.mark.parametrize("name", ["street.model", "beam_calibrate.h5"])
def test_a_beam_model(name):
    ranked = load_model(RELEASED / name).rank(Samples(VALUES["model/boxes"]), 3)
    np.testing.assert_array_equal(ranked[:, 0], VALUES["model/ranked"][:, 0])


def test_an_error_predictor():
    error = ErrorPredictor.load(RELEASED / "predictor.npz").error(VALUES["predictor/correlations"])
    assert error == pytest.approx(VALUES["predictor/error"])


def test_a_message():
    message = decode(list(map(bytes.fromhex, json.loads((RELEASED / "message.json").read_text()))))
    assert (message.topic, message.body) == ("run.point", {"index": 3, "total": 10, "tag": "point"})
    assert message.arrays["response"].tolist() == [1 + 2j, 3 - 4j]


def test_a_users_detector():
    image = np.zeros((64, 96, 3), np.uint8)
    image[20:24, 40:44] = 255
    detector = create_detector(DetectorSettings.model_validate(str(RELEASED / "detector.onnx")))
    found = detector.detect(Frame(image, 0.0, 0))
    np.testing.assert_allclose(
        found.boxes[:, :4], [[42 / 96, 22 / 64, 24 / 96, 24 / 64]], atol=1e-6
    )


def test_a_sensing_run_reconstructs_with_a_users_completion_model(tmp_path):
    reconstruct_file(RELEASED / "sense.h5", tmp_path / "a.npz", model=RELEASED / "completion.onnx")
    with np.load(tmp_path / "a.npz") as now, np.load(RELEASED / "shape.npz") as then:
        assert now["complete"].shape == then["complete"].shape and set(then) <= set(now)
