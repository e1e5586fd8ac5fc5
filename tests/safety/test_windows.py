"""A COM port, and a terminal that is closed. `tools/windows.py` runs these."""

import math
import os
import subprocess
import sys

import pytest
from support.core import hil, write, write_bench
from support.net import eventually

from hil import open_run
from hil.sim.serve import emulated

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="for Windows")

SCRIPT = """
import ctypes, os, signal, threading, time
import numpy as np
import hil

kernel32 = ctypes.windll.kernel32
with hil.record("bench.toml", "run.h5") as session:
    session.measure(np.zeros((16, 16), int))
    time.sleep(2)  # for the guardian to join whatever console it is going to
    {ending}
    time.sleep(60)
"""
# A closed window ends every process of its console, five seconds later at the most.
END_THE_CONSOLE = """sharing = (ctypes.c_uint * 16)()
    count = kernel32.GetConsoleProcessList(sharing, 16)
    for pid in sorted(sharing[:count], key=os.getpid().__eq__):
        os.kill(pid, signal.SIGTERM)"""
# Before that, it calls their handlers on a new thread.
WARN = "threading.Thread(target=ctypes.windll.kernelbase.CtrlRoutine, args=(2,)).start()"


@pytest.mark.skipif("HIL_COM_BENCH" not in os.environ, reason="needs an emulator on a COM port")
def test_from_first_files_to_an_export_through_a_com_port(tmp_path):
    bench = os.environ["HIL_COM_BENCH"]
    for arguments in (
        ["init"],
        ["doctor", bench],
        ["run", "sweep.toml", "--bench", bench, "--out", "run.h5"],
        ["report", "run.h5"],
        ["export", "run.h5", "run.mat"],
    ):
        done = hil(*arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
    assert [path.suffix for path in sorted(tmp_path.glob("*run*"))] == [".h5", ".html", ".mat"]


@pytest.mark.parametrize("ending", [END_THE_CONSOLE, WARN], ids=["ended", "warned"])
def test_rf_goes_off_when_the_window_closes(tmp_path, ending):
    with emulated(write_bench(tmp_path, name="world.toml")) as served:
        write(tmp_path / "bench.toml", served.bench_text)
        rf_dbm = served.simulation.world.rf_dbm
        script = [sys.executable, "-c", SCRIPT.format(ending=ending)]
        with subprocess.Popen(script, cwd=tmp_path, creationflags=subprocess.CREATE_NO_WINDOW):
            eventually(lambda: rf_dbm.at(math.inf) is not None)
        eventually(lambda: rf_dbm.at(math.inf) is None)
    with open_run(tmp_path / "run.h5") as run:
        assert run.status == ("stopped" if ending == WARN else "unfinished")
