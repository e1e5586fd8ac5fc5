"""What an open console costs a run: its rate with and without one, in alternating stretches.

The console and Chromium (from PATH) share the machine with the run. Needs playwright.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from hil import load_bench, record

BENCH = """
[simulation]
{timing}
[surface]
profile = "pin-32x8"
[receiver]
profile = "keysight-pna"
points = 192
if_bandwidth = "{bandwidth}"
"""
CASES = {
    "5 ms sweep": ("real_time = true", "50 kHz"),
    "No waiting at all": ("", "1 MHz"),
}
ROUNDS, STRETCH_S, SETTLE_S = 5, 1.2, 0.4


def rate_hz(session, patterns, seconds):
    began_s, first = time.perf_counter(), session.count
    while time.perf_counter() < began_s + seconds:
        session.measure(patterns)
    return (session.count - first) / (time.perf_counter() - began_s)


def compare(cleanup, browser, timing, bandwidth):
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    path = folder / "bench.toml"
    path.write_text(BENCH.format(timing=timing, bandwidth=bandwidth))
    bench = cleanup.enter_context(load_bench(path))
    session = cleanup.enter_context(record(bench, folder / "run.h5"))
    patterns = bench.model.random_patterns(20, np.random.default_rng(0))
    arguments = [sys.executable, "-m", "hil", "console", "--bench", path, "--port", "0"]
    page = cleanup.enter_context(browser.new_page(viewport={"width": 1366, "height": 768}))
    rounds = []
    for _ in range(ROUNDS):
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as console:
            page.goto(console.stdout.readline().split()[1])
            page.wait_for_selector("#phase:text('Running')")
            rate_hz(session, patterns, SETTLE_S)
            watched = rate_hz(session, patterns, STRETCH_S)
            page.goto("about:blank")
            console.terminate()
        rate_hz(session, patterns, SETTLE_S)
        rounds.append((rate_hz(session, patterns, STRETCH_S), watched))
    alone, watched = np.array(rounds).T
    return np.median(alone), np.median(watched), 100 * (1 - np.median(watched / alone))


if __name__ == "__main__":
    print("| Bench | Alone, points/s | With the console open | Cost |\n|---|---|---|---|")
    with sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for name, case in CASES.items():
            with ExitStack() as stack:
                alone, watched, cost = compare(stack, chromium, *case)
            print(f"| {name} | {alone:.0f} | {watched:.0f} | {cost:.1f}% |", flush=True)
