"""What a request from another process adds to the devices' own time.

The devices are emulated on a virtual clock, so their own time is the processor time of their
drivers and emulators, which a bare loop measures in the same run.
"""

import json
import multiprocessing
import re
import socket
import time

import numpy as np
import zmq
from common import pna_bench, scratch, span, table

import hil

COUNT, ROUNDS = 300, 5
GEOMETRY = "[geometry]\ntx = [0, 0, 1.5]"
PATTERNS = np.random.default_rng(0).integers(2, size=(COUNT, 16, 16), dtype="u1")
HEX = [f"0x{np.packbits(pattern).tobytes().hex()}" for pattern in PATTERNS]


def serve(bench, out, addresses):
    def listen(message):
        if message.topic == "run.event" and message.body["kind"] == "listen":
            addresses.put(message.body["text"])

    keys = {"listen": "127.0.0.1:0", "listen_zmq": "tcp://127.0.0.1:*"}
    hil.run_campaign({"control": keys}, bench, out, listeners=[listen])


def median_ms(action, items):
    times_s = []
    for item in items:
        began_s = time.perf_counter()
        action(item)
        times_s.append(time.perf_counter() - began_s)
    return 1e3 * np.median(times_s)


def rows(folder, points):
    path, addresses = (
        pna_bench(folder / "bench.toml", span(points), GEOMETRY),
        multiprocessing.Queue(),
    )
    server = multiprocessing.Process(target=serve, args=(path, folder / f"{points}.h5", addresses))
    server.start()
    ports = re.findall(r":(\d+)", addresses.get(timeout=60))
    with (
        hil.load_bench(path) as bench,
        socket.create_connection(("127.0.0.1", int(ports[0]))) as link,
        link.makefile("rb") as lines,
        zmq.Context() as context,
        context.socket(zmq.REQ) as requester,
    ):
        requester.connect(f"tcp://127.0.0.1:{ports[1]}")
        bench.source.set_rf(True)

        def bare_set(pattern):
            bench.surface.send(pattern)
            bench.surface.wait()

        def bare_measure(pattern):
            bare_set(pattern)
            bench.receiver.acquire()
            bench.receiver.fetch()
            bench.surface.confirm()

        def over_tcp(request):
            link.sendall(request + b"\n")
            assert lines.readline().startswith(b'{"ok":true')

        def over_zmq(request):
            requester.send(request)
            assert requester.recv().startswith(b'{"ok":true')

        rng = np.random.default_rng(1)
        cases = {
            "set": (bare_set, lambda n: {"do": "set", "pattern": HEX[n]}),
            "steer, a known angle": (bare_set, lambda n: {"do": "steer", "azimuth": n % 20}),
            "steer, a new angle": (
                bare_set,
                lambda n: {"do": "steer", "azimuth": 60 * rng.random()},
            ),
            "measure": (bare_measure, lambda n: {"do": "measure", "pattern": HEX[n]}),
        }
        for name, (bare, make) in cases.items():
            if points > 11 and name != "measure":
                continue
            added = []
            for _ in range(ROUNDS):
                own_ms = median_ms(bare, PATTERNS)
                lists = [[json.dumps(make(n)).encode() for n in range(COUNT)] for _ in range(2)]
                doors = zip((over_tcp, over_zmq), lists, strict=True)
                added.append([own_ms, *(median_ms(*door) - own_ms for door in doors)])
            yield [name, points, *(f"{ms:.3f}" for ms in np.median(added, axis=0))]
        over_tcp(b'{"do": "end"}')
    server.join()


if __name__ == "__main__":
    with scratch() as folder:
        table(
            ["Request", "Frequencies", "Bare loop (ms)", "TCP adds (ms)", "ZeroMQ adds (ms)"],
            [row for points in (11, 401) for row in rows(folder, points)],
        )
