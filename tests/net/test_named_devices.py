"""A bench of several surfaces, receivers and axes, all behind one node."""

import math
from contextlib import closing

import numpy as np
from support.core import write
from support.net import NAMED, Outsider, far_bench, write_named

from hil import load_bench, open_run, record
from hil.errors import DeviceFault
from hil.net import node
from hil.net.service import Offer
from hil.rf.surface import SurfaceModel


def test_every_kind_of_device_gives_through_a_node_what_the_world_holds(tmp_path):
    with far_bench(write_named(tmp_path)) as far:
        world, remote = far.simulation.world, f'remote = "{far.node.address}"\ntimeout = 20'
        # In another order than the node's, since they are found by name.
        tables = [f'[[{role}]]\nname = "{name}"\n{remote}\n' for name, role in NAMED[::-1]]
        with (
            load_bench(write(tmp_path / "laptop.toml", "".join(tables))) as bench,
            record(bench, tmp_path / "run.h5") as session,
        ):
            assert [axis.unit for axis in bench.axes.values()] == ["m", "degree"]
            session.move(0.02, "x")
            session.move(2, "azimuth")
            rng = np.random.default_rng(0)
            patterns = {name: model.random_patterns(6, rng) for name, model in bench.models.items()}
            read = session.read(patterns)
            now_s, frequencies_hz = bench.clock.now(), bench.receivers["vna"].frequencies_hz
            for row in range(6):
                shown = {name: each[row] for name, each in patterns.items()}
                for name, ports in (("vna_S21", (2, 1)), ("vna_S11", (1, 1))):
                    truth = world.s21_of(shown, frequencies_hz, now_s, "vna", ports)
                    np.testing.assert_allclose(read[name][row], truth, atol=5e-6)
            session.rf_off()
            assert world.rf_dbm.at(math.inf) is None
    with open_run(tmp_path / "run.h5") as run:
        assert (run.states_wall.dtype, run.states_door.shape[1]) == (np.uint16, 2)
        assert run.reading_phone.shape == (6,) and (run.reading_phone % 0.5 == 0).all()
        np.testing.assert_allclose([run.axis_x[0], run.axis_azimuth[0]], [0.02, 2], atol=1e-3)


class Board:
    """Notes what it is asked, and cannot take a pattern of ones ahead."""

    model = SurfaceModel.ideal(1, 2, 0.01, 1)
    switch_time_s = preload_time_s = 0.0
    preloads = True
    open = close = wait = confirm = staticmethod(lambda: None)

    def __init__(self):
        self.calls = []

    def describe(self):
        return {"identity": "", "settings": {}}

    def send(self, pattern):
        self.calls.append(("send", pattern.sum()))

    def preload(self, pattern):
        if pattern.all():
            raise DeviceFault("the cable came out.")
        self.calls.append(("preload", pattern.sum()))


def test_a_pattern_sent_ahead_counts_only_after_its_own_switch_and_its_failure_is_told():
    board = Board()
    blank, half, full = ({"states": np.uint8([row])} for row in ([0, 0], [0, 1], [1, 1]))
    with (
        node.serve([Offer("surface", "surface", lambda _: board)]) as served,
        closing(Outsider(served, "surface")) as client,
    ):
        assert "preloading" in client.call("open").body["abilities"]
        client.call("switch", blank, id=10)
        client.send("preload", half, id=10)
        client.call("switch", half, id=11)
        client.send("preload", blank, id=10)  # overtaken on its way
        client.send("preload", full, id=11)
        assert client.call("switch", full, id=12).body["text"] == "the cable came out."
    assert board.calls == [("send", 0), ("preload", 1), ("send", 1)]
