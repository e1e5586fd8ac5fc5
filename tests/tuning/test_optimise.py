import itertools

import numpy as np
import pytest
from support.tuning import SWEEP, optimise, write_bench, write_campaign

from hil.campaign.runner import resume, run_campaign
from hil.campaign.store.runfile import open_run
from hil.control import Control
from hil.errors import InputError, Stopped
from hil.rf.surface import SurfaceModel
from hil.sim.emulators.instruments.vna import VnaEmulator
from hil.studies.tuning.optimum import best_level, true_optimum
from hil.studies.tuning.rooms import ONE_POINT, RICH, Rooms
from hil.tuning.control_lines import Lines
from hil.tuning.optimise.model.gaussian_process import GaussianProcess
from hil.ui.report.build import write_report

AT = {"frequency": "5.53 GHz"}
PLAIN = {"rows": 16, "columns": 16, "pitch": [0.02, 0.013]}  # with no neighbour term
POINT = 3  # of the sweep, at 5.53 GHz
NOISY = {
    "noise_figure": 45,
    "cable_delay": "37 ns",
    "cable_gain": -3,
}  # about 30 dB under the signal


def loss_db(left, simulation):
    return 20 * np.log10(best_level(simulation.world, 5.53e9) / abs(left))


@pytest.mark.parametrize(("lines", "states"), [(10, 2), (5, 4), (3, 8)])
def test_the_true_optimum_is_the_best_of_all_patterns(lines, states):
    rng = np.random.default_rng(lines)
    for static in (0, 1 + 2j, 30j):
        terms = rng.normal(size=(lines, states, 2)) @ [1, 1j]
        best = max(abs(static + sum(chosen)) for chosen in itertools.product(*terms))
        assert true_optimum(static, terms) == pytest.approx(best)


@pytest.mark.parametrize(
    "room",
    [{}, {"static": 0}, {"static": 30}, {"range_m": (0.4, 0.8)}, {"range_m": (50, 90), "echo": 0}],
    ids=str,
)
def test_48_measurements_come_within_half_a_decibel(tmp_path, room):
    _, left, simulation = optimise(
        tmp_path, AT | {"budget": 48}, room | {"seed": 1}, simulation=NOISY
    )
    assert -0.02 < loss_db(left[POINT], simulation) < 0.5


@pytest.mark.parametrize("budget", [2, 3, 7, 48])
@pytest.mark.parametrize("keys", [{}, {"goal": "null"}, {"method": "elements"}], ids=str)
def test_the_analyser_sweeps_no_more_than_the_budget(tmp_path, monkeypatch, budget, keys):
    sweeps, start = [], VnaEmulator.start
    monkeypatch.setattr(VnaEmulator, "start", lambda *a: sweeps.append(start(*a)))
    summary, left, _ = optimise(tmp_path, AT | keys | {"budget": budget})
    with open_run(tmp_path / "run.h5") as run:
        assert len(sweeps) - run.summaries["pairing"]["sweeps"] == summary["measurements"] <= budget
        assert run.tag[-1] == "check"
        assert np.array_equal(run.states[-1], run.result("optimise").arrays["pattern"])
        assert run.response[-1] == pytest.approx(left, abs=4e-4)


@pytest.mark.parametrize(
    "profile",
    [
        {"rows": 8, "columns": 32, "bits": 2},
        {"rows": 10, "columns": 10, "bits": 3},
        {"rows": 16, "columns": 16, "wiring": {"control": "column"}},
        {"rows": 1, "columns": 3},
    ],
    ids=["2 bits", "3 bits", "columns", "tiny"],
)
@pytest.mark.parametrize("phase", [True, False])
def test_other_surfaces(profile, phase):
    rooms = Rooms(profile | {"frequency": 5.53e9}, ONE_POINT, phase=phase)
    assert rooms.score(3, {"budget": 48 if phase else 128})["loss_db"] < 0.5


def test_the_labs_search_starts_within_a_limit_on_diodes(tmp_path):
    profile = {"rows": 4, "columns": 4, "states": {"diodes": ["1", "0"], "max_diodes_on": 9}}
    optimise(tmp_path, AT | {"budget": 20, "method": "elements"}, profile=profile)
    with open_run(tmp_path / "run.h5") as run:
        assert run.states[0].all()


def test_a_large_surface_is_followed_outwards_from_its_centre():
    rooms = Rooms({"rows": 40, "columns": 40, "frequency": 5.53e9}, ONE_POINT)
    assert rooms.score(1, {"budget": 64})["loss_db"] < 1


def test_noise_free_data_in_free_space():
    rooms = Rooms(PLAIN, scene={"echoes": 0}, flaws={"state_spread": 0}, snr_db=300)
    assert rooms.score(0, {"budget": 48})["loss_db"] < 0.01


@pytest.mark.parametrize(
    "keys",
    [{"measure": "power"}, {"locked": True}, {"measure": "samples", "offset": "100 kHz"}],
    ids=str,
)
def test_receivers_without_a_steady_phase(tmp_path, keys):
    receiver = {"profile": "rs-fsw"} | keys | AT
    source = {"profile": "rs-generator", "power": -10} | AT
    summary, left, simulation = optimise(
        tmp_path, AT | {"budget": 128}, {"seed": 2}, receiver=receiver, source=source
    )
    assert not summary["used_phase"]
    assert loss_db(left[0], simulation) < 1


