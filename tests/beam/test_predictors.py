"""The set network, users' ONNX files and whole-picture predictors, and the exported data set."""

import csv
import json
import tomllib

import cv2
import numpy as np
import onnx
import pytest
import torch
from support.beam import accuracy, camera_site
from torch.utils.data import DataLoader
from typer.testing import CliRunner

from hil import load_bench, open_run
from hil.beam.dataset import BeamDataset, export_dataset
from hil.beam.detectors.boxes import iou
from hil.beam.detectors.create import STREET_MODEL
from hil.beam.files import fit_file, predict_file, write_samples
from hil.beam.predictor.interface import PredictorSetup
from hil.beam.predictor.model import load_model
from hil.beam.predictor.onnx_file import OnnxFile
from hil.beam.predictor.samples import Samples
from hil.beam.predictor.whole_picture import WholePicture
from hil.campaign.job import Campaign
from hil.errors import InputError
from hil.files.onnx_models import to_onnx
from hil.files.settings import Place
from hil.studies.beam.street import StreetTrial
from hil.ui.cli import build

ALL_BOXES = """
import numpy as np

class AllBoxes:
    def __init__(self, setup):
        self.view = setup.model

    def predict_picture(self, image, boxes):
        assert image.shape == (360, 640, 3)
        features = np.column_stack([boxes[:, :4], np.full((len(boxes), 2), np.nan)])
        return self.view.chances(features).max(axis=0) if len(boxes) else None
"""


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    trial = StreetTrial(tmp_path_factory.mktemp("street"), seed=0, points=256)
    trial.calibrate(20, interval="0.5 s", stills=True)
    export_dataset(trial.folder / "beam-calibration.h5", trial.folder / "set")
    fit_file(trial.folder / "set", trial.folder / "net.onnx")
    return trial


def onnx_of(path, function, example, free=()):
    module = type("Module", (torch.nn.Module,), {"forward": lambda _, x: function(x)})()
    axes = {"x": {axis: f"axis{axis}" for axis in free}}
    path.write_bytes(to_onnx(module, {"x": example}, ["y"], free_axes=axes).SerializeToString())
    return path


def predictor_of(path, camera=0):
    return OnnxFile(path)(PredictorSetup(camera, None))


def test_the_network_learns_a_samples_file(tmp_path):
    test = camera_site(100, 1)
    write_samples(camera_site(200), tmp_path / "train.csv")
    write_samples(test, tmp_path / "test.csv")
    with (tmp_path / "test.csv").open("a") as file:
        file.write("nan,nan\n")
    fit_file(tmp_path / "train.csv", tmp_path / "n.onnx")
    predict_file(tmp_path / "n.onnx", tmp_path / "test.csv", tmp_path / "r.csv", top=2)
    ranked = np.loadtxt(tmp_path / "r.csv", int, delimiter=",", skiprows=1)
    assert accuracy(ranked[:-1], test) > 0.9 and ranked[-1].tolist() == [-1, -1]


def test_every_kind_of_predictor_leads_the_loop_in_a_comparison(trial, monkeypatch):
    monkeypatch.chdir(trial.folder)
    (trial.folder / "whole.py").write_text(ALL_BOXES)
    keys = 'model = "beam-calibration.h5"\ndetector = "street"\nframes = 20\n'
    keys += "codebook = {elevation = [-22, -7], elevations = 4}\n"
    (trial.folder / "c.toml").write_text(f"[beam]\n{keys}")
    names = "set-network,net.onnx,whole:AllBoxes"
    command = f"compare c.toml --bench {trial.bench_file.name} --rounds 2 --out c --json --method"
    result = CliRunner().invoke(build(), [*command.split(), names], catch_exceptions=False)
    methods = json.loads(result.stdout)["methods"]
    assert list(methods) == names.split(",")
    for method in methods.values():
        assert method["power_percent"]["mean"] > 80 and method["by_camera_percent"]["mean"] > 30
        assert method["power_percent"]["high"] <= 100 and method["probes"]["low"] >= 0
    assert len((trial.folder / "c" / "scores.csv").read_text().splitlines()) == 7


def test_a_network_that_does_not_fit_is_refused_before_the_run(trial):
    with pytest.raises(InputError, match=r"beam\.predictor: .*another codebook"):
        trial.run(5, "other", predictor="net.onnx", model=None, codebook={"azimuths": 256})
    with pytest.raises(InputError, match="trained on the campaign's `model`"):
        trial.run(5, "bare", predictor="set-network", model=None)
    onnx_of(trial.folder / "few.onnx", lambda x: x.mean(dim=(2, 3)), torch.ones(1, 3, 8, 8))
    with pytest.raises(InputError, match="must give 256 finite scores"):
        trial.run(5, "few", predictor="few.onnx")
    with pytest.raises(InputError, match=r"takes \{'x': \[1, 5\]\}"):
        OnnxFile(onnx_of(trial.folder / "odd.onnx", lambda x: 2 * x, torch.ones(1, 5)))


