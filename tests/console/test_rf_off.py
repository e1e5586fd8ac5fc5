"""RF is judged by the emulated analyser, which outlives every process that talks to it."""

import math
import signal
import subprocess
from contextlib import ExitStack

import psutil
import pytest
from support.console import console_on
from support.core import SPAN, command, write, write_bench, write_sweep
from support.net import eventually

from hil import load_bench, open_run
from hil.sim.serve import emulated


class Lab:
    def __init__(self, folder, cleanup, sweep):
        self.folder, self.cleanup = folder, cleanup
        simulated = write_bench(folder, sweep=sweep, name="world.txt")
        self.served = cleanup.enter_context(emulated(simulated))
        self.bench = write(folder / "bench.toml", self.served.bench_text)
        self.console = cleanup.enter_context(console_on(self.bench))

    @property
    def rf_on(self):
        return self.served.simulation.world.rf_dbm.at(math.inf) is not None

    def run(self, keys, bench=None):
        sweep = write_sweep(self.folder, keys)
        arguments = command("run", sweep, "--bench", bench or self.bench, "--out", "run.h5")
        process = subprocess.Popen(arguments, cwd=self.folder, stdin=subprocess.DEVNULL)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process


@pytest.fixture
def lab(tmp_path, request):
    with ExitStack() as cleanup:
        yield Lab(tmp_path, cleanup, getattr(request, "param", SPAN))


def test_between_runs_even_with_the_board_unplugged_and_the_bench_file_broken(lab):
    lab.console.await_status(phase="idle", rf="unknown")
    bench = load_bench(lab.bench)
    bench.receiver.open()
    bench.receiver.set_rf(True)
    bench.receiver.close()
    write(lab.bench, lab.bench.read_text().replace(lab.served.addresses["surface"], "absent"))
    lab.console.post("preview", text="0" * 64)
    write(lab.bench, "half an edit [")
    assert lab.rf_on
    assert lab.console.post("rf-off") == {"result": "RF is off."}
    assert not lab.rf_on
    lab.console.await_status(rf="off")


def test_at_a_prompt_while_measuring_and_when_the_run_hangs(lab):
    # Through another bench file that names the same devices.
    other = write(lab.folder / "other.txt", lab.served.bench_text)
    run = lab.run('random = 99999\nprompts = "Open the door."', other)
    lab.console.await_status(phase="prompt", prompt="Open the door.", rf="off")
    for _ in range(2):
        assert "the run is paused" in lab.console.post("rf-off")["result"]
        assert not lab.rf_on and run.poll() is None
        lab.console.post("continue")
        eventually(lambda: lab.console.await_status(rf="on")["count"] and lab.rf_on, 0.1)
    run.send_signal(signal.SIGSTOP)
    assert "it was ended" in lab.console.post("rf-off")["result"]
    assert not lab.rf_on
    lab.console.await_status(phase="killed", rf="off")
    with open_run(lab.folder / "run.h5") as kept:
        assert len(kept) > 0


def test_after_a_kill_the_page_warns_until_it_is_pressed(lab):
    run = lab.run("random = 99999")
    eventually(lambda: lab.console.await_status(rf="on") and lab.rf_on)
    for guardian in psutil.Process(run.pid).children():
        guardian.kill()  # or it would switch RF off first
    run.kill()
    lab.console.await_status(phase="killed", rf="unknown")
    assert lab.rf_on
    lab.console.post("rf-off")
    assert not lab.rf_on


@pytest.mark.parametrize("lab", [SPAN.replace("11", "20001") + "\naverages = 100"], indirect=True)
def test_in_the_middle_of_a_sweep_that_takes_minutes(lab):
    lab.run("random = 2")
    eventually(lambda: lab.rf_on)
    assert "it was ended" in lab.console.post("rf-off")["result"]
    assert not lab.rf_on


def test_an_instrument_out_of_reach_is_never_reported_as_off(lab):
    lab.served.simulation.faults.rates["drop"] = 1.0
    assert "RF MAY STILL BE ON" in lab.console.post("rf-off")["error"]
    lab.console.await_status(rf="unknown")
