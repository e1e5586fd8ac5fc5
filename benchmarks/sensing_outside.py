"""Sensing on echoes that our simulator did not make. `--picture FILE` draws the measured ones."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from common import DATA, table

from hil.sensing.inputs import from_arrays
from hil.sensing.reconstruct import reconstruct
from hil.studies.imaging import outside
from hil.studies.imaging.score import marks

ECHOES = DATA / "echoes"
CYLINDERS = ("uTM_shaped", "rectTM_dece", "dielTM_dec8f", "twodielTM_8f")
PIXELS = 160


def computed():
    rows = []
    for path in sorted((ECHOES / "computed").glob("*.npz")):
        arrays, truth, skin_m = outside.computed_case(path)
        found = marks(reconstruct(from_arrays(arrays)), truth, skin_m)
        rows.append(
            [path.stem, *(found[n] for n in ("iou", "expected_iou", "precision", "trusted"))]
        )
    rows.append(["Mean", *np.mean([row[1:] for row in rows], axis=0)])
    names = ["Case", "IoU", "Expected IoU", "Precision of visible", "Trusted"]
    table(names, [[name, *(f"{value:.2f}" for value in values)] for name, *values in rows])


def panel(values):
    grey = cv2.resize((255 * values).astype(np.uint8), (PIXELS, PIXELS), interpolation=0)
    return np.pad(
        cv2.applyColorMap(grey, cv2.COLORMAP_INFERNO), ((2, 2), (2, 2), (0, 0)), constant_values=255
    )


def picture(path):
    """Echo strength above, and the voxels that are reported below."""
    cases = [outside.fresnel_case(ECHOES / "fresnel-2d" / f"{name}.npz") for name in CYLINDERS]
    cases.append(outside.planar_case(ECHOES / "planar-scans" / "letter_r.npz"))
    columns = []
    for case in cases:
        arrays = reconstruct(from_arrays(case)).arrays
        columns.append(
            np.vstack([panel(arrays[name].squeeze()) for name in ("strength", "complete")])
        )
    cv2.imwrite(str(path), np.hstack(columns))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path)
    path = parser.parse_args().picture
    picture(path) if path else computed()
