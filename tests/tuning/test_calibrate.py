from dataclasses import replace

import h5py
import numpy as np
import pytest
from support.tuning import (
    CENTRE_HZ,
    GEOMETRY,
    SWEEP,
    calibrate,
    write_bench,
    write_campaign,
)

from hil.bench.bench import load_bench
from hil.campaign.runner import resume, run_campaign
from hil.control import Control
from hil.errors import DeviceError, InputError, Stopped
from hil.rf import codebooks
from hil.rf.calibration import load_calibration
from hil.sim.scenes import link
from hil.studies.tuning.calibrate import score_calibrations, state_error
from hil.studies.tuning.orders import outcomes, score_orders
from hil.ui.report.build import write_report

SMALL = {"rows": 8, "columns": 8}
FLAWS = {"dead_share": 0.02, "cable_delay": "23 ns", "drift": 900, "state_spread": 8}
PLAIN = {"neighbours": {}}  # a sum over elements, whatever the profile says


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    return folder, *calibrate(folder, geometry=GEOMETRY, simulation=FLAWS | PLAIN)


def corrected(folder, world):
    return load_calibration(folder / "calibration.h5").apply(world.model)


def findings(results):
    return " ".join(results["verdict"]["findings"])


def test_the_fit_reaches_the_noise_in_spite_of_drift(lab):
    fit = lab[1]["fit"]
    assert fit["drift_deg"] > 60
    assert fit["error_db"] < min(-24, fit["repeat_error_db"] + 3)


def test_dead_elements_and_the_cable_delay_are_found(lab):
    folder, results, world = lab
    calibration = load_calibration(folder / "calibration.h5")
    assert np.array_equal(calibration.acts_as.max(axis=1) == 0, world.flaws.dead)
    row, column = divmod(np.flatnonzero(world.flaws.dead)[0], 16)
    assert f"({row}, {column})" in findings(results)
    assert calibration.cable_delay_s == pytest.approx(23e-9, abs=0.1e-9)
    assert results["fit"]["extra_settling_s"] == [0, 0]


def test_the_calibrated_states_beat_the_drawing_and_fade_out_of_band(lab):
    folder, _, world = lab
    model = corrected(folder, world)
    assert state_error(world, model) < 0.04 < state_error(world, world.model)
    working, far_hz = ~world.flaws.dead, [5.15e9]
    far, drawn = model.state_reflections(far_hz), world.model.state_reflections(far_hz)
    assert far[working] == pytest.approx(drawn[working], abs=0.02)
    assert np.array_equal(far[~working, 0], far[~working, 1])


@pytest.mark.parametrize(
    "simulation",
    [{"noise_figure": 55}, {"scene": {"echoes": 20}}, {"scene": {"echoes": 60, "echo_level": 0}}],
    ids=["noise", "echoes", "rich"],
)
def test_neither_noise_nor_the_room_is_blamed_on_the_surface(tmp_path, simulation):
    results, world = calibrate(tmp_path, simulation=simulation)
    assert results["calibration"]["broken_elements"] == 0
    assert state_error(world, corrected(tmp_path, world)) <= 1.01 * state_error(world, world.model)


def test_coupling_shows_as_error_above_the_noise(tmp_path):
    fit = calibrate(tmp_path, profile=SMALL, simulation={"coupling": 0.3, "noise_figure": 0})[0][
        "fit"
    ]
    assert fit["error_db"] > fit["repeat_error_db"] + 15


@pytest.mark.parametrize("bits", [1, 2])
def test_power_alone(tmp_path, bits):
    results, world = calibrate(
        tmp_path,
        {"use_phase": False},
        profile={"rows": 8, "columns": 12, "bits": bits},
        receiver=SWEEP | {"points": 3},
        geometry=GEOMETRY,
        simulation={"stuck": [{"row": 2, "column": 5}], "state_spread": 8, "gain_drift": 500},
    )
    assert results["fit"]["error_db"] < -24
    dead, _ = results["verdict"]["findings"]
    assert dead == "Dead or stuck in one state, at (row, column) from 0: (2, 5)."
    assert state_error(world, corrected(tmp_path, world)) < 0.07


