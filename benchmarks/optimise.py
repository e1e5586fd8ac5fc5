"""Time that [optimise] computes, against the time that the measurements it saves would take."""

import numpy as np
from common import table

from hil.studies.tuning.rooms import RICH, Rooms

ROOMS = 3
# The Open Source RIS's line alone allows no more than a pattern in 6.25 ms; a lab measured 22 ms.
POINT_S = 6.25e-3


def square(side):
    return {"rows": side, "columns": side, "pitch": [0.02, 0.013]}


def main():
    cases = [
        ("16 x 16, complex", 256, Rooms(), 48),
        ("16 x 16, power", 256, Rooms(phase=False), 128),
        ("16 x 16, complex, rich", 256, Rooms(scene=RICH), 48),
        ("32 x 32, complex", 1024, Rooms(square(32)), 48),
        ("64 x 64, complex", 4096, Rooms(square(64)), 48),
        ("64 x 64, power", 4096, Rooms(square(64), phase=False), 128),
    ]
    rows = []
    for name, elements, rooms, budget in cases:
        runs = [rooms.score(seed, {"budget": budget}) for seed in range(ROOMS)]
        loss_db, computing_s, used = (
            np.median([run[key] for run in runs])
            for key in ("loss_db", "computing_s", "measurements")
        )
        saved_s = (elements + 2 - used) * POINT_S
        figures = (f"{value:.2f}" for value in (loss_db, computing_s, saved_s))
        rows.append([name, f"{used:.0f}", *figures, f"{saved_s / computing_s:.0f}"])
    header = ["Surface", "Measurements", "Short of the optimum (dB)", "Computing (s)"]
    table([*header, "Saved against element by element (s)", "Saved / computing"], rows)


if __name__ == "__main__":
    main()
