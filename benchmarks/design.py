"""CPU time of the graded pattern design, beside correlation minimisation."""

import time

import numpy as np
from common import table
from threadpoolctl import threadpool_limits

from hil.sensing.design import design_patterns
from hil.studies.sensing_setting import PAPER_HZ, WIDEBAND_HZ, paper_layout, paper_surface

TONE = np.array([PAPER_HZ])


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


if __name__ == "__main__":
    header = ["Elements", "Frequencies", "Patterns", "Graded (s)", "Correlation (s)", "Ratio"]
    with threadpool_limits(1):
        rows = [row(32, TONE, 200), row(32, WIDEBAND_HZ, 200)]
        rows += [row(32, WIDEBAND_HZ, 2000, False), row(100, WIDEBAND_HZ, 200, False)]
    table(header, rows)
