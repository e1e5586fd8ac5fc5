"""Benches and checks that the core tests share."""

import subprocess
import sys

import numpy as np

from hil import load_bench, open_run

BENCH = """
[surface]
profile = "{surface}"

[receiver]
profile = "keysight-pna"
{sweep}
power = "-10 dBm"
if_bandwidth = "10 kHz"

[geometry]
tx = [-1.0, 0.0, 1.5]

[simulation]
seed = 3
noise_figure = 0
{more}
"""
SPAN = 'start = "5.5 GHz"\nstop = "5.6 GHz"\npoints = 11'


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def write_bench(folder, more="", surface="open-source-ris", sweep=SPAN, name="bench.toml"):
    return write(folder / name, BENCH.format(more=more, surface=surface, sweep=sweep))


def write_sweep(folder, keys):
    return write(folder / "sweep.toml", f"[sweep]\n{keys}\n")


def command(*arguments):
    return [sys.executable, "-m", "hil", *map(str, arguments)]


def hil(*arguments, **options):
    return subprocess.run(
        command(*arguments), capture_output=True, text=True, stdin=subprocess.DEVNULL, **options
    )


def wrong_rows(run_path, bench_path):
    """Rows whose trace is not what the simulated world gives for the row's own pattern."""
    bench = load_bench(bench_path)
    world, wrong = bench.stand_in.world, []
    with open_run(run_path) as run:
        for row, (pattern, trace) in enumerate(zip(run.states[:], run.response[:], strict=True)):
            truth = world.s21_of(pattern, run.frequencies, 0.0)
            if np.abs(trace - truth).max() > 5e-6:  # the noise is 6e-7 rms, the signal near 1e-3
                wrong.append(row)
    bench.close()
    return wrong


def rf_is_on(bench):
    return bench.stand_in.world.rf_dbm.at(float("inf")) is not None
