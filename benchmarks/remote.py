"""What a remote device adds to a point, against a bare ZeroMQ round trip in the same run.

The emulators (on ptys and sockets), the node and the echo server are other processes, on loopback.
The bare trip is timed in two ways: back to back, with everything awake and cached, and added to
each local point, which is where a remote device has to make its own.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from copy import copy
from pathlib import Path

import numpy as np
import zmq

from hil import load_bench
from hil.campaign.engine import Engine
from hil.control import Control
from hil.devices import Context
from hil.net.keys import load_keys, make_keys
from hil.net.remote import create_device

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


def compare(cleanup, points, curve):
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    (folder / "world.toml").write_text(BENCH.format(points=points))
    for name in ("near.toml", "far.toml"):
        start(cleanup, "-m", "hil", "emulate", folder / "world.toml", "--out", folder / name)
    keys = make_keys(folder)
    serve = ["-m", "hil", "serve", folder / "far.toml", "--listen", "tcp://127.0.0.1:*"]
    table = {"remote": start(cleanup, *serve, *["--keys", keys["node"]] * curve)}
    echo = cleanup.enter_context(zmq.Context.instance().socket(zmq.REQ))
    if curve:
        table["keys"], own = str(keys["controller"]), load_keys(keys["controller"])
        echo.curve_publickey, echo.curve_secretkey = own.public, own.secret
        echo.curve_serverkey = own.trusted[0]
    echo.connect(start(cleanup, "-c", ECHO, *[keys["node"]] * curve))
    near = cleanup.enter_context(load_bench(folder / "near.toml"))
    local = Engine(near, Control(), print)
    patterns = near.model.random_patterns(POINTS, np.random.default_rng(0))

    for role, reply_bytes in (("surface", 8), ("receiver", 8 * points)):
        device = cleanup.enter_context(closing(create_device(role, table, Context(role))))
        device.open()
        mixed = copy(near)
        mixed.devices = near.devices | {role: device}
        mixed.surface = mixed.devices["surface"]
        remote = Engine(mixed, Control(), print)

        def trip(request=b"%64d" % reply_bytes):
            echo.send(request)
            echo.recv()

        rounds = [
            (
                step_s(local.traces(patterns)),
                step_s(remote.traces(patterns)),
                step_s(local.traces(patterns), trip),
                step_s(range(4 * POINTS), trip),
            )
            for _ in range(ROUNDS)
        ]
        point, with_remote, with_trip, alone = 1e6 * np.array(rounds).T
        added, in_point = np.median(with_remote - point), np.median(with_trip - point)
        print(
            f"| {role} | {points} | {'CURVE' if curve else 'plain'} | {np.median(point):.0f} | "
            f"{added:.0f} | {np.median(alone):.0f} | {added / np.median(alone):.2f} | "
            f"{in_point:.0f} | {added / in_point:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    print(
        "| Remote | Trace | Link | Local point, µs | Added, µs | Bare trip back to back, µs | "
        "Ratio | Bare trip in a point, µs | Ratio |\n" + "|---" * 9 + "|"
    )
    for case in ((11, False), (11, True), (401, False)):
        with ExitStack() as stack:
            compare(stack, *case)
