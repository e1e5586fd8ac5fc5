"""Every guarantee, on a bench of two surfaces, three receivers and two axes."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support.proof import BENCH, RATES, Plan, disagreements, judge, sitting

import hil
from hil.errors import DeviceError, Stopped
from hil.sim.serve import emulated

OFTEN = {kind: 15 * rate for kind, rate in RATES.items()}
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGKILL")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "bench.toml").write_text(BENCH, encoding="utf-8")
    return tmp_path / "bench.toml"


def levels_dbm(world):
    return {name: level.at(np.inf) for name, level in world.sources.items()}


def test_faults_cost_no_row_and_the_judge_would_see_a_misfiled_one(path, tmp_path):
    plan, out = Plan(400, block=25), tmp_path / "run.h5"
    assert sitting(path, plan, out, OFTEN, seed=0).keys() == RATES.keys()
    assert judge(path, plan, out) == {"points": 400, "wrong": 0, "lost": 0}
    misfiled = disagreements(path, plan, out, shift=1)
    assert all(misfiled[name].mean() > 0.95 for name in ("vna_S21", "vna_S11", "tone", "phone"))
    assert all(rows.any() for rows in misfiled.values())


@posix
def test_kills_cost_no_row(path, tmp_path):
    # In a process of its own, since one with threads must not fork.
    program = """
import sys
from support.proof import RATES, Plan, killed_until_done
counts = killed_until_done(sys.argv[1], Plan(300, block=25), sys.argv[2], RATES, 70, seed=1)
print(*(counts[key] for key in ("kills", "points", "wrong", "lost", "vanished", "changed")))
"""
    command = [sys.executable, "-c", program, path, tmp_path / "run.h5"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    kills, *counts = map(int, done.stdout.split())
    assert kills >= 2
    assert counts == [300, 0, 0, 0, 0]


@pytest.mark.parametrize("ending", [KeyboardInterrupt, ZeroDivisionError, Stopped, "prompt"])
def test_rf_goes_off_at_every_source(path, tmp_path, ending):
    with hil.load_bench(path) as bench:
        world = bench.stand_in.world
        ended = suppress(KeyboardInterrupt, ZeroDivisionError, Stopped)
        with ended, hil.record(bench, tmp_path / "run.h5") as session:
            Plan(4, block=4).measure(session)
            assert levels_dbm(world) == {"source": 10, "vna": 10}
            if ending != "prompt":
                raise ending
            session.prompt("Wait.")
            assert levels_dbm(world) == {"source": None, "vna": None}
        assert levels_dbm(world) == {"source": None, "vna": None}


@pytest.mark.parametrize(("dead", "other"), [("source", "vna"), ("vna", "source")])
def test_a_dead_source_does_not_keep_the_other_on(path, tmp_path, dead, other):
    bench = hil.load_bench(path)
    ends = pytest.raises(DeviceError, match="RF MAY STILL BE ON")
    with ends, bench, hil.record(bench, tmp_path / "run.h5") as session:
        Plan(4, block=4).measure(session)
        bench.stand_in.faults.inject("drop", dead, count=10**6)
        Plan(4, block=4).measure(session)
    assert levels_dbm(bench.stand_in.world) == {dead: 10, other: None}


@posix
def test_rf_goes_off_at_every_source_after_a_kill(path, tmp_path):
    (sweep := tmp_path / "sweep.toml").write_text('[sweep]\nsurface = "side"\nrandom = 5000')
    with emulated(path) as served:
        (real := tmp_path / "real.toml").write_text(served.bench_text, encoding="utf-8")
        command = [sys.executable, "-m", "hil", "run", sweep, "--bench", real]

        def reaches(level_dbm):
            deadline_s = time.monotonic() + 60
            while set(levels_dbm(served.simulation.world).values()) != {level_dbm}:
                assert time.monotonic() < deadline_s
                time.sleep(0.01)

        with subprocess.Popen([*command, "--out", tmp_path / "run.h5"]) as process:
            try:
                reaches(10)
            finally:
                process.kill()
        reaches(None)
