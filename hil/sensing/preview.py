"""A quick picture of what has been measured so far, made beside the measurement."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Self

import numpy as np

from hil.campaign.session import Session
from hil.sensing.baselines import backprojection
from hil.sensing.measurement import Measurement

PATHS = 3_000_000  # voxels times elements
REST = 15  # times as long as a picture took, so that the measurement keeps the processor
MIN_REST_S = 0.3


class Preview:
    def __init__(self, session: Session) -> None:
        self._session, self._worker = session, ThreadPoolExecutor(1, "sense-preview")
        self._busy: Future[None] | None = None
        self._due_s = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.shutdown()

    def offer(self, so_far: Callable[[], Measurement]) -> None:
        """Returns at once. `so_far` is called, on another thread, only if a picture is due."""
        idle = self._busy is None or self._busy.done()
        if idle and time.monotonic() >= self._due_s and self._session.listeners:
            self._busy = self._worker.submit(self._draw, so_far)

    def _draw(self, so_far: Callable[[], Measurement]) -> None:
        began_s = time.thread_time()
        measurement = so_far()
        layout = measurement.layout
        shrink = (PATHS / layout.region.count / len(layout.elements_m)) ** (1 / 3)
        region = layout.region.with_grid(np.ceil(np.multiply(layout.region.grid, min(shrink, 1))))
        picture = backprojection(replace(measurement, layout=replace(layout, region=region)))
        body = {"points": len(measurement.response), **region.describe()}
        self._session.publish("sense.preview", body, {"strength": picture.strength})
        self._due_s = time.monotonic() + max(REST * (time.thread_time() - began_s), MIN_REST_S)
