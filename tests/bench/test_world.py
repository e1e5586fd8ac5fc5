"""The simulated world for a whole bench, against closed forms."""

import tomllib

import numpy as np
import pytest

import hil
from hil.errors import InputError
from hil.rf.codebooks import focusing
from hil.sim.prompts import actions_for
from hil.sim.serve import emulated

HZ = np.array([5.5e9])
WAVELENGTH_M = 299_792_458 / HZ[0]
VNA = {"profile": "keysight-pna", "frequency": HZ[0], "if_bandwidth": 10, "power": 0}
FREE_SPACE = {"echoes": 0, "static": -300, "antenna_gain": 12}
SIDE_M, OFF = 8 * 0.04, np.zeros((8, 8), int)  # 0.73 wavelengths apart, so with grating lobes


@pytest.fixture
def tables(tmp_path):
    """A bench with an ideal 8 x 8 board in free space."""
    (tmp_path / "ideal.toml").write_text("rows = 8\ncolumns = 8\npitch = 0.04\nfrequency = 5.5e9")

    def make(scene=None, surface=({},), **more):
        return {
            "surface": [{"profile": tmp_path / "ideal.toml"} | keys for keys in surface],
            "receiver": VNA,
            "simulation": {
                "state_spread": 0,
                "noise_figure": 0,
                "scene": FREE_SPACE | (scene or {}),
            },
        } | more

    return make


def radar_s21(out_m, back_m, angle_deg=0.0):
    """Of a flat plate that is lit along its normal and seen from an angle, by physical optics."""
    sine, cosine = np.sin(np.radians(angle_deg)), np.cos(np.radians(angle_deg))
    lobes = np.sinc(SIDE_M * sine / WAVELENGTH_M) ** 2 * cosine
    cross_section_m2 = 4 * np.pi * SIDE_M**4 / WAVELENGTH_M**2 * lobes
    power = 10**2.4 * WAVELENGTH_M**2 * cross_section_m2 / (4 * np.pi) ** 3
    return np.sqrt(power) / (out_m * back_m)


def at_angle(angle_deg, range_m=50):
    return [range_m * np.sin(np.radians(angle_deg)), 0, range_m * np.cos(np.radians(angle_deg))]


@pytest.mark.parametrize("angle_deg", [0, 5, 14, 50])
def test_a_plate_obeys_physical_optics_whatever_the_pattern(tables, tmp_path, angle_deg):
    bench = tables({"tx": [0, 0, 30], "rx": at_angle(angle_deg)})
    with hil.record(bench, tmp_path / "run.h5") as session:
        session.prompt("Place the metal plate.")
        world = session.bench.stand_in.world
        for pattern in (OFF, np.eye(8, dtype=int)):
            level = abs(world.s21_of(pattern, HZ, 0))
            assert level == pytest.approx(radar_s21(30, 50, angle_deg), rel=0.03)


def test_a_sweep_measures_the_surface_the_plate_and_nothing(tables, tmp_path):
    prompts = ["", "Replace the surface with the plate", "Remove it", "Put the surface back"]
    (tmp_path / "off.csv").write_text(",".join("0" * 64))
    bench = tables({"tx": [0, 0, 3], "rx": [0.1, 0, 3]})
    sweep = {"patterns": tmp_path / "off.csv", "prompts": prompts}
    hil.run_campaign({"sweep": sweep}, bench, tmp_path / "run.h5")
    with hil.open_run(tmp_path / "run.h5") as run:
        surface, plate, nothing, again = run.response[:][:, 0]
    assert plate == pytest.approx(-surface, rel=0.01) and again == pytest.approx(surface, rel=1e-3)
    assert abs(nothing) < 1e-4 * abs(surface)


@pytest.mark.parametrize(
    ("text", "actions"),
    [
        ("Ready?", []),
        ("Place the object in the region, then step away.", ["place"]),
        ("Now REMOVE it and press Enter", ["remove"]),
        ("Please put a metal plate in front of the surface.", ["place plate a"]),
        (
            "Mount the plate on Wall and remove the wall",
            ["remove surface wall", "place plate wall"],
        ),
        ("Place nothing in its place", ["remove surface a"]),
        ("Place the absorber over the surface", None),
        ("Rotate the horn by 90 degrees", None),
        ("Metal plate", None),
    ],
)
def test_what_the_operator_makes_of_a_prompt(text, actions):
    arguments = text, "continue", ("object", "plate", "surface"), ["a", "wall"]
    if actions is None:
        with pytest.raises(InputError, match="cannot do"):
            actions_for(*arguments)
    else:
        assert actions_for(*arguments) == actions


