"""A report's opening, against the figures that its run stored."""

import html
import re
from pathlib import Path

import numpy as np
import pytest
from support.core import write_bench

import hil
from hil.ui import verdicts
from hil.ui.report.general import measurements

RELEASED = Path(__file__).parents[1] / "released"


def opening(run, tmp_path):
    page = hil.write_report(run, tmp_path / "run.html").read_text("utf-8").partition("<body>")[2]
    parts = re.findall("<h3>(.*)</h3><p>(.*)</p>", page.partition("</section>")[0])
    assert [h for h, _ in parts] == ["What was found", "How far to trust it", "What to do next"]
    return [html.unescape(text) for _, text in parts]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("calibrate", ("No fault was found", "-56.2 dB", 'calibration = "calibrate.h5"')),
        ("optimise", ("-24.7 dB, against -35.4 dB", "fresh measurement", "left on the board")),
        ("sense", ("113 voxels echoed, and 188 more", "76%", "hil sense reconstruct sense.h5")),
        ("beam", ("by a camera in 100%", "from a simulation", 'model = "beam.h5"')),
        ("beam_calibrate", ("matched to a box 16 times", "0.21 beams", "beam_calibrate.h5")),
        ("stopped", ("The strongest of", "This run is partial", "hil resume stopped.h5")),
    ],
)
def test_each_job_says_what_it_found_how_far_to_trust_it_and_what_to_do(name, words, tmp_path):
    for wanted, text in zip(words, opening(RELEASED / f"{name}.h5", tmp_path), strict=True):
        assert wanted in text


def test_a_sweep_names_its_strongest_beam(tmp_path):
    bench = write_bench(tmp_path)
    bench.write_text(bench.read_text().replace("[geometry]", "[geometry]\nrx = [0.0, 0.0, 3.0]"))
    hil.run_campaign({"sweep": {"steering": {"azimuth": [-40, 0, 20]}}}, bench, tmp_path / "a b.h5")
    found, _, next_step = opening(tmp_path / "a b.h5", tmp_path)
    assert "beam 1: 0°" in found and 'hil export "a b.h5"' in next_step


def test_a_turntables_drift_is_that_of_the_reference_at_one_angle(tmp_path):
    bench = write_bench(tmp_path, "drift = 60\n[positioner]")
    sweep = {"random": 2, "angles": [-30, 0, 30, -30], "reference_every": 2}
    hil.run_campaign({"sweep": sweep}, bench, tmp_path / "run.h5")
    with hil.open_run(tmp_path / "run.h5") as run:
        first, *_, last = run.response[:][run.tag == "reference"]
        phase = measurements(run, after_job=False)[0].figures[-1].data[1]
    true_deg = np.angle(np.vdot(first, last), deg=True)
    assert abs(true_deg) > 15 and phase.y[-1] == pytest.approx(true_deg, abs=0.1)


def test_a_beam_of_noise_is_no_lobe():
    beams = [{"peak_db": -30, "peak_deg": 12.0}, {"peak_db": -80, "peak_deg": None}]
    verdict = verdicts.patterns({"beams": beams, "axes": ["az"], "gate_ns": None, "notes": []})
    assert "in 1 of 2 beams. Peaks at 12.0°" in verdict.found and verdict.needs_attention


def test_a_run_of_held_patterns_shows_its_notes_as_text(tmp_path):
    with hil.record(write_bench(tmp_path), tmp_path / "run.h5") as session:
        session.hold(np.eye(16))
        session.note("modem", {"rsrp_dbm": -81, "text": "<b>"})
    assert "held 1 pattern" in opening(tmp_path / "run.h5", tmp_path)[0]
    assert "-81,&#34;text&#34;:&#34;&lt;b&gt;" in (tmp_path / "run.html").read_text("utf-8")
