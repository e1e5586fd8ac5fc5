"""The installed command against devices that another program serves."""

import json
import os
import random
import signal
import subprocess
import threading
import time
from contextlib import closing

import numpy as np
import pytest
from support.core import command, hil, write, write_sweep

from hil import open_run, resume
from hil.bench.lock import locked

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a pty")
if os.name == "posix":
    from support.lab import Lab, as_number, signature


@pytest.fixture
def lab(tmp_path):
    with closing(Lab(tmp_path)) as served:
        yield served


def listed(folder, count):
    numbers = [random.Random(index).getrandbits(256) for index in range(count)]
    write(folder / "patterns.csv", "".join(f"{number:064x}\n" for number in numbers))
    return numbers, write_sweep(folder, 'patterns = "patterns.csv"')


def assert_rows(states, response, numbers):
    assert [as_number(pattern) for pattern in states] == numbers
    np.testing.assert_allclose(response, [signature(number) for number in numbers], atol=1e-7)


def start(*arguments):
    return subprocess.Popen(
        command(*arguments),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # The tests may themselves run in the background or under nohup, which ignore these.
        preexec_fn=lambda: [
            signal.signal(s, signal.SIG_DFL) for s in (signal.SIGINT, signal.SIGHUP)
        ],
    )


def test_sweep_and_export(lab, tmp_path):
    numbers, sweep = listed(tmp_path, 20)
    done = hil("run", sweep, "--bench", lab.bench, "--out", tmp_path / "run.h5", "--json")
    assert done.returncode == 0, done.stderr
    summary, sweeps = json.loads(done.stdout), lab.sweeps
    assert (
        summary["points"] == 20 == sweeps - summary["results"]["pairing"]["sweeps"] >= sweeps - 12
    )
    assert lab.ever_on and not lab.rf_on
    assert not [c for c in lab.commands if "RST" in c or "PRES" in c]
    assert hil("export", tmp_path / "run.h5", tmp_path / "run.npz").returncode == 0
    exported = np.load(tmp_path / "run.npz")
    assert_rows(exported["states"], exported["response"], numbers)
    np.testing.assert_array_equal(exported["frequencies"], np.linspace(5.5e9, 5.6e9, 11))
    before = (tmp_path / "run.h5").read_bytes()
    again = hil("run", sweep, "--bench", lab.bench, "--out", tmp_path / "run.h5")
    assert again.returncode == 1 and "already exists" in again.stderr
    assert hil("resume", tmp_path / "run.h5").returncode == 0
    assert (tmp_path / "run.h5").read_bytes() == before and lab.sweeps == sweeps


def test_every_kind_of_ending_resumes(lab, tmp_path):
    numbers, sweep = listed(tmp_path, 700)
    lab.sweep_s, out = 0.005, tmp_path / "run.h5"
    arguments = ["run", sweep, "--bench", lab.bench, "--out", out]
    kept = 0
    for ending in (signal.SIGINT, signal.SIGKILL, signal.SIGTERM, signal.SIGHUP):
        process = start(*arguments)
        lab.await_sweeps(lab.sweeps + 12 + 20, process)
        process.send_signal(ending)
        assert "Traceback" not in process.communicate()[1]
        while ending == signal.SIGKILL and lab.rf_on:
            time.sleep(0.01)  # until the guardian has been
        assert process.returncode != 0 and not lab.rf_on
        with open_run(out) as run:
            # Only a kill leaves no time to vouch for the latest points.
            assert len(run) >= kept + 18 * (ending != signal.SIGKILL)
            kept = len(run)
            assert_rows(run.states, run.response, numbers[: len(run)])
        arguments = ["resume", out]
        (tmp_path / "patterns.csv").unlink(missing_ok=True)  # the journal has its own copy
    assert hil("resume", out).returncode == 0
    with open_run(out) as run:
        assert_rows(run.states, run.response, numbers)
    unvouched, checks = 1 / lab.sweep_s, 5 * 12 + 7
    assert not lab.rf_on and lab.sweeps <= 700 + 2 * 4 + unvouched + checks
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lab.toml", "run.h5", "sweep.toml"]


