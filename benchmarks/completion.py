"""Completion beside the measurement that it follows: 200 patterns at the devices' true timing."""

import sys
import time

import numpy as np
from common import emulators, scratch, table, timed, write

import hil
from hil.completion.complete import complete
from hil.completion.evidence import Evidence
from hil.files.shapes import Shape
from hil.sim.scenes.room.objects import Body
from hil.studies.completion.procedural import procedural_shapes
from hil.studies.sensing_setting import paper_layout

BENCH = """
[surface]
profile = "pin-32x32-2bit"
[receiver]
profile = "keysight-pna"
power = -10
start = "2.7 GHz"
stop = "3.3 GHz"
points = 16
if_bandwidth = "10 kHz"
[simulation]
"""


def seconds(grid, model):
    """The least of three, each on a new bench, so that no line of sight is already known."""
    region = paper_layout(grid=grid).region
    occupied = Body.filling(Shape(procedural_shapes(3)[2]), region, 30).occupancy(region)
    front = occupied & (occupied.cumsum(axis=2) == 1)
    times_s = []
    for _ in range(3):
        layout, began_s = paper_layout(grid=grid), time.perf_counter()
        shape = complete(Evidence.of(layout, front), model)
        times_s.append(time.perf_counter() - began_s)
    assert np.sum(shape.complete) > front.sum()
    return min(times_s)


with scratch() as folder:
    sweep = write(folder / "sweep.toml", "[sweep]\nrandom = 200")
    with emulators(write(folder / "bench.toml", BENCH)) as served:
        hil.run_campaign(sweep, served, folder / "run.h5")
    with hil.open_run(folder / "run.h5") as run:
        measuring_s = float(np.ptp(run.time_s[:]))

rows = [["Measuring 200 patterns, 16 frequencies", measuring_s]]
rows += [[f"One pass, {n}³", seconds(n, "one-pass")] for n in (10, 20, 32, 64)]
rows += [[f"Diffusion, 7 samples, {n}³", seconds(n, "diffusion")] for n in (10, 32)]
start = "import hil.completion.complete as c"
cold_s = [
    min(timed([sys.executable, "-c", code])[0] for _ in range(3))
    for code in (start, f"{start}; c.load_model('one-pass')")
]
rows += [["Importing onnxruntime and loading the model, once", cold_s[1] - cold_s[0]]]
table(
    ["Step", "Time", "Share of the measurement"],
    [[name, f"{1000 * s:.0f} ms", f"{s / measuring_s:.2f}"] for name, s in rows],
)
