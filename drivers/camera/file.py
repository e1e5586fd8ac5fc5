"""A video file as a camera."""

import math

import cv2

from hil.devices import Context, Frame
from hil.drivers.camera.base import BaseCamera, CameraSettings, ffmpeg_capture
from hil.errors import DeviceError


class FileCamera(BaseCamera):
    """Frames come no faster than the clip's rate, on the bench's clock."""

    def __init__(self, settings: CameraSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.live = settings.real_time
        self.path = context.place.resolve(str(settings.source))
        self._capture = cv2.VideoCapture()
        self._sequence, self._last_s = -1, -math.inf

    def open(self) -> None:
        if not self.path.is_file():
            raise DeviceError(
                f"{self.name}: {self.path} does not exist. A source is a video file, a device "
                "number or a URL."
            )
        self._rewind()
        found, image = self._capture.read()
        if not found:
            raise DeviceError(
                f"{self.name}: {self.path} is not a video that OpenCV can read. Save it as MP4."
            )
        self._sized(image)
        self._adopt_rate(self._capture)
        self._rewind()
        self._sequence, self._last_s = -1, -math.inf

    def close(self) -> None:
        self._capture.release()

    def read(self) -> Frame | None:
        now_s, period_s = self.clock.now(), 1 / self.frame_rate_hz
        steps, captured_s = 1, max(now_s, self._last_s + period_s)
        if self.live and self._sequence >= 0:
            steps = max(1, int((now_s - self._last_s) / period_s))
            captured_s = self._last_s + steps * period_s
        for _ in range(steps):
            if not self._capture.grab():
                if not self.settings.loop:
                    return None
                self._rewind()
                self._capture.grab()
        found, image = self._capture.retrieve()
        if not found:
            raise DeviceError(f"{self.name}: {self.path} is damaged after frame {self._sequence}.")
        self._sequence, self._last_s = self._sequence + steps, captured_s
        self.clock.sleep(captured_s - self.clock.now())
        return Frame(self._sized(image), captured_s, self._sequence)

    def _rewind(self) -> None:
        self._capture.release()
        self._capture = ffmpeg_capture(str(self.path.resolve()))
