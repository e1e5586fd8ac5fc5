"""What the benchmarks share."""

import itertools
import os
import re
import shlex
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

DATA = Path(os.environ.get("HIL_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()
HIL = [sys.executable, "-m", "hil"]
FAILURES = []  # of `cost`, so that one command does not end a whole table
# A small process in between, because a child's peak memory starts from its parent's.
_LAUNCHER = """
import resource, subprocess, sys, time
began_s = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
print(time.perf_counter() - began_s, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.exit(status)
"""
_CALL = """
import sys, time
from hil.ui.cli import build
app, began_s = build(), time.perf_counter()
print("~call~", file=sys.stderr)
status = app(sys.argv[1:], standalone_mode=False)
print("~call~", time.perf_counter() - began_s, file=sys.stderr)
sys.exit(status)
"""


def table(header, rows):
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print(flush=True)


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def pna_bench(path, sweep, more="", surface="open-source-ris"):
    return write(
        path,
        f'[surface]\nprofile = "{surface}"\n'
        f'[receiver]\nprofile = "keysight-pna"\npower = -10\n{sweep}\n'
        f"[simulation]\nnoise_figure = 0\n{more}\n",
    )


def span(points, if_bandwidth="10 kHz"):
    return (
        f'start = "5.5 GHz"\nstop = "5.6 GHz"\npoints = {points}\nif_bandwidth = "{if_bandwidth}"'
    )


@contextmanager
def emulators(bench):
    """A bench file for `hil emulate`, running in another process at true timing."""
    served = bench.with_name(f"served-{bench.name}")
    arguments = [*HIL, "emulate", bench, "--out", served, "--json"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(arguments, **pipes) as process:
        try:
            process.stdout.readline()
            yield served
        finally:
            process.terminate()


def timed(arguments, cwd=None):
    """Seconds and peak megabytes of a command."""
    return _launch(arguments, cwd)[:2]


def cost(line, cwd):
    """A `hil` command's seconds / those of its call alone, less every import / peak megabytes."""
    arguments = shlex.split(line.replace("$HIL_DATA", shlex.quote(str(DATA))))
    try:
        seconds, megabytes, log = _launch(
            [sys.executable, "-X", "importtime", "-c", _CALL, *arguments], cwd
        )
    except RuntimeError as error:
        FAILURES.append(f"hil {line}: {error}")
        return "**failed**"
    _, during, call_s = log.split("~call~")
    imports_s = sum(map(int, re.findall(r"import time: +(\d+) \|", during))) / 1e6
    return f"{seconds:.2f} / {float(call_s.split()[0]) - imports_s:.2f} / {megabytes:.0f}"


def _launch(arguments, cwd):
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *arguments]
    done = subprocess.run(launcher, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(re.sub(r"import time:.*\n", "", done.stderr)[-800:])
    return *map(float, done.stdout.split()), done.stderr


def listed_sweep(folder, count):
    patterns = np.random.default_rng(count).integers(2, size=(count, 16, 16), dtype="u1")
    with (folder / f"{count}.csv").open("w") as file:
        file.writelines(
            f"{row.tobytes().hex()}\n" for row in np.packbits(patterns.reshape(count, -1), 1)
        )
    return patterns, write(folder / f"{count}.toml", f'[sweep]\npatterns = "{count}.csv"')
