import numpy as np
import pytest
from support.core import rf_is_on, write, write_bench, write_sweep, wrong_rows

import hil
from hil.errors import DeviceError, InputError

ALL_FAULTS = """
[simulation.faults.rates]
lost = 0.004
late = 0.004
split = 0.01
garbled = 0.004
unplug = 0.004
drop = 0.002
reboot = 0.01
stale = 0.01
invalid = 0.01
"""
PATTERNS = np.random.default_rng(0).integers(2, size=(12, 16, 16))


def test_no_fault_gives_a_wrong_or_lost_row(tmp_path):
    bench_path, out = write_bench(tmp_path, ALL_FAULTS), tmp_path / "run.h5"
    with hil.load_bench(bench_path) as bench:
        summary = hil.run_campaign(write_sweep(tmp_path, "random = 2000"), bench, out)
        assert len(bench.stand_in.faults.injected) == 9 and not rf_is_on(bench)
    assert summary["points"] == 2000 and summary["faults"] > 50
    assert wrong_rows(out, bench_path) == []


@pytest.mark.parametrize("seed", range(3))
def test_runs_of_stale_traces_give_no_wrong_row(tmp_path, seed):
    path = write_bench(tmp_path, "[simulation.faults.rates]\nstale = 0.25\nreboot = 0.05")
    write(path, path.read_text().replace("seed = 3", f"seed = {seed}"))
    hil.run_campaign(write_sweep(tmp_path, "random = 200"), path, tmp_path / "run.h5")
    assert wrong_rows(tmp_path / "run.h5", path) == []


def test_the_check_for_wrong_rows_can_fail(tmp_path):
    bench_path, out = write_bench(tmp_path), tmp_path / "run.h5"
    with hil.load_bench(bench_path) as bench, hil.record(bench, out) as session:
        send = bench.surface.send
        bench.surface.send = lambda pattern: send(pattern[::-1].copy())
        session.measure(PATTERNS)
    assert wrong_rows(out, bench_path) == list(range(12))


@pytest.mark.parametrize("point", [0, 5, 11])
def test_a_reboot_after_the_acknowledgement_is_caught_at_any_point(tmp_path, point):
    bench_path, out = write_bench(tmp_path), tmp_path / "run.h5"
    with hil.load_bench(bench_path) as bench, hil.record(bench, out) as session:
        bench.stand_in.faults.inject("reboot", "surface", after=point)
        session.measure(PATTERNS)
    with hil.open_run(out) as run:
        assert "fault" in [event["kind"] for event in run.events]
    assert wrong_rows(out, bench_path) == []


def test_a_dead_board_stops_the_run_with_rf_off_and_the_data_kept(tmp_path):
    out = tmp_path / "run.h5"
    with hil.load_bench(write_bench(tmp_path)) as bench:
        with pytest.raises(DeviceError, match="Gave up after"), hil.record(bench, out) as session:
            session.measure(PATTERNS)
            bench.stand_in.faults.inject("lost", "surface", count=10**6)
            session.measure(PATTERNS)
        assert not rf_is_on(bench)
    with hil.open_run(out) as run:
        assert (run.status, len(run)) == ("failed", 12) and "surface" in run.cause


def test_a_device_that_comes_back_different_is_refused_every_time(tmp_path):
    with hil.record(write_bench(tmp_path), tmp_path / "run.h5") as session:
        session.measure(PATTERNS)
        board, reopen = session.bench.surface, session.bench.surface.open
        board.open = lambda: (reopen(), setattr(board, "_identity", "another board"))
        session.bench.stand_in.faults.inject("unplug", "surface")
        for _ in range(2):
            with pytest.raises(DeviceError, match="came back different"):
                session.measure(PATTERNS)
        board.open = reopen
        assert session.count == len(PATTERNS)


