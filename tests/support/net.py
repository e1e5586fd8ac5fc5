"""Nodes whose simulated world the tests can look into."""

import time
from contextlib import closing, contextmanager
from dataclasses import dataclass

from hil.bench.file import BenchFile
from hil.net.node import Node, offers_of, serve
from hil.sim.simulation import Simulation


def eventually(condition, pause_s=0.01):
    deadline_s = time.monotonic() + 90
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(pause_s)
    return result


@dataclass
class Far:
    node: Node
    simulation: Simulation

    @property
    def rf_on(self):
        return self.simulation.world.rf_dbm.at(time.perf_counter()) is not None


@contextmanager
def far_bench(bench, keys=None):
    """Serves every device of a simulated bench file."""
    with (
        closing(Simulation(BenchFile.load(bench), "wire")) as simulation,
        serve(offers_of(simulation.attach()), keys=keys) as node,
    ):
        yield Far(node, simulation)


def write_controller(folder, address, roles=("surface", "receiver"), each="", more=""):
    tables = [f'[{role}]\nremote = "{address}"\ntimeout = 20\n{each}\n' for role in roles]
    path = folder / "controller.toml"
    path.write_text("".join(tables) + "[geometry]\ntx = [-1.0, 0.0, 1.5]\n" + more)
    return path
