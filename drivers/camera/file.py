"""A video file as a camera."""

import math

import cv2
import numpy as np

from hil.devices import Context, Frame
from hil.drivers.camera.base import BaseCamera, CameraSettings, ffmpeg_capture
from hil.errors import DeviceError

_DAMAGED_AT_MOST = 300  # frames in a row that are passed over
_MISCOUNTED = 0.05  # share of the stated frames that a sound file may lack, as after trimming


class FileCamera(BaseCamera):
    """Frames come no faster than the clip's rate, on the bench's clock.

    A damaged frame is passed over, and leaves its gap in `sequence` and in time.
    """

    def __init__(self, settings: CameraSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.live = settings.real_time
        self.path = context.place.resolve(str(settings.source))
        self._capture = cv2.VideoCapture()
        self._passed, self._stamp_ms = 0, 0.0  # frames of the clip so far, and the last one's time
        self._sequence, self._last_s = -1, -math.inf

    def open(self) -> None:
        if not self.path.is_file():
            raise DeviceError(
                f"{self.name}: {self.path} does not exist. A source is a video file, a device "
                "number or a URL."
            )
        self._rewind()
        found, image = self._capture.retrieve() if self._grab() else (False, np.zeros(0))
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
        wanted, playing = 1, self.live and self._sequence >= 0
        if playing:
            wanted = max(1, int((now_s - self._last_s) / period_s))
        steps = 0
        while steps < wanted:
            if not (step := self._grab()):
                self._check_whole()
                if not self.settings.loop:
                    return None
                self._rewind()
                step = self._grab() or 1
            steps += step
        found, image = self._capture.retrieve()
        if not found:
            raise DeviceError(f"{self.name}: {self.path} is damaged after frame {self._sequence}.")
        captured_s = max(self._last_s + steps * period_s, -math.inf if playing else now_s)
        self._sequence, self._last_s = self._sequence + steps, captured_s
        self.clock.sleep(captured_s - self.clock.now())
        return Frame(self._sized(image), captured_s, self._sequence)

    def _grab(self) -> int:
        """How many frames on the next sound one is; 0 at the end. OpenCV fails alike at both."""
        capture = self._capture
        step = next((n for n in range(1, _DAMAGED_AT_MOST + 2) if capture.grab()), 0)
        if step:
            stamp_ms = capture.get(cv2.CAP_PROP_POS_MSEC)
            if step > 1:  # the decoder may have dropped more, up to its next key frame
                skipped = (stamp_ms - self._stamp_ms) / 1000 * capture.get(cv2.CAP_PROP_FPS)
                step = max(step, round(skipped))
            self._passed, self._stamp_ms = self._passed + step, stamp_ms
        return step

    def _check_whole(self) -> None:
        stated, rate_hz = map(self._capture.get, (cv2.CAP_PROP_FRAME_COUNT, cv2.CAP_PROP_FPS))
        # Where the rate varies, the count is only the length times the usual rate.
        reached = max(self._passed, self._stamp_ms / 1000 * rate_hz + 1)
        if stated - reached > max(2, _MISCOUNTED * stated):
            raise DeviceError(
                f"{self.name}: {self.path} should have {stated:.0f} frames, but ends after "
                f"{self._passed}. It is damaged or cut short. Copy it again, or convert it."
            )

    def _rewind(self) -> None:
        self._capture.release()
        self._capture = ffmpeg_capture(str(self.path.resolve()))
        self._passed, self._stamp_ms = 0, 0.0
