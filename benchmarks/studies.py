"""The commands that train, score or repeat a paper, each at a tiny size. Needs torch.

That shows what they cost to start, and that they run. The manual's pages give their real sizes.
`sense paper` is left out, since its smallest size takes minutes.
"""

import sys

import numpy as np
from common import DATA, FAILURES, cost, scratch, table

from hil.studies.completion.procedural import procedural_shapes

COMMANDS = [
    "study optimise --rooms 1 --only rich --workers 1",
    "study calibrate --rooms 1",
    "study chamber $HIL_DATA/ris-measured/rub-s21 --out chamber",
    "beam street --frames 30 --sweeps 20 --out street",
    "beam deepsense $HIL_DATA",
    "beam paper --scenes 100 --epochs 1 --out beam-paper",
    "detector train --street --frames 10 --steps 5 --out detector.onnx",
    "sense simulate --surface open-source-ris --patterns 50 --out simulated",
    "sense score few-shapes.npz --up y --work scored --workers 1",
    "sense train --steps 2 --solved 2 --workers 1 --out completion.onnx",
]

with scratch() as folder:
    np.savez(folder / "few-shapes.npz", voxels=procedural_shapes(3))
    chosen = [line for line in COMMANDS if all(word in line for word in sys.argv[1:])]
    rows = (
        [f"`{line}`", cost(line, folder)]
        for line in chosen
        if "$HIL_DATA" not in line or DATA.is_dir()
    )
    table(["Command", "Command s / call s / MB"], rows)
sys.exit("\n".join(FAILURES) or 0)