def test_a_silently_stale_or_frozen_receiver_is_caught(tmp_path):
    bench_path, out = write_bench(tmp_path), tmp_path / "run.h5"
    with hil.load_bench(bench_path) as bench:
        fetch = bench.receiver.fetch
        with pytest.raises(DeviceError, match="frozen"), hil.record(bench, out) as session:
            stale = [session.measure(PATTERNS[:2])[-1]]
            bench.receiver.fetch = lambda: stale.pop() if stale else fetch()
            last = session.measure(PATTERNS[2:5])[-1]
            bench.receiver.fetch = lambda: last
            session.measure(PATTERNS[5:])
    with hil.open_run(out) as run:
        assert len(run) == 5
    assert wrong_rows(out, bench_path) == []


def test_a_receiver_that_never_varies_stops_the_run(tmp_path):
    with hil.load_bench(write_bench(tmp_path)) as bench:
        bench.receiver.fetch = lambda: np.zeros(11)
        with pytest.raises(DeviceError, match=r"frozen.*start a new run"):
            hil.run_campaign(write_sweep(tmp_path, "random = 50"), bench, tmp_path / "run.h5")
        assert not rf_is_on(bench)


def test_a_coarse_reading_may_repeat_itself(tmp_path):
    nearly_alike = np.tile(PATTERNS[0], (16, 1, 1))
    nearly_alike[:, 0] = np.eye(16)
    out = tmp_path / "run.h5"
    with hil.load_bench(write_bench(tmp_path)) as bench, hil.record(bench, out) as session:
        world = bench.stand_in.world
        bench.receiver.acquire = lambda: shown.append(world.pattern(np.inf)[1:].sum())
        bench.receiver.fetch, shown = lambda: np.full(11, shown[-1]), []
        assert (session.measure(nearly_alike) == PATTERNS[0, 1:].sum()).all()
    with hil.open_run(out) as run:
        assert run.events == []


def test_the_power_survives_a_reconnection_and_obeys_the_limit(tmp_path):
    path = write_bench(tmp_path, '[limits]\nmax_power = "-5 dBm"')
    with hil.load_bench(path) as bench, hil.record(bench, tmp_path / "run.h5") as session:
        session.set_power(-30)
        bench.stand_in.faults.inject("drop", "receiver", after=4)
        session.measure(PATTERNS)
        assert bench.stand_in.faults.injected["drop"] == 1
        assert bench.stand_in.world.rf_dbm.at(np.inf) == -30
        with pytest.raises(InputError, match="limit of -5"):
            session.set_power(-4.9)
    with pytest.raises(InputError, match="limit of -5"):
        hil.run_campaign(
            write_sweep(tmp_path, "random = 1\npowers = [-9, 3]"), path, tmp_path / "b"
        )


def test_stepping_measures_a_block_again_after_a_missed_trigger(tmp_path):
    path = write_bench(tmp_path, "", "pin-32x32-2bit", 'frequency = "3 GHz"')
    out = tmp_path / "run.h5"
    with hil.load_bench(path) as bench:
        bench.stand_in.faults.inject("missed_trigger", "receiver", after=30)
        summary = hil.run_campaign(
            write_sweep(tmp_path, "random = 150\nstepped = true"), bench, out
        )
    assert (summary["points"], summary["faults"]) == (150, 1)
    assert wrong_rows(out, path) == []


@pytest.mark.parametrize(
    "bad", [PATTERNS * 2, PATTERNS - 1, PATTERNS / 2, PATTERNS[:, :8], PATTERNS * 256]
)
def test_python_callers_patterns_are_checked(hil_session, bad):
    with pytest.raises(InputError):
        hil_session.measure(bad)
    assert not rf_is_on(hil_session.bench)


def test_other_calls_in_the_middle_of_a_stream_spoil_no_row(tmp_path):
    path = write_bench(tmp_path)
    with hil.load_bench(path) as bench, hil.record(bench, tmp_path / "run.h5") as session:
        for index, _ in enumerate(session.stream(PATTERNS)):
            (session.hold if index % 2 else session.measure)(1 - PATTERNS[index])
    assert wrong_rows(tmp_path / "run.h5", path) == []


def test_the_same_seed_gives_the_same_numbers(tmp_path):
    def measure(name):
        with (
            hil.load_bench(write_bench(tmp_path)) as bench,
            hil.record(bench, tmp_path / name) as s,
        ):
            return s.measure(PATTERNS)

    np.testing.assert_array_equal(measure("a.h5"), measure("b.h5"))
