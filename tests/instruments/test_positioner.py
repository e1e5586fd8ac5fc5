import pytest
from support.instruments import SINGLE, Script, is_true, patterns, simulated

from hil.campaign.engine import Engine
from hil.control import Control
from hil.drivers.visa import create_positioner
from hil.errors import DeviceError, DeviceFault, InputError

SEEK = 'move = "SK {angle:.1f}"\nposition = "CP?"\ndone = "*OPC?"\nstop = "ST"'


def scripted(readings, **keys):
    script = Script({b"CP?\n": [f"{reading}\n".encode() for reading in readings]})
    table = {"resource": "memory://script", "move": "SK {angle}", "position": "CP?", "stop": "ST"}
    positioner = create_positioner(table | {"identify": ""} | keys, script.context())
    positioner.open()
    return positioner, script


@pytest.mark.parametrize("route", ["memory", "wire"])
@pytest.mark.parametrize("commands", ["", SEEK])
def test_a_move_returns_when_the_surface_has_turned(route, commands):
    more = f"[positioner]\nspeed = 300\n{commands}"
    with simulated("keysight-pna", SINGLE, route, more) as bench:
        engine, shown = Engine(bench, Control(), print), patterns(bench, 1)
        ((_, (before,)),) = engine.points(zip(shown))
        assert bench.positioner.move(-25.5) == -25.5
        assert bench.stand_in.world.angle_deg(bench.clock.now()) == -25.5
        ((_, (after,)),) = engine.points(zip(shown))
        assert is_true(bench, shown[0], after)
        assert not is_true(bench, shown[0], before)


def test_moves_survive_faults():
    with simulated("keysight-pna", SINGLE, more=f"[positioner]\nspeed = 60\n{SEEK}") as bench:
        engine, faults = Engine(bench, Control(), lambda *_: None), bench.stand_in.faults
        for angle, kind in enumerate(["lost", "late", "garbled", "split", "drop"], 1):
            faults.inject(kind, "positioner", after=4)
            assert (
                engine.change(bench.positioner, lambda a=angle: bench.positioner.move(10 * a))
                == 10 * angle
            )
        assert faults.injected.total() == 5


def test_it_waits_out_an_overshoot_and_reads_angles_with_units_from_0_to_360():
    positioner, script = scripted([f"{a} DEGREES" for a in (0, 0, 355, 350, 349, 350.05, 350.05)])
    assert positioner.move(-10) == pytest.approx(-9.95)
    assert b"SK -10\n" in script.sent
    assert script.replies[b"CP?\n"] == []


def test_a_stalled_table_is_stopped_and_reported():
    positioner, script = scripted([3] * 1000)
    with pytest.raises(DeviceFault, match="at 3° and not at rest on 20°"):
        positioner.move(20)
    assert script.sent[-1] == b"ST\n"


def test_an_angle_beyond_the_limits_is_never_sent():
    positioner, script = scripted([0], limits=[-60, 60])
    for angle in (61, float("nan")):
        with pytest.raises(DeviceError, match="outside its limits"):
            positioner.move(angle)
    assert not [line for line in script.sent if line.startswith(b"SK")]


def scanner(route, x, y):
    shared = 'resource = "TCPIP0::127.0.0.1::5025::SOCKET"\nunit = "mm"\nspeed = "2 m/s"'
    tables = [
        f'[[positioner]]\nname = "{name}"\nmove = "{name} {{position}}"\n{keys}\n{shared}\n'
        'limits = [0, "500 mm"]'
        for name, keys in (("x", x), ("y", y))
    ]
    return simulated("keysight-pna", SINGLE, route, "\n".join(tables))


@pytest.mark.parametrize(
    ("route", "x", "y"),
    [
        ("wire", 'position = "x?"', 'position = "y?"'),
        ("memory", 'position = "XY?"\nfield = 1', 'position = "XY?"\nfield = 2'),
    ],
)
def test_two_axes_share_a_controller_that_takes_one_connection(route, x, y):
    with scanner(route, x, y) as bench:
        x, y = bench.axes.values()
        assert (x.unit, x.move(0.25), y.move(0.0125)) == ("m", 0.25, 0.0125)
        x.close()
        assert y.move(0.1) == 0.1
        x.open()
        assert (x.move(0.2), y.move(0.1)) == (0.2, 0.1)
        assert bench.stand_in.world.positions(bench.clock.now()) == (0.2, 0.1)


def test_two_axes_cannot_read_the_same_position():
    with pytest.raises(DeviceError, match="same position query as x"):
        scanner("memory", 'position = "P?"', 'position = "P?"').__enter__()


def test_a_step_within_the_tolerance_is_still_waited_for():
    with simulated("keysight-pna", SINGLE, more="[positioner]\nspeed = 1") as bench:
        assert [bench.positioner.move(angle) for angle in (0.1, 0.15, 0.15)] == [0.1, 0.15, 0.15]


def test_millimetres_are_sent_and_a_bare_length_is_refused():
    keys = {"move": "X {position:.1f}", "unit": "mm", "limits": ["-10 cm", "400 mm"]}
    positioner, script = scripted([0, 0, 360, 360], **keys)
    assert positioner.move(0.36) == 0.36
    assert b"X 360.0\n" in script.sent
    with pytest.raises(InputError, match='as in "400 mm"'):
        scripted([0], **keys | {"limits": [0, 400]})
