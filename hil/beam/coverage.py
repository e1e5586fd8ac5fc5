"""Which parts of each camera's view have sweeps, and which still lack them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hil.beam.predictor.samples import Samples
from hil.beam.sweeps import CalibrationSweep, samples_of

ROWS = ("top", "middle", "bottom")
COLUMNS = ("far left", "left", "centre", "right", "far right")
ENOUGH = 3  # samples in a cell
_BUSY = 0.04  # share of a camera's boxes that makes a cell worth covering


@dataclass(frozen=True)
class Coverage:
    sweeps: list[CalibrationSweep]
    samples: Samples | None
    objects: np.ndarray  # (cameras, rows, columns) boxes seen there
    covered: np.ndarray  # and samples

    @classmethod
    def of(cls, sweeps: list[CalibrationSweep]) -> "Coverage":
        samples = samples_of(sweeps)
        cameras = np.concatenate([np.zeros(0, int), *(sweep.keys[:, 0] for sweep in sweeps)])
        boxes = np.concatenate([np.zeros((0, 6)), *(sweep.features for sweep in sweeps)])
        count = cameras.max(initial=0) + 1
        objects = _counts(count, cameras, boxes)
        covered = _counts(count, samples.camera_of, samples.boxes) if samples else 0 * objects
        return cls(sweeps, samples, objects, covered)

    def advice(self) -> list[str]:
        """A sentence for each camera."""
        sentences = []
        for camera, (objects, covered) in enumerate(zip(self.objects, self.covered, strict=True)):
            lacking = (objects > _BUSY * objects.sum()) & (covered < ENOUGH)
            parts = ", ".join(f"{ROWS[row]} {COLUMNS[n]}" for row, n in np.argwhere(lacking))
            if not objects.any():
                text = "has seen no object. Check its aim and the detector"
            elif not covered.any():
                text = "has not yet been matched to a radio. Carry one across its view"
            elif parts:
                text = f"lacks sweeps at {parts}. Take a radio there if users will go there"
            else:
                text = "has sweeps wherever objects were seen"
            sentences.append(f"Camera {camera} {text}.")
        return sentences

    def summary(self) -> dict[str, Any]:
        return {
            "sweeps": len({sweep.number for sweep in self.sweeps}),
            "radios_heard": sum(sweep.place is not None for sweep in self.sweeps),
            "samples": int(self.covered.sum()),
            "advice": " ".join(self.advice()),
        }

    def arrays(self) -> dict[str, np.ndarray]:
        return {"objects": self.objects, "covered": self.covered}


def _counts(count: int, cameras: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    points = np.column_stack([cameras, boxes[:, 1::-1].clip(0, 1)])
    bins = count, len(ROWS), len(COLUMNS)
    return np.histogramdd(points, bins, [(0, count), (0, 1), (0, 1)])[0].astype(int)