def test_a_prompt_that_the_scene_cannot_obey_is_refused_before_the_run(tables, tmp_path):
    bench = tables(geometry={"tx": [-1, 0, 1], "rx": [1, 0, 1]})
    campaign = {"sweep": {"random": 2, "prompts": ["Place the chair", "Place the metal plate"]}}
    bench["simulation"] = {"scene": {"kind": "room", "object": "none"}}
    with pytest.raises(InputError, match='cannot do "Place the metal plate"'):
        hil.run_campaign(campaign, bench, tmp_path / "run.h5")
    assert not list(tmp_path.glob("run*"))
    bench["simulation"]["prompts"] = {"Place the metal plate": ""}
    assert hil.run_campaign(campaign, bench, tmp_path / "run.h5")["points"] == 4


def test_s11_is_the_antennas_match_plus_the_surfaces_echo(tables, tmp_path):
    bench = tables({"tx": [0, 0, 20], "rx": at_angle(40)}, receiver=VNA | {"parameter": "S11"})
    with hil.record(bench, tmp_path / "run.h5") as session:
        off, on = session.measure([OFF, OFF + 1])[:, 0]
    assert abs(off + on) / 2 == pytest.approx(0.1, rel=1e-3)
    assert abs(off - on) / 2 == pytest.approx(radar_s21(20, 20), rel=0.02)


def test_each_port_has_its_own_antenna_and_the_room_is_reciprocal(tables):
    receiver = VNA | {"position": [at_angle(0), at_angle(5), at_angle(14)]}
    world = hil.load_bench(tables({"tx": [0, 0, 30]}, receiver=receiver)).stand_in.world
    for port, angle_deg in ((2, 0), (3, 5)):
        s_i1 = world.s21_of(OFF, HZ, 0, ports=(port, 1))
        assert abs(s_i1) == pytest.approx(radar_s21(30, 50, angle_deg), rel=0.03)
        assert s_i1 == world.s21_of(OFF, HZ, 0, ports=(1, port))
    assert abs(world.s21_of(OFF, HZ, 0, ports=(3, 2))) == pytest.approx(radar_s21(50, 50, 5), 0.03)


def test_a_surface_on_another_wall_serves_the_receiver_that_it_is_focused_on(tables):
    wall = {"name": "wall", "position": [3, 0.2, 2], "facing": [-1, 0, 0]}
    users = {"near": [1.0, 0.0, 1.0], "far": [0.5, 0.4, 3.0]}
    bench = hil.load_bench(
        tables(
            surface=[{"name": "front", "profile": "open-source-ris"}, wall],
            receiver=[VNA | {"name": name, "position": at} for name, at in users.items()],
            geometry={"tx": [0, 0, 2]},
        )
    )
    world, elements_m = (
        bench.stand_in.world,
        bench.poses["wall"].to_room(bench.models["wall"].positions_m),
    )
    np.testing.assert_allclose(elements_m[0], [3, 0.2 + 0.14, 2 - 0.14])  # top left, from the front
    for aimed in users:
        geometry = bench.geometry_of("wall", aimed)
        (beam,) = focusing(bench.models["wall"], HZ[0], geometry.tx, [geometry.rx])
        by_wall = {
            name: abs(
                world.s21_of({"wall": beam}, HZ, 0, name)
                - world.s21_of({"wall": 1 - beam}, HZ, 0, name)
            )
            for name in users
        }
        assert by_wall.pop(aimed) > 3 * max(by_wall.values())


def moved(bench, **positions):
    with hil.load_bench(bench) as opened:
        for name, position in positions.items():
            opened.axes[name].move(position)
        return opened.stand_in.world.s21_of(OFF, HZ, opened.clock.now())


def test_pan_and_tilt_aim_a_mirror(tables):
    axes = [{"name": "pan"}, {"name": "tilt"}]
    pan, tilt = np.radians([20, 10])
    normal = np.array([np.sin(pan) * np.cos(tilt), np.sin(tilt), np.cos(pan) * np.cos(tilt)])
    bench = tables({"tx": 30 * normal, "rx": 50 * normal}, positioner=axes)
    assert abs(moved(bench, pan=20, tilt=10)) == pytest.approx(radar_s21(30, 50), rel=0.01)


def test_the_feed_can_ride_with_the_surface_and_a_receiver_on_an_arm(tables):
    scene = {"tx": [0, 0, 30], "rx": [0, 0, 50]}
    for carries in (["surface", "tx"], "rx"):
        level = abs(moved(tables(scene, positioner={"carries": carries}), positioner=5))
        assert level == pytest.approx(radar_s21(30, 50, 5), rel=0.02)


