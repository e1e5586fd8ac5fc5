"""The beam loop on someone who stands still for a minute and is crossed twice, in a drawn clip."""

import sys

from common import scratch, table

from hil.studies.beam.comparison import compare_with_covered
from hil.studies.beam.drawn import STANDING_FRAMES, standing_trial

FIRST_SEED, SEEDS = 801, int(sys.argv[1]) if sys.argv[1:] else 5


def trials(folder):
    for seed in range(FIRST_SEED, FIRST_SEED + SEEDS):
        (folder / str(seed)).mkdir()
        yield standing_trial(folder / str(seed), seed)


with scratch() as folder:
    results = compare_with_covered(trials(folder), (), frames=STANDING_FRAMES)
table(
    ["Figure", *results],
    [[key, *(r[key] for r in results.values())] for key in results["analyser"]],
)
