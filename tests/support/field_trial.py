"""A field trial on three network namespaces: `python -m support.field_trial FOLDER`.

Start it in a network and mount namespace of its own, which becomes the van and holds the simulated
world and the analyser's node. It adds the mast, with the board's node, and the laptop, with the
controller. Every Ethernet frame between them passes through `Switch`. Prints its findings as JSON.
"""

import json
import random
import select
import socket
import subprocess
import sys
import threading
import time
import tomllib
from collections import deque
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import tomli_w
from support.core import command, write_bench, write_sweep, wrong_rows
from support.net import eventually

from hil import open_run
from hil.campaign.store.journal import journal_path
from hil.net.keys import make_keys
from hil.sim.serve import emulated

HOSTS = {"van": "10.9.0.1", "mast": "10.9.0.2", "laptop": "10.9.0.3"}
POINTS = 200
_EVERY_PROTOCOL, _SOL_PACKET, _VNET_HEADER = 3, 263, 15


class Switch(threading.Thread):
    """Delays and loses real packets, as netem would; not every kernel has that."""

    def __init__(self, delay_s, loss):
        super().__init__(daemon=True)
        self.delay_s, self.loss, self.cut_off, self.lost = delay_s, loss, set(), 0
        self.ports = {}
        for host in HOSTS:
            port = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            port.setsockopt(_SOL_PACKET, _VNET_HEADER, 1)  # carries checksums that are still owed
            port.bind((f"to-{host}", _EVERY_PROTOCOL))
            self.ports[port] = host

    def run(self):
        waiting, rng = deque(), random.Random(0)
        while True:
            timeout_s = max(waiting[0][0] - time.monotonic(), 0) if waiting else None
            for port in select.select(list(self.ports), [], [], timeout_s)[0]:
                frame, sender = port.recvfrom(1 << 17)
                if sender[2] == socket.PACKET_OUTGOING or self.ports[port] in self.cut_off:
                    continue
                if rng.random() < self.loss:
                    self.lost += 1
                else:
                    waiting.append(
                        (time.monotonic() + self.delay_s * rng.uniform(0.5, 1.5), port, frame)
                    )
            while waiting and waiting[0][0] <= time.monotonic():
                _, source, frame = waiting.popleft()
                for port, host in self.ports.items():
                    if port is not source and host not in self.cut_off:
                        port.send(frame)


def inside(host):
    return [] if host == "van" else ["ip", "netns", "exec", host]


def build_network():
    def run(text, host="van"):
        subprocess.run([*inside(host), *text.split()], check=True)

    run("mount -t tmpfs tmpfs /run")  # this mount namespace's own, for `ip netns`
    for host, address in HOSTS.items():
        run(f"ip link add name to-{host} type veth peer name {host}")
        run(f"ip link set dev to-{host} arp off up")
        if host != "van":
            run(f"ip netns add {host}")
            run(f"ip link set dev {host} netns {host}")
        run(f"ip address add {address}/24 dev {host}", host)
        run(f"ip link set dev {host} up", host)
        run("ip link set dev lo up", host)


def trial(folder, cleanup):
    build_network()
    switch = Switch(delay_s=0.005, loss=0.01)
    switch.start()
    bench, out = write_bench(folder, surface="pin-32x8"), folder / "run.h5"
    served = cleanup.enter_context(emulated(bench))
    rf_dbm, tables = served.simulation.world.rf_dbm, tomllib.loads(served.bench_text)
    make_keys(folder / "keys")
    controller = {}
    for host, role in (("mast", "surface"), ("van", "receiver")):
        (folder / f"{host}.toml").write_text(tomli_w.dumps({role: tables[role]}))
        controller[role] = {"remote": f"tcp://{HOSTS[host]}:7400", "keys": "keys/controller"}
    (folder / "laptop.toml").write_text(tomli_w.dumps(controller))

    def start(host, *arguments):
        process = subprocess.Popen(
            [*inside(host), *command(*arguments)], cwd=folder, stdout=subprocess.PIPE
        )
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        return process

    def start_node(host):
        node = start(
            host, "serve", f"{host}.toml", "--listen", "tcp://*:7400", "--keys", "keys/node"
        )
        assert node.stdout.readline()
        return node

    def await_points():
        """About ten more, with RF on."""
        journal = journal_path(out)
        size = eventually(lambda: journal.exists() and rf_dbm.at(np.inf) and journal.stat().st_size)
        eventually(lambda: journal.stat().st_size > size + 4000 and rf_dbm.at(np.inf))

    def seconds_until_rf_off():
        """By the emulated analyser's own record."""
        began_s = time.perf_counter()
        eventually(lambda: rf_dbm.at(np.inf) is None)
        return max(rf_dbm.changes(0, np.inf)[-1] - began_s, 0)

    nodes = {host: start_node(host) for host in ("mast", "van")}
    sweep = write_sweep(folder, f"random = {POINTS}")
    run = start("laptop", "run", sweep, "--bench", "laptop.toml", "--out", out)
    findings = {}

    await_points()
    switch.cut_off.add("laptop")
    findings["rf_off_after_partition_s"] = seconds_until_rf_off()
    time.sleep(2)
    switch.cut_off.clear()

    for host, node in nodes.items():
        await_points()
        node.kill()
        if host == "van":
            findings["rf_off_after_killed_node_s"] = seconds_until_rf_off()
        node.wait()
        start_node(host)

    await_points()
    run.kill()
    findings["rf_off_after_killed_controller_s"] = seconds_until_rf_off()
    findings["exit_status"] = start("laptop", "resume", out).wait()

    hil_alone = command("run", sweep, "--bench", bench, "--out", folder / "alone.h5")
    subprocess.run(hil_alone, check=True, capture_output=True)
    with open_run(out) as far, open_run(folder / "alone.h5") as alone:
        return findings | {
            "points": len(far),
            "patterns_in_order": np.array_equal(far.states[:], alone.states[:]),
            "wrong_rows": wrong_rows(out, bench),
            "faults": [event["text"] for event in far.events if event["kind"] == "fault"],
            "lost_packets": switch.lost,
            "rf_on_at_end": rf_dbm.at(np.inf) is not None,
        }


if __name__ == "__main__":
    with ExitStack() as stack:
        print(json.dumps(trial(Path(sys.argv[1]), stack), indent=1))