def test_a_killed_job_is_made_safe_without_hindering_an_immediate_resume(lab, tmp_path):
    numbers, sweep = listed(tmp_path, 150)
    lab.sweep_s, out = 0.01, tmp_path / "run.h5"
    process = start("run", sweep, "--bench", lab.bench, "--out", out)
    lab.await_sweeps(5, process)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert resume(out)["faults"] == 0 and not lab.rf_on
    with open_run(out) as run:
        assert_rows(run.states, run.response, numbers)


def test_a_brief_holder_of_a_device_is_waited_for():
    table, order = {"port": "COM99"}, []

    def take():
        with locked("source", table):
            order.append("controller")

    with locked("source", table, briefly=True):
        (waiting := threading.Thread(target=take)).start()
        waiting.join(0.2)
        order.append("guardian")
    waiting.join()
    assert order == ["guardian", "controller"]


def test_pause_continue_stop_and_the_bench_lock(lab, tmp_path):
    _, sweep = listed(tmp_path, 20_000)
    lab.sweep_s, out = 0.01, tmp_path / "run.h5"
    process = start("run", sweep, "--bench", lab.bench, "--out", out)
    try:
        lab.await_sweeps(15, process)
        second = hil("run", sweep, "--bench", lab.bench, "--out", tmp_path / "other.h5")
        assert second.returncode == 1 and "in use" in second.stderr
        assert hil("pause", out).returncode == 0
        while lab.rf_on:
            time.sleep(0.01)
        paused_at = lab.sweeps
        assert hil("export", out, tmp_path / "partial.npz").returncode == 0
        exported = len(np.load(tmp_path / "partial.npz")["states"])
        assert exported >= 0.99 * paused_at - 12 and lab.sweeps == paused_at
        assert hil("continue", out).returncode == 0
        lab.await_sweeps(paused_at + 5, process)
        assert hil("stop", out).returncode == 0
        assert "hil resume" in process.communicate()[1]
    finally:
        process.kill()
    with open_run(out) as run:
        points = lab.sweeps - run.summaries["pairing"]["sweeps"]
        assert (run.status, len(run), lab.rf_on) == ("stopped", points, False)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("points", "pionts"), ["line 11", "pionts", '"points"']),
        (("open-source-ris", "open-sorce-ris"), ["line 3", '"open-source-ris"']),
        (("5.6 GHz", "5,6 GHz"), ["line 10", "decimal point"]),
        (('port = "', 'port = "/missing'), ["/missing"]),
        (None, ["no reply", "cable"]),
    ],
)
def test_mistakes_get_a_short_message(lab, tmp_path, edit, expected):
    if edit:
        write(lab.bench, lab.bench.read_text().replace(*edit))
    lab.silent = edit is None
    done = hil("run", listed(tmp_path, 2)[1], "--bench", lab.bench, "--out", tmp_path / "run.h5")
    assert done.returncode == 1 and "Traceback" not in done.stderr and len(done.stderr) < 600
    assert all(words in done.stderr for words in expected), done.stderr
    assert not lab.ever_on and not (tmp_path / "run.h5").exists()


def test_bad_row_and_dry_run_never_switch_rf_on(lab, tmp_path):
    _, sweep = listed(tmp_path, 5)
    dry = hil("run", sweep, "--bench", lab.bench, "--dry-run", "--json")
    assert json.loads(dry.stdout)["points"] == 5
    with (tmp_path / "patterns.csv").open("a") as file:
        file.write("ff00\n")
    done = hil("run", sweep, "--bench", lab.bench, "--out", tmp_path / "run.h5")
    assert done.returncode == 1 and "patterns.csv, line 6" in done.stderr
    assert not lab.ever_on
