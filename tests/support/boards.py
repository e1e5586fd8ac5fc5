"""Boards to test with: every shipped profile, and home-built ones."""

import json
import os
import select
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from hil.bench.bench import Bench
from hil.bench.file import BenchFile
from hil.devices import Context
from hil.drivers.boards import create_surface
from hil.drivers.boards.profile import shipped_profiles

HOME_BUILT = {
    p.stem: str(p) for p in sorted(Path(__file__).parents[1].glob("boards/profiles/*.toml"))
}
PROFILES = {name: name for name in shipped_profiles()} | HOME_BUILT


def simulated(*surfaces, more=""):
    """A bench with nothing but boards. Each is a profile's name, or its whole table."""
    text = ""
    for surface in surfaces:
        table = {"profile": surface} if isinstance(surface, str) else dict(surface)
        table["profile"] = PROFILES.get(table["profile"], str(table["profile"]))
        text += "[[surface]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in table.items())
    return Bench(BenchFile.parse(f"{text}[simulation]\n{more}\n", Path("bench.toml")))


def board(profile, port="unused", **keys):
    return create_surface(
        {"profile": str(PROFILES.get(profile, profile)), "port": port, **keys}, Context()
    )


def shown(bench):
    return bench.stand_in.world.pattern(bench.clock.now())


def show(surface, pattern):
    surface.send(pattern)
    surface.wait()


def patterns(surface, count, seed=0):
    return surface.model.random_patterns(count, np.random.default_rng(seed))


@contextmanager
def pty_device(answer, waiting=b""):
    """Yields the port of a device that gives `answer(line)` for each line that it is sent."""
    import tty

    master, slave = os.openpty()
    tty.setraw(slave)
    os.write(master, waiting)
    done = threading.Event()

    def serve():
        unread = b""
        while not done.is_set():
            if select.select([master], [], [], 0.01)[0]:
                *lines, unread = (unread + os.read(master, 4096)).split(b"\n")
                with suppress(OSError):
                    os.write(master, b"".join(map(answer, lines)))

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield os.ttyname(slave)
    finally:
        done.set()
        thread.join()
        os.close(master)
        os.close(slave)