def test_a_receiver_whose_phase_drifts(tmp_path):
    at = {"frequency": "5.55 GHz"}
    results, _ = calibrate(
        tmp_path,
        profile=SMALL,
        receiver={"profile": "rs-fsw", "measure": "tone", "locked": True} | at,
        source={"profile": "rs-generator", "power": -10} | at,
    )
    assert results["calibration"]["used_phase"]
    assert results["fit"]["error_db"] < -25


def test_a_stuck_diode(tmp_path):
    stuck = [{"row": 1, "column": 2, "bit": 1, "at": 1}, {"row": 3, "column": 6, "bit": 0}]
    results, _ = calibrate(tmp_path, profile=SMALL | {"bits": 2}, simulation={"stuck": stuck})
    assert "act as 2, 3, 2, 3, at (row, column) from 0: (1, 2)." in findings(results)
    assert "act as 0, 0, 2, 2, at (row, column) from 0: (3, 6)." in findings(results)


def test_states_in_another_order_than_the_profile_says(tmp_path):
    campaign = write_campaign(tmp_path, "calibrate")
    with load_bench(write_bench(tmp_path, SMALL | {"bits": 2})) as bench:
        world = bench.stand_in.world
        gray = replace(world.model.states, values=world.model.states.values[[0, 1, 3, 2]])
        world.flaws.model = replace(world.model, states=gray)
        results = run_campaign(campaign, bench, tmp_path / "calibration.h5")["results"]
    assert "The states are not as the profile says" in findings(results)
    states = corrected(tmp_path, world).state_reflections(CENTRE_HZ)[..., 0].mean(axis=0)
    assert states / states[0] == pytest.approx([1, -1j, 1j, -1], abs=0.05)


@pytest.mark.parametrize(
    ("fault", "shown"),
    [
        ("mirrored", np.fliplr),
        ("upside down", np.flipud),
        ("quarter turn clockwise", lambda pattern: np.rot90(pattern, -1)),
        ("reversed in runs of 8", lambda pattern: pattern.reshape(-1, 8)[:, ::-1]),
    ],
)
def test_a_wrong_order_is_named_and_codebooks_focus_again(tmp_path, fault, shown):
    flaws = {"miswired": fault, "state_spread": 0} | PLAIN
    results, world = calibrate(
        tmp_path, {"patterns": 400, "check_order": True}, geometry=GEOMETRY, simulation=flaws
    )
    assert results["verdict"]["findings"][0].endswith(f": {fault}.")
    bench = load_bench(write_bench(tmp_path, geometry=GEOMETRY, calibration="calibration.h5"))
    before, after = (
        codebooks.focusing(model, CENTRE_HZ[0], GEOMETRY["tx"], GEOMETRY["rx"])[0]
        for model in (replace(bench.surface.model, neighbour_terms=None), bench.model)
    )
    assert np.mean(shown(after).ravel() == before.ravel()) > 0.98
    assert abs(world.s21_of(after, CENTRE_HZ, 0)) > 1.4 * abs(world.s21_of(before, CENTRE_HZ, 0))


def test_without_positions_it_says_that_a_mirror_would_not_show(tmp_path):
    results, _ = calibrate(tmp_path, profile=SMALL, simulation={"miswired": "mirrored"})
    assert not findings(results)
    assert "mirrored" in results["verdict"]["not_checked"][0]
    assert results["calibration"]["cable_delay_s"] is None


@pytest.mark.parametrize("check_order", [False, True])
@pytest.mark.parametrize(
    "truth", [{"rx": [-1.2, 0.2, 2]}, {"tx": [0.3, 0.5, 1.6], "rx": [-1.6, 0.1, 2]}], ids=str
)
def test_wrong_positions_never_change_a_sound_order(tmp_path, truth, check_order):
    tables = {"profile": SMALL, "geometry": GEOMETRY, "simulation": {"scene": truth}}
    results, world = calibrate(tmp_path, {"check_order": check_order}, **tables)
    assert np.array_equal(corrected(tmp_path, world).positions_m, world.model.positions_m)
    assert "another direction or distance than [geometry]" in findings(results)
    assert results["calibration"]["cable_delay_s"] is None
    assert ("not ruled out" in results["verdict"]["not_checked"][0]) != check_order


