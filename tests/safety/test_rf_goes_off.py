"""RF is judged by analysers that outlive every process that talks to them."""

import math
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import numpy as np
import psutil
import pytest
from support.core import SPAN, command, write, write_bench, write_sweep, wrong_rows
from support.net import eventually, write_controller

from hil import load_bench, open_run, record
from hil.errors import HilError
from hil.net.live import request
from hil.sim.serve import emulated

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs job control and a pty")
if os.name == "posix":
    from support.lab import Lab, as_number, signature

SCRIPT = """
import multiprocessing, sys, threading, time
import numpy as np
import hil

def measure():
    with hil.record("bench.toml", "run.h5") as session:
        session.measure(np.zeros((16, 16), int))
        {more}
        print(flush=True)
        sys.stdin.readline()
        session.measure(np.eye(16, dtype=int))

{call}
"""


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(cleanup, tmp_path):
    def started(arguments):
        process = psutil.Popen(
            arguments,
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGTSTP, signal.SIG_DFL),
        )
        cleanup.enter_context(process)
        cleanup.callback(end, process)
        return process

    return started


def end(process):
    with suppress(psutil.NoSuchProcess):
        for each in [*process.children(), process]:
            each.kill()


def serve_world(cleanup, folder, sweep=SPAN):
    """Writes bench.toml. Returns a function that says whether RF is on."""
    served = cleanup.enter_context(emulated(write_bench(folder, sweep=sweep, name="world.toml")))
    write(folder / "bench.toml", served.bench_text)
    return lambda: served.simulation.world.rf_dbm.at(math.inf) is not None


def ctrl_z(process):
    process.send_signal(signal.SIGTSTP)
    eventually(lambda: process.status() == psutil.STATUS_STOPPED)


def test_ctrl_z_in_a_run_on_an_analyser_that_takes_one_connection(cleanup, start, tmp_path):
    lab = cleanup.enter_context(closing(Lab(tmp_path, 0.005)))
    sweep, out = write_sweep(tmp_path, "random = 9999"), tmp_path / "run.h5"
    run = start(command("run", sweep, "--bench", lab.bench, "--out", out))
    for _ in range(3):
        run.resume()
        lab.await_sweeps(lab.sweeps + 20, run)
        ctrl_z(run)
        assert not lab.rf_on
    with pytest.raises(HilError, match="suspended"):
        request(out, "pause")
    request(out, "stop", 60)
    run.wait()
    with open_run(out) as kept:
        assert (kept.status, lab.rf_on) == ("stopped", False) and len(kept) > 30
        assert "fault" not in [event["kind"] for event in kept.events]
        expected = [signature(as_number(pattern)) for pattern in kept.states]
        np.testing.assert_allclose(kept.response, expected, atol=1e-7)


@pytest.mark.parametrize("call", ["measure()", "threading.Thread(target=measure).start()"])
def test_ctrl_z_in_a_script_that_waits_with_rf_on(cleanup, start, tmp_path, call):
    rf_on = serve_world(cleanup, tmp_path)
    script = start([sys.executable, "-c", SCRIPT.format(call=call, more="")])
    script.stdout.readline()
    assert rf_on()
    if call == "measure()":
        ctrl_z(script)
        assert not rf_on()
    else:  # which can handle no signal, and is stopped outright
        script.suspend()
        eventually(lambda: not rf_on())
    script.resume()
    script.communicate(b"\n")
    assert script.returncode == 0 and not rf_on()
    assert wrong_rows(tmp_path / "run.h5", tmp_path / "world.toml") == []


def test_ctrl_z_in_a_sweep_that_takes_minutes(cleanup, start, tmp_path):
    rf_on = serve_world(cleanup, tmp_path, SPAN.replace("11", "20001") + "\naverages = 100")
    sweep = write_sweep(tmp_path, "random = 2")
    run = start(command("run", sweep, "--bench", "bench.toml", "--out", "run.h5"))
    eventually(rf_on)
    ctrl_z(run)
    assert not rf_on()


def test_ctrl_z_on_a_node(cleanup, start, tmp_path):
    rf_on = serve_world(cleanup, tmp_path)
    node = start(command("serve", "bench.toml", "--listen", "tcp://127.0.0.1:*"))
    controller = write_controller(tmp_path, node.stdout.readline().split()[1].decode())
    with load_bench(controller) as bench, record(bench, tmp_path / "run.h5") as session:
        session.measure(np.zeros((16, 16), int))
        assert rf_on()
        ctrl_z(node)
        assert not rf_on()
        node.resume()
        session.measure(np.eye(16, dtype=int))
    assert wrong_rows(tmp_path / "run.h5", tmp_path / "world.toml") == []


def test_a_killed_guardian_is_replaced_and_a_forked_worker_hinders_none(cleanup, start, tmp_path):
    rf_on = serve_world(cleanup, tmp_path)
    fork = "multiprocessing.get_context('fork').Process(target=time.sleep, args=(200,)).start()"
    more = f"print(flush=True); sys.stdin.readline(); {fork}"
    script = start([sys.executable, "-c", SCRIPT.format(call="measure()", more=more)])
    script.stdout.readline()
    (first,) = script.children()
    first.kill()
    (second,) = eventually(lambda: [child for child in script.children() if child != first])
    os.write(script.stdin.fileno(), b"\n")
    script.stdout.readline()
    (worker,) = set(script.children()) - {second}
    cleanup.callback(worker.kill)
    assert rf_on()
    script.kill()
    eventually(lambda: not rf_on())
