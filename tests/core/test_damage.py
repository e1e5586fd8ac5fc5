"""Stale, damaged and unwritable records."""

import json
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import core
from support.core import write_bench, write_sweep, wrong_rows

import hil
from hil.campaign.store.journal import JournalReader, journal_path
from hil.errors import HilError, InputError, Stopped


def at_point(count, action):
    def listen(message):
        if message.topic == "run.point" and message.body["index"] == count - 1:
            action()

    return [listen]


def stop_at(count, start):
    control = hil.Control()
    with pytest.raises(Stopped):
        start(control=control, listeners=at_point(count, control.stop))


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 4
    path.write_bytes(data)


def byte_of_point(out, number):
    reader = JournalReader(journal_path(out))
    return [reader.position for kind, _ in reader if kind == b"P"][number] + 100


def responses(out):
    with hil.open_run(out) as run:
        return run.response[:]


def exported(out):
    summary = hil.export(out, out.with_suffix(".npz"), overwrite=True)
    with np.load(out.with_suffix(".npz")) as arrays:
        return summary, arrays["response"]


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Copies of one run's folder: killed at 120 points, stopped at 150, and finished at 200."""
    root = tmp_path_factory.mktemp("history")
    (live := root / "finished").mkdir()
    bench, sweep, out = write_bench(root), write_sweep(root, "random = 200"), live / "run.h5"
    control = hil.Control()
    listeners = at_point(120, lambda: shutil.copytree(live, root / "killed"))
    with pytest.raises(Stopped):
        listeners += at_point(150, control.stop)
        hil.run_campaign(sweep, bench, out, control=control, listeners=listeners)
    shutil.copytree(live, root / "stopped")
    hil.resume(out)
    return root


@pytest.fixture
def copied(history, tmp_path):
    """The run as rsync leaves it, after copying each of these in turn."""

    def copy(*moments):
        for moment in moments:
            shutil.copytree(history / moment, tmp_path, dirs_exist_ok=True)
        return tmp_path / "run.h5"

    return copy


@pytest.fixture(scope="module")
def truth(history):
    return responses(history / "finished" / "run.h5")


@pytest.mark.parametrize("stale", ["killed", "stopped"])
def test_a_finished_run_beats_a_stale_journal(copied, truth, stale):
    out = copied(stale, "finished")
    finished = out.read_bytes()
    np.testing.assert_array_equal(exported(out)[1], truth)
    assert hil.resume(out)["points"] == 200
    assert out.read_bytes() == finished and not journal_path(out).exists()


def test_a_stopped_run_beats_a_stale_journal(copied, history, truth):
    out = copied("killed")
    shutil.copy(history / "stopped" / "run.h5", out)
    assert len(responses(out)) == 150
    hil.resume(out)
    np.testing.assert_array_equal(responses(out)[:150], truth[:150])


def test_the_later_of_two_runs_under_one_name_wins(copied, history):
    out = copied("stopped")
    old = journal_path(out).read_bytes()
    hil.run_campaign(
        write_sweep(out.parent, "random = 3"), history / "bench.toml", out, overwrite=True
    )
    journal_path(out).write_bytes(old)
    assert len(responses(out)) == hil.resume(out)["points"] == 3
    assert len(responses(out.with_name("run.set-aside-1.h5"))) == 150


@pytest.mark.parametrize("where", ["magic", "version", "header", "point", "end"])
def test_a_stopped_run_loses_nothing_to_a_flipped_bit(copied, history, truth, where):
    out = copied("stopped")
    at = {"magic": 2, "version": 7, "header": 50, "point": byte_of_point(out, 18), "end": -3}
    flip(journal_path(out), at[where])
    damaged = journal_path(out).read_bytes()
    summary, response = exported(out)
    assert "damaged from byte" in summary["warnings"][0]
    np.testing.assert_array_equal(response, truth[:150])
    stop_at(156, lambda **keys: hil.resume(out, **keys))
    assert len(responses(out)) == 156
    assert out.with_name("run.set-aside-1.h5.journal").read_bytes() == damaged
    assert "damaged from byte" in hil.resume(out)["warnings"][0]
    np.testing.assert_array_equal(responses(out)[:150], truth[:150])
    assert wrong_rows(out, history / "bench.toml") == []


def test_good_points_behind_damage_are_kept(copied, history, truth):
    out = copied("killed")
    count = len(responses(out))
    flip(journal_path(out), byte_of_point(out, 3))
    good = np.delete(truth[:count], 3, axis=0)
    assert len(responses(out)) == 3 < count
    np.testing.assert_array_equal(exported(out)[1], good)
    assert "measured again from point 3" in hil.resume(out)["warnings"][0]
    np.testing.assert_array_equal(exported(out.with_name("run.set-aside-1.h5"))[1], good)
    assert len(responses(out)) == 200 and wrong_rows(out, history / "bench.toml") == []


def test_a_killed_runs_header_is_mended_from_its_run_file(copied, truth):
    out = copied("killed")
    count = len(responses(out))
    flip(journal_path(out), 50)
    assert len(responses(out)) == count
    hil.resume(out)
    np.testing.assert_array_equal(responses(out)[:count], truth[:count])


