"""A bench of two surfaces, three receivers and two axes, run through faults and kills, and judged.

The judge asks a fresh world what each listed point should read. No driver or emulator is involved.
"""

import hashlib
import mmap
import os
import random
import signal
import time
import traceback
from collections import Counter
from contextlib import closing

import numpy as np

import hil

BENCH = """
[[surface]]
name = "front"
profile = "open-source-ris"

[[surface]]
name = "side"
profile = "open-source-ris"
position = [2, 0, 1.5]
facing = [-1, 0, 0]

[source]
profile = "rs-generator"
frequency = "5.53 GHz"
power = 10

[[receiver]]
name = "vna"
profile = "keysight-pna"
parameter = ["S21", "S11"]
start = "5.5 GHz"
stop = "5.6 GHz"
points = 3
power = 10
if_bandwidth = "10 kHz"
position = [0.8, 0.3, 2.2]

[[receiver]]
name = "tone"
profile = "rs-fsv"
frequency = "5.53 GHz"
samples = 64
position = [-0.3, -0.4, 1.8]

[[receiver]]
name = "phone"
profile = "command"
unit = "dBm"
step = 0.1
lag = "20 ms"
position = [0.2, 0.5, 2.6]

[[positioner]]
name = "azimuth"
carries = "front"
resource = "TCPIP0::127.0.0.1::5025::SOCKET"
move = "AZ {position}"
position = "AZ?"
speed = 90

[[positioner]]
name = "x"
carries = ["vna", "tone", "phone"]
resource = "TCPIP0::127.0.0.1::5025::SOCKET"
move = "X {position}"
position = "X?"
unit = "mm"
limits = [0, "200 mm"]
speed = "1 m/s"

[simulation]
noise_figure = 0
"""
# For each opportunity. They give about one fault in 50 points.
RATES = {"lost": 1e-4, "late": 1e-4, "split": 1e-4, "garbled": 1e-4, "drop": 1e-4}
RATES |= {"unplug": 4e-4, "reboot": 8e-4, "stale": 8e-4, "invalid": 6e-4}
# At least eight times the noise, and less than one wrong element of the first surface changes.
TOLERANCE = 2e-6
LEVEL_DBM, STEP_DB = 10, 0.1


class Plan:
    """Blocks of points. An axis moves before each, and in two of every four a surface holds."""

    def __init__(self, points, block, seed=0):
        rng, count = np.random.default_rng(seed), points // block
        self.block = block
        self.patterns = {
            name: rng.integers(2, size=(count, block, 16, 16), dtype="u1")
            for name in ("front", "side")
        }
        self.holding = [(None, "side", None, "front")[number % 4] for number in range(count)]
        for number, name in enumerate(self.holding):
            if name:
                self.patterns[name][number] = self.patterns[name][number - 1, -1]
        self.positions = {
            "azimuth": rng.integers(-20, 21, count).repeat(2)[:count].astype(float),
            "x": rng.integers(0, 201, count).repeat(3)[:count] / 1e3,
        }

    def __len__(self):
        return len(self.holding) * self.block

    def measure(self, session):
        for number, held in enumerate(self.holding):
            for axis, positions in self.positions.items():
                session.move(positions[number], axis)
            session.read({name: p[number] for name, p in self.patterns.items() if name != held})


def sitting(bench_path, plan, out, rates, seed, on_point=lambda index, injected: None):
    """Measure or resume. Returns the faults that were injected, by kind."""

    def listen(message):
        if message.topic == "run.point":
            on_point(message.body["index"], faults.injected)

    with hil.load_bench(bench_path) as bench:
        faults = bench.stand_in.faults
        faults.random.seed(seed)
        faults.rates = rates
        with hil.record(bench, out, resume=True, listeners=[listen]) as session:
            plan.measure(session)
        world = bench.stand_in.world
        assert [level.at(np.inf) for level in world.sources.values()] == [None, None]
        faults.rates = {}
    return faults.injected


