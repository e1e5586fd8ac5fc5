"""The pytest plugin and the replay bench."""

import subprocess
import sys

import numpy as np
import pytest
from support.core import write, write_bench, write_sweep

import hil
from hil.errors import DeviceError

USER_TESTS = """
import numpy as np

def test_points(bench, hil_session):
    print("POINTS", len(hil_session.measure(np.zeros(bench.model.shape))))
"""
MARKED_TESTS = """
import numpy as np
import pytest

import hil

pytestmark = pytest.mark.hil_bench("bench.toml", seed=1, scene={"echoes": 5})

@pytest.mark.hil_bench(seed=8, scene={"static": 0})
def test_keys(bench, hil_session):
    text = open("bench.toml").read().replace("seed = 3", "seed = 8")
    open("same.toml", "w").write(text + "scene = { echoes = 5, static = 0 }")
    with hil.record("same.toml", "same.h5") as same:
        assert (same.measure(np.eye(16)) == hil_session.measure(np.eye(16))).all()

@pytest.mark.hil_bench(sead=3)
def test_typo(bench): ...
"""


def test_the_marks_keys_reach_the_simulation(tmp_path):
    write(tmp_path / "test_mine.py", MARKED_TESTS)
    write_bench(tmp_path)
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True)
    assert b"1 passed, 1 error" in done.stdout and b'Did you mean "seed"' in done.stdout, (
        done.stdout.decode()
    )


@pytest.mark.parametrize(("options", "points"), [([], 11), (["--hil-bench", "bench.toml"], 1)])
def test_the_fixture_in_another_project(tmp_path, options, points):
    write(tmp_path / "test_mine.py", USER_TESTS)
    write_bench(tmp_path, sweep='frequency = "5.5 GHz"')
    arguments = [sys.executable, "-m", "pytest", "-s", *options]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and f"POINTS {points}\n" in done.stdout, done.stdout


def test_a_replay_gives_the_recorded_traces_and_no_others(tmp_path):
    keys = 'random = 5\nrepeats = 2\npowers = [-20, -10]\nprompts = ["", "Place it."]'
    sweep = write_sweep(tmp_path, keys)
    profile = 'rows = 4\ncolumns = 8\nfrequency = "5.5 GHz"\nstates.max_diodes_on = 12'
    bench_path = write_bench(tmp_path, surface=write(tmp_path / "board.toml", profile).name)
    hil.run_campaign(sweep, bench_path, tmp_path / "field.h5")
    replay = write(tmp_path / "replay.toml", '[replay]\nrun = "field.h5"')
    hil.run_campaign(sweep, replay, tmp_path / "again.h5")
    with hil.open_run(tmp_path / "field.h5") as field, hil.open_run(tmp_path / "again.h5") as again:
        np.testing.assert_array_equal(again.response, field.response)
        patterns, traces = field.states[:5], field.response[:]
    with hil.load_bench(replay) as bench, hil.record(bench, tmp_path / "mine.h5") as session:
        session.prompt("Place it.")
        session.set_power(-10)
        np.testing.assert_array_equal(session.measure(patterns[3]), traces[33])
        with pytest.raises(DeviceError, match="never measured"):
            session.measure(0 * patterns[3])
        session.set_power(-15)
        with pytest.raises(DeviceError, match="never measured at this position and power"):
            session.measure(patterns[3])
