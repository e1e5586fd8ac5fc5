"""A bench of several surfaces, readings and axes, through everything that stores or shows a run."""

import csv
import json
import re

import numpy as np
import pytest
import sigmf
import skrf
import xarray
from scipy.io import loadmat
from support.core import write, write_bench

import hil
from hil.campaign.job import Job, Plan
from hil.errors import DeviceError, InputError, Stopped

BENCH = """
[simulation]

[[surface]]
name = "desk"
profile = "fine.toml"

[[surface]]
name = "wall"
profile = "openris-dual"
position = [2, 0, 1]
facing = [-1, 0, 0]

[[receiver]]
name = "vna"
profile = "keysight-pna"
parameter = ["S21", "S11"]
start = "3.5 GHz"
stop = "3.6 GHz"
points = 3

[[receiver]]
name = "phone"
profile = "command"
unit = "dBm"
position = [0.5, 0, 2]

[[positioner]]
name = "azimuth"

[[positioner]]
name = "x"
unit = "m"
limits = [0, 1]
carries = "phone"

[geometry]
tx = [0, -0.4, 1.5]
rx = [1, 0.3, 2]
"""
SWEEP = {
    "steering": {"azimuth": [-20, 0, 20]},
    "axes": {"azimuth": [10, 0], "x": [0.1, 0.2]},
    "prompts": ["", "Ready, «now»?"],
    "repeats": 2,
    "reference_every": 3,
}
POINTS = 2 * 4 * 2 * 5


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its run was stopped once and resumed."""
    folder, control = tmp_path_factory.mktemp("several"), hil.Control()
    write(folder / "fine.toml", 'rows = 3\ncolumns = 4\nbits = 12\nfrequency = "3.55 GHz"')
    bench, out = write(folder / "bench.toml", BENCH), folder / "run.h5"
    seen = []

    def listen(message):
        if message.topic == "run.point":
            seen.append(message)
            if len(seen) == 47:
                control.stop()

    with pytest.raises(Stopped):
        hil.run_campaign({"sweep": SWEEP}, bench, out, control=control, listeners=[listen])
    assert hil.resume(out, listeners=[listen])["points"] == POINTS
    with hil.open_run(out) as run:
        for name in ("states", "states_wall", "reading_vna_S11", "reading_phone"):
            np.testing.assert_array_equal([message.arrays[name] for message in seen], run[name][:])
        assert [message.body["axis_x"] for message in seen] == pytest.approx(run.axis_x)
    return folder


@pytest.fixture
def run(folder):
    with hil.open_run(folder / "run.h5") as run:
        yield run


def test_arrays_have_their_names_types_and_dimensions(folder, run):
    assert run.states.dtype == np.uint16 and run.states[:].max() > 255
    assert run.states_wall.shape == (POINTS, 2, 16, 16) and run.reading_phone.dtype == float
    with xarray.open_dataset(folder / "run.h5", engine="h5netcdf") as data:
        assert data.reading_vna_S11.dims == ("point", "frequencies_vna_S11")
        assert (data.reading_phone.units, data.axis_x.units) == ("dBm", "m")
        for first, own in [("states", "states_desk"), ("response", "reading_vna_S21")]:
            np.testing.assert_array_equal(data[first], data[own])
        np.testing.assert_array_equal(data.angle_deg, data.axis_azimuth)
        assert (data.label == SWEEP["prompts"][1]).sum() == POINTS / 2


def test_a_sweep_is_a_labelled_grid(run):
    grid = run.to_xarray()
    assert grid.reading_phone.dims == ("pass_number", "azimuth", "x", "repeat", "beam")
    assert grid.beam_azimuth_deg.values.tolist() == [-20, 0, 20] and grid.states.dims[0] == "beam"
    assert grid.label.values.tolist() == SWEEP["prompts"]
    # The second pass's first angle and second position; past the first repeat and a reference.
    cell, row = grid.sel(pass_number=1, azimuth=10, x=0.2, repeat=1, beam=2), 40 + 10 + 5 + 1 + 2
    np.testing.assert_array_equal(cell.reading_vna_S11, run.reading_vna_S11[row])
    np.testing.assert_array_equal(cell.states, run.states[row])
    assert cell.time_s == run.time_s[row] and cell.frequencies.units == "Hz"


def test_cells_that_were_not_measured_are_nan(tmp_path):
    patterns = np.random.default_rng(0).integers(2, size=(2, 16, 16))
    with hil.record(write_bench(tmp_path, "[positioner]"), tmp_path / "run.h5") as session:
        session.measure(patterns)
        session.move(5)
        session.measure(patterns[1])
    with hil.open_run(tmp_path / "run.h5") as run:
        grid = run.to_xarray()
        with pytest.raises(InputError, match="tags are: point"):
            run.to_xarray("reference")
    assert np.isnan(grid.response[..., 0]).values.tolist() == [[False, False], [True, False]]


@pytest.mark.parametrize(("name", "load"), [("a.npz", np.load), ("a.mat", loadmat)])
def test_npz_and_mat_hold_every_array(folder, run, name, load):
    hil.export(run.path, folder / name)
    with (folder / name).open("rb") as file:
        data = dict(load(file))
    for key in run.names:
        expected, found = run[key][:], data[key].reshape(run[key].shape)
        np.testing.assert_array_equal(
            np.char.strip(found) if found.dtype.kind == "U" else found, expected
        )
    assert json.loads(data["results"].item()) == run.summaries


def test_csv_holds_every_reading(folder, run):
    hil.export(run.path, folder / "a.csv")
    row = list(csv.DictReader((folder / "a.csv").read_text("utf-8").splitlines()))[51]
    assert row["pattern"] == "0x" + "".join(f"{code:03X}" for code in run.states[51].ravel())
    assert float(row["reading_phone"]) == run.reading_phone[51] and row["commanded_x"] == "0.2"
    assert float(row["reading_vna_S11_im_3550000000Hz"]) == run.reading_vna_S11[51, 1].imag
    assert row["label"] == SWEEP["prompts"][1]


@pytest.mark.parametrize("ports", [2, 3, 4])
def test_touchstone_holds_each_parameter_in_its_place(folder, run, ports):
    hil.export(run.path, folder / f"t{ports}.s{ports}p")
    expected = np.zeros((3, ports, ports), complex)
    expected[:, 1, 0], expected[:, 0, 0] = run.response[7], run.reading_vna_S11[7]
    network = skrf.Network(str(folder / f"t{ports}" / f"t{ports}_0007.s{ports}p"))
    np.testing.assert_allclose(network.s, expected, 1e-7)


def test_sigmf_says_what_it_left_out(folder, run):
    assert hil.export(run.path, folder / "a.sigmf")["readings_left_out"] == ["reading_vna_S11"]
    recording = sigmf.sigmffile.fromfile(str(folder / "a.sigmf"))
    recording.validate()
    assert recording.get_annotations()[3]["ris:reading_phone"] == run.reading_phone[3]


def test_a_replay_answers_for_every_device(folder, run):
    replay = {"replay": {"run": run.path}, "geometry": {"tx": [0, -0.4, 1.5]}}
    hil.run_campaign({"sweep": SWEEP}, replay, folder / "again.h5")
    with hil.open_run(folder / "again.h5") as again:
        for name in ("states", "response", "reading_vna_S11", "reading_phone", "commanded_x"):
            np.testing.assert_array_equal(again[name][:], run[name][:])
        assert again.header["poses"] == run.header["poses"]
    with (
        pytest.raises(DeviceError, match="never measured"),
        hil.record(replay, folder / "b.h5") as s,
    ):
        s.move(0.1, "x")
        s.measure({"desk": run.states[1], "wall": np.ones((2, 16, 16))})


def test_the_report_names_each_reading_and_surface(run):
    body = hil.write_report(run.path).read_text("utf-8").partition("<body>")[2]
    assert re.findall("<h2>Measurements: (.*)</h2>", body) == ["vna_S21", "vna_S11", "phone"]
    assert "Strongest pattern of wall" in body


def test_a_scalar_as_the_only_reading(tmp_path):
    receiver = {"profile": "command", "unit": "dBm"}
    bench = {"simulation": {}, "surface": {"profile": "open-source-ris"}, "receiver": receiver}
    hil.run_campaign({"sweep": {"random": 4}}, bench, out := tmp_path / "run.h5")
    for name in ("a.csv", "a.mat"):
        hil.export(out, tmp_path / name)
    with pytest.raises(InputError, match="holds traces"):
        hil.export(out, tmp_path / "a.s2p")
    rows = csv.DictReader((tmp_path / "a.csv").read_text("utf-8").splitlines())
    with hil.open_run(out) as run:
        assert [float(row["response"]) for row in rows] == run.to_xarray().response.values.tolist()
    assert "Reading (dBm)" in hil.write_report(out).read_text("utf-8")


def test_a_bench_without_a_receiver_exports_its_held_patterns(tmp_path):
    bench = {"simulation": {}, "surface": {"profile": "open-source-ris"}}
    with hil.record(bench, tmp_path / "run.h5") as session:
        session.hold(np.eye(16))
    hil.export(tmp_path / "run.h5", tmp_path / "a.mat")
    np.testing.assert_array_equal(loadmat(tmp_path / "a.mat")["held_states"], [np.eye(16)])


@pytest.mark.parametrize(("angles", "is_shown"), [([-30, 0, 30], False), ([-30, 0, 30, -30], True)])
def test_a_turntables_report_shows_each_beam_and_true_drift_or_none(tmp_path, angles, is_shown):
    sweep = {"steering": {"azimuth": [-20, 20]}, "angles": angles, "reference_every": 2}
    hil.run_campaign({"sweep": sweep}, write_bench(tmp_path, "[positioner]"), tmp_path / "run.h5")
    body = hil.write_report(tmp_path / "run.h5").read_text("utf-8").partition("<body>")[2]
    assert re.findall(r'"name":"beam \d: (-?\d+)', body) == ["-20", "20"]
    assert ("Drift of the" in body, "Drift is not shown" in body) == (is_shown, not is_shown)


def test_dicts_with_a_class_in_them_resume(tmp_path):
    class Mine(Job):
        def prepare(self, bench, place):
            patterns = bench.model.random_patterns(4, np.random.default_rng(0))
            return Plan(lambda session: session.measure(patterns), 4)

    receiver = {"profile": "keysight-pna", "frequency": 5.5e9}
    bench = {"simulation": {}, "surface": {"profile": "open-source-ris"}, "receiver": receiver}
    control, out = hil.Control(), tmp_path / "run.h5"
    stop = [lambda message: message.topic == "run.point" and control.stop()]
    with pytest.raises(Stopped):
        hil.run_campaign({Mine: {}}, bench, out, control=control, listeners=stop)
    assert hil.resume(out, campaign={Mine: {}})["points"] == 4
