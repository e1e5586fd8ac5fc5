"""Sensing on echoes that our simulator did not make. `--picture FILE` draws the measured ones."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from common import DATA, table

from hil.sensing.inputs import from_arrays
from hil.sensing.reconstruct import reconstruct
from hil.studies.imaging import outside
from hil.studies.imaging.score import marks, summarise

ECHOES = DATA / "echoes"
CYLINDERS = {"Metal U": "uTM_shaped", "Metal bar": "rectTM_dece", "One rod": "dielTM_dec8f"}
CYLINDERS |= {"Two rods": "twodielTM_8f"}
PIXELS = 150


def computed(model):
    paths, found = sorted((ECHOES / "computed").glob("*.npz")), []
    for path in paths:
        arrays, truth, skin_m = outside.computed_case(path)
        found.append(marks(reconstruct(from_arrays(arrays), model=model), truth, skin_m))
    shown = ("iou", "expected_iou", "precision", "trusted")
    table(
        ["Case", "IoU", "Expected IoU", "Precision of visible", "Trusted"],
        [[p.stem, *(f"{f[n]:.2f}" for n in shown)] for p, f in zip(paths, found, strict=True)],
    )
    summary = summarise({name: np.array([each[name] for each in found]) for name in found[0]})
    table(["All cases", ""], [[name, np.round(value, 2)] for name, value in summary.items()])


def panel(values):
    flat = values.max(axis=np.argmin(values.shape))
    grey = cv2.resize((255 * flat).astype(np.uint8), (PIXELS, PIXELS), interpolation=0)
    return np.pad(
        cv2.applyColorMap(grey, cv2.COLORMAP_INFERNO), ((2, 2), (2, 2), (0, 0)), constant_values=255
    )


def picture(path):
    """Echo strength above, and the voxels that are reported below. The last is a failure."""
    files = {name: ECHOES / "fresnel-2d" / f"{stem}.npz" for name, stem in CYLINDERS.items()}
    cases = {name: outside.fresnel_case(file) for name, file in files.items()}
    letter = cases["Letter R"] = outside.planar_case(ECHOES / "planar-scans" / "letter_r.npz")
    cases["R, deep region"] = letter | {"roi_size": np.append(letter["roi_size"][:2], 0.03)}
    columns = []
    for name, case in cases.items():
        arrays = reconstruct(from_arrays(case)).arrays
        title = np.full((22, PIXELS + 4, 3), 255, np.uint8)
        cv2.putText(title, name, (3, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 0, 1, cv2.LINE_AA)
        columns.append(np.vstack([title, panel(arrays["strength"]), panel(arrays["complete"])]))
    cv2.imwrite(str(path), np.hstack(columns))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path)
    parser.add_argument("--model", default="one-pass")
    given = parser.parse_args()
    picture(given.picture) if given.picture else computed(given.model)
