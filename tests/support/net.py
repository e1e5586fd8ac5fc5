"""Nodes whose simulated world the tests can look into."""

import time
from contextlib import closing, contextmanager
from dataclasses import dataclass

import zmq
from support.core import SPAN, write

from hil.bench.file import BenchFile
from hil.net.messages import Message
from hil.net.node import Node, offers_of, serve
from hil.net.sockets import connect, with_port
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


class Outsider:
    """Speaks to one device's port, and sends no heartbeats."""

    def __init__(self, served, name):
        port = served.directory()["devices"][name]["port"]
        self.channel, self.number = connect(zmq.DEALER, with_port(served.address, port)), 0
        self.close = self.channel.close

    def send(self, topic, arrays=None, **body):
        self.number += 1
        self.channel.send(
            Message(topic, {"controller": "me", "id": self.number} | body, arrays or {})
        )

    def call(self, topic, arrays=None, **body):
        self.send(topic, arrays, **body)
        return self.reply()

    def reply(self):
        reply = self.channel.receive(30)
        return self.reply() if reply.topic == "acquired" else reply


NAMED = [
    ("wall", "surface"),
    ("door", "surface"),
    ("vna", "receiver"),
    ("phone", "receiver"),
    ("azimuth", "positioner"),
    ("x", "positioner"),
]
NAMED_BENCH = f"""
[[surface]]
name = "wall"
profile = "fine.toml"
[[surface]]
name = "door"
profile = "openris-dual"
position = [1, 0, 1]
facing = [-1, 0, 0]
[[receiver]]
name = "vna"
profile = "keysight-pna"
parameter = ["S21", "S11"]
power = 0
if_bandwidth = "10 kHz"
{SPAN}
[[receiver]]
name = "phone"
profile = "socket"
unit = "dBm"
step = 0.5
position = [0.3, 0, 2]
[[positioner]]
name = "azimuth"
profile = "scpi"
speed = 360
[[positioner]]
name = "x"
profile = "scpi"
unit = "m"
limits = [0, 1]
speed = 1
[geometry]
tx = [-1.0, 0.0, 1.5]
rx = [0.5, 0.0, 2.0]
[simulation]
noise_figure = 0
"""


def write_named(folder, name="bench.toml"):
    """Two unlike surfaces, three readings and two axes."""
    write(
        folder / "fine.toml",
        'rows = 4\ncolumns = 6\nbits = 16\nfrequency = "5.5 GHz"\n[protocol]\nkind = "reference"',
    )
    return write(folder / name, NAMED_BENCH)


def write_controller(folder, address, roles=("surface", "receiver"), each="", more=""):
    tables = [f'[{role}]\nremote = "{address}"\ntimeout = 20\n{each}\n' for role in roles]
    path = folder / "controller.toml"
    path.write_text("".join(tables) + "[geometry]\ntx = [-1.0, 0.0, 1.5]\n" + more)
    return path