def test_typed_positions_only_name_a_mirror(tmp_path):
    flaws = {"miswired": "mirrored"}
    results, _ = calibrate(tmp_path, profile=SMALL, geometry=GEOMETRY, simulation=flaws)
    assert not results["calibration"]["order_changed"]
    assert "would fit: mirrored" in results["verdict"]["not_checked"][0]


def test_an_operator_who_moves_the_wrong_way_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setitem(link._SHIFTS, "shift right", (-0.2, 0, 0))
    results, _ = calibrate(tmp_path, {"check_order": True}, profile=SMALL, geometry=GEOMETRY)
    assert not results["calibration"]["order_changed"]
    assert "another way than was asked" in findings(results)


def test_positions_in_centimetres_give_no_cable_delay(tmp_path):
    near = {"tx": [-0.3, 0.2, 0.7], "rx": [0.5, 0, 0.8]}
    typed = {end: [100 * metres for metres in at] for end, at in near.items()}
    results, _ = calibrate(tmp_path, profile=SMALL, geometry=typed, simulation={"scene": near})
    assert results["calibration"]["cable_delay_s"] is None
    assert "which are in metres" in findings(results)


@pytest.mark.parametrize("tx", [[-0.7, 0, 0.7], [-1, 0, 5]])
def test_one_position_in_centimetres_gives_no_cable_delay_either(tmp_path, tx):
    typed = {"tx": [100 * metres for metres in tx], "rx": [1.5, 0.3, 2.5]}
    results, _ = calibrate(
        tmp_path, profile=SMALL, geometry=typed, simulation={"scene": {"tx": tx}}
    )
    assert results["calibration"]["cable_delay_s"] is None


def test_a_move_that_looks_askew_on_four_rows_changes_no_order():
    assert outcomes(50_027, miswired=False) == ["left_as_it_is"] * 2


def test_sound_benches_with_rough_positions_are_left_alone():
    scores = score_orders(range(12), workers=1)
    assert all(
        outcome.startswith(("left_as", "left_with"))
        for key in scores
        if "sound" in key
        for outcome in scores[key]
    )
    assert not any("wrongly_corrected" in counts for counts in scores.values())


@pytest.mark.parametrize("seed", [60_045, 60_136], ids=["like a swap", "like a mirrored tile"])
def test_a_small_tiles_fault_is_not_taken_for_another(seed):
    assert outcomes(seed, miswired=True) == ["put_right"] * 2


def test_a_calibration_that_leaves_the_order_open_is_refused(lab):
    calibration = replace(load_calibration(lab[0] / "calibration.h5"), order_is_open=True)
    with pytest.raises(InputError, match="could not tell which"):
        calibration.apply(lab[2].model)


def test_the_states_of_one_bit_are_named_as_not_checked(lab):
    assert any("[characterise] with plate = true" in n for n in lab[1]["verdict"]["not_checked"])


@pytest.mark.parametrize(("bits", "phase"), [(1, True), (1, False), (2, True)])
def test_the_neighbour_term_is_measured(tmp_path, bits, phase):
    flaws = {"neighbours": {"x": [0.03, 0], "y": [0.05, -0.1]}, "stuck": [{"row": 2, "column": 5}]}
    tables = {"profile": SMALL | {"bits": bits}, "receiver": SWEEP | {"points": 3}}
    results, world = calibrate(tmp_path, {"use_phase": phase}, simulation=flaws, **tables)
    assert corrected(tmp_path, world).neighbour_terms == pytest.approx(
        (0.03, 0.05 - 0.1j), abs=0.01
    )
    assert results["fit"]["error_db"] < -22
    if phase:
        scene = {"kind": "twin", "calibration": "calibration.h5"}
        twin = load_bench(write_bench(tmp_path, simulation={"scene": scene}, **tables))
        patterns = world.model.random_patterns(20, np.random.default_rng(5))
        real, copied = (
            np.array([w.s21_of(p, CENTRE_HZ, 0) for p in patterns])
            for w in (world, twin.stand_in.world)
        )
        assert np.linalg.norm(real - copied) < 0.08 * np.linalg.norm(real)


