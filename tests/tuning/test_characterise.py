"""Against closed forms, scikit-rf's own gate, the simulator's truth and real measurements."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import skrf
from support.characterise import GRID_DEG, LineArray
from typer.testing import CliRunner

import hil
from hil.control import Control
from hil.errors import InputError, Stopped
from hil.rf.propagation import wave
from hil.tuning.characterise.analysis import analyse, characterise_file
from hil.tuning.characterise.from_table import scan_of_arrays, scan_of_table
from hil.tuning.characterise.gate import find_gate, usable
from hil.tuning.characterise.scan import Scan, ScanAxis
from hil.ui.cli import build
from hil.ui.report.build import job_sections
from hil.ui.report.characterise_charts import charts

LIMITS = 0.3, 0.3, 0.5  # degrees, degrees and dB


@pytest.mark.parametrize("seed", range(4))
def test_beams_of_known_form_beside_an_echo(seed):
    assert (abs(LineArray(seed).errors()[0]) < LIMITS).all()
    assert not (abs(LineArray(seed).errors(gate=False)[0]) < LIMITS).all()
    errors, _, stops = LineArray(seed).errors(adapt=True)
    assert (abs(errors) < LIMITS).all()
    assert stops <= len(GRID_DEG) / (3 if len(LineArray(seed).waves) < 32 else 2.5)


@pytest.mark.parametrize("seed", [1, 2, 22])
def test_an_echo_too_near_to_gate_is_subtracted(seed):
    assert (abs(LineArray(seed, apart_ns=(2, 4)).errors()[0]) < LIMITS).all()


def test_uncertainties_are_the_size_of_the_errors():
    found = [LineArray(seed, phase=False, snr_db=35).errors()[:2] for seed in range(8)]
    errors, stated = (np.concatenate(part) for part in zip(*found, strict=True))
    ratios = np.linalg.norm(errors, axis=0) / np.linalg.norm(stated, axis=0)
    assert (ratios > 0.5).all() and (ratios < 2).all()


def test_the_gate_is_scikit_rfs():
    array = LineArray(1)
    scan = array.scan()
    gate, band_hz = find_gate(scan), scan.frequencies_hz
    assert gate.delay_s == pytest.approx(array.delay_s, abs=0.3e-9)
    trace = scan.values[90, 0] * np.exp(2j * np.pi * gate.delay_s * band_hz)
    span_s = -gate.before * gate.cell_s, gate.after * gate.cell_s

    def theirs(values):
        padded = skrf.Network(f=1e7 * np.arange(404), f_unit="Hz", s=np.pad(values, (0, 303)))
        gated = skrf.time.time_gate(padded, *span_s, window="boxcar", fft_window=None, t_unit="s")
        return gated.s[:101, 0, 0][usable(band_hz)]

    expected = theirs(trace * np.kaiser(101, 6)) / theirs(np.kaiser(101, 6))
    np.testing.assert_allclose(gate.apply(scan).values[90, 0], expected, atol=1e-4)


def test_squint_bandwidth_and_scan_loss_in_closed_form():
    band_hz, angles_deg = np.linspace(4.5e9, 6.5e9, 81), np.arange(-60.0, 61)
    sines = np.sin(np.radians(angles_deg))[:, None, None] * band_hz / 5.5e9
    field = np.sinc(16 * (sines - [[0], [0.5]])) * [[1], [0.5]]
    scan = Scan([ScanAxis("angle")], angles_deg[:, None], field, band_hz, ["0", "30"])
    broadside, steered = analyse(scan).beams
    assert steered["squint_deg_per_ghz"] == pytest.approx(
        -np.degrees(np.tan(np.pi / 6)) / 5.5, 0.02
    )
    assert steered["bandwidth_hz"] == pytest.approx(5.5e9 * 0.886 / 8, 0.02)
    assert steered["scan_loss_db"] == pytest.approx(6.02, abs=0.05)
    assert np.isnan(broadside["bandwidth_hz"]) and broadside["bandwidth_over_hz"] == 2e9


def test_a_whole_turn_has_no_ends_and_a_cut_lobe_has_no_width():
    angles_deg = np.arange(0.0, 360, 2)
    field = np.sinc(((angles_deg + 179) % 360 - 180) / 20)[:, None, None]
    scan = Scan([ScanAxis("angle")], angles_deg[:, None], field, np.full(1, np.nan), ["a"])
    (beam,) = analyse(scan).beams
    np.testing.assert_allclose([beam["peak_deg"], beam["beamwidth_deg"]], [1, 17.72], atol=0.05)
    half = analyse(replace(scan, stops=scan.stops[:45], values=field[:45]))
    assert half.summary()["beams"][0]["beamwidth_deg"] is None
    assert "The scan ends within the main lobe of a." in half.notes


def bench(**changes):
    return {
        "simulation": {"scene": {"kind": "link", "echoes": 0}},
        "surface": {"profile": "open-source-ris"},
        "receiver": {"profile": "keysight-pna", "start": 5.1e9, "stop": 5.9e9, "points": 41},
        "positioner": {"profile": "scpi", "carries": ["surface", "tx"]},
        "geometry": {"tx": [0, 0, 3], "rx": [0, 0, 4]},
    } | changes


STEERING = {"steering": {"azimuth": [-25, 0]}, "frequency": 5.5e9}
ANGLES = {"angles": {"start": -45, "stop": 45, "step": 3}}


@pytest.fixture(scope="module")
def plated(tmp_path_factory):
    out = tmp_path_factory.mktemp("plated") / "run.h5"
    summary = hil.run_campaign({"characterise": STEERING | ANGLES | {"plate": True}}, bench(), out)
    return out, summary["results"]["characterise"]


def test_a_run_agrees_with_the_model_and_gives_the_profiles_table(plated, tmp_path):
    beam = plated[1]["beams"][0]
    assert beam["peak_deg"] - beam["pointing_error_deg"] == pytest.approx(25, abs=0.01)
    for key, within in {
        "peak_deg": 0.5,
        "beamwidth_deg": 0.5,
        "mirror_lobe_db": 1,
        "gain_over_plate_db": 2,
    }.items():
        assert beam[key] == pytest.approx(beam["predicted"][key], abs=within)
    done = CliRunner().invoke(build(), ["characterise", str(plated[0]), "--out", str(tmp_path)])
    assert done.exit_code == 0 and (tmp_path / "polar-1.pdf").read_bytes().startswith(b"%PDF")
    assert "from a simulation" in (tmp_path / "report.html").read_text("utf-8")
    with (tmp_path / "beams.csv").open(encoding="utf-8-sig") as file:
        assert float(next(csv.DictReader(file))["peak_deg"]) == beam["peak_deg"]
    again = characterise_file(tmp_path / "cuts.csv").beams[1]
    assert again["beamwidth_deg"] == pytest.approx(plated[1]["beams"][1]["beamwidth_deg"], abs=0.1)
    (tmp_path / "mine.toml").write_text(
        'rows = 16\ncolumns = 16\npitch = "20 mm"\n[states]\ntable = "states-table.csv"\n'
    )
    tables = []
    for profile in ("open-source-ris", str(tmp_path / "mine.toml")):
        with hil.load_bench(bench(surface={"profile": profile})) as opened:
            tables.append(opened.model.states.at(np.linspace(5.1e9, 5.9e9, 9)))
    np.testing.assert_allclose(*tables, atol=0.04)
    with hil.open_run(plated[0]) as run:
        assert [row[0] for row in job_sections(run)[0].tables[0].rows] == [
            "-25°",
            "model",
            "0°",
            "model",
        ]


def test_the_states_are_right_in_a_room_with_echoes(tmp_path):
    job = STEERING | {"angles": {"start": -9, "stop": 9, "step": 3}, "plate": True}
    hil.run_campaign({"characterise": job}, bench(simulation={}), tmp_path / "r.h5")
    _, band_hz, values = characterise_file(tmp_path / "r.h5").states
    with hil.open_run(tmp_path / "r.h5") as run:
        np.testing.assert_allclose(values, run.model.states.at(band_hz), atol=0.04)


def test_a_lone_beam_is_told_from_loud_leakage_that_moves_too(tmp_path):
    job = {"steering": {"azimuth": [0]}, "angles": {"start": -24, "stop": 24, "step": 3}}
    table = bench(
        positioner={"profile": "scpi", "carries": "rx"},
        simulation={"scene": {"kind": "link", "echoes": 0, "static": 25}},
    )
    summary = hil.run_campaign({"characterise": job}, table, tmp_path / "r.h5")
    (beam,) = summary["results"]["characterise"]["beams"]
    assert beam["beamwidth_deg"] == pytest.approx(beam["predicted"]["beamwidth_deg"], abs=0.5)


def test_a_finished_sweep_gives_the_same(plated, tmp_path):
    prompts = ["", "Replace the surface with the plate", "Remove the plate and remove the surface"]
    hil.run_campaign(
        {"sweep": STEERING | ANGLES | {"prompts": prompts}}, bench(), tmp_path / "s.h5"
    )
    beams = characterise_file(tmp_path / "s.h5", plate_pass=1, nothing_pass=2).beams
    for key in ("peak_deg", "sidelobe_db", "gain_over_plate_db"):
        assert beams[1][key] == pytest.approx(plated[1]["beams"][1][key], abs=0.2)
    assert len(characterise_file(tmp_path / "s.h5").beams) == 6


def test_adapting_takes_a_third_of_the_stops_and_resumes(tmp_path):
    job = {"steering": {"azimuth": [-30, 15]}, "angles": {"start": -60, "stop": 60, "step": 1}}
    near = bench(geometry={"tx": [0, 0, 0.6], "rx": [0, 0, 4]})
    whole = hil.run_campaign({"characterise": job}, near, tmp_path / "a.h5")["results"]
    control = Control()

    def stop(message):
        if message.topic == "run.point" and message.body["index"] == 66:
            control.stop()

    with pytest.raises(Stopped):
        campaign = {"characterise": job | {"adapt": True}}
        hil.run_campaign(campaign, near, tmp_path / "b.h5", control=control, listeners=[stop])
    few = hil.resume(tmp_path / "b.h5", near)["results"]["characterise"]
    assert few["stops"] == 40
    for one, other in zip(few["beams"], whole["characterise"]["beams"], strict=True):
        for key, within in zip(("peak_deg", "beamwidth_deg", "sidelobe_db"), LIMITS, strict=True):
            assert one[key] == pytest.approx(other[key], abs=within)


def test_a_varactors_curve_needs_no_turntable(tmp_path):
    (tmp_path / "v.csv").write_text("code,db,deg\n0,-1,150\n100,-4,20\n180,-3,-80\n255,-1,-160\n")
    (tmp_path / "v.toml").write_text(
        'rows = 8\ncolumns = 8\nbits = 8\npitch = "25 mm"\n[states]\ncurve = "v.csv"\n'
    )
    table = bench(surface={"profile": str(tmp_path / "v.toml")})
    del table["positioner"]
    hil.run_campaign({"characterise": {"random": 2, "plate": True}}, table, tmp_path / "r.h5")
    found = characterise_file(tmp_path / "r.h5")
    codes, band_hz, values = found.states
    with hil.load_bench(table) as opened:
        truth = opened.model.reflect(np.repeat(codes[:, None], 64, 1), band_hz)[:, 0]
    np.testing.assert_allclose(values, truth, atol=0.08)
    assert "code-phase" in [chart.name for chart in charts(found)]


def test_a_modem_on_a_scanner_finds_the_focus(tmp_path):
    slide = {"profile": "scpi", "unit": "m", "limits": [-1, 1]}
    table = bench(
        receiver={"profile": "command", "unit": "dBm", "step": 0.01},
        positioner=[slide | {"name": name} for name in "xy"],
        geometry={"tx": [-0.3, 0, 0.5], "rx": [0, 0, 1]},
    )
    steps = {"start": -0.35, "stop": 0.35, "step": 0.07}
    job = {"focusing": [[0.1, -0.1, 1]], "axes": {"x": steps, "y": steps}}
    hil.run_campaign({"characterise": job}, table, tmp_path / "r.h5")
    found = characterise_file(tmp_path / "r.h5")
    (beam,) = found.beams
    np.testing.assert_allclose([beam["peak_m"], beam["y"]["peak_m"]], [0.1, -0.1], atol=0.04)
    assert [chart.name for chart in charts(found)] == ["cuts-1", "cuts-2", "map-0"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"angles": [0, 10]}, "5 stops or more"),
        (ANGLES | {"adapt": True}, "45 or more angles"),
        (ANGLES | {"frequency": "6.2 GHz"}, "is not measured"),
        (ANGLES | {"frequency": "5.1 GHz", "gate": True}, "edge of the sweep"),
    ],
)
def test_what_cannot_work_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        hil.dry_run({"characterise": STEERING | keys}, bench())


@pytest.mark.parametrize(
    "text",
    [
        "run,left,angle,right,remark\n1,-3.5,-10,-9,ok\n1,-6,0,-7\n1,-8,10,-2",
        "Chamber, May\nAngle (deg);left;right\n-10;-3,5;-9\n0;-6;-7\n10;-8;-2",
        "angle,left,right,Mean\n-10,-3.5,-9,-6\n0,-6,-7,-6.5\n10,-8,-2,-5\nTotal,-17.5,-18,-17.5",
        "beam,azimuth,S21 (dB)\nleft,10,-8\nleft,0,-6\nLEFT,-10,-3.5\n"
        "right,-10,-9\nright,0,-7\nright,10,-2",
        "id,angle_deg,beam,freq_mhz,db,phase_deg\n"
        + "\n".join(
            f"7,{a},{b},5500,{v},45"
            for b, vs in (("left", (-3.5, -6, -8)), ("right", (-9, -7, -2)))
            for a, v in zip((-10, 0, 10), vs, strict=True)
        ),
    ],
)
def test_tables_as_labs_keep_them(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    scan = scan_of_table(tmp_path / "t.csv")
    assert (scan.names, scan.stops.tolist()) == (["left", "right"], [[-10], [0], [10]])
    np.testing.assert_allclose(
        20 * np.log10(abs(scan.values[..., 0].T)), [[-3.5, -6, -8], [-9, -7, -2]]
    )


def test_totals_references_phases_and_aims_are_no_beams_or_axes(tmp_path):
    def scan(text):
        (tmp_path / "t.csv").write_text(text)
        return scan_of_table(tmp_path / "t.csv")

    rows = scan(
        "beam,-2,-1,0,1,2\n"
        + "".join(f"{n},-1,-2,-3,-4,-5\n" for n in ("a", "Total", "Metal plate"))
    )
    assert (rows.names, rows.notes, rows.plate.shape) == (
        ["a"],
        ["Not read as beams: Total."],
        (5, 1),
    )
    wide = scan("angle_deg,a_db,b_db,b_phase_deg,a_deg\n0,0,-20,180,90\n1,0,-20,180,90")
    np.testing.assert_allclose(wide.values[..., 0], [[1j, -0.1]] * 2, atol=1e-9)
    long = scan("angle_deg,steering_deg,db\n0,-30,-1\n1,-30,-2\n0,30,-3\n1,30,-4")
    assert (long.names, len(long.axes)) == (["-30", "30"], 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,-2", "no heading names an angle"),
        ("angle,power\n0,0.5\n1,0.25", "which column holds the level"),
        ("beam,-10,n/a,0,5,10\na,-1,-2,-3,-4,-5\nb,-6,-7,-8,-9,-1", "no heading names an angle"),
        ("angle,db\n0,-1\n0,-2", "line 3.* earlier row"),
        ("angle,db\n0,-1\n1,4000", "line 3, column db: no level"),
        ("angle,db\n0,-1\n1e-320,-2", "line 3.* earlier row"),
        ("angle,frequency,db\n0,5.5,-1", "its unit"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        scan_of_table(tmp_path / "t.csv")


def test_the_best_of_necs_real_beams_follows_the_angle(data):
    scan = scan_of_table(data / "ris-measured" / "nec-power" / "RIS_RXpower_dataset90.csv")
    near = abs(scan.stops[:, 0]) <= 45
    angles_deg, levels_db = scan.stops[near, 0], 20 * np.log10(scan.values[near, :, 0])
    best = [float(scan.names[beam].partition("°")[0]) for beam in levels_db.argmax(axis=1)]
    np.testing.assert_allclose(np.polyfit(angles_deg, best, 1), [-0.99, 1.4], atol=0.05)
    assert np.median(levels_db.max(axis=1) - np.median(levels_db, axis=1)) == pytest.approx(
        11, abs=0.5
    )


def test_glasgows_real_beams_point_where_they_were_aimed(data):
    path = data / "ris-measured" / "glasgow" / "tx120.npz"
    found = characterise_file(
        path, 3.58e9, array="s21", dimensions=["rx_deg", "beam=aim_deg", "frequencies"]
    )
    assert found.gate.delay_s > 16.6 / 3e8  # the way there and back, and then the cables
    assert all(abs(beam["pointing_error_deg"]) < 4 for beam in found.beams[2:10])


@pytest.mark.parametrize("beams", [list(range(11)), [1, 9], [8]], ids=["all", "twins", "lone"])
@pytest.mark.parametrize("name", ["tx90", "tx120"])
def test_the_gate_keeps_a_real_surfaces_prompt_reflection_and_ringing(data, name, beams):
    path = data / "ris-measured" / "glasgow" / f"{name}.npz"
    scan = scan_of_arrays(path, "s21", ["rx_deg", "beam", "frequencies"])
    scan = replace(scan, values=scan.values[:, beams], names=list(map(str, beams)))
    gated, raw = (analyse(scan, 3.58e9, gate).levels_db for gate in (True, False))
    strong = np.fmax(gated, raw) > np.nanmax(raw) - 4  # where the site's echoes matter little
    assert abs(np.mean((gated - raw)[strong])) < 1 and np.max((gated - raw)[strong]) < 3


@pytest.mark.parametrize(("name", "share"), [("tx90", 0.6), ("tx120", 0.81)])
def test_a_sum_over_elements_explains_most_of_glasgows_real_patterns(data, name, share):
    path = data / "ris-measured" / "glasgow" / f"{name}.npz"
    scan = scan_of_arrays(path, "s21", ["rx_deg", "beam", "frequencies"])
    with np.load(path) as file:
        near, far = (wave(file["elements"], file[end], 3.58e9, 1)[..., 0] for end in ("tx", "rx"))
        summed = (near * far) @ (1 - 2.0 * file["states"].reshape(11, -1)).T
    heard = np.isfinite(measured := scan.values[..., 116]).all(axis=1)
    measured, summed = (v[heard] - v[heard].mean(axis=1)[:, None] for v in (measured, summed))
    # The cable's phase changes from stop to stop.
    fit = abs((measured * summed.conj()).sum(axis=1)).sum()
    assert (fit / np.linalg.norm(measured) / np.linalg.norm(summed)) ** 2 == pytest.approx(
        share, abs=0.03
    )


def test_poznans_real_surface_mirrors_near_90_degrees(data):
    path = data / "ris-measured" / "poznan" / "power.npz"
    scan = scan_of_arrays(path, "power_dbm", ["2", "azimuth_deg", "elevation_deg", "beam"])
    (all_on,) = analyse(replace(scan, values=scan.values[:, 1:2], names=["on"])).beams
    np.testing.assert_allclose(
        [all_on["peak_deg"], all_on["elevation"]["peak_deg"]], [90, 0], atol=3
    )


def test_poznans_alternate_rows_return_3_to_12_db_more_than_thick_stripes(data):
    for run in "012345":
        path = data / "ris-measured" / "poznan" / "power.npz"
        scan = scan_of_arrays(path, "power_dbm", [run, "azimuth_deg", "elevation_deg", "beam"])
        levels_db = 20 * np.log10(scan.values[np.nanargmax(scan.values[:, 1, 0]), :, 0])
        assert 3 < levels_db[10:12].mean() - levels_db[16:20].mean() < 12
        assert -1.7 < levels_db[8:10].mean() - levels_db[16:20].mean() < 0.9  # alternate columns


@pytest.mark.parametrize("phase", [True, False])
def test_noise_is_given_no_beam(phase):
    noise = np.random.default_rng(0).normal(size=(91, 20, 2)).view(complex)
    axis, angles_deg = ScanAxis("angle"), np.arange(91.0)[:, None]
    found = analyse(Scan([axis], angles_deg, noise, np.full(1, np.nan), ["a"] * 20, phase))
    assert [beam["peak_deg"] for beam in found.summary()["beams"]] == [None] * 20
    assert "No lobe stands out from the noise in a." in found.notes
