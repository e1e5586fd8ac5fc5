"""How well a detector's boxes match the wanted ones."""

from collections.abc import Iterable

import numpy as np

from hil.beam.detectors.boxes import CLASS, SCORE, iou

MATCH_IOU = 0.5
FAIR_SCORE = 0.3  # a wanted box that scores less is mostly hidden, and counts neither way


def match_scores(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    """For each frame, the boxes found (best first) and those wanted. Matching ignores the class."""
    found_count = wanted_count = 0
    matches = []
    for found, wanted in pairs:
        fair, overlaps = wanted[:, SCORE] >= FAIR_SCORE, iou(found, wanted)
        found_count, wanted_count = found_count + len(found), wanted_count + int(fair.sum())
        for box, overlap in zip(found, overlaps, strict=True):
            if overlap.max(initial=0) < MATCH_IOU:
                continue
            best = overlap.argmax()
            if fair[best]:
                matches.append((overlap[best], box[CLASS] == wanted[best, CLASS]))
            else:
                found_count -= 1
            overlaps[:, best] = 0
    mean_iou, right_class = np.mean(matches, axis=0) if matches else (0, 0)
    return {
        "boxes": wanted_count,
        "precision": len(matches) / max(found_count, 1),
        "recall": len(matches) / max(wanted_count, 1),
        "mean_iou": float(mean_iou),
        "right_class": float(right_class),
    }
