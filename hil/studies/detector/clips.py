"""Run a detector over a clip: its boxes as a table, and drawn on the frames."""

import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hil.beam.detectors.boxes import draw_boxes
from hil.beam.detectors.create import create_detector
from hil.beam.detectors.settings import DetectorSettings
from hil.errors import InputError
from hil.files.output import new_file
from hil.studies.detector.examples import clip_frames, open_clip
from hil.studies.detector.train_and_score import progress_bars


def detect_in_clip(
    clip: Path,
    settings: DetectorSettings,
    table: Path | None = None,
    video: Path | None = None,
    *,
    every: int = 1,
    limit: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """`table` is a CSV file with a row for each box; `video` is an MP4 file."""
    outputs = [path.resolve() for path in (table, video) if path]
    if len({clip.resolve(), *outputs}) <= len(outputs):
        raise InputError("The clip and each output need names of their own.")
    if video and video.suffix.lower() != ".mp4":
        raise InputError(f"{video}: the video's name must end in .mp4.")
    with ExitStack() as stack:
        camera = stack.enter_context(open_clip(clip))
        detector = stack.enter_context(closing(create_detector(settings)))
        rows = writer = None
        if table:
            rows = stack.enter_context(stack.enter_context(new_file(table, overwrite)).open("w"))
            rows.write("frame,time,cx,cy,w,h,score,class\n")
        if video:
            size = camera.describe()["settings"]
            writer = cv2.VideoWriter(
                str(stack.enter_context(new_file(video, overwrite))),
                cv2.VideoWriter.fourcc(*"mp4v"),
                camera.frame_rate_hz / every,
                (size["width"], size["height"]),
            )
            stack.callback(writer.release)
        took_s, counts = [], dict[str, int]()
        bars = stack.enter_context(progress_bars())
        for frame in bars.track(clip_frames(camera, every, limit), description="Detecting"):
            began_s = time.perf_counter()
            boxes = detector.detect(frame).boxes
            took_s.append(time.perf_counter() - began_s)
            for *box, kind in boxes.tolist():
                name = detector.names.get(int(kind), str(int(kind)))
                counts[name] = counts.get(name, 0) + 1
                if rows:
                    values = ",".join(f"{value:.5f}" for value in (frame.captured_s, *box))
                    rows.write(f"{frame.sequence},{values},{int(kind)}\n")
            if writer:
                writer.write(draw_boxes(frame.image, boxes, detector.names))
    return {"frames": len(took_s), "median_ms": 1e3 * float(np.median(took_s)), "boxes": counts}