def test_sixteen_bits_are_calibrated_at_a_few_codes(tmp_path):
    flaws = {"state_spread": 12, "stuck": [{"row": 1, "column": 2}]}
    profile = {"rows": 6, "columns": 6, "bits": 16}
    results, world = calibrate(tmp_path, profile=profile, simulation=flaws)
    assert "(1, 2)" in findings(results) and results["calibration"]["broken_elements"] == 1
    assert state_error(world, corrected(tmp_path, world)) < 0.5 * state_error(world, world.model)
    assert any("8 of the 65,536 codes" in note for note in results["verdict"]["not_checked"])


def test_one_of_several_surfaces_with_two_polarisations(tmp_path):
    wall = {
        "name": "wall",
        "profile": "surface.toml",
        "position": [2.5, 0, 0],
        "facing": [-1, 0, 2],
    }
    tables = {
        "profile": SMALL | {"polarisations": 2},
        "surface": [{"name": "front", "profile": "open-source-ris"}, wall],
        "simulation": {"surfaces": {"wall": {"stuck": [{"row": 3, "column": 4}]}}},
    }
    with pytest.raises(InputError, match="say which surface"):
        calibrate(tmp_path, **tables)
    assert "(3, 4)" in findings(calibrate(tmp_path, {"surface": "wall"}, **tables)[0])
    wall["calibration"] = "calibration.h5"
    states = load_bench(write_bench(tmp_path, **tables)).models["wall"].state_reflections(CENTRE_HZ)
    assert np.flatnonzero(states[:, 0] == states[:, 1]).tolist() == [3 * 8 + 4]


def tiles(columns):
    return [{"profile": "surface.toml", "tile": [0, column]} for column in columns]


@pytest.mark.parametrize(
    ("flaws", "finding"),
    [
        ({"dead_board": 1}, "Board 1 is dead."),
        ({"miswired": "half turn", "miswired_board": 2}, "Board 2 is not the way round"),
    ],
)
def test_a_faulty_tile(tmp_path, flaws, finding):
    tables = {"profile": SMALL, "surface": tiles([0, 1, 2]), "geometry": GEOMETRY}
    assert findings(calibrate(tmp_path, simulation=flaws, **tables)[0]).startswith(finding)


def test_boards_on_each_others_ports(tmp_path):
    campaign = write_campaign(tmp_path, "calibrate")
    with load_bench(write_bench(tmp_path, SMALL, surface=tiles([0, 1]))) as bench:
        halves = np.hsplit(np.arange(128).reshape(8, 16), 2)
        for name, elements in zip(["surface1", "surface0"], halves, strict=True):
            bench.stand_in.world.add_board(name, elements)
        results = run_campaign(campaign, bench, tmp_path / "calibration.h5")["results"]
    assert findings(results).startswith("Boards 0 and 1 are in each other's places.")


@pytest.mark.parametrize("settling_s", [0.004, 0.03])
def test_a_slow_surface_is_timed_and_waited_for(tmp_path, settling_s):
    receiver = SWEEP | {"points": 101, "if_bandwidth": "10 kHz"}
    simulation = {"settling": settling_s}
    results, _ = calibrate(tmp_path, profile=SMALL, receiver=receiver, simulation=simulation)
    least_s, most_s = results["fit"]["extra_settling_s"]
    # The acknowledgement and the trigger take up to a millisecond of it.
    assert least_s < settling_s < most_s + 1e-3 < 2.5 * settling_s
    assert "longer to settle" in findings(results)
    assert results["fit"]["error_db"] < -25


