"""Run files and exports, read back by other people's libraries."""

import csv
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import sigmf
import skrf
import xarray
from scipy.io import loadmat
from support.core import write, write_bench

import hil
from hil.errors import InputError

PATTERNS = np.random.default_rng(0).integers(2, size=(7, 16, 16))
HEX = [f"0x{int(''.join(map(str, pattern.ravel())), 2):064X}" for pattern in PATTERNS]
FREQUENCIES = np.linspace(5.5e9, 5.6e9, 11)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    with hil.load_bench(write_bench(folder)) as bench, hil.record(bench, folder / "run.h5") as run:
        traces = [*run.measure(PATTERNS[:6]), run.measure(PATTERNS[6], "=1+<b>é")]
    return folder / "run.h5", np.array(traces)


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    monkeypatch.setattr("hil.exchange.points._BLOCK_BYTES", 600)


def test_run_file_opens_in_h5py_and_xarray(recorded):
    path, traces = recorded
    with h5py.File(path) as file:
        assert (file.attrs["format_version"], file.attrs["status"]) == (2, "finished")
        assert b"open-source-ris" in file["about/bench"][()]
    with xarray.open_dataset(path, engine="h5netcdf") as data:
        assert data.response.dims == ("point", "frequencies") and data.frequencies.units == "Hz"
        np.testing.assert_array_equal(data.response.sel(frequencies=5.53e9), traces[:, 3])
        np.testing.assert_array_equal(data.states, PATTERNS)
        assert (data.tag == "point").values.tolist() == [True] * 6 + [False]
        assert data.tag.values[6] == "=1+<b>é"


@pytest.mark.parametrize(("name", "load"), [("a.npz", np.load), ("a.MAT", loadmat)])
def test_npz_and_mat(recorded, tmp_path, name, load):
    hil.export(recorded[0], tmp_path / name)
    with (tmp_path / name).open("rb") as file:
        data = dict(load(file))
    np.testing.assert_array_equal(data["states"], PATTERNS)
    np.testing.assert_array_equal(data["response"], recorded[1])
    np.testing.assert_array_equal(data["frequencies"].ravel(), FREQUENCIES)
    assert [tag.strip() for tag in data["tag"]] == ["point"] * 6 + ["=1+<b>é"]
    assert data["power_dbm"].ravel().tolist() == [-10] * 7
    with pytest.raises(InputError, match="already exists"):
        hil.export(recorded[0], tmp_path / name)
    np.testing.assert_array_equal(read_back(recorded[0], tmp_path / name), PATTERNS)


def test_an_array_has_one_name_everywhere(recorded, tmp_path):
    for name in ("a.npz", "a.csv"):
        hil.export(recorded[0], tmp_path / name)
    heading = (tmp_path / "a.csv").read_text("utf-8").splitlines()[0].split(",")
    with hil.open_run(recorded[0]) as run, np.load(tmp_path / "a.npz") as exported:
        for name in ("states", "response", "frequencies", *heading[2:6]):
            np.testing.assert_array_equal(getattr(run, name), exported[name])
            assert run.file[name].shape == exported[name].shape


def read_back(run_path, patterns_path):
    with hil.open_run(run_path) as run:
        return hil.load_patterns(patterns_path, run.model)


@pytest.mark.parametrize("points", [16, 3])
def test_a_small_boards_run_and_exports_are_pattern_files(tmp_path, points):
    write(tmp_path / "board.toml", 'rows = 4\ncolumns = 8\nfrequency = "5.5 GHz"')
    band = f'start = "5.5 GHz"\nstop = "5.6 GHz"\npoints = {points}'  # 16 give 32 columns
    bench, out = write_bench(tmp_path, "", "board.toml", band), tmp_path / "run.h5"
    with hil.load_bench(bench) as opened, hil.record(opened, out) as session:
        session.measure(PATTERNS[:, :4, :8])
        with pytest.raises(InputError, match="unfinished"):
            hil.load_patterns(out, opened.model)
    for name in ("a.csv", "a.s1p"):
        hil.export(out, tmp_path / name)
    for name in ("run.h5", "a.csv", "a/patterns.csv"):
        np.testing.assert_array_equal(read_back(out, tmp_path / name), PATTERNS[:, :4, :8])


def test_csv(recorded, tmp_path):
    hil.export(recorded[0], tmp_path / "a.csv")
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8").splitlines()))
    assert [row["pattern"] for row in rows] == HEX and rows[6]["tag"].startswith("'=")
    values = [complex(float(r["re_5530000000Hz"]), float(r["im_5530000000Hz"])) for r in rows]
    np.testing.assert_array_equal(values, recorded[1][:, 3])


@pytest.mark.parametrize("name", ["a.sigmf-meta", "a.sigmf"])
def test_sigmf(recorded, tmp_path, name):
    hil.export(recorded[0], tmp_path / name)
    recording = sigmf.sigmffile.fromfile(str(tmp_path / name))
    recording.validate()
    np.testing.assert_array_equal(recording.read_samples().reshape(7, 11), recorded[1])
    assert [note["core:label"] for note in recording.get_annotations()] == HEX


