import json
from dataclasses import replace

import numpy as np
import pytest
from support.beam import accuracy, camera_site, passing_cars
from typer.testing import CliRunner

from hil.beam.files import fit_file, predict_file, write_samples
from hil.beam.predictor.model import fit_model, load_model
from hil.beam.predictor.samples import read_samples
from hil.errors import InputError
from hil.ui.cli import build


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    write_samples(passing_cars(6), folder / "samples.csv")
    fit_file(folder / "samples.csv", folder / "model", beams=64)
    return folder / "model"


def predicted(model, folder, text, top=3):
    (folder / "in.csv").write_text(text)
    predict_file(model, folder / "in.csv", folder / "out.csv", top=top, overwrite=True)
    header, *rows = (folder / "out.csv").read_text().splitlines()
    assert header == ",".join(f"beam_{n + 1}" for n in range(top))
    return [[int(cell) for cell in row.split(",")] for row in rows]


def test_the_commands_fit_and_predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = camera_site(50, 1)
    write_samples(camera_site(80), tmp_path / "train.csv")
    write_samples(replace(test, beams=None), tmp_path / "test.csv")
    for command in (
        "fit train.csv --out m --json",
        "predict m test.csv --top 2 --out r.csv --json",
    ):
        result = CliRunner().invoke(build(), ["beam", *command.split()], catch_exceptions=False)
    assert json.loads(result.stdout)["rows"] == 50
    assert accuracy(np.loadtxt("r.csv", int, delimiter=",", skiprows=1), test) > 0.95


def test_a_saved_model_ranks_as_it_did(tmp_path):
    samples = camera_site(60, shape=(4, 16))
    fitted = fit_model(samples)
    fitted.save(tmp_path / "m.beam")
    assert (load_model(tmp_path / "m.beam").rank(samples, 5) == fitted.rank(samples, 5)).all()


def test_predict_ignores_labels_and_keeps_rows_without_a_box(model, tmp_path):
    plain = predicted(model, tmp_path, "cx,cy,time\n0.3,0.5,0\n,,1\n0.7,0.5,2\n")
    labelled = "cx,cy,beam,power_0\n0.3,0.5,60,x\nnan,nan,1,1\n0.7,0.5,?,-3\n"
    assert predicted(model, tmp_path, labelled) == plain
    assert [len(set(row)) for row in plain] == [3, 3, 3]
    assert plain[0][0] < 30 < plain[2][0]
    assert predicted(model, tmp_path, "cx,cy\n") == []


def test_every_beam_can_be_ranked_but_no_more(model, tmp_path):
    assert sorted(predicted(model, tmp_path, "cx,cy\n0.5,0.5\n", top=64)[0]) == list(range(64))
    with pytest.raises(InputError, match="knows 64 beams"):
        predicted(model, tmp_path, "cx,cy\n0.5,0.5\n", top=65)


def test_powers_alone_give_the_beams_and_the_codebooks_size(tmp_path):
    site = camera_site(60)
    powers = np.exp(-((np.arange(50) - site.beams[:, None]) ** 2) / 4)
    write_samples(replace(site, beams=None, powers=powers), tmp_path / "s.csv")
    assert fit_file(tmp_path / "s.csv", tmp_path / "m")["beams"] == 50
    assert accuracy(load_model(tmp_path / "m").rank(site, 1), site) > 0.75


def test_a_file_of_several_blocks_reads_as_one(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "s.csv"
    powers, tracks = rng.integers(1, 999, (500, 1000)), np.arange(500) % 7
    write_samples(replace(camera_site(500), beams=None, powers=powers, tracks=tracks), path)
    samples = read_samples(path, labelled=True)
    assert (samples.powers == powers).all() and (samples.tracks == tracks + 1).all()
    with path.open("a") as file:
        file.write("0.5,0.5,1,2,x\n")
    with pytest.raises(InputError, match="line 502, column power_1: 'x'"):
        read_samples(path, labelled=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cx,cy,beam\n320,200,1\n", "line 2, column cx: 320 is outside 0..1"),
        ("cx,cy,beam\n0.5,0.5,1.5\n", "line 2, column beam: 1.5 is not a whole number"),
        ("cx,cy,beam\n0.5,0.5,-1\n", "not a whole number from 0"),
        ("cx,cy\n0.5,0.5\n", "needs a column named beam"),
        ("cx,cy,beam\n0.5,0.5,1\n", "needs 5 samples"),
        ("cx,cy,beam\n", "needs 5 samples"),
        ("cx,cy,beam,power_0,power_1\n0.5,0.5,1,-40,-30\n", "Powers are linear"),
        ("cx,cy,beam,power_1,power_2\n0.5,0.5,1,1,2\n", "power_0 is missing"),
        ("cx,cy,beam,power_0,power_1\n0.5,0.5,2,1,2\n", "from 0 to 1"),
    ],
)
def test_bad_samples_are_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        fit_file(tmp_path / "s.csv", tmp_path / "m")
    assert not (tmp_path / "m").exists()


def test_damaged_and_newer_models_are_refused(model, tmp_path):
    (tmp_path / "cut").write_bytes(model.read_bytes()[:5000])
    with pytest.raises(InputError, match="not a beam model"):
        load_model(tmp_path / "cut")
    arrays = dict(np.load(model))
    about = json.loads(arrays["about"].tobytes()) | {"version": 99}
    arrays["about"] = np.frombuffer(json.dumps(about).encode(), np.uint8)
    np.savez(tmp_path / "newer.npz", **arrays)
    with pytest.raises(InputError, match="newer release"):
        load_model(tmp_path / "newer.npz")
