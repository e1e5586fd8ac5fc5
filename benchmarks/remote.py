"""What a remote device adds to a point, against a bare ZeroMQ round trip in the same run.

The emulators (on ptys and sockets), the node and the echo server are other processes, on loopback.
The bare trip is timed in two ways: back to back, with everything awake and cached, and added to
each local point, which is where a remote device has to make its own.

Emulators compute and poll on the very cores that ZeroMQ's threads need, as hardware would not. So
each case is repeated with devices that only sleep, for as long as the emulated ones should take.
"""

import json
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from copy import copy
from pathlib import Path

import numpy as np
import zmq
from common import table

from hil import load_bench
from hil.campaign.engine import Engine
from hil.control import Control
from hil.devices import Context
from hil.net.keys import load_keys, make_keys
from hil.net.node import serve
from hil.net.remote import create_device
from hil.net.service import Offer
from hil.rf.surface import SurfaceModel

BENCH = """
[simulation]
[surface]
profile = "pin-32x8"
[receiver]
profile = "keysight-pna"
if_bandwidth = "1 MHz"
points = {points}
"""
ECHO = """
import sys, zmq
from zmq.auth import load_certificate
socket = zmq.Context().socket(zmq.REP)
for folder in sys.argv[1:]:
    socket.curve_publickey, socket.curve_secretkey = load_certificate(folder + "/node.key_secret")
    socket.curve_server = True
socket.bind("tcp://127.0.0.1:*")
print(socket.last_endpoint.decode(), flush=True)
while True:
    socket.send(bytes(int(socket.recv())))
"""
ROUNDS, POINTS = 21, 25
ROLES = ("surface", "receiver")
FETCH_S = 100e-6  # a query to an analyser on the same network


class Sleeper:
    """A board and a receiver in one."""

    name, phase, unit, sample_rate_hz = "sleeper", "coherent", "1", None
    model = SurfaceModel.ideal(8, 32, 0.005, 2)
    open = close = confirm = staticmethod(lambda: None)

    def __init__(self, points, switch_time_s, sweep_time_s, fetch_time_s):
        self.frequencies_hz, self.fetch_time_s = np.arange(points), fetch_time_s
        self.switch_time_s, self.sweep_time_s, self.sweeps = switch_time_s, sweep_time_s, 0

    def describe(self):
        return {"identity": "", "settings": {}}

    def send(self, pattern):
        self.ready_s = time.perf_counter() + self.switch_time_s

    def wait(self):
        time.sleep(max(self.ready_s - time.perf_counter(), 0))

    def acquire(self):
        time.sleep(self.sweep_time_s)
        self.sweeps += 1

    def fetch(self):
        time.sleep(self.fetch_time_s)
        return np.full(len(self.frequencies_hz), self.sweeps, np.complex64)


def serve_sleepers(timing, keys=None):
    offers = [Offer(role, role, lambda _: Sleeper(*json.loads(timing))) for role in ROLES]
    with serve(offers, keys=keys) as node:
        print(node.address, flush=True)
        threading.Event().wait()


def start(cleanup, *arguments):
    """The last word of the first line that it prints."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = cleanup.enter_context(subprocess.Popen([sys.executable, *arguments], **pipes))
    cleanup.callback(process.terminate)
    return process.stdout.readline().split()[-1].decode()


def step_s(steps, each=lambda: None):
    times_s = []
    for _ in steps:
        each()
        times_s.append(time.perf_counter())
    return np.median(np.diff(times_s))


def engine_with(bench, devices):
    mixed = copy(bench)
    mixed.devices = bench.devices | devices
    mixed.surface = mixed.devices["surface"]
    mixed.surfaces, mixed.receivers = ({role: mixed.devices[role]} for role in ROLES)
    mixed._find_sources()
    return Engine(mixed, Control(), print)


def compare(cleanup, points, curve):
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    (folder / "world.toml").write_text(BENCH.format(points=points))
    for name in ("near.toml", "far.toml"):
        start(cleanup, "-m", "hil", "emulate", folder / "world.toml", "--out", folder / name)
    keys, remote = make_keys(folder), {}
    echo = cleanup.enter_context(zmq.Context.instance().socket(zmq.REQ))
    if curve:
        remote["keys"], own = str(keys["controller"]), load_keys(keys["controller"])
        echo.curve_publickey, echo.curve_secretkey = own.public, own.secret
        echo.curve_serverkey = own.trusted[0]
    echo.connect(start(cleanup, "-c", ECHO, *[keys["node"]] * curve))
    near = cleanup.enter_context(load_bench(folder / "near.toml"))
    patterns = near.model.random_patterns(POINTS, np.random.default_rng(0))
    timing = [points, near.surface.switch_time_s, near.receiver.sweep_time_s, FETCH_S]
    emulated = ["-m", "hil", "serve", folder / "far.toml", "--listen", "tcp://127.0.0.1:*"]
    nodes = {
        "emulated": [*emulated, *["--keys", keys["node"]] * curve],
        "asleep": [__file__, json.dumps(timing), *[keys["node"]] * curve],
    }
    for kind, arguments in nodes.items():
        remote["remote"] = start(cleanup, *arguments)
        own = {role: Sleeper(*timing) for role in ROLES if kind == "asleep"}
        for role in ROLES:
            with closing(create_device(role, remote, Context(role))) as device:
                device.open()
                engines = engine_with(near, own), engine_with(near, own | {role: device})
                cells = measure(*engines, patterns, echo, 8 * points if role == "receiver" else 8)
            yield [kind, role, points, "CURVE" if curve else "plain", *cells]


def measure(local, remote, patterns, echo, reply_bytes):
    def trip(request=b"%64d" % reply_bytes):
        echo.send(request)
        echo.recv()

    rounds = [
        (
            step_s(local.points(zip(patterns))),
            step_s(remote.points(zip(patterns))),
            step_s(local.points(zip(patterns)), trip),
            step_s(range(4 * POINTS), trip),
        )
        for _ in range(ROUNDS)
    ]
    point, with_remote, with_trip, alone = 1e6 * np.array(rounds).T
    point, added, alone, in_point = np.median(
        [point, with_remote - point, alone, with_trip - point], axis=1
    )
    ratios = [f"{trip_us:.0f} ({added / trip_us:.2f}×)" for trip_us in (alone, in_point)]
    return [f"{point:.0f}", f"{added:.0f}", *ratios]


def rows():
    for case in ((11, False), (11, True), (401, False)):
        with ExitStack() as stack:
            yield from compare(stack, *case)


if sys.argv[1:]:
    serve_sleepers(*sys.argv[1:])
else:
    trips = ["Bare trip back to back, µs (added / that)", "Bare trip in a point"]
    table(["Devices", "Remote", "Trace", "Link", "Local point, µs", "Added, µs", *trips], rows())
