"""How often the pairing checks miss a wrong bench, and how often they stop or slow a sound one."""

import sys
from pathlib import Path

from common import scratch, table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.pairing import RECEIVERS, SOUND, WRONG, trial

RUNS = int(sys.argv[1]) if sys.argv[1:] else 10
FIRST_SEED = int(sys.argv[2]) if sys.argv[2:] else 1000


def cell(out, trouble, receiver):
    trials = [trial(out, trouble, receiver, FIRST_SEED + run) for run in range(RUNS)]
    finished = [(summary, wrong) for summary, wrong in trials if isinstance(summary, dict)]
    refused = RUNS - len(finished)
    if trouble in SOUND:
        slowed = sum(summary["extra_settling_s"] > 0 for summary, _ in finished)
        return f"{refused} / {slowed} / {max(summary['sweeps'] for summary, _ in finished)}"
    missed = sum(wrong > 0 for _, wrong in finished)
    return f"{len(finished) - missed} / {refused} / {missed}"


with scratch() as folder:
    for troubles, heading in [
        (WRONG, f"Of {RUNS} runs: right / refused / finished with wrong rows"),
        (SOUND, f"Of {RUNS} runs: refused / slowed / most sweeps"),
    ]:
        rows = (
            [t.__name__.replace("_", " "), *(cell(folder / "run.h5", t, r) for r in RECEIVERS)]
            for t in troubles
        )
        table([heading, *RECEIVERS], rows)
