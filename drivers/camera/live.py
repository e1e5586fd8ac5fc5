"""A USB camera or a network stream."""

import threading

import cv2

from hil.devices import Context, Frame
from hil.drivers.camera.base import BaseCamera, CameraSettings, ffmpeg_capture, source_kind
from hil.errors import DeviceFault

_CONNECT_S = 5.0
_WARM_UP_S = 0.2  # first frames are badly exposed, or queued up while the stream was probed
_RETRY_S = 0.1


class LiveCamera(BaseCamera):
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
            return ffmpeg_capture(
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
        # A stream's encoder drops the sensor's noise, so a still scene gives identical frames.
        encoded = source_kind(self.settings.source) == "stream"
        while capture.grab() and not closing.is_set():
            arrived_s = self.clock.now()  # before the colour conversion, which takes time
            if arrived_s < warm_s:
                continue
            found, image = capture.retrieve()
            self._frozen = found and not encoded and self._is_repeat(image, previous)
            if found and not self._frozen:
                previous, self._sequence = image, self._sequence + 1
                frame = Frame(self._sized(image), arrived_s - self.settings.delay, self._sequence)
                with self._arrived:
                    self._newest = frame
                    self._arrived.notify_all()