@pytest.mark.parametrize("phase", [True, False])
def test_rich_scattering_is_noticed_and_beats_the_labs_search(phase):
    rooms = Rooms(scene=RICH, sweep=ONE_POINT, phase=phase)
    ours, theirs = (rooms.score(0, {"budget": 128, "method": m}) for m in ("model", "elements"))
    assert ours["rich_scattering"]
    assert ours["loss_db"] < theirs["loss_db"]


@pytest.mark.parametrize("alike", [True, False])
def test_near_elements_are_taken_as_alike_only_where_they_are(alike):
    rng, model = np.random.default_rng(0), SurfaceModel.ideal(16, 16, 0.01, 1)
    lines = Lines([model], np.array([5.5e9]))
    # Forty plane waves from all sides, or the same values in a random order.
    tilts = lines.wavenumbers * rng.uniform(-0.7, 0.7, (2, 40, 2)).sum(axis=0)
    field = np.exp(1j * lines.xy_m @ tilts.T) @ rng.normal(size=40) / np.sqrt(40)
    field = field if alike else rng.permutation(field)
    weights = lines.weights(lines.random(100, rng))[0] / 16
    fits = [GaussianProcess(weights, True, spread) for spread in (lines.diffused, np.asarray)]
    for fit in fits:
        fit.fit_values(weights @ field)
    errors = [np.linalg.norm(fit.field - field) for fit in fits]
    assert (fits[0].cost < fits[1].cost) == alike == (errors[0] < 0.7 * errors[1])


@pytest.mark.parametrize("phase", [True, False])
def test_a_null(phase):
    score = Rooms(phase=phase).score(0, {"budget": 96, "goal": "null"})
    assert score["against_random_db"] < -22


@pytest.mark.parametrize(("goal", "least_db"), [("max", 0.1), ("null", 8)])
def test_a_band_is_served_better_than_by_its_centre(tmp_path, goal, least_db):
    tables = {
        "receiver": SWEEP | {"start": "4 GHz", "stop": "7 GHz", "points": 31},
        "profile": {"rows": 16, "columns": 16, "bits": 2},
        "simulation": {"scene": {"static": -30, "echoes": 0, "rx": [3, 0, 1], "tx": [1, 0, 2]}},
    }
    inside = slice(0, 31) if goal == "max" else slice(12, 19)
    band = np.linspace(4e9, 7e9, 31)[inside][[0, -1]].tolist()
    wide, narrow = (
        optimise(tmp_path, target | {"budget": 96, "goal": goal}, **tables)[1][inside]
        for target in ({"band": band}, {"frequency": "5.5 GHz"})
    )
    gain_db = 20 * np.log10(np.linalg.norm(wide) / np.linalg.norm(narrow))
    assert (gain_db if goal == "max" else -gain_db) > least_db


@pytest.mark.parametrize("keys", [{}, {"goal": "null"}, {"method": "columns"}], ids=str)
def test_a_limit_on_diodes_is_kept(tmp_path, keys):
    profile = {"rows": 8, "columns": 8, "states": {"max_diodes_on": 12}}
    optimise(tmp_path, AT | keys | {"budget": 40}, profile=profile)
    with open_run(tmp_path / "run.h5") as run:
        assert 0 < run.states[:].sum(axis=(1, 2)).max() <= 12


def test_element_by_element_keeps_each_gain(tmp_path):
    optimise(tmp_path, AT | {"budget": 30, "method": "elements"})
    with open_run(tmp_path / "run.h5") as run:
        states, levels = run.states[:].reshape(30, -1), abs(run.response[:, POINT])
    assert not states[0].any()
    for point in range(1, 29):
        kept = states[levels[:point].argmax()]
        assert np.flatnonzero(states[point] != kept).tolist() == [point - 1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"frequency": "5.7 GHz"}, "5.7 GHz is outside what the receiver measures, 5.5 to 5.6 GHz"),
        ({"frequency": 5.53}, "outside what the receiver measures"),
        ({"band": ["5.4 GHz", "5.55 GHz"]}, "5.4 to 5.55 GHz is outside"),
        ({}, "give either frequency"),
        (AT | {"budget": 1}, "budget"),
    ],
)
def test_refusals(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        optimise(tmp_path, {"budget": 48} | keys)
    assert not (tmp_path / "run.h5").exists()


def test_the_nearest_frequency_is_used(tmp_path):
    summary, _, _ = optimise(tmp_path, {"frequency": "5.534 GHz", "budget": 4})
    assert summary["frequencies_hz"] == [5.53e9]


def test_a_stopped_search_reports_and_resumes(tmp_path):
    control, out = Control(), tmp_path / "run.h5"

    def stop(message):
        if message.topic == "run.point" and message.body["index"] == 26:
            control.stop()

    campaign = write_campaign(tmp_path, "optimise", budget=48, **AT)
    with pytest.raises(Stopped):
        run_campaign(campaign, write_bench(tmp_path), out, control=control, listeners=[stop])
    assert "is partial" in write_report(out).read_text("utf-8")
    summary = resume(out)
    assert summary["points"] <= 48
    unbroken = run_campaign(campaign, write_bench(tmp_path), tmp_path / "unbroken.h5")
    levels_db = [run["results"]["optimise"]["level_db"] for run in (summary, unbroken)]
    assert np.ptp(levels_db) < 0.2
    assert "Left on the board" in write_report(out, overwrite=True).read_text("utf-8")