def test_touchstone_out_and_in_again(recorded, tmp_path):
    path, traces = recorded
    hil.export(path, tmp_path / "a.s2p")
    network = skrf.Network(str(tmp_path / "a" / "a_0003.s2p"))
    np.testing.assert_allclose(network.s[:, 1, 0], traces[3], 1e-7)
    np.testing.assert_array_equal(network.f, FREQUENCIES)
    folder, out = tmp_path / "a", tmp_path / "back.h5"
    hil.import_touchstone(folder, folder / "patterns.csv", write_bench(tmp_path), out)
    with hil.open_run(out) as run:
        np.testing.assert_array_equal(run.states, PATTERNS)
        np.testing.assert_array_equal(run.response, traces)
        assert run.power_dbm.tolist() == [-10] * 7
    assert hil.write_report(out).stat().st_size


@pytest.mark.parametrize(
    ("name", "points", "first"),
    [
        ("Agilent_E5071B.s4p", 205, -1.674218e-3 - 1.669060e-3j),
        ("RS_ZNB8_first101.s4p", 101, -7.347055e-4 + 5.204832e-3j),
        ("RS_ZVR_1.20_beta_f.s2p", 1, 0.9999977 - 3.490650e-7j),
        ("190ghz_tx_measured.S2P", 801, -0.1851889 + 0.1767414j),
        ("resonator_36mm.s2p", 401, 6.450890e-5 - 1.488302e-5j),
        ("ring_slot_measured.s1p", 101, -0.06768452 + 0.6592086j),
        ("ntwk_noise.s2p", 11, 10),
    ],
)
def test_import_of_files_saved_by_instruments(data, tmp_path, name, points, first):
    shutil.copy(data / "touchstone" / name, tmp_path)
    listing = write(tmp_path / "p.csv", HEX[0])
    hil.import_touchstone(tmp_path, listing, write_bench(tmp_path), tmp_path / "run.h5")
    with hil.open_run(tmp_path / "run.h5") as run:
        assert run.response.shape == (1, points)
        assert run.response[0, 0] == pytest.approx(first, rel=1e-6)


@pytest.mark.parametrize("form", ["ri", "ma", "db"])
@pytest.mark.parametrize("ports", [1, 2, 3, 5])
def test_a_series_of_files_is_read_as_scikit_rf_wrote_it(tmp_path, form, ports):
    values = np.random.default_rng(ports).normal(size=(4, 3, ports, 2 * ports)).view(complex)
    values[0] += values[0].transpose(0, 2, 1).copy()  # so the first does not tell S21 from S12
    for index, matrices in enumerate(values):
        network = skrf.Network(f=FREQUENCIES[:3], f_unit="Hz", s=matrices)
        network.write_touchstone(str(tmp_path / f"t{index}"), form=form if index < 3 else "ma")
    listing, bench = write(tmp_path / "p.csv", "\n".join(HEX[:4])), write_bench(tmp_path)
    hil.import_touchstone(tmp_path, listing, bench, tmp_path / "run.h5", parameter=f"S{ports}1")
    with hil.open_run(tmp_path / "run.h5") as run:
        np.testing.assert_allclose(run.response, values[..., -1, 0], 1e-6)


@pytest.mark.parametrize(
    "second", ["1 0 0\n3 0 0", "1 0 0", "1 0 0\n2 0", "1 0 0\n2 nan 0", "1 0 0\n2 0,5 0", ""]
)
def test_import_refuses_a_later_file_that_is_damaged(tmp_path, second):
    write(tmp_path / "t0.s1p", "# GHz S RI R 50\n1 0.5 0\n2 0.5 0")
    write(tmp_path / "t1.s1p", f"# GHz S RI R 50\n{second}")
    listing = write(tmp_path / "p.csv", "\n".join(HEX[:2]))
    with pytest.raises(InputError, match=r"t1\.s1p"):
        hil.import_touchstone(tmp_path, listing, write_bench(tmp_path), tmp_path / "run.h5")
    assert not list(tmp_path.glob("*run*"))


def test_import_orders_by_number_and_refuses_to_guess(tmp_path):
    for number in (9, 10, 100):
        write(tmp_path / f"run2_{number}.s1p", f"# GHz S RI R 50\n5.5 {number} 0\n")
    listing, bench = write(tmp_path / "p.csv", "\n".join(HEX[:3])), write_bench(tmp_path)
    hil.import_touchstone(tmp_path, listing, bench, tmp_path / "run.h5")
    with hil.open_run(tmp_path / "run.h5") as run:
        assert run.response[:, 0].tolist() == [9, 10, 100]
    (tmp_path / "run2_9.s1p").rename(tmp_path / "first.s1p")
    with pytest.raises(InputError, match="which file comes first"):
        hil.import_touchstone(tmp_path, listing, bench, tmp_path / "other.h5")


@pytest.mark.parametrize(("out", "to"), [("a.csv", "a.results.json"), ("a.s2p", "a/results.json")])
def test_plain_formats_have_the_jobs_results_beside_them(tmp_path, out, to):
    hil.export(Path(__file__).parents[1] / "released/optimise.h5", tmp_path / out)
    results = json.loads((tmp_path / to).read_bytes())["results"]
    assert results["optimise"]["change_db"] == pytest.approx(10.728, abs=0.001)


def test_report_keeps_text_as_text(recorded, tmp_path):
    page = hil.write_report(recorded[0], tmp_path / "r.html").read_text("utf-8")
    body = page[page.index("<body>") :]
    assert "Level of each point" in body and "<b>é" not in body and "\\u003cb\\u003e" not in body
