"""CPU time of the graded pattern design, beside correlation minimisation.

With `--smooth N`, the designs' scores on N smooth test shapes instead, at each `--snr`. `--few`
compares designs of 32 patterns.
"""

import argparse
import time

import numpy as np
from common import table
from sensing_accuracy import SEED, mean, spread
from threadpoolctl import threadpool_limits

from hil.sensing.design import design_patterns
from hil.studies.design.adaptive import Trials
from hil.studies.sensing_setting import PAPER_HZ, WIDEBAND_HZ, paper_layout, paper_surface

TONE = np.array([PAPER_HZ])
HALF = [("random", 200), *((d, 100) for d in ("random", "correlation", "graded", "adaptive"))]
FEW = [(design, 32) for design in ("random", "correlation", "graded", "beams")]


def cpu_s(side, frequencies_hz, count, method):
    model, layout = paper_surface(side), paper_layout(side)
    began_s = time.process_time()
    design_patterns(model, layout, frequencies_hz, count, method)
    return time.process_time() - began_s


def row(side, frequencies_hz, count, compared=True):
    graded_s = cpu_s(side, frequencies_hz, count, "graded")
    cells = [f"{side} x {side}", len(frequencies_hz), count, f"{graded_s:.2f}"]
    if not compared:
        return [*cells, "", ""]
    descent_s = cpu_s(side, frequencies_hz, count, "correlation")
    return [*cells, f"{descent_s:.2f}", f"{descent_s / graded_s:.0f}x"]


def speed():
    header = ["Elements", "Frequencies", "Patterns", "Graded (s)", "Correlation (s)", "Ratio"]
    with threadpool_limits(1):
        rows = [row(32, TONE, 200), row(32, WIDEBAND_HZ, 200)]
        rows += [row(32, WIDEBAND_HZ, 2000, False), row(100, WIDEBAND_HZ, 200, False)]
    table(header, rows)


def smooth(count, snrs_db, few):
    trials, designs = Trials(quickly=not few), FEW if few else HALF
    shapes = list(enumerate(spread(count), SEED))
    for snr_db in snrs_db:
        found = [trials.scores(s.solid, designs, snr_db, seed) for seed, s in shapes]
        found = np.transpose(found, (1, 2, 0))
        gains = ["IoU less the first row's", "F-score less the first row's"]
        table(
            [f"At {snr_db:g} dB", "Patterns", "IoU", "F-score", *gains, "No shape"],
            [
                [*design, *map(mean, each), *map(mean, each - found[0]), np.sum(each[1] == 0)]
                for design, each in zip(designs, found, strict=True)
            ],
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smooth", type=int)
    parser.add_argument("--snr", type=float, nargs="+", default=[0, -6], help="in dB")
    parser.add_argument("--few", action="store_true")
    given = parser.parse_args()
    smooth(given.smooth, given.snr, given.few) if given.smooth else speed()
