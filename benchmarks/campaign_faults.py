"""Wrong and lost rows in one run of 100,000 points with more than 1,000 injected faults.

The bench has two surfaces, three receivers and two axes.
"""

import sys
from pathlib import Path

from common import scratch, table, write

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.proof import BENCH, RATES, Plan, judge, sitting

with scratch() as folder:
    bench, plan = write(folder / "bench.toml", BENCH), Plan(100_000, block=100)
    injected = sitting(bench, plan, folder / "run.h5", RATES, seed=0)
    counts = judge(bench, plan, folder / "run.h5")
table(
    ["Points", "Faults injected", "Of each kind", "Wrong rows", "Lost rows"],
    [
        [
            f"{counts['points']:,}",
            f"{injected.total():,}",
            f"{min(injected.values())} to {max(injected.values())}",
            counts["wrong"],
            counts["lost"],
        ]
    ],
)
