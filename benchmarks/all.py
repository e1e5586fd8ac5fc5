"""Run every benchmark, or those whose names hold one of the given words.

The Markdown that they print is also kept under build/. A script that fails stops no other.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parent
LIMIT_S = 420
# These mostly count errors, memory or CPU time. They run last, two at a time, the longest first.
SHARING = [
    "campaign_million",
    "campaign_kills",
    "sensing_accuracy",
    "campaign_faults",
    "pairing",
    "beam_memory",
]


def run(name):
    """Its section of the report, and whether it succeeded."""
    began_s, sharing = time.perf_counter(), name in SHARING
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"] * sharing, "1")
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    arguments = [sys.executable, HERE / f"{name}.py"]
    with psutil.Popen(arguments, env=os.environ | threads, text=True, **pipes) as script:
        try:
            output, errors = script.communicate(timeout=LIMIT_S)
        except subprocess.TimeoutExpired:
            for process in [script, *script.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            output, errors = script.communicate()[0], f"Stopped after {LIMIT_S} s."
    if script.returncode:
        output += f"\n**Failed.**\n\n```text\n{errors[-3000:].strip()}\n```"
    took = f"{time.perf_counter() - began_s:.0f} s" + ", beside another script" * sharing
    return f"## {name} ({took})\n\n{output.strip()}\n", not script.returncode


def results(names):
    yield from map(run, [name for name in names if name not in SHARING])
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(run, [name for name in SHARING if name in names])


def main(words):
    names = sorted({script.stem for script in HERE.glob("*.py")} - {"all", "common"})
    names = [name for name in names if not words or any(word in name for word in words)]
    if not names:
        sys.exit(f"No benchmark's name holds {' or '.join(words)}.")
    path = HERE.parent / "build" / f"{'-'.join(['benchmarks', *words])}.md"
    path.parent.mkdir(exist_ok=True)
    began_s, failures = time.perf_counter(), 0
    with path.open("w", encoding="utf-8") as report:
        for section, succeeded in results(names):
            failures += not succeeded
            for stream in (sys.stdout, report):
                print(section, file=stream, flush=True)
    print(f"{failures} of {len(names)} failed, in {time.perf_counter() - began_s:.0f} s: {path}")
    sys.exit(bool(failures))


main(sys.argv[1:])
