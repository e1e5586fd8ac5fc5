"""What a user's own script may get wrong without losing data or leaving RF on."""

import numpy as np
import pytest
from support.core import rf_is_on, write, write_bench, write_sweep

import hil
from hil.errors import InputError

BLANK = np.zeros((16, 16), int)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda session: session.save("best/1", {}),
        lambda session: session.save("", {}),
        lambda session: session.save("surface", {}),
        lambda session: session.save("best", {}, {"when": np.datetime64("2020")}),
        lambda session: session.note("trial/1", {}),
        lambda session: session.hold([BLANK, BLANK]),
        lambda session: list(session.stream([BLANK, BLANK], ["one tag"])),
    ],
)
def test_a_mistake_is_refused_and_the_run_stays_readable(tmp_path, mistake):
    with hil.record(write_bench(tmp_path), tmp_path / "run.h5") as session:
        session.note("trial", {"value": (value := session.measure(BLANK)[0])})
        with pytest.raises(InputError):
            mistake(session)
    with hil.open_run(tmp_path / "run.h5") as run:
        assert (len(run), list(run.summaries), run.model.shape) == (1, ["pairing"], (16, 16))
        assert [complex(*note["value"]) for note in run.notes("trial")] == [value]


def test_an_error_with_raw_bytes_keeps_the_run_readable(tmp_path):
    with pytest.raises(OSError), hil.record(write_bench(tmp_path), tmp_path / "run.h5"):
        raise OSError("got \0\0 from the board")
    with hil.open_run(tmp_path / "run.h5") as run:
        assert "from the board" in run.cause


def test_a_bench_that_is_not_open_is_opened_and_left_with_rf_off(tmp_path):
    bench = hil.load_bench(write_bench(tmp_path))
    for name in ("never opened.h5", "closed again.h5"):
        with hil.record(bench, tmp_path / name) as session:
            session.measure(BLANK)
            assert rf_is_on(bench)
        assert not rf_is_on(bench) and not bench.is_open


def test_overwrite_spares_a_run_that_the_bench_or_campaign_reads(tmp_path):
    bench, out = write_bench(tmp_path), tmp_path / "run.h5"
    hil.run_campaign(write_sweep(tmp_path, "random = 2"), bench, out)
    replay, before = write(tmp_path / "replay.toml", 'replay.run = "run.h5"'), out.read_bytes()
    for keys, used in (("random = 2", replay), ('patterns = "run.h5"', bench)):
        with pytest.raises(InputError, match="is an input"):
            hil.run_campaign(write_sweep(tmp_path, keys), used, out, overwrite=True)
    assert out.read_bytes() == before


@pytest.mark.parametrize("suffix", ["npz", "mat", "csv", "s2p", "sigmf"])
def test_a_run_without_points_exports(tmp_path, suffix):
    with hil.record(write_bench(tmp_path), tmp_path / "run.h5"):
        pass
    assert hil.export(tmp_path / "run.h5", tmp_path / f"a.{suffix}")["points"] == 0
