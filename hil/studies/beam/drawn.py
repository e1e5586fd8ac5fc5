"""A drawn clip of people who walk as told, with its track file and its bench."""

import cv2
import numpy as np

from hil.studies.beam.trial import ANALYSER, BOARD

RATE_HZ = 5


def drawn(folder, people, frames):
    """A pinhole camera at the surface, 3 m up, that looks along the file's +y."""
    writer = cv2.VideoWriter(
        str(folder / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), RATE_HZ, (320, 120)
    )
    rng, rows = np.random.default_rng(0), ["frame,person,x_m,y_m"]
    ground = cv2.resize(rng.integers(130, 200, (15, 40, 3), np.uint8), (320, 120))
    for frame in range(frames):
        image = ground.copy()
        for number, (name, place) in enumerate(people.items()):
            x, y = place(frame / RATE_HZ)
            rows.append(f"{frame},{name},{x:.3f},{y:.3f}")
            corners = np.array([[x - 0.25, 1.25], [x + 0.25, 3]]) * 250 / y + (160, 20)
            cv2.rectangle(image, *corners.round().astype(int).tolist(), (20, 90 * number, 60), -1)
        writer.write(image)
    writer.release()
    (folder / "tracks.csv").write_text("\n".join(rows))
    scene = {"kind": "video", "clip": f"{folder}/clip.avi", "tracks": f"{folder}/tracks.csv"}
    return {
        "surface": BOARD | {"position": [0, 3, 0], "facing": [0, 0, -1]},
        "receiver": ANALYSER | {"points": 256},
        "geometry": {"tx": [10, 6, -20]},
        "camera": {},
        "simulation": {"scene": scene},
    }
