"""Cameras through OpenCV: a device, a stream or a video file."""

import math
import os
import re
import threading
from collections.abc import Callable
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import Field, StrictInt

from hil.clock import RealClock
from hil.devices import Camera, Context, Frame
from hil.errors import DeviceError, DeviceFault
from hil.files.secrets import redact
from hil.files.settings import Settings, validate
from hil.files.units import Hertz, Seconds

DEFAULT_RATE_HZ = 30.0
_CONNECT_S = 5.0
_WARM_UP_S = 0.2  # first frames are badly exposed, or queued up while the stream was probed
_RETRY_S = 0.1

# What `Context.in_memory` holds for a camera: called on opening, it gives the picture at any time.
Connect = Callable[[], Callable[[float], np.ndarray]]


class CameraSettings(Settings):
    source: StrictInt | str
    width: int | None = Field(None, ge=16, le=8192)
    height: int | None = Field(None, ge=16, le=8192)
    frame_rate: Hertz | None = Field(None, le=1000)
    timeout: Seconds = Field(2.0, gt=0, le=600)  # without a new picture
    delay: Seconds = 0.0  # from exposure to arrival, where it is known
    allow_repeats: bool = False  # for a live source whose pictures may be identical
    loop: bool = False  # a file starts again at its end
    real_time: bool = False  # a file plays as a live camera would


def source_kind(source: int | str) -> Literal["device", "stream", "file"]:
    if re.fullmatch(r"-?[0-9]{1,4}|/dev/.*", str(source)):
        return "device"
    return "stream" if "://" in str(source) else "file"


def create_camera(table: dict[str, Any], context: Context) -> Camera:
    settings = validate(CameraSettings, table, context.place)
    if settings.source in context.in_memory:
        return MemoryCamera(settings, context)
    if source_kind(settings.source) == "file":
        return FileCamera(settings, context)
    return LiveCamera(settings, context)


class _Camera:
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
            else "no frame came. Check the camera's power and cable, or raise its timeout"
        )
        return DeviceFault(
            f"{self.name} ({self.address}): in {self.settings.timeout:g} s, {cause}."
        )

    def _adopt_rate(self, capture: cv2.VideoCapture) -> None:
        reported = capture.get(cv2.CAP_PROP_FPS)
        if self.settings.frame_rate is None and 0 < reported <= 1000:
            self.frame_rate_hz = reported


def _ffmpeg_capture(address: str, *options: int) -> cv2.VideoCapture:
    # FFmpeg's own messages may quote a URL with its password, and RTSP over UDP can hang.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_transport;tcp")
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    return cv2.VideoCapture(address, cv2.CAP_FFMPEG, list(options))


class FileCamera(_Camera):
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
        self._capture = _ffmpeg_capture(str(self.path.resolve()))


class MemoryCamera(_Camera):
    """Pictures are made on demand, so no thread is needed and a virtual clock can be used."""

    def __init__(self, settings: CameraSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.live = isinstance(self.clock, RealClock)
        self._began_s, self._sequence = self.clock.now(), -1
        self._previous: np.ndarray | None = None

    def open(self) -> None:
        connect: Connect = self.context.in_memory[str(self.settings.source)]
        self._picture = connect()

    def close(self) -> None:
        pass

    def read(self) -> Frame:
        deadline_s = self.clock.now() + self.settings.timeout
        while self.clock.now() < deadline_s:
            newest = int((self.clock.now() - self._began_s) * self.frame_rate_hz)
            self._sequence = max(newest, self._sequence + 1)
            captured_s = self._began_s + self._sequence / self.frame_rate_hz
            self.clock.sleep(captured_s - self.clock.now())
            image = self._picture(captured_s)
            if not self._is_repeat(image, self._previous):
                self._previous = image
                return Frame(self._sized(image), captured_s, self._sequence)
        raise self._stalled(frozen=True)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"settings": {}}  # the size is unknown until a frame is read


class LiveCamera(_Camera):
    """A thread empties OpenCV's queue and keeps the newest frame. It reconnects when it must."""

    live = True

    def __init__(self, settings: CameraSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._arrived = threading.Condition()
        self._newest: Frame | None = None
        self._sequence, self._frozen = -1, False
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None

    def open(self) -> None:
        capture = self._connect()
        if not capture.isOpened():
            fix = (
                "Check its cable and number, and that no other program has it open."
                if source_kind(self.settings.source) == "device"
                else "Check the address, the password and the network."
            )
            raise DeviceFault(f"{self.name} ({self.address}): cannot be opened. {fix}")
        self._adopt_rate(capture)
        self._closing, self._newest = threading.Event(), None
        self._thread = threading.Thread(
            target=self._keep_reading, args=(capture, self._closing), name=self.name, daemon=True
        )
        self._thread.start()
        with self._arrived:
            self._await_frame(self.settings.timeout + _WARM_UP_S)

    def close(self) -> None:
        self._closing.set()
        if self._thread:
            # A device that hangs inside OpenCV cannot be interrupted, so it is left behind.
            self._thread.join(_CONNECT_S + self.settings.timeout)
        self._thread = None

    def read(self) -> Frame:
        with self._arrived:
            frame, self._newest = self._await_frame(self.settings.timeout), None
            if self.clock.now() - frame.captured_s > self.settings.timeout + self.settings.delay:
                # The camera stopped while nobody was reading.
                frame, self._newest = self._await_frame(self.settings.timeout), None
        return frame

    def _await_frame(self, timeout_s: float) -> Frame:
        frame = self._arrived.wait_for(lambda: self._newest, timeout_s)
        if frame is None:
            raise self._stalled(self._frozen)
        return frame

    def _connect(self) -> cv2.VideoCapture:
        settings, source = self.settings, str(self.settings.source)
        if source_kind(source) == "stream":
            return _ffmpeg_capture(
                source,
                *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, round(1000 * _CONNECT_S)),
                *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, round(1000 * settings.timeout)),
                *(cv2.CAP_PROP_N_THREADS, 1),  # each further decoding thread holds back a frame
            )
        capture = cv2.VideoCapture(source if source.startswith("/") else int(source))
        for key, value in (
            (cv2.CAP_PROP_FRAME_WIDTH, settings.width),
            (cv2.CAP_PROP_FRAME_HEIGHT, settings.height),
            (cv2.CAP_PROP_FPS, settings.frame_rate),
        ):
            if value:
                capture.set(key, value)
        return capture

    def _keep_reading(self, capture: cv2.VideoCapture, closing: threading.Event) -> None:
        while True:
            self._read_until_lost(capture, closing)
            capture.release()
            if closing.wait(_RETRY_S):
                return
            capture = self._connect()

    def _read_until_lost(self, capture: cv2.VideoCapture, closing: threading.Event) -> None:
        warm_s, previous = self.clock.now() + _WARM_UP_S, None
        while capture.grab() and not closing.is_set():
            arrived_s = self.clock.now()  # before the colour conversion, which takes time
            if arrived_s < warm_s:
                continue
            found, image = capture.retrieve()
            self._frozen = found and self._is_repeat(image, previous)
            if found and not self._frozen:
                previous, self._sequence = image, self._sequence + 1
                frame = Frame(self._sized(image), arrived_s - self.settings.delay, self._sequence)
                with self._arrived:
                    self._newest = frame
                    self._arrived.notify_all()