def disagreements(bench_path, plan, out, shift=0):
    """For each array, which rows are not the plan's or the world's. `shift` misfiles the rows."""
    with hil.open_run(out) as run:
        count, frequencies_hz = min(len(run), len(plan)), run.frequencies
        stored = {name: np.roll(run[name][:count], shift, 0) for name in _of_points(run)}
    patterns = {name: p.reshape(-1, 16, 16)[:count] for name, p in plan.patterns.items()}
    positions = {axis: p.repeat(plan.block)[:count] for axis, p in plan.positions.items()}
    asked = {
        "vna_S21": (frequencies_hz, 0.0, "vna", (2, 1)),
        "vna_S11": (frequencies_hz, 0.0, "vna", (1, 1)),
        "tone": (np.array([5.53e9]), 0.0, "tone"),
        "phone": (np.array([5.53e9]), 0.0, "phone"),
    }
    true = {name: [] for name in asked}
    with closing(hil.load_bench(bench_path)) as bench:
        world = bench.stand_in.world
        for row in range(count):
            for axis, each in positions.items():
                world.add_axis(axis, lambda time_s, position=float(each[row]): position)
            shown = {name: each[row] for name, each in patterns.items()}
            for name, arguments in asked.items():
                true[name].append(world.s21_of(shown, *arguments))
    off = {name: abs(stored[f"reading_{name}"] - true[name]).max(1) for name in list(asked)[:2]}
    scale = 10 ** (LEVEL_DBM / 20)
    off["tone"] = abs(stored["reading_tone"] / scale - np.abs(true["tone"]))[:, 0]
    heard = 10 ** (stored["reading_phone"] / 20) / scale
    off["phone"] = abs(heard - np.abs(true["phone"])[:, 0]) - heard * (10 ** (STEP_DB / 40) - 1)
    wrong = {name: ~(each <= TOLERANCE) for name, each in off.items()}
    for name, each in patterns.items():
        wrong[name] = (stored[f"states_{name}"] != each).any(axis=(1, 2))
    for axis, each in positions.items():
        read_back = np.isclose(stored[f"axis_{axis}"], each, rtol=0, atol=1e-5)
        wrong[axis] = ~read_back | ~np.isclose(stored[f"commanded_{axis}"], each)
    return wrong


def judge(bench_path, plan, out):
    wrong = np.any(list(disagreements(bench_path, plan, out).values()), axis=0)
    with hil.open_run(out) as run:
        extra = len(run) - len(plan)
    return Counter(points=len(wrong), wrong=int(wrong.sum()) + max(extra, 0), lost=max(-extra, 0))


def killed_until_done(bench_path, plan, out, rates, mean_points, seed):
    """Kill each sitting at a random moment, start-up and the final write included. POSIX only.

    A sitting gets through about `mean_points` new points. Returns the judge's counts and its own.
    """
    told = np.frombuffer(mmap.mmap(-1, 16), np.int64)  # by the child: points, and faults
    dice, counts, kept = random.Random(seed), Counter(), (0, hashlib.sha256().digest())

    def on_point(index, injected):
        told[:] = index + 1, injected.total()

    while True:
        told[:], sitting_seed = 0, dice.random()
        if (child := os.fork()) == 0:
            try:
                sitting(bench_path, plan, out, rates, sitting_seed, on_point)
                os._exit(0)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        # One kill in five comes by the clock alone, so that it can fall in the start-up or replay.
        early = dice.random() < 0.2
        goal = 0 if early else min(kept[0] + dice.uniform(0, 2 * mean_points), len(plan))
        while told[0] < goal and not os.waitid(
            os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT
        ):
            time.sleep(0.005)
        time.sleep(dice.uniform(0, 0.5 if early or goal == len(plan) else 0.01))
        os.kill(child, signal.SIGKILL)
        status = os.waitpid(child, 0)[1]
        assert status in (0, signal.SIGKILL), "a sitting failed by itself"
        counts.update(faults=int(told[1]), kills=int(status != 0))
        if told[0] or kept[0] or status == 0:
            with hil.open_run(out) as run:
                # Points that no check of the front panels has vouched for are measured again.
                counts["vanished"] += max(int(told[0]) - len(run) - run.unchecked_points, 0)
                counts["changed"] += _digest(run, kept[0]) != kept[1]
                kept = len(run), _digest(run, len(run))
                if run.status == "finished":
                    break
    counts.update(judge(bench_path, plan, out))
    return counts


def _of_points(run):
    kinds = ("reading_", "states_", "axis_", "commanded_", "time_s")
    return sorted(name for name in run.names if name.startswith(kinds))


def _digest(run, count):
    digest = hashlib.sha256()
    for name in _of_points(run):
        digest.update(run[name][:count].tobytes())
    return digest.digest()
