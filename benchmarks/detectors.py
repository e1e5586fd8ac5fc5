"""The age of camera frames and the cost of detectors, beside plain OpenCV and onnxruntime."""

import time
from contextlib import closing
from functools import partial

import cv2
import numpy as np
from common import table

from hil.beam.detectors.create import STREET_MODEL, create_detector
from hil.beam.detectors.settings import DetectorSettings
from hil.clock import RealClock
from hil.devices import Context, Frame
from hil.drivers.camera import create_camera
from hil.files.onnx_models import open_session
from hil.sim.emulators.camera_rtsp import RtspServer
from hil.studies.detector.examples import lone_street

RATE_HZ, WORK_S, LEVELS = 30, 0.05, 120
clock = RealClock()


def numbered(time_s):
    return np.full((360, 640, 3), 2 * (round(time_s * RATE_HZ) % LEVELS), np.uint8)


def ages_ms(read):
    """Of each frame as it reaches a reader that is slower than the camera."""
    ages = []
    for _ in range(60):
        shown_s = round(read()[0, 0, 1] / 2) / RATE_HZ
        ages.append(1e3 * ((clock.now() - shown_s) % (LEVELS / RATE_HZ)))
        time.sleep(WORK_S)
    return np.median(ages), max(ages)


def cpu_ms(calls):
    began_s = time.process_time()
    for call in calls:
        call()
    return 1e3 * (time.process_time() - began_s) / len(calls)


with closing(RtspServer(lambda: numbered, RATE_HZ, clock, lambda: False)) as server:
    with closing(create_camera({"source": server.address}, Context())) as camera:
        camera.open()
        ours = ages_ms(lambda: camera.read().image)
    capture = cv2.VideoCapture(server.address)
    plain = ages_ms(lambda: capture.read()[1])
    capture.release()
table(
    ["RTSP frame age, 50 ms of work a frame", "hil (ms)", "cv2.VideoCapture (ms)", "Ratio"],
    [
        [name, f"{a:.0f}", f"{b:.0f}", f"{b / a:.0f}"]
        for name, a, b in zip(("median", "worst"), ours, plain, strict=True)
    ],
)

cv2.setNumThreads(1)
street = lone_street(0)
feed = {"images": np.zeros((1, 3, 192, 320), np.float32)}
bare_ms = cpu_ms([partial(open_session(STREET_MODEL).run, None, feed)] * 100)
rows = [["the small network alone, in onnxruntime", "", f"{bare_ms:.2f}", "1.00"]]
for size in ((640, 360), (1920, 1080)):
    frames = [Frame(cv2.resize(street.render(0, n / 30), size), 0, n) for n in range(40)]
    for kind in ("street", "motion", "aruco"):
        detector = create_detector(DetectorSettings(kind=kind))
        took_ms = cpu_ms([partial(detector.detect, frame) for frame in frames])
        rows.append([kind, f"{size[0]}x{size[1]}", f"{took_ms:.2f}", f"{took_ms / bare_ms:.2f}"])
table(["Detector", "Frame", "CPU ms a frame", "Against the network alone"], rows)
