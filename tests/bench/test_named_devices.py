"""Names, poses and dicts."""

import numpy as np
import pytest

import hil
from hil.errors import InputError, Stopped
from hil.rf.codebooks import steering

BOARD = {"profile": "open-source-ris"}
VNA = {"profile": "keysight-pna", "frequency": "5.5 GHz", "power": -10}
BENCH = {"surface": BOARD, "receiver": VNA, "simulation": {}}


def test_devices_are_named_for_their_role_unless_they_say():
    surfaces = [BOARD, BOARD | {"name": "wall"}, BOARD]
    bench = hil.load_bench(BENCH | {"surface": surfaces, "receiver": [VNA | {"Name": "a"}, VNA]})
    assert list(bench.devices) == ["a", "receiver", "surface0", "wall", "surface1"]
    assert {n: m.shape for n, m in bench.models.items()} == {"surface": (16, 32), "wall": (16, 16)}
    assert bench.receiver is bench.source is bench.devices["a"] and len(bench.sources) == 2


def test_a_beam_is_the_same_wherever_the_room_puts_its_origin():
    plain = hil.load_bench(BENCH | {"geometry": {"tx": [0.5, -0.4, 1.5], "rx": [1.5, 0.3, 2.5]}})
    turned = hil.load_bench(
        BENCH
        | {"surface": BOARD | {"position": [3, 1, 2], "facing": [-2, 0, 0]}}
        | {"geometry": {"tx": [1.5, 0.6, 2.5], "rx": [0.5, 1.3, 3.5]}}
    )
    answers = []
    for bench in (plain, turned):
        (beam,) = steering(bench.model, 5.5e9, bench.file.need_position("tx", "a beam"), [31])
        answers.append(bench.stand_in.world.s21_of(beam, np.array([5.5e9]), 0))
    assert answers[0] == pytest.approx(answers[1], rel=1e-4)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"receiver": [VNA | {"name": "a"}] * 2}, r'receiver\[0\].name: two devices are named "a"'),
        ({"receiver": VNA | {"name": "Surface"}}, "two devices are named"),
        ({"receiver": VNA | {"name": "../x"}}, "a name is a letter"),
        ({"surface": BOARD | {"facing": [0, 0, 0]}}, "cannot be"),
        ({"surface": [BOARD | {"facing": [0, 0, z]} for z in (1, -1)]}, "face one way"),
        ({"positioner": {"carries": "reciever"}}, 'Did you mean "receiver"'),
        ({"positioner": {"along": [1, 0, 0]}}, 'unit = "m"'),
        ({"limits": {"patience": {1}}}, r"^\(bench dict\): limits.patience: .* not a set"),
    ],
)
def test_mistakes_are_named(tables, message):
    with pytest.raises(InputError, match=message):
        hil.load_bench(BENCH | tables)


def test_a_run_from_dicts_resumes_from_its_own_record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bench.toml").write_text("another bench")
    campaign = {"sweep": {"random": np.int64(6), "powers": np.array([-20.0, -10]), "seed": None}}
    control = hil.Control()

    def stop_soon(message):
        if message.topic == "run.point" and message.body["index"] == 3:
            control.stop()

    with pytest.raises(Stopped):
        hil.run_campaign(campaign, BENCH, "run.h5", control=control, listeners=[stop_soon])
    assert hil.resume("run.h5")["points"] == hil.dry_run(campaign, BENCH)["points"] == 12


def test_a_replay_steers_as_the_recorded_surface_faced(tmp_path):
    room = {"geometry": {"tx": [1.5, 0.6, 2.5]}}
    wall = {"surface": BOARD | {"position": [3, 1, 2], "facing": [-1, 0, 0]}}
    campaign = {"sweep": {"steering": {"azimuth": [10, 30]}}}
    hil.run_campaign(campaign, BENCH | wall | room, tmp_path / "field.h5")
    hil.run_campaign(campaign, room | {"replay": {"run": tmp_path / "field.h5"}}, tmp_path / "r.h5")
    with hil.open_run(tmp_path / "field.h5") as field, hil.open_run(tmp_path / "r.h5") as again:
        np.testing.assert_array_equal(again.response, field.response)
