"""`hil beam fit` and `predict` on small and large files, against only reading them with NumPy."""

import sys

import numpy as np
from common import HIL, scratch, table, timed

from hil.beam.files import write_samples
from hil.beam.predictor.samples import Samples

READ = "import sys, numpy; numpy.loadtxt(sys.argv[1], delimiter=',', skiprows=1)"


def passes(count, beams, with_powers):
    rng, rows = np.random.default_rng(0), np.arange(count)
    tracks, along = rows // 20, (rows % 20 + rng.random(count)) / 20
    cx = np.where(tracks % 2, along, 1 - along)
    boxes = np.column_stack([cx, 0.4 + 0.2 * rng.random(count), rng.uniform(0.1, 0.2, (count, 2))])
    places = (beams - 1) * cx + 0.4 * rng.normal(size=count)
    best = np.rint(places).clip(0, beams - 1)
    powers = (
        0.05 + np.exp(-((np.arange(beams) - places[:, None]) ** 2) / 8) if with_powers else None
    )
    return Samples(boxes, best, powers, rows / 10, tracks)


rows = []
with scratch() as folder:
    samples, model = folder / "samples.csv", folder / "model"
    for case in ((20, 64, True), (2000, 64, True), (100_000, 256, False), (100_000, 64, True)):
        write_samples(passes(*case), samples, overwrite=True)
        read_s, _ = timed([sys.executable, "-c", READ, samples])
        costs = [
            timed([*HIL, "beam", *command, "--overwrite"])
            for command in (
                ["fit", samples, "--out", model],
                ["predict", model, samples, "--out", folder / "ranked.csv"],
            )
        ]
        rows.append([*case, *(f"{s:.2f} s ({s / read_s:.0f}x), {mb:.0f} MB" for s, mb in costs)])
table(["Samples", "Beams", "Powers", "Fit (against reading)", "Predict"], rows)
