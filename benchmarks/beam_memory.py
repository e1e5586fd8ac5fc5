"""The beam loop's memory and time for a frame, as a run goes on.

`python benchmarks/beam_memory.py 108000` is an hour of frames. To keep that to minutes, the camera
is a small looped clip of the street, and the receiver takes 11 points of a link that stands still.
The simulator's own history of patterns grows by a few megabytes until it holds 20,000.
"""

import sys
import time

import cv2
import numpy as np
import psutil
from common import pna_bench, scratch, span, table, write

from hil import load_bench
from hil.beam.predictor.model import fit_model
from hil.beam.predictor.samples import Samples
from hil.campaign.runner import run_campaign
from hil.studies.beam.street import StreetTrial

FRAMES = int(sys.argv[1]) if sys.argv[1:] else 6000
PARTS = 6


def write_clip(folder):
    writer = cv2.VideoWriter(
        str(folder / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (128, 72)
    )
    with load_bench(StreetTrial(folder, seed=0).bench_file) as bench:
        for frame in range(300):
            writer.write(cv2.resize(bench.stand_in.scene.render(0, frame / 30), (128, 72)))
    writer.release()


def main():
    marks = []

    def mark(message):
        if (
            message.topic == "beam.decision"
            and (message.body["frame"] + 1) % (FRAMES // PARTS) == 0
        ):
            marks.append((time.process_time(), psutil.Process().memory_info().rss / 1e6))

    with scratch() as folder:
        write_clip(folder)
        boxes = np.random.default_rng(0).random((100, 4)) * (1, 1, 0.2, 0.2)
        fit_model(Samples(boxes, (64 * boxes[:, 0]).astype(int)), 64).save(folder / "model")
        more = '[camera]\nsource = "clip.avi"\nloop = true\n[geometry]\ntx = [-1, 0, 1.5]'
        bench = pna_bench(folder / "bench.toml", span(11), more)
        campaign = write(folder / "beam.toml", f'[beam]\nmodel = "model"\nframes = {FRAMES}')
        run_campaign(campaign, bench, folder / "run.h5", listeners=[mark])
    cpu_s, megabytes = np.transpose(marks)
    frame_ms = 1000 * np.diff(cpu_s) / (FRAMES // PARTS)
    table(
        ["Frames", "Memory (MB)", "Against the first part", "CPU for a frame (ms)"],
        [
            [(part + 2) * (FRAMES // PARTS), f"{mb:.1f}", f"{mb / megabytes[0]:.3f}", f"{ms:.2f}"]
            for part, (mb, ms) in enumerate(zip(megabytes[1:], frame_ms, strict=True))
        ],
    )


main()
