"""A drawn clip of people who walk as told, with its track file and its bench."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hil.studies.beam.trial import ANALYSER, BOARD, LoopTrial

RATE_HZ = 5
STANDING_FRAMES = 72 * RATE_HZ
Walk = Callable[[float], tuple[float, float]]  # seconds -> x_m, y_m


def drawn(folder: Path, people: Mapping[str, Walk], frames: int, seed: int = 0) -> dict[str, Any]:
    """A pinhole camera at the surface, 3 m up, that looks along the file's +y."""
    writer = cv2.VideoWriter(
        str(folder / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), RATE_HZ, (320, 120)
    )
    rng, rows = np.random.default_rng(seed), ["frame,person,x_m,y_m"]
    ground = cv2.resize(rng.integers(130, 200, (15, 40, 3), np.uint8), (320, 120))
    for frame in range(frames):
        image = ground.copy()
        for number, (name, place) in enumerate(people.items()):
            x, y = place(frame / RATE_HZ)
            rows.append(f"{frame},{name},{x:.3f},{y:.3f}")
            corners = np.array([[x - 0.25, 1.25], [x + 0.25, 3]]) * 250 / y + (160, 20)
            top_left, bottom_right = corners.round().astype(int).tolist()
            cv2.rectangle(image, top_left, bottom_right, (20, 90 * number, 60), -1)
        writer.write(image)
    writer.release()
    (folder / "tracks.csv").write_text("\n".join(rows))
    scene = {"kind": "video", "clip": f"{folder}/clip.avi", "tracks": f"{folder}/tracks.csv"}
    return {
        "surface": BOARD | {"position": [0, 3, 0], "facing": [0, 0, -1]},
        "receiver": ANALYSER | {"points": 256},
        "geometry": {"tx": [10, 6, -20]},
        "camera": {},
        "simulation": {"seed": seed, "scene": scene},
    }


def standing_trial(folder: Path, seed: int) -> LoopTrial:
    """Calibrated. Ann stands from 20 s to 80 s, and Bob passes before her at 28 s and 84 s."""
    people: dict[str, Walk] = {
        "ann": lambda t: (np.interp(t, [0, 8, 16, 20, 80, 88], [-5, 5, -5, 0, 0, 6]), 12),
        "bob": lambda t: (np.interp(t, [0, 22, 34, 81, 90], [-8, -8, 7, 7, -6]), 10),
    }
    tables = drawn(folder, people, 88 * RATE_HZ, seed)
    tables["simulation"]["scene"]["carriers"] = ["ann"]
    trial = LoopTrial(folder, tables, {"codebook": {"elevation": [-8, -8]}}, 16.0, False)
    trial.calibrate(14, interval="1 s")
    return trial