def test_damage_before_a_prompt_asks_for_the_first_scene_again(history, tmp_path):
    out, sweep = tmp_path / "run.h5", write_sweep(tmp_path, 'random = 4\nprompts = ["", "Go on."]')
    stop_at(6, lambda **keys: hil.run_campaign(sweep, history / "bench.toml", out, **keys))
    out.unlink()
    flip(journal_path(out), byte_of_point(out, 1))
    hil.resume(out)
    with hil.open_run(out) as run:
        prompts = [(e["point"], e["text"][:18]) for e in run.events if e["kind"] == "prompt"]
    assert prompts == [(1, "The scene must be "), (4, "Go on.")]


def test_any_damage_to_a_run_file_is_an_error(copied):
    out = copied("finished")
    whole = out.read_bytes()
    spoilt = [whole[:-1], whole[: len(whole) // 2], whole[:-512] + bytes(512), b""]
    for at in range(0, len(whole) - 512, 2039):
        spoilt.append(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        spoilt.append(whole[:at] + bytes(512) + whole[at + 512 :])
    for data in set(spoilt) - {whole}:
        out.write_bytes(data)
        with pytest.raises(InputError, match="damaged"):
            hil.open_run(out)


@pytest.mark.parametrize("key", ["devices", "roles", "geometry", "started", "axes"])
def test_a_header_that_was_edited_wrongly_is_named(copied, key):
    with h5py.File(out := copied("finished"), "r+") as file:
        file["about/header"][()] = json.dumps(json.loads(file["about/header"][()]) | {key: 3})
    with pytest.raises(InputError, match=f"damaged.*{key}"):
        hil.open_run(out)


def test_a_run_file_that_another_program_added_to_opens_and_says_so(copied):
    with h5py.File(out := copied("finished"), "r+") as file:
        file.attrs["operator"] = "Ada"
    with hil.open_run(out) as run:
        assert len(run) == 200 and "lost its checksum" in run.warnings[0]


@pytest.mark.skipif(sys.platform == "win32", reason="no such limit")
@pytest.mark.parametrize(("points", "limit"), [(600, 200_000), (2, 28_000), (2, 3_000)])
def test_a_limit_on_file_size_is_a_clear_error(history, tmp_path, points, limit):
    import resource

    out, before = tmp_path / "run.h5", resource.getrlimit(resource.RLIMIT_FSIZE)
    patterns = np.random.default_rng(0).integers(2, size=(points, 16, 16))
    with hil.load_bench(history / "bench.toml") as bench:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
        try:
            with pytest.raises(HilError, match="ulimit"), hil.record(bench, out) as session:
                session.measure(patterns)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        assert not core.rf_is_on(bench)
        with hil.record(bench, out, resume=True) as session:
            session.measure(patterns)
    assert len(responses(out)) == points and wrong_rows(out, history / "bench.toml") == []


def test_a_run_ends_well_while_another_program_holds_its_file(copied, monkeypatch):
    def held(path, target):
        raise PermissionError(13, "The file is being used by another process")

    out = copied("stopped")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", held)
        patch.setattr("hil.files.output._HELD_PATIENCE_S", ())
        summary = hil.resume(out)
    assert (summary["status"], summary["points"]) == ("finished", 200)
    hil.resume(out, "no such bench")
    with h5py.File(out) as file:
        assert len(file["response"]) == 200 and not journal_path(out).exists()


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be deleted")
def test_a_run_whose_folder_is_deleted_meanwhile_loses_nothing(history, tmp_path):
    out = tmp_path / "night" / "run.h5"
    delete = at_point(3, lambda: shutil.rmtree(out.parent))
    hil.run_campaign({"sweep": {"random": 6}}, history / "bench.toml", out, listeners=delete)
    assert len(responses(out)) == 6


def test_points_taken_back_stay_so_though_an_older_run_file_has_them(copied, history):
    out = copied("stopped")
    older = out.read_bytes()
    with hil.open_run(out) as run:
        patterns = run.states[:]
    with pytest.raises(Stopped), hil.record(history / "bench.toml", out, resume=True) as session:
        session.measure(patterns)
        session._recorder.take_back(40)
        raise Stopped
    out.write_bytes(older)
    assert len(responses(out)) == 40


def test_held_patterns_are_recorded_with_their_notes(history, tmp_path):
    out, patterns = tmp_path / "run.h5", np.random.default_rng(0).integers(2, size=(3, 16, 16))

    def script(count):
        with hil.record(history / "bench.toml", out, resume=True) as session:
            for number in range(3):
                if number == count:
                    raise Stopped
                session.hold(patterns[number])
                session.note("modem", {"rsrp_dbm": -80 - number})
            session.measure(patterns[0])
            session.note("modem", {"rsrp_dbm": -80})

    with pytest.raises(Stopped):
        script(2)
    script(3)
    with hil.open_run(out) as run:
        np.testing.assert_array_equal(run.held_states[:], patterns)
        assert run.held_at_notes("modem").tolist() == [0, 1, 2, -1]
