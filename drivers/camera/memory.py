"""A camera whose pictures are made inside this process."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hil.clock import RealClock
from hil.devices import Context, Frame
from hil.drivers.camera.base import BaseCamera, CameraSettings

# What `Context.in_memory` holds for a camera: called on opening, it gives the picture at any time.
Connect = Callable[[], Callable[[float], np.ndarray]]


class MemoryCamera(BaseCamera):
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
