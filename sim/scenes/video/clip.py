"""A video file whose frames can be asked for by number."""

import threading
from pathlib import Path

import cv2
import numpy as np

from hil.drivers.camera.base import ffmpeg_capture
from hil.errors import InputError


class Clip:
    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()  # each connection to a camera has a thread
        self._rewind()
        self.rate_hz = self._capture.get(cv2.CAP_PROP_FPS)
        self.count = int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT))
        if not (self.count > 1 and 0 < self.rate_hz <= 1000):
            raise InputError(f"{path} is not a video that OpenCV can read. Save it as MP4.")

    def _rewind(self) -> None:
        self._capture, self._number = ffmpeg_capture(str(self.path.resolve())), -1

    def frame(self, number: int) -> np.ndarray:
        """Frames are counted from the start, since a seek may land beside the one asked for."""
        with self._lock:
            if number < self._number:
                self._rewind()
            while self._number < number and self._capture.grab():
                self._number += 1
            found, image = self._capture.retrieve()
            if self._number < number or not found:
                raise InputError(
                    f"{self.path} should have {self.count} frames, but only {self._number + 1} can "
                    "be read. Copy it again, or convert it."
                )
            return image
