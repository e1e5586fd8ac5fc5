"""The shape from what has been measured so far, worked out beside the measurement."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from hil.campaign.session import Session
from hil.sensing.check import MIN_PATTERNS
from hil.sensing.measurement import Measurement
from hil.sensing.reconstruct import reconstruct
from hil.sensing.wideband.backprojection import backprojection
from hil.sensing.wideband.solver import Imager

PATHS = 3_000_000  # voxels times elements, in a quick picture
# Times as long as it took, after a quick picture and after a shape: measuring keeps the processor.
REST, SHAPE_REST = 15, 2
MIN_REST_S = 0.3
FIRST_POINT = 8
SHAPE_POINTS = 3 * MIN_PATTERNS  # from so many, the picture is the shape itself


class Preview:
    """With an `imager`, finished views are imaged here too, which leaves only the last to do."""

    def __init__(
        self, session: Session, imager: Imager | None, model: str | Path, views: int
    ) -> None:
        self._session, self._imager, self._model = session, imager, model
        self._view, self._views = 1, views
        self._worker = ThreadPoolExecutor(1, "sense-preview")
        self._busy: Future[None] | None = None
        self._due_s = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.shutdown(cancel_futures=True)

    def offer(self, so_far: Callable[[], Measurement], points: int) -> None:
        """Returns at once. `so_far` is called, on another thread, only if a picture is due."""
        session, idle = self._session, self._busy is None or self._busy.done()
        due = points > FIRST_POINT and time.monotonic() >= self._due_s
        if idle and due and session.listeners and not session.replaying:
            self._busy = self._worker.submit(self._draw, so_far)

    def view_finished(self, so_far: Callable[[], Measurement]) -> None:
        self._view += 1
        if (imager := self._imager) is not None:
            self._worker.submit(lambda: imager.views(so_far()))

    def _draw(self, so_far: Callable[[], Measurement]) -> None:
        began_s = time.thread_time()
        measurement = so_far()
        region, arrays = measurement.layout.region, None
        if self._imager is not None and len(measurement.response) >= SHAPE_POINTS:
            # The result's own method, but for the slow solver of few patterns.
            shape = reconstruct(measurement, "wideband", self._model, self._imager.sketch)
            if shape.summary["trusted"]:
                arrays = {name: shape.arrays[name] for name in ("strength", "visible", "complete")}
        rest = SHAPE_REST if self._imager and len(measurement.response) >= SHAPE_POINTS else REST
        if arrays is None:
            layout = measurement.layout
            shrink = min((PATHS / region.count / len(layout.elements_m)) ** (1 / 3), 1)
            region = region.with_grid(np.ceil(np.multiply(region.grid, shrink)))
            picture = backprojection(replace(measurement, layout=replace(layout, region=region)))
            arrays = {"strength": picture.strength}
        body = {"points": len(measurement.response), **region.describe()}
        if self._views > 1:
            body |= {"view": self._view, "views": self._views}
        self._session.publish("sense.preview", body, arrays)
        self._due_s = time.monotonic() + max(rest * (time.thread_time() - began_s), MIN_REST_S)
