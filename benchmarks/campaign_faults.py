"""Wrong and lost rows in 100,000 points with more than 1,000 injected faults."""

from common import count_bad_rows, listed_sweep, pna_bench, scratch, span, table

import hil

RATES = {"lost": 4, "late": 4, "split": 4, "garbled": 4, "unplug": 12, "drop": 6}
RATES |= {"reboot": 20, "stale": 12, "invalid": 12}

with scratch() as folder:
    rates = "".join(f"{kind} = {rate}e-4\n" for kind, rate in RATES.items())
    path = pna_bench(folder / "bench.toml", span(11), f"[simulation.faults.rates]\n{rates}")
    patterns, sweep = listed_sweep(folder, 100_000)
    with hil.load_bench(path) as bench:
        summary = hil.run_campaign(sweep, bench, folder / "run.h5")
        injected = bench.stand_in.faults.injected
    counts = count_bad_rows(folder / "run.h5", path, patterns)
table(
    ["Points", "Faults injected", "Of each kind", "Recoveries", "Wrong rows", "Lost rows"],
    [
        [
            f"{summary['points']:,}",
            f"{injected.total():,}",
            f"{min(injected.values())} to {max(injected.values())}",
            f"{summary['faults']:,}",
            *counts,
        ]
    ],
)
