"""The pairing is proved in the signal: judged against the simulated world's own traces."""

import numpy as np
import pytest
from support import pairing as benches
from support.core import write_bench, write_sweep, wrong_rows
from support.pairing import trial

import hil

PATTERNS = np.random.default_rng(0).integers(2, size=(320, 16, 16))


@pytest.mark.parametrize("settling", ["1 ms", "20 ms", "0.4 s"])
def test_elements_that_follow_late_are_waited_for(tmp_path, settling):
    path, out = write_bench(tmp_path, f'settling = "{settling}"'), tmp_path / "run.h5"
    summary = hil.run_campaign(write_sweep(tmp_path, "random = 100"), path, out)
    checked = summary["results"]["pairing"]
    assert wrong_rows(out, path) == [] and summary["points"] == 100
    assert checked["sweeps"] <= 13 and "Waiting" in checked["checked"]
    found = hil.doctor(path)
    assert not found["ok"] and "`settling`" in found["devices"]["link"]["problems"][0]


def test_the_wait_that_was_found_cures_it(tmp_path):
    path = write_bench(tmp_path, 'settling = "20 ms"')
    summary = hil.run_campaign(write_sweep(tmp_path, "random = 3"), path, tmp_path / "run.h5")
    wait_s = summary["results"]["pairing"]["extra_settling_s"]
    assert 0.019 < wait_s < 0.05
    path.write_text(path.read_text().replace("[receiver]", f'settling = "{wait_s} s"\n[receiver]'))
    assert hil.doctor(path)["ok"]


def test_a_lag_that_only_stepping_would_show(tmp_path):
    path = write_bench(tmp_path, 'settling = "150 us"', "pin-32x8", 'frequency = "28 GHz"')
    sweep, out = write_sweep(tmp_path, "random = 40\nstepped = true"), tmp_path / "run.h5"
    assert hil.run_campaign(sweep, path, out)["results"]["pairing"]["extra_settling_s"] == 0
    assert wrong_rows(out, path) == []
    with hil.open_run(out) as run:
        assert "too slowly for stepping" in run.events[0]["text"]


@pytest.mark.parametrize("receiver", ["sweep", "one value"])
@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        (benches.latches_late, "pattern before"),
        (benches.buffers, "pattern before"),
        (benches.averages, "pattern before"),
        (benches.drops_one, "missed a pattern"),
        (benches.sticks, "stopped switching"),
    ],
)
def test_what_waiting_cannot_cure_is_refused_and_taken_back(tmp_path, trouble, cause, receiver):
    error, wrong = trial(tmp_path / "run.h5", trouble, receiver, seed=1)
    assert cause in error and not wrong


@pytest.mark.parametrize("receiver", benches.RECEIVERS)
@pytest.mark.parametrize("trouble", benches.SOUND)
def test_motion_drift_and_noise_raise_no_alarm(tmp_path, trouble, receiver):
    summary, _ = trial(tmp_path / "run.h5", trouble, receiver, seed=2, count=110)
    assert summary["extra_settling_s"] == 0 and summary["sweeps"] <= 13


def test_checks_keep_to_their_allowance_and_leave_the_board_as_the_job_did(tmp_path):
    path, out, sweeps = write_bench(tmp_path), tmp_path / "run.h5", []
    with hil.load_bench(path) as bench:
        acquire = bench.receiver.acquire
        bench.receiver.acquire = lambda: sweeps.append(acquire())
        with hil.record(bench, out) as session:
            session.measure(PATTERNS)
            session.hold(PATTERNS[7])
        assert (bench.stand_in.world.pattern(np.inf) == PATTERNS[7]).all()
    with hil.open_run(out) as run:
        checked = run.summaries["pairing"]
        assert len(run) == 320 < len(sweeps) == 320 + checked["sweeps"] <= 320 + 12 + 3
    assert checked["settling_checked"] and checked["repeated"] == checked["rechecked"] >= 4


def test_a_reading_that_is_mostly_nil_is_no_fault_and_costs_no_more(tmp_path):
    path, reads = write_bench(tmp_path, sweep='frequency = "5.53 GHz"'), []
    with hil.load_bench(path) as bench:
        fetch, bench.receiver.unit = bench.receiver.fetch, "dBm"
        bench.receiver.fetch = lambda: reads.append(fetch()) or np.array([-90.0])
        with hil.record(bench, tmp_path / "run.h5") as session:
            assert session.measure(PATTERNS[:60]).tolist() == [-90] * 60
    with hil.open_run(tmp_path / "run.h5") as run:
        assert run.events == [] and not run.summaries["pairing"]["settling_checked"]
    assert len(reads) <= 60 + 12


def test_a_script_keeps_its_own_wait_and_a_short_lag_is_still_found(tmp_path):
    def script(settling, wait_s, count):
        sweep = 'start = "5.5 GHz"\nstop = "5.6 GHz"\npoints = 101'
        path, out = write_bench(tmp_path, f"settling = {settling}", sweep=sweep), tmp_path / "a.h5"
        with hil.load_bench(path) as bench, hil.record(bench, out, overwrite=True) as session:
            for pattern in PATTERNS[:count]:
                session.hold(pattern)
                bench.clock.sleep(wait_s)
                session.measure(pattern)
        assert wrong_rows(out, path) == []
        return session.settling_s

    assert script(settling=0.009, wait_s=0.05, count=1) > 0.008
    script(settling=6, wait_s=7, count=102)


@pytest.mark.parametrize("receiver", ["sweep", "one value"])
def test_a_door_that_makes_two_rows_much_alike_is_no_missed_pattern(tmp_path, receiver):
    summary, _ = trial(tmp_path / "run.h5", benches.door, receiver, seed=8008, count=110)
    assert "moved" in summary["checked"]


@pytest.mark.parametrize("seed", [7001, 7003, 7004])
def test_a_stuck_board_shows_in_whole_decibels(tmp_path, seed):
    error, _ = trial(tmp_path / "run.h5", benches.sticks, "whole dB", seed)
    assert "stopped switching" in error


@pytest.mark.parametrize("seed", [9000, 9010])
def test_a_lag_is_found_through_the_flicker_of_whole_decibels(tmp_path, seed):
    summary, wrong = trial(tmp_path / "run.h5", benches.lag, "whole dB", seed, count=30)
    assert summary["extra_settling_s"] > 0 and wrong == 0
