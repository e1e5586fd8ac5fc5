"""200 kills at random moments, start-up and the final write included. POSIX only."""

import hashlib
import mmap
import os
import random
import signal
import time

import numpy as np
from common import count_bad_rows, listed_sweep, pna_bench, scratch, span, table

import hil
from hil.campaign.store.journal import journal_path

KILLS, POINTS = 200, 3000
# The child stores here how many points it has been told are committed.
committed = np.frombuffer(mmap.mmap(-1, 8), np.int64)


def note_commit(message):
    if message.topic == "run.point":
        committed[0] = message.body["index"] + 1


def sitting(sweep, bench, out):
    if out.exists() or journal_path(out).exists():
        hil.resume(out, listeners=[note_commit])
    else:
        hil.run_campaign(sweep, bench, out, listeners=[note_commit])


def killed(action, after_s):
    if (child := os.fork()) == 0:
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    time.sleep(after_s)
    os.kill(child, signal.SIGKILL)
    status = os.waitpid(child, 0)[1]
    assert status in (0, signal.SIGKILL), "a sitting failed by itself"
    return status != 0


def digest(run, count):
    return hashlib.sha256(run.response[:count].tobytes() + run.time_s[:count].tobytes()).digest()


with scratch() as folder:
    bench = pna_bench(folder / "bench.toml", span(11))
    patterns, sweep = listed_sweep(folder, POINTS)
    sitting(sweep, bench, folder / "warm.h5")
    began_s = time.perf_counter()
    sitting(sweep, bench, folder / "timed.h5")
    whole_s, dice = time.perf_counter() - began_s, random.Random(0)
    kills = runs = lost = wrong = changed = 0
    while kills < KILLS:
        out, committed[0], kept = folder / f"{runs}.h5", 0, (0, hashlib.sha256().digest())
        while killed(lambda out=out: sitting(sweep, bench, out), dice.uniform(0, whole_s / 2)):
            kills += 1
            if committed[0]:
                with hil.open_run(out) as run:
                    lost += max(0, committed[0] - len(run) - run.unchecked_points)
                    changed += digest(run, kept[0]) != kept[1]
                    kept = len(run), digest(run, len(run))
        bad, missing = count_bad_rows(out, bench, patterns)
        runs, wrong, lost = runs + 1, wrong + bad, lost + missing
table(
    ["Kills", "Runs finished", "Committed points lost", "Changed", "Wrong or doubled rows"],
    [[kills, runs, lost, changed, wrong]],
)
