from types import SimpleNamespace

import numpy as np
import pytest
from support.boards import board, patterns, show, shown, simulated

from hil.bench.tiling import join_surfaces
from hil.errors import DeviceFault, InputError
from hil.rf.surface import SurfaceModel, grid_positions

RIS = {"profile": "open-source-ris"}


def recorder(name="board", shape=(2, 3), **placement):
    """No more than a remote board offers."""
    sent = []
    model = SurfaceModel.ideal(*shape, 0.01, 4)
    return SimpleNamespace(name=name, model=model, placement=placement, send=sent.append, sent=sent)


@pytest.mark.parametrize(
    ("placement", "whole"),
    [
        ({"rotation": 90}, [[4, 1], [5, 2], [6, 3]]),
        ({"rotation": 180}, [[6, 5, 4], [3, 2, 1]]),
        ({"rotation": 270}, [[3, 6], [2, 5], [1, 4]]),
        ({"mirror": True}, [[3, 2, 1], [6, 5, 4]]),
        ({"mirror": True, "rotation": 90}, [[6, 3], [5, 2], [4, 1]]),
    ],
)
def test_a_turned_board_gets_its_own_order(placement, whole):
    lone = recorder(**placement)
    surface = join_surfaces([lone])
    surface.send(np.array(whole))
    assert lone.sent[0].tolist() == [[1, 2, 3], [4, 5, 6]]
    assert surface.model.positions_m == pytest.approx(
        grid_positions(*np.shape(whole), (0.01, 0.01))
    )


def test_positions_give_the_arrangement_and_the_gaps():
    lower, upper = recorder(position=[0.001, -0.02, 0]), recorder(position=[0, 0.02, 0.005])
    surface = join_surfaces([lower, upper])
    surface.send(np.arange(12).reshape(4, 3))
    assert (upper.sent[0][0, 0], lower.sent[0][0, 0]) == (0, 6)
    corners = surface.model.positions_m[[0, -1]]
    assert corners == pytest.approx(np.array([[-0.01, 0.025, 0.005], [0.011, -0.025, 0]]))


@pytest.mark.parametrize("route", ["memory", "wire"])
def test_four_boards_act_as_one(route):
    tiles = [
        RIS | {"tile": [1, 1], "rotation": 180},
        RIS | {"tile": [0, 0]},
        RIS | {"tile": [0, 1], "mirror": True},
        RIS | {"tile": [1, 0]},
    ]
    with simulated(*tiles, more=f'route = "{route}"') as bench:
        surface = bench.surface
        assert surface.model.positions_m == pytest.approx(grid_positions(32, 32, (0.02, 0.013)))
        for pattern in patterns(surface, 3):
            show(surface, pattern)
            assert (shown(bench) == pattern).all()
        surface.confirm()


def test_boards_switch_and_settle_together():
    with simulated(*[RIS | {"settling": "5 ms"}] * 4) as bench:
        began_s = bench.clock.now()
        show(bench.surface, patterns(bench.surface, 1)[0])
        assert bench.clock.now() - began_s == pytest.approx(0.01132)
        assert bench.surface.switch_time_s == pytest.approx(0.01132)


def test_one_boards_restart_is_the_surfaces_fault():
    with simulated(RIS, RIS) as bench:
        surface, (first, second) = bench.surface, patterns(bench.surface, 2)
        before = surface.describe()
        bench.stand_in.faults.inject("reboot", "surface1")
        show(surface, first)
        with pytest.raises(DeviceFault, match="surface1"):
            show(surface, second)
        surface.close()
        surface.open()
        show(surface, second)
        assert (shown(bench) == second).all()
        assert surface.describe() == before


def test_each_board_keeps_its_control_lines_and_its_supply():
    columns = join_surfaces([board("nmea", tile=[0, 0]), board("nmea", tile=[1, 0])]).model
    assert columns.group_of.max() + 1 == 12
    assert columns.first_problem(np.repeat([[1], [2]], 24).reshape(8, 6)) is None
    limited = join_surfaces([board("serpentine"), board("serpentine")]).model
    pattern = np.ones((4, 8), int)
    assert limited.first_problem(pattern) is None
    pattern[:, 4:] = 2
    assert "32 diodes" in limited.first_problem(pattern)[1]


def test_unlike_boards_keep_their_own_reflections():
    boards = [board("open-source-ris"), board("openris")]
    reflections = join_surfaces(boards).model.state_reflections([5.3e9]).reshape(16, 32, 2)
    for column, one in zip((15, 16), boards, strict=True):
        assert reflections[3, column] == pytest.approx(one.model.states.at(5.3e9)[:, 0])


@pytest.mark.parametrize(
    ("boards", "cause"),
    [
        ([recorder("a", tile=[0, 0]), recorder("b", tile=[0, 0])], "a and b are in the same place"),
        ([recorder(tile=[0, 0]), recorder(tile=[1, 10**12])], "rectangle"),
        ([recorder(tile=[0, 0]), recorder("b")], "b has no tile"),
        ([recorder(), recorder("b", rotation=90)], "b does not line up"),
        ([recorder(), board("modbus")], "same states"),
    ],
)
def test_impossible_layouts_are_refused(boards, cause):
    with pytest.raises(InputError, match=cause):
        join_surfaces(boards)
