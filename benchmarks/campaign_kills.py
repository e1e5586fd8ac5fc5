"""100,000 points through faults and 200 kills, start-up and the final write included. POSIX only.

The bench has two surfaces, three receivers and two axes.
"""

import sys
from collections import Counter
from pathlib import Path

from common import scratch, table, write

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.proof import BENCH, RATES, Plan, killed_until_done

COLUMNS = {
    "runs": "Runs",
    "points": "Points",
    "kills": "Kills",
    "faults": "Faults injected",
    "vanished": "Committed points lost",
    "changed": "Changed",
    "wrong": "Wrong rows",
    "lost": "Lost rows",
}

with scratch() as folder:
    bench, counts = write(folder / "bench.toml", BENCH), Counter()
    while counts["points"] < 100_000 or counts["kills"] < 200:
        seed = counts["runs"]
        plan, out = Plan(2500, block=100, seed=seed), folder / f"{seed}.h5"
        counts.update(
            killed_until_done(bench, plan, out, RATES, mean_points=700, seed=seed), runs=1
        )
table(COLUMNS.values(), [[f"{counts[key]:,}" for key in COLUMNS]])
