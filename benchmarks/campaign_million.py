"""A million points from a pattern file through the drivers: memory, rate, and export."""

import sys

from common import HIL, listed_sweep, pna_bench, scratch, span, table, timed

COUNT = 1_000_000
RUN = """
import sys, time, psutil, hil
marks = []
def mark(message):
    if message.topic == "run.point" and (message.body["index"] + 1) % 50_000 == 0:
        marks.append((time.process_time(), psutil.Process().memory_info().rss / 2**20))
hil.run_campaign(*sys.argv[1:4], listeners=[mark])
with open(sys.argv[4], "w") as file:
    for before, after in (marks[:2], marks[-2:]):
        print(50_000 / (after[0] - before[0]), after[1], file=file)
"""

with scratch() as folder:
    _, sweep = listed_sweep(folder, COUNT)
    bench, out = pna_bench(folder / "bench.toml", span(11)), folder / "run.h5"
    marks = folder / "marks"
    steps = {"run": [sys.executable, "-c", RUN, sweep, bench, out, marks]}
    for name in ("out.npz", "out.mat", "out.csv", "out.sigmf"):
        steps[f"export {name[3:]}"] = [*HIL, "export", out, folder / name]
    steps["report"] = [*HIL, "report", out]
    costs = {name: timed(arguments) for name, arguments in steps.items()}
    first_rate, first_mb, last_rate, last_mb = map(float, marks.read_text().split())
table(
    ["A million points", "Seconds", "Peak MB"],
    [[name, f"{seconds:.1f}", f"{peak:.0f}"] for name, (seconds, peak) in costs.items()],
)
table(
    ["Points", "Points per CPU second", "Resident MB"],
    [
        ["50,000 to 100,000", f"{first_rate:,.0f}", f"{first_mb:.0f}"],
        ["950,000 to 1,000,000", f"{last_rate:,.0f}", f"{last_mb:.0f}"],
    ],
)