def test_an_onnx_file_is_fed_as_its_shape_asks(tmp_path):
    image = np.zeros((36, 64, 3), np.uint8)
    image[..., 2] = 255  # red
    for name, example, axes in ("planar", (1, 3, 8, 6), (2, 3)), ("packed", (1, 8, 6, 3), (1, 2)):
        path = tmp_path / f"{name}.onnx"
        onnx_of(path, lambda x, axes=axes: x.mean(dim=axes), torch.ones(example))
        assert predictor_of(path).predict_picture(image, np.zeros((0, 6))).tolist() == [[1, 0, 0]]
    path = tmp_path / "bytes.onnx"
    onnx_of(path, lambda x: x.float().mean(dim=(1, 2)), torch.ones(1, 8, 6, 3, dtype=torch.uint8))
    assert predictor_of(path).predict_picture(image, np.zeros((0, 6))).tolist() == [[255, 0, 0]]
    assert predictor_of(path, camera=1).predict_picture(image, np.zeros((0, 6))) is None
    boxes = np.array([[0.25, 0.5, 0.125, 0.75, 0.9, 1], [0.5, 0.5, 0.5, 0.5, 0.9, 7]])
    path = onnx_of(tmp_path / "set.onnx", lambda x: x.flatten(1), torch.ones(1, 2, 6))
    fed = predictor_of(path).predict_picture(image, boxes)
    assert fed.tolist() == [[0, 1, 0.25, 0.5, 0.125, 0.75] + [0] * 6]
    path = onnx_of(tmp_path / "one.onnx", lambda x: 8 * x[:, :1], torch.ones(1, 4).double())
    assert predictor_of(path).predict(boxes).tolist() == [2, 4]


def test_a_run_keeps_no_copy_of_a_model_whose_weights_are_in_a_second_file(trial, tmp_path):
    """The copy would not find them, and so the run could not resume."""
    for name, source in ("p.onnx", trial.folder / "net.onnx"), ("d.onnx", STREET_MODEL):
        split = {"save_as_external_data": True, "location": f"{name}.data"}
        onnx.save(onnx.load(source), tmp_path / name, **split)
    keys = "codebook = {elevation = [-22, -7], elevations = 4}\ndetector = 'd.onnx'\npredictor = "
    whole = (trial.folder / "net.onnx").as_posix()
    with load_bench(trial.bench_file) as bench:
        for name, kept in ("p.onnx", []), (whole, [whole]):
            campaign = Campaign.parse(Place(tmp_path / "c.toml", f"[beam]\n{keys}'{name}'"))
            campaign.job.prepare(bench, campaign.place)
            assert list(campaign.place.inputs) == kept


def test_peaks_of_a_pictures_scores_come_back_as_their_places():
    columns, rows = np.meshgrid(np.arange(64), np.arange(4))
    wanted = np.array([[40.5, 1], [7, 2]])
    bells = [np.exp(-((columns - c) ** 2) / 4 - (rows - r) ** 2) for c, r in wanted]
    scores = (bells[0] + 0.5 * bells[1] - 3).ravel()
    whole = WholePicture(type("Fixed", (), {"predict_picture": lambda *_: scores})(), (4, 64))
    assert whole.predict(whole.peaks(None, None)).places == pytest.approx(wanted, abs=0.05)
    scores = np.ones(256)
    assert len(whole.peaks(None, None)) == 0


def test_the_folder_serves_pytorch_and_fit(trial, tmp_path):
    folder, run_file = trial.folder / "set", trial.folder / "beam-calibration.h5"
    with open_run(run_file) as run:
        heard = [note for note in run.notes("sweep") if note["place"]]
        first = run.image(heard[0]["pictures"][0]["name"])
    batch = next(iter(DataLoader(BeamDataset(folder), batch_size=20)))
    assert batch["powers"].numpy() == pytest.approx(np.array([n["powers"] for n in heard]), 1e-5)
    assert (batch["beam"] == batch["powers"].argmax(dim=1)).all()
    assert np.allclose(batch["image"][0, 0], first[..., 2] / 255)
    fit_file(folder, tmp_path / "m")
    ours, theirs = load_model(tmp_path / "m"), load_model(run_file)
    assert (ours.codebook, ours.shape) == (theirs.codebook, (4, 64))
    asked = Samples(theirs.views[0].features[:, :4])
    assert abs(ours.rank(asked, 1) % 64 - theirs.rank(asked, 1) % 64).max() <= 1
    with pytest.raises(InputError, match="already exists"):
        export_dataset(run_file, folder)
    with pytest.raises(InputError, match=r"has no dataset\.toml"):
        fit_file(tmp_path, tmp_path / "other")


def test_each_user_gets_the_picture_of_its_own_peak(tmp_path):
    trial = StreetTrial(tmp_path, seed=0, users=2)
    trial.calibrate(10, interval="0.5 s", stills=True)
    export_dataset(tmp_path / "beam-calibration.h5", tmp_path / "set")
    assert tomllib.loads((tmp_path / "set" / "dataset.toml").read_text())["azimuths"] == 64
    with (tmp_path / "set" / "samples.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["cx"]]
    assert {row["user"] for row in rows} == {"0", "1"}
    with open_run(tmp_path / "beam-calibration.h5") as run:
        began_s = next(run.notes("sweep"))["time_s"]
    overlaps = []
    with load_bench(trial.bench_file) as bench:
        street, began_s = bench.stand_in.scene, began_s - bench.stand_in.world.began_s
        for row in rows:
            assert abs(float(row["time"]) - float(row["image_time"])) < 0.1
            time_s = began_s + float(row["image_time"])
            image = cv2.imread(str(tmp_path / "set" / row["image"]))
            assert cv2.absdiff(image, street.render(0, time_s)).mean() < 4
            true, ids = street.boxes(0, time_s)
            own = true[ids == street.carriers(time_s)[int(row["user"])]]
            labels = np.loadtxt(tmp_path / "set" / row["boxes"], ndmin=2)[:, 1:]
            overlaps.append(iou(own, labels).max(initial=0))
    assert np.median(overlaps) > 0.7
