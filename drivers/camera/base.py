"""A camera's table in the bench file, and what every kind of camera shares."""

import os
import re
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import Field, StrictInt

from hil.devices import Context
from hil.errors import DeviceFault
from hil.files.secrets import redact
from hil.files.settings import Settings
from hil.files.units import Hertz, Seconds

DEFAULT_RATE_HZ = 30.0


class CameraSettings(Settings):
    source: StrictInt | str
    width: int | None = Field(None, ge=16, le=8192)
    height: int | None = Field(None, ge=16, le=8192)
    frame_rate: Hertz | None = Field(None, le=1000)
    timeout: Seconds = Field(2.0, gt=0, le=600)  # without a new picture
    delay: Seconds = 0.0  # from exposure to arrival, where it is known
    allow_repeats: bool = False  # for a USB camera whose pictures may be identical
    loop: bool = False  # a file starts again at its end
    real_time: bool = False  # a file plays as a live camera would


def source_kind(source: int | str) -> Literal["device", "stream", "file"]:
    if re.fullmatch(r"-?[0-9]{1,4}|/dev/.*", str(source)):
        return "device"
    return "stream" if "://" in str(source) else "file"


class BaseCamera:
    live: bool

    def __init__(self, settings: CameraSettings, context: Context) -> None:
        self.settings, self.context = settings, context
        self.name, self.clock = context.name, context.clock
        self.frame_rate_hz = settings.frame_rate or DEFAULT_RATE_HZ
        self.address = redact(str(settings.source).replace(" ", "%20"))  # a password may hold one
        self._size: tuple[int, ...] = ()

    def describe(self) -> dict[str, Any]:
        # The address and a stream's estimated rate may change without the view changing.
        return {
            "identity": "OpenCV camera",
            "settings": dict(zip(("height", "width"), self._size, strict=False)),
            "source": self.address,
            "frame_rate_hz": self.frame_rate_hz,
        }

    def _sized(self, image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        scale = (self.settings.width or 0) / width or (self.settings.height or 0) / height or 1
        self._size = (
            self.settings.height or max(1, round(height * scale)),
            self.settings.width or max(1, round(width * scale)),
        )
        if self._size == (height, width):
            return image
        return cv2.resize(image, self._size[::-1], interpolation=cv2.INTER_AREA)

    def _is_repeat(self, image: np.ndarray, previous: np.ndarray | None) -> bool:
        """A sensor's noise makes every real frame differ, so a repeat is a stale picture."""
        if previous is None or self.settings.allow_repeats:
            return False
        return np.array_equal(image[::16], previous[::16]) and np.array_equal(image, previous)

    def _stalled(self, frozen: bool) -> DeviceFault:
        cause = (
            "the picture is frozen. Restart the camera, or set allow_repeats = true if it may "
            "send identical frames"
            if frozen
            else "no frame came. Check that it is connected and not frozen, or raise its timeout"
        )
        return DeviceFault(
            f"{self.name} ({self.address}): in {self.settings.timeout:g} s, {cause}."
        )

    def _adopt_rate(self, capture: cv2.VideoCapture) -> None:
        reported = capture.get(cv2.CAP_PROP_FPS)
        if self.settings.frame_rate is None and 0 < reported <= 1000:
            self.frame_rate_hz = reported


def ffmpeg_capture(address: str, *options: int) -> cv2.VideoCapture:
    # FFmpeg's own messages may quote a URL with its password, and RTSP over UDP can hang.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_transport;tcp")
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    return cv2.VideoCapture(address, cv2.CAP_FFMPEG, list(options))