def test_a_twin_gives_the_labs_traces(lab):
    folder, _, world = lab
    scene = {"kind": "twin", "calibration": "calibration.h5"}
    twin = load_bench(write_bench(folder, name="twin.toml", simulation={"scene": scene}))
    between_hz = np.linspace(5.5e9, 5.6e9, 17)
    patterns = world.model.random_patterns(20, np.random.default_rng(5))
    real, copied = (
        np.array([w.s21_of(p, between_hz, w.began_s) for p in patterns])
        for w in (world, twin.stand_in.world)
    )
    copied *= np.exp(1j * np.angle(np.vdot(copied, real)))  # the cables have drifted since
    assert np.linalg.norm(real - copied) < 0.05 * np.linalg.norm(real)
    with pytest.raises(InputError, match=r"measured from 5\.5 to 5\.6 GHz"):
        twin.stand_in.world.s21_of(patterns[0], np.array([5.7e9]), 0)


def test_only_this_surfaces_calibration_is_accepted(lab, tmp_path):
    path = lab[0] / "calibration.h5"
    with pytest.raises(InputError, match="is a calibration of open-source-ris"):
        load_bench(write_bench(tmp_path, SMALL, calibration=str(path))).model  # noqa: B018
    small = load_bench(write_bench(tmp_path, SMALL)).model
    with pytest.raises(InputError, match="this bench has surface"):
        load_calibration(path).apply(small)
    other = tmp_path / "other.h5"
    other.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged"):
        load_calibration(other)
    other.write_bytes(path.read_bytes())
    with h5py.File(other, "r+") as file:
        file["results/calibration/version"][()] = 99
    with pytest.raises(InputError, match="newer release"):
        load_calibration(other)


def test_a_calibration_is_refused_once_the_mounting_has_changed(lab, tmp_path):
    calibration = load_calibration(lab[0] / "calibration.h5")
    slower, mirrored = (
        load_bench(write_bench(tmp_path, surface={"profile": "open-source-ris"} | keys))
        for keys in ({"settling": "5 ms"}, {"mirror": True})
    )
    calibration.check_layout(slower.surface.describe())
    with pytest.raises(InputError, match="another profile or mounting"):
        calibration.check_layout(mirrored.surface.describe())


def test_the_study_scores_a_room():
    scores = score_calibrations(range(1))
    assert (scores["dead"], scores["dead_missed"], scores["falsely_dead"]) == (5, 0, 0)
    assert scores["worst"]["state_error"] < scores["worst"]["drawn_state_error"]
    assert scores["wrong_orders"] == {"put_right": 1}


def test_refusals(tmp_path):
    with pytest.raises(InputError, match="need at least 329 patterns"):
        calibrate(tmp_path, {"patterns": 100})
    with pytest.raises(InputError, match="past the limit"):
        calibrate(tmp_path, profile={"rows": 128, "columns": 128})
    with pytest.raises(InputError, match="this needs phase"):
        calibrate(tmp_path, {"check_order": True, "use_phase": False})
    with pytest.raises(DeviceError, match="no more than noise"):
        calibrate(tmp_path, profile=SMALL, simulation={"dead_share": 1})
    with pytest.raises(InputError, match="holds no calibration"):
        load_calibration(tmp_path / "calibration.h5")


def test_a_stopped_calibration_reports_and_resumes(tmp_path):
    control, out = Control(), tmp_path / "run.h5"

    def stop(message):
        if message.topic == "run.point" and message.body["index"] == 150:
            control.stop()

    campaign, bench = write_campaign(tmp_path, "calibrate"), write_bench(tmp_path, SMALL)
    with pytest.raises(Stopped):
        run_campaign(campaign, bench, out, control=control, listeners=[stop])
    assert "This run is partial" in write_report(out).read_text("utf-8")
    assert resume(out)["results"]["fit"]["error_db"] < -20
    assert "What to do next" in write_report(out, overwrite=True).read_text("utf-8")
