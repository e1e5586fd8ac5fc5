"""RF is judged by the emulated analyser, which outlives every process that talks to it."""

import math
import signal
import subprocess
import tomllib
from contextlib import ExitStack

import psutil
import pytest
import tomli_w
from support.console import console_on
from support.core import SPAN, command, write, write_bench, write_sweep
from support.net import eventually

from hil import load_bench, open_run, record
from hil.bench.retry import connect
from hil.clock import RealClock
from hil.sim.serve import emulated

LOW_SPAN = 'start = "1 GHz"\nstop = "1.1 GHz"\npoints = 11'


def leave_on(bench):
    receiver = load_bench(bench).receiver
    connect(receiver, RealClock(), 5)
    receiver.set_rf(True)
    receiver.close()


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

    def states(self):
        return {device["state"] for device in self.console.panel("devices").values()}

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
    leave_on(lab.bench)
    write(lab.bench, lab.bench.read_text().replace(lab.served.addresses["surface"], "absent"))
    lab.console.post("preview", text="0" * 64)
    write(lab.bench, "")  # an editor saves by emptying the file first
    assert "is empty" in lab.console.post("check")["error"]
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
    run.send_signal(signal.SIGSTOP)
    for guardian in psutil.Process(run.pid).children():
        guardian.kill()  # or it would switch RF off first
    run.kill()
    assert "Press RF OFF" in lab.console.await_status(phase="killed", rf="unknown")["alarm"]
    assert lab.rf_on
    lab.console.post("rf-off")
    assert not lab.rf_on


@pytest.mark.parametrize("lab", [SPAN.replace("11", "20001") + "\naverages = 100"], indirect=True)
def test_in_the_middle_of_a_sweep_that_takes_minutes(lab):
    lab.run("random = 2")
    eventually(lambda: lab.rf_on)
    assert "it was ended" in lab.console.post("rf-off")["result"]
    assert not lab.rf_on


def test_the_warning_of_an_instrument_out_of_reach_stays_until_it_is_reached(lab, monkeypatch):
    monkeypatch.setattr("hil.ui.console.rf_off.PATIENCE_S", 0)
    write(lab.bench, lab.served.bench_text.replace("[receiver]", "[receiver]\ntimeout = 0.5"))
    rates = lab.served.simulation.faults.rates
    rates["drop"] = 1.0
    error = lab.console.post("rf-off")["error"]
    assert "RF MAY STILL BE ON" in error
    lab.console.await_status(rf="unknown", alarm=error)
    write_bench(lab.folder)  # changing to the simulator switches nothing off
    lab.console.await_status(simulated=True, rf="unknown", alarm=error)
    rates["drop"] = 0.0
    leave_on(write(lab.folder / "other.txt", lab.served.bench_text))
    assert lab.console.post("rf-off") == {"result": "RF is off."} and not lab.rf_on
    lab.console.await_status(rf="off", alarm=None)


def test_the_lamp_and_the_devices_follow_the_bench_file(lab):
    write_bench(lab.folder)
    lab.console.post("check")
    lab.console.await_status(simulated=True, rf="off")
    leave_on(write(lab.bench, lab.served.bench_text))
    lab.console.await_status(simulated=False, rf="unknown")
    eventually(lambda: lab.states() == {"unknown"})
    assert lab.rf_on
    lab.console.post("check")
    lab.console.await_status(rf="off")
    eventually(lambda: lab.states() == {"ok"})
    with load_bench(lab.bench):  # as a script or the doctor does, with no run to follow
        lab.console.await_status(rf="unknown")
    write(lab.bench, lab.served.bench_text + "half an edit [")
    for action, body in (("check", {}), ("hold", {"text": "F" * 64}), ("start", {"name": "x"})):
        assert "bench.toml" in lab.console.post(action, **body)["error"]
    assert not lab.served.simulation.world.pattern(math.inf).any()
    eventually(lambda: "bench.toml" in lab.console.panel("status")["problem"])


def test_a_run_that_shares_only_the_board_does_not_answer_for_the_analyser(lab):
    board = {"surface": tomllib.loads(lab.served.bench_text)["surface"]}
    leave_on(lab.bench)
    with record(write(lab.folder / "board.txt", tomli_w.dumps(board)), lab.folder / "run.h5"):
        lab.console.await_status(phase="running", rf="unknown")
        lab.console.post("rf-off")
        assert not lab.rf_on


def test_an_analyser_that_cannot_switch_off_is_never_shown_as_off(tmp_path):
    text = f'[surface]\nprofile = "open-source-ris"\n[receiver]\nprofile = "nanovna"\n{LOW_SPAN}'
    with (
        emulated(write(tmp_path / "world.txt", text)) as served,
        console_on(write(tmp_path / "bench.toml", served.bench_text)) as console,
    ):
        assert "receiver has no command for RF off" in console.post("rf-off")["result"]
        console.post("check")
        console.await_status(rf="unknown", note="receiver has no command for RF off.")
