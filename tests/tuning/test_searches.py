"""Users' own searches, several readings and surfaces, and what a result may claim."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from support.tuning import SWEEP, optimise, write_bench, write_campaign
from typer.testing import CliRunner

import hil
from hil.control import Control
from hil.errors import DeviceError, InputError, Stopped
from hil.sim.scenes.base import Ends
from hil.sim.serve import emulated
from hil.studies.tuning.compare import compare, interval
from hil.studies.tuning.optimum import best_level
from hil.studies.tuning.rooms import FREQUENCY_HZ, MODEM, ONE_POINT, SIDE_WALL, Rooms
from hil.studies.tuning.walking import score_keeping
from hil.tuning.optimise.model.search import search
from hil.ui.cli import build

AT = {"frequency": "5.53 GHz"}
SMALL = {"rows": 8, "columns": 8, "frequency": FREQUENCY_HZ}
RANDOM = """
import numpy as np

def search(session, budget):
    patterns = session.bench.model.random_patterns(budget, np.random.default_rng(session.seed))
    return patterns[session.score(patterns).argmax()]
"""


def page(folder):
    return hil.write_report(folder / "run.h5", overwrite=True).read_text("utf-8")


@pytest.mark.parametrize(
    "flaw", [{"cable_gain": -100}, {"dead_share": 1, "gain_drift": 500}], ids=str
)
@pytest.mark.parametrize("keys", [{}, {"method": "columns"}, {"goal": "null"}], ids=str)
@pytest.mark.parametrize("receiver", [SWEEP, MODEM], ids=["analyser", "modem"])
def test_noise_is_never_maximised(tmp_path, flaw, keys, receiver):
    flaw = flaw | ({"gain_drift": 20} if receiver is MODEM else {})
    with pytest.raises(DeviceError, match="no more than noise"):
        optimise(
            tmp_path, AT | keys | {"budget": 32}, profile=SMALL, receiver=receiver, simulation=flaw
        )
    assert not hil.open_run(tmp_path / "run.h5").summaries["optimise"]["above_noise"]


def test_a_clear_signal_stands_out_though_the_search_repeats_nothing(tmp_path):
    def search(session, budget):
        patterns = session.bench.model.random_patterns(budget, np.random.default_rng(0))
        power = 10 ** (session.score(patterns) / 10)
        return np.tensordot(power - power.mean(), patterns, 1) > 0

    bench = {
        "surface": {"profile": "open-source-ris"},
        "receiver": {"profile": "keysight-pna", "frequency": "5.53 GHz"},
        "simulation": {"scene": {"distance": [1, 5]}},
    }
    summary = hil.run_campaign(
        {"optimise": {"method": search, "budget": 48}}, bench, tmp_path / "r.h5"
    )
    assert summary["results"]["optimise"]["above_noise"]


def test_too_few_measurements_claim_nothing(tmp_path):
    summary = optimise(tmp_path, AT | {"budget": 3}, simulation={"dead_share": 1})[0]
    assert not summary["above_noise"]
    assert "Nothing is shown" in page(tmp_path) and "was maximised" not in page(tmp_path)


def test_every_method_has_the_same_baseline(tmp_path):
    (tmp_path / "mine.py").write_text(RANDOM)
    for method in ("model", "columns", "mine:search"):
        summary, _, simulation = optimise(tmp_path, AT | {"budget": 24, "method": method})
        off = simulation.world.s21_of(np.zeros((16, 16), int), np.array([5.53e9]), 0)
        assert summary["start_db"] == pytest.approx(20 * np.log10(abs(off[0])), abs=0.3)
        assert summary["change_db"] == pytest.approx(summary["level_db"] - summary["start_db"])
    assert summary["measurements"] == 24


def run(folder, function, budget=12):
    keys = {"optimise": AT | {"budget": budget, "method": function}}
    return hil.run_campaign(keys, write_bench(folder, SMALL), folder / "run.h5", overwrite=True)


@pytest.mark.parametrize("way", ["measure", "amplitudes", "read", "stream"])
def test_a_search_is_stopped_at_its_budget(tmp_path, way):
    def greedy(session, budget):
        for seed in itertools.count():
            list(
                getattr(session, way)(
                    session.bench.model.random_patterns(4, np.random.default_rng(seed))
                )
            )

    summary = run(tmp_path, greedy)
    assert summary["points"] == 12 and summary["results"]["optimise"]["stopped_at_budget"]
    with hil.open_run(tmp_path / "run.h5") as saved:
        assert np.array_equal(saved.states[-1], saved.states[abs(saved.response[:10, 3]).argmax()])


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(None, "returned nothing"), (np.zeros(3), "have shape"), (np.full((8, 8), 2), "out of range")],
)
def test_a_search_must_return_a_pattern(tmp_path, answer, cause):
    with pytest.raises(InputError, match=f"must return its best pattern.*{cause}"):
        run(tmp_path, lambda session, budget: answer)


def test_our_search_runs_inside_a_users_search_and_session(tmp_path):
    def refined(session, budget):
        best = search(session, budget - 4)
        assert session.spent <= budget - 4
        return max([best, 1 - best], key=session.score)

    level_db = run(tmp_path, refined, 30)["results"]["optimise"]["level_db"]
    with hil.record(write_bench(tmp_path, SMALL), tmp_path / "script.h5") as session:
        best = search(session, 24, frequency="5.53 GHz")
        assert session.count <= 24
        assert 20 * np.log10(abs(session.measure(best)[3])) == pytest.approx(level_db, abs=0.5)


@pytest.mark.parametrize("users", [1, 2])
def test_the_reference_is_the_best_of_all_patterns(tmp_path, users):
    profile = SMALL | {"rows": 4, "columns": 3, "neighbours": {"x": [0, -0.03], "y": [0.02, -0.15]}}
    bench = Rooms(profile, users=users).bench(4, tmp_path)
    world, at_hz = bench.stand_in.world, np.array([FREQUENCY_HZ])
    every = np.array(list(itertools.product((0, 1), repeat=12)))
    reflections, names = world.flaws.reflection(every, at_hz)[..., 0], list(bench.receivers)
    channels = [world.scene.between(Ends(n), at_hz, 0, ()) for n in names]
    best = np.min([abs(s + reflections @ waves[:, 0]) for s, waves in channels], axis=0).max()
    assert best_level(world, FREQUENCY_HZ, names) == pytest.approx(
        best, rel=0.02 if users > 1 else 1e-4
    )


@pytest.mark.parametrize(
    ("rooms", "keys", "most_db"),
    [
        (Rooms(), {"budget": 24}, 0.5),
        (Rooms(receiver=MODEM, sweep={}), {"budget": 96}, 1),
        (Rooms(receiver=MODEM | {"unit": "Mbit/s"}, sweep={}, snr_db=20), {"budget": 128}, 1.5),
        (Rooms(users=2, phase=False, sweep=ONE_POINT), {"budget": 128, "combine": "min"}, 1),
        (Rooms(SMALL, ONE_POINT, second=SIDE_WALL), {"budget": 64}, 0.5),
        (Rooms(SMALL | {"bits": 16}, ONE_POINT), {"budget": 32}, 0.5),
        (Rooms(SMALL | {"polarisations": 2}, ONE_POINT), {"budget": 32}, 0.5),
    ],
    ids=["24", "whole dB", "throughput", "two users", "two surfaces", "16 bits", "polarisations"],
)
def test_near_the_best(rooms, keys, most_db):
    score = rooms.score(1, keys)
    assert -0.05 < score["loss_db"] < most_db and score["above_noise"]
    assert not (rooms.receiver and "rich_scattering" in score)  # a modem cannot tell


def test_objectives_of_two_users():
    rooms = Rooms(SMALL, ONE_POINT, users=2)
    first, both, apart, own = (
        np.array(list(rooms.score(2, {"budget": 40} | keys)["true_levels_db"].values()))
        for keys in (
            {},
            {"combine": "sum"},
            {"null": "user1", "depth": 25},
            {"combine": lambda levels: levels["user1"]},
        )
    )
    assert (10 ** (both / 10)).sum() > 0.98 * max(
        (10 ** (each / 10)).sum() for each in (first, own)
    )
    assert apart[0] > max(first[0] - 1.5, apart[1] + 23)
    assert own[1] > first[1] + 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"readings": ["phon"]}, 'no reading "phon". Did you mean "phone"'),
        ({"combine": "min"}, "dB and dBm cannot be compared"),
        ({"combine": "mean"}, '"mean" is none of'),
        ({"readings": ["vna"], "null": ["vna"]}, "named twice"),
        ({"goal": "null", "combine": "min"}, "weakens one reading"),
        ({"surface": "wall"}, 'no surface "wall"'),
        ({"method": "modle"}, 'Did you mean "model"'),
        ({"keep": "1000 h", "every": 1}, "more than 100,000"),
    ],
)
def test_refusals(tmp_path, keys, message):
    receivers = [SWEEP | {"name": "vna"}, MODEM | {"name": "phone"}]
    with pytest.raises(InputError, match=message):
        optimise(tmp_path, AT | {"budget": 24} | keys, receiver=receivers)
    assert not (tmp_path / "run.h5").exists()


def test_a_nulls_report_says_how_its_figures_differ(tmp_path):
    optimise(tmp_path, AT | {"budget": 40, "goal": "null"}, profile=SMALL)
    assert "most of which a null does not reach" in page(tmp_path)


def test_a_walking_receiver_is_followed():
    rooms, keys = Rooms(sweep=ONE_POINT), {"budget": 32, "keep": "1 h", "every": "2 min"}
    score = score_keeping(replace(rooms, scene={"static": -20}), 1, keys)
    assert score["loss_db"] < 1 and score["probes"] < 4 * score["readings"]


def test_keeping_resumes(tmp_path):
    control, out = Control(), tmp_path / "run.h5"
    campaign = write_campaign(tmp_path, "optimise", budget=24, keep=300, every=10, **AT)
    bench = write_bench(tmp_path, SMALL, simulation={"gain_drift": -20})

    def stop(message):
        if message.topic == "run.point" and message.body["index"] == 45:
            control.stop()

    with pytest.raises(Stopped):
        hil.run_campaign(campaign, bench, out, control=control, listeners=[stop])
    assert hil.resume(out)["results"]["keep"]["readings"] == 30
    assert "Keeping the link" in page(tmp_path)


def test_an_interval_is_students():
    assert interval(np.array([1.0, 2, 3])) == pytest.approx([2, 2 - 2.484, 2 + 2.484], abs=1e-3)


def test_compare_pairs_methods_on_the_same_rooms(tmp_path):
    (tmp_path / "mine.py").write_text(RANDOM)
    campaign, out = write_campaign(tmp_path, "optimise", budget=24, **AT), tmp_path / "out"
    bench = write_bench(tmp_path, SMALL, simulation={"scene": {"distance": [1, 3]}})
    given = ["compare", campaign, "--bench", bench, "--out", out, "--rounds", 3, "--json"]
    given += ["--method", "model,mine:search"]
    done = CliRunner().invoke(build(), list(map(str, given)), catch_exceptions=False)
    assert json.loads(done.stdout)["methods"]["mine:search"]["against_first"]["high"] < 0
    assert "Best so far" in (out / "report.html").read_text("utf-8")
    off_db = np.loadtxt(out / "scores.csv", delimiter=",", skiprows=1)[:, 3].reshape(3, 2)
    assert np.ptp(off_db, axis=1).max() < 1 < np.ptp(off_db)
    written = (out / "round-0-method-0.h5").stat().st_mtime_ns
    assert compare(campaign, bench, ["model", "mine:search"], out, 4).final.shape == (2, 4)
    assert (out / "round-0-method-0.h5").stat().st_mtime_ns == written
    with pytest.raises(InputError, match="another campaign, bench or method"):
        compare(campaign, bench, ["elements"], out)


def test_methods_take_turns_on_a_real_bench(tmp_path):
    order = []

    def named(name):
        def method(session, budget):
            order.append(name)
            return search(session, budget)

        return method

    campaign = {"optimise": AT | {"budget": 6}}
    with emulated(write_bench(tmp_path, SMALL)) as served:
        (tmp_path / "real.toml").write_text(served.bench_text)
        compared = compare(campaign, tmp_path / "real.toml", [named(0), named(1)], tmp_path, 2)
    assert order == [0, 1, 1, 0] and not compared.simulated
