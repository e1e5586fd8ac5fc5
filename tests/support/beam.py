"""Made-up sites whose right answers are known in closed form."""

import numpy as np

from hil.beam.predictor.samples import Samples


def camera_site(count, seed=0, shape=(1, 48), flip=False, noise=0.003):
    """A pinhole camera, 90 degrees wide, beside an array whose beams are even in sine."""
    rng = np.random.default_rng(seed)
    across, up = rng.uniform(-1, 1, count), rng.uniform(-0.4, 0.4, count)
    sines = np.column_stack([across, up]) / np.sqrt(1 + across**2 + up**2)[:, None]
    places = (sines / (0.71, 0.38) + 1) / 2 * (np.array(shape[::-1]) - 1)
    beams = np.rint(places) @ (1, shape[1])
    centres = 0.5 + np.column_stack([across / 2, -up * 8 / 9]) + noise * rng.normal(size=(count, 2))
    boxes = np.column_stack([centres, np.full((count, 2), np.nan)])
    return Samples(boxes, (shape[0] * shape[1] - 1 - beams if flip else beams).astype(int))


def passing_cars(passes, seed=0, lag_s=0.3):
    """Interleaved tracks both ways along one line. Each beam is for where the car is `lag_s` on."""
    rng, rows = np.random.default_rng(seed), []
    for track in range(passes):
        speed = rng.uniform(0.1, 0.3) * (-1) ** track
        for step in np.arange(0, 0.8 / abs(speed), 0.1):
            cx = 0.5 - 0.4 * np.sign(speed) + speed * step
            rows.append((track + step + 0.01 * rng.random(), track, cx, cx + speed * lag_s))
    times_s, tracks, cx, later = np.array(sorted(rows)).T
    boxes = np.column_stack([cx, np.tile([0.5, 0.1, 0.05], (len(cx), 1))])
    return Samples(boxes, np.rint(63 * later).astype(int), None, times_s, tracks.astype(int))


def accuracy(ranked, samples):
    return (ranked == samples.beams[:, None]).any(axis=1).mean()
