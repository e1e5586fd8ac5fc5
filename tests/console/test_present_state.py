"""The page shows the run's whole record and the bench as it is, whatever it happened to see."""

import base64
import math
import shutil
from contextlib import suppress

import numpy as np
import pytest
from support.console import console_on
from support.core import SPAN, write, write_bench, write_sweep
from support.net import eventually, write_named

from hil import load_bench, record
from hil.errors import Stopped
from hil.rf.codebooks import steering
from hil.sim.serve import emulated
from hil.ui.console.folder import RunFolder

PATTERNS = np.random.default_rng(0).integers(2, size=(30, 16, 16))


def test_a_resumed_run_shows_its_earlier_points_events_and_faults(tmp_path):
    bench, out = write_bench(tmp_path), tmp_path / "run.h5"
    with suppress(Stopped), record(bench, out, total=30) as session:
        traces = session.measure(PATTERNS[:20])
        session.event("fault", "receiver: no reply.")
        raise Stopped
    with record(bench, out, resume=True) as session, console_on(bench) as console:
        console.await_status(count=20, total=30, faults=1)
        session.measure(PATTERNS[:21])
        session.event("fault", "surface: no reply.")
        console.await_status(count=21, faults=2)
        assert [event["kind"] for event in console.panel("events")] == ["fault", "resume", "fault"]
        *earlier, last = console.panel("history")["rows"]
    levels_db = 10 * np.log10(np.mean(abs(traces) ** 2, axis=1))
    np.testing.assert_allclose([row[2] for row in earlier], levels_db, atol=0.01)
    assert last[0] == 21


def test_the_list_counts_a_killed_runs_journal_and_offers_misspelt_campaigns(tmp_path):
    folder = tmp_path / "copy"
    with record(write_bench(tmp_path), tmp_path / "run.h5") as session:
        session.measure(PATTERNS)
        session.rf_off()
        shutil.copytree(tmp_path, folder, ignore=shutil.ignore_patterns(".*"))
    write(folder / "tune.toml", "[optimize]")
    write(folder / "board.toml", "rows = 4\n[protocol]")
    listing = RunFolder(folder).listing(set())
    assert [(run["points"], run["resumable"]) for run in listing["runs"]] == [(30, True)]
    assert [campaign["name"] for campaign in listing["campaigns"]] == ["tune.toml"]


def test_a_camera_calibration_takes_the_name_that_the_beam_campaign_awaits(tmp_path):
    write(tmp_path / "beam.toml", '[beam]\nmodel = "street.h5"')
    calibration, folder = write(tmp_path / "c.toml", "[beam_calibrate]"), RunFolder(tmp_path)
    assert folder.awaited_run(calibration) == folder.path / "street.h5"
    assert folder.awaited_run(write_sweep(tmp_path, "")) is None
    write(tmp_path / "street.h5", "")
    assert folder.awaited_run(calibration) is None


def test_devices_and_banner_follow_a_board_that_is_unplugged_and_plugged_in(tmp_path):
    with emulated(write_bench(tmp_path, name="world.txt")) as served:
        port, cable = served.addresses["surface"], tmp_path / "cable"
        cable.symlink_to(port)
        write_sweep(tmp_path, "random = 2")
        bench = write(tmp_path / "bench.toml", served.bench_text.replace(port, str(cable)))
        with console_on(bench) as console:
            console.post("check")
            cable.unlink()
            console.post("start", name="sweep.toml")
            assert "surface" in console.await_status(phase="failed")["problem"]
            eventually(lambda: console.panel("devices")["surface"]["state"] == "failed")
            cable.symlink_to(port)
            console.post("check")
            console.await_status(phase="idle", problem="")
            eventually(lambda: console.panel("devices")["surface"]["state"] == "ok")


@pytest.mark.parametrize("sweep", [SPAN.replace("5.5", "5.1").replace("5.6", "5.3"), ""])
def test_a_clicked_direction_is_for_the_frequency_that_the_bench_measures(tmp_path, sweep):
    path = write_bench(tmp_path, surface="teensy-codebook", sweep=sweep)
    with console_on(path) as console, load_bench(path) as bench:
        draft = console.post("preview", towards=[20, 0])["result"]
        middle_hz = bench.receiver.frequencies_hz.mean()
        expected = steering(bench.model, middle_hz, bench.geometry.tx, 20, 0)
    assert base64.b64decode(draft["states"]) == expected.tobytes()


def test_each_surface_is_set_by_name_with_wide_codes_and_two_polarisations(tmp_path):
    with emulated(write_named(tmp_path, "world.txt")) as served:
        world = served.simulation.world
        with console_on(write(tmp_path / "bench.toml", served.bench_text)) as console:
            for name, panel in (("wall", "layout"), ("door", "layout:door")):
                layout = console.panel(panel)
                count = layout["layers"] * math.prod(layout["shape"])
                codes = np.random.default_rng(0).integers(layout["state_count"], size=count)
                console.post("hold", surface=name, text=" ".join(map(str, codes)))
                np.testing.assert_equal(world.pattern(math.inf, name).ravel(), codes)
