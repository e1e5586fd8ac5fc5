import errno
import io
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from support.core import rf_is_on, write, write_bench, write_sweep, wrong_rows

import hil
from hil.campaign.store.journal import journal_path
from hil.errors import HilError, InputError, Stopped

CROSSED = """
random = 9
reference_every = 4
angles = [-20, 30]
powers = [-20, -10]
prompts = ["Remove the object.", "Place the object."]
"""
TURNTABLE = """
[positioner]
profile = "scpi"
"""


def interrupted(sweep, bench, out, after):
    control = hil.Control()

    def stop_there(message):
        if message.topic == "run.point" and message.body["index"] == after - 1:
            control.stop()

    with pytest.raises(Stopped):
        hil.run_campaign(sweep, bench, out, control=control, listeners=[stop_there])


@pytest.mark.parametrize("after", [1, 13, 52, 70])
def test_a_crossed_sweep_resumes_to_the_same_rows(tmp_path, after):
    bench, sweep = write_bench(tmp_path, TURNTABLE), write_sweep(tmp_path, CROSSED)
    hil.run_campaign(sweep, bench, tmp_path / "whole.h5")
    interrupted(sweep, bench, tmp_path / "parts.h5", after)
    assert hil.resume(tmp_path / "parts.h5")["points"] == 8 * 13
    with hil.open_run(tmp_path / "whole.h5") as whole, hil.open_run(tmp_path / "parts.h5") as parts:
        assert "".join(tag[0] for tag in whole.tag[:13]) == "rpppprpppprpr"
        assert whole.angle_deg[::13].tolist() == [-20, -20, 30, 30] * 2
        assert whole.power_dbm[::13].tolist() == [-20, -10] * 4
        for name in ("states", "tag", "angle_deg", "power_dbm"):
            np.testing.assert_array_equal(getattr(parts, name)[:], getattr(whole, name)[:])
        np.testing.assert_allclose(parts.response, whole.response, atol=2e-5)


def test_a_job_without_angles_does_not_inherit_the_last_ones(tmp_path):
    with hil.load_bench(write_bench(tmp_path, TURNTABLE)) as bench:
        hil.run_campaign(write_sweep(tmp_path, "random = 1\nangles = 60"), bench, tmp_path / "a.h5")
        hil.run_campaign(write_sweep(tmp_path, "random = 2"), bench, tmp_path / "b.h5")
        assert bench.stand_in.world.angle_deg(bench.clock.now()) == 0
    with hil.open_run(tmp_path / "b.h5") as run:
        assert run.angle_deg.tolist() == [0, 0]


@pytest.mark.parametrize("tail", [-1, -200, -900, 0])
def test_a_torn_journal_resumes(tmp_path, tail):
    bench, out = write_bench(tmp_path), tmp_path / "run.h5"
    interrupted(write_sweep(tmp_path, "random = 30"), bench, out, 10)
    journal = journal_path(out)
    journal.write_bytes(journal.read_bytes()[: tail or None] + bytes(50))
    out.write_bytes(b"half a file")
    assert hil.resume(out)["points"] == 30
    with hil.open_run(out) as run:
        assert len(np.unique(run.states, axis=0)) == 30
    assert wrong_rows(out, bench) == []


def test_a_full_disk_stops_with_rf_off_and_resumes(tmp_path, monkeypatch):
    class Filling(io.FileIO):
        room = 5000

        def write(self, data):
            if not Filling.room:
                raise OSError(errno.ENOSPC, "No space left on device")
            written = super().write(data[: Filling.room])
            Filling.room -= written
            return written

    path, out = write_bench(tmp_path), tmp_path / "run.h5"
    with hil.load_bench(path) as bench, monkeypatch.context() as patch:
        patch.setattr("hil.campaign.store.journal.FileIO", Filling)
        with pytest.raises(HilError, match="No space left"):
            hil.run_campaign(write_sweep(tmp_path, "random = 30"), bench, out)
        assert not rf_is_on(bench)
    assert hil.resume(out)["points"] == 30 and wrong_rows(out, path) == []


@pytest.mark.parametrize(
    "edit", [("points = 11", "points = 12"), ("-10 dBm", "-11 dBm"), ("seed = 3", "seed = 4")]
)
def test_a_changed_bench_is_refused(tmp_path, edit):
    bench, out = write_bench(tmp_path), tmp_path / "run.h5"
    interrupted(write_sweep(tmp_path, "random = 9"), bench, out, 3)
    original, journal = bench.read_text(), journal_path(out).read_bytes()
    write(bench, original.replace(*edit))
    with pytest.raises(InputError, match="no longer matches"):
        hil.resume(out)
    assert journal_path(out).read_bytes() == journal
    assert hil.resume(out, write(tmp_path / "moved.toml", original))["points"] == 9


def test_a_run_cut_off_in_its_final_write_finishes_without_its_bench(tmp_path, monkeypatch):
    def fill_the_disk(message):
        if message.topic == "run.end":
            monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))

    bench, out = write_bench(tmp_path), tmp_path / "run.h5"
    with pytest.raises(HilError, match="Every point is safe"):
        hil.run_campaign(write_sweep(tmp_path, "random = 5"), bench, out, listeners=[fill_the_disk])
    monkeypatch.undo()
    write(bench, "no bench at all")
    write(tmp_path / ".run-0123abcd.h5", "half a file")
    assert hil.resume(out)["points"] == 5
    assert [path.name for path in tmp_path.glob("*run*")] == ["run.h5"]


def climb(session, stop_at=None):
    best = np.zeros((16, 16), int)
    level = abs(session.measure(best)[0])
    for column in range(16):
        if column == stop_at:
            raise KeyboardInterrupt
        trial = best.copy()
        trial[:, column] = 1
        session.note("trial", {"column": column})
        if (new := abs(session.measure(trial)[0])) > level:
            best, level = trial, new
    session.hold(best)
    return best


def test_an_adaptive_script_resumes_and_a_changed_one_is_refused(tmp_path):
    path, out = write_bench(tmp_path), tmp_path / "run.h5"
    with hil.load_bench(path) as bench:
        with pytest.raises(KeyboardInterrupt), hil.record(bench, out) as session:
            climb(session, 9)
        with pytest.raises(InputError, match="another"), hil.record(bench, out, resume=True) as s:
            s.measure(np.ones((16, 16)))
        assert not [f for f in psutil.Process().open_files() if f.path == str(journal_path(out))]
        with hil.record(bench, out, resume=True) as session:
            best = climb(session)
        np.testing.assert_array_equal(bench.stand_in.world.pattern(np.inf), best)
    with hil.open_run(out) as run:
        assert len(run) == 17
        assert [note["column"] for note in run.notes("trial")] == list(range(16))
