"""Errors of a beam's figures against closed forms: the 95th percentile of each."""

import sys
from pathlib import Path

import numpy as np
from common import table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.characterise import LineArray

SEEDS = range(50_000, 50_000 + (int(sys.argv[1]) if sys.argv[1:] else 40))
CASES = {
    "Gated, every degree": ({}, {}),
    "Gated, adapting": ({}, {"adapt": True}),
    "Not gated": ({}, {"gate": False}),
    "Gated, echoes 2 to 4 ns away": ({"apart_ns": (2, 4)}, {}),
    "Power alone and no echo, adapting": ({"phase": False, "snr_db": 55}, {"adapt": True}),
}

rows = []
for name, (world, options) in CASES.items():
    errors, stated, stops = zip(
        *(LineArray(s, **world).errors(**options) for s in SEEDS), strict=True
    )
    errors, stated = np.nan_to_num(abs(np.concatenate(errors)), nan=np.inf), np.concatenate(stated)
    rows.append(
        [
            name,
            f"{np.median(stops):.0f}, at most {max(stops)}",
            f"{(errors < (0.3, 0.3, 0.5)).all(axis=1).mean():.1%} of {len(errors)}",
            *(f"{error:.2f}" for error in np.quantile(errors, 0.95, axis=0, method="higher")),
            f"{(errors < 2 * stated).mean():.0%}",
        ]
    )
figures = ["Peak (°)", "Beamwidth (°)", "Side lobe (dB)"]
table(["Case", "Stops", "Within 0.3° and 0.5 dB", *figures, "Within 2 uncertainties"], rows)