def test_a_scanner_on_a_turned_wall_slides_in_metres(tables):
    wall, tx_m = [{"position": [3, 0, 2], "facing": [-1, 0, 0]}], [1, 0, 2]
    axes = [{"name": name, "unit": "mm", "limits": [0, "1 m"]} for name in "yx"]
    scanned = tables({"tx": tx_m, "rx": [1.5, 0, 1]}, wall, positioner=axes)
    there = tables({"tx": tx_m, "rx": [1.5, 0.2, 1.5]}, wall)
    assert moved(scanned, x=0.5, y=0.2) == pytest.approx(moved(there), rel=1e-4)


def test_a_resumed_run_finds_the_room_as_every_prompt_left_it(tables, tmp_path):
    def script(stop):
        with hil.record(tables(), tmp_path / "run.h5", resume=True) as session:
            for text in ("Remove the surface", "Ready?"):
                session.prompt(text)
                session.measure(OFF)
            if stop:
                raise KeyboardInterrupt
            return session.measure(OFF)

    with pytest.raises(KeyboardInterrupt):
        script(stop=True)
    assert abs(script(stop=False)) < 1e-7


def test_the_object_rides_too(tables):
    def echo(angle_deg, object_m):
        bench = tables({"object": object_m}, positioner={"carries": "object"})
        with hil.load_bench(bench) as opened:
            opened.positioner.move(angle_deg)
            world, now_s = opened.stand_in.world, opened.clock.now()
            empty = world.s21_of(OFF, HZ, now_s)
            opened.stand_in.operator("Place the object")
            return world.s21_of(OFF, HZ, now_s) - empty

    assert abs(echo(0, [0, 0, 1])) > 1e-5
    assert echo(30, [0, 0, 1]) == pytest.approx(echo(0, at_angle(30, 1)), rel=1e-3)


def test_each_analyser_hears_its_own_source_alone(tables):
    with hil.load_bench(tables(receiver=[VNA, VNA])) as bench:
        bench.sources[1].set_rf(True)
        levels = []
        for receiver in bench.receivers.values():
            receiver.acquire()
            levels.append(abs(receiver.fetch()[0]))
        assert levels[0] < 1e-7 and levels[1] > 1e-6
    assert [rf.at(np.inf) for rf in bench.stand_in.world.sources.values()] == [None, None]


def test_a_flaw_is_of_the_surface_that_it_names(tables):
    bench = tables(surface=[{"name": "a"}, {"name": "b"}])
    bench["simulation"] |= {"dead_board": 0, "surfaces": {"b": {"dead_share": 0.25}}}
    flaws = hil.load_bench(bench).stand_in.world.surfaces
    assert [flaws[name].dead.sum() for name in "ab"] == [64, 16]


@pytest.mark.parametrize(
    ("more", "simulation", "message"),
    [
        ({"receiver": VNA | {"parameter": "S11"}}, {"scene": {"kind": "street"}}, "simulate S11"),
        ({"positioner": {}}, {"scene": {"kind": "street"}}, "simulate a positioner"),
        ({"surface": [{}, {"name": "b"}]}, {"scene": {"kind": "street"}}, "several surfaces"),
        ({}, {"miswired_board": 0}, "needs `miswired`"),
        ({}, {"scene": {"static": 0, "leakage": -50}}, "same level"),
        ({}, {"scene": {"receivers": {"phone": [0, 0, 1]}}}, 'no receiver is named "phone"'),
        ({}, {"surfaces": {"wall": {}}}, 'no surface is named "wall"'),
        (
            {},
            {"faults": {"schedule": [{"kind": "reboot", "device": "receiver"}]}},
            "only a surface",
        ),
    ],
)
def test_what_would_have_no_effect_is_refused(tables, more, simulation, message):
    with pytest.raises(InputError, match=message):
        hil.load_bench(tables(**more) | {"simulation": simulation})


def test_an_emulated_bench_keeps_its_names_and_places(tables):
    wall = {"name": "wall", "facing": [-1, 0, 0]}
    bench = tables(
        surface=[{}, wall | {"position": [3, 0, 1.8]}, wall | {"position": [3, 0, 2.2]}],
        receiver=VNA | {"name": "vna", "position": [1, 0, 2]},
        positioner={"name": "arm", "carries": "vna"},
    )
    with emulated(bench) as served, hil.load_bench(tomllib.loads(served.bench_text)) as real:
        assert list(real.devices) == ["vna", "surface", "wall0", "wall1", "arm"]
        assert real.geometry_of("wall").rx == (0, 0, 2) and real.mounts["arm"].carries == ("vna",)
        shown = real.models["wall"].random_patterns(1, np.random.default_rng(0))[0]
        real.surfaces["wall"].send(shown)
        real.surfaces["wall"].wait()
        np.testing.assert_array_equal(served.simulation.world.pattern(np.inf, "wall"), shown)
        assert shown.shape == (8, 16) and not served.simulation.world.pattern(np.inf).any()
