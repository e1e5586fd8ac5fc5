"""A camera that looks into the world: on demand in memory, or as an RTSP stream on loopback."""

from typing import Any

import numpy as np

from hil.devices import Context
from hil.drivers.camera.base import DEFAULT_RATE_HZ, CameraSettings, source_kind
from hil.files.settings import validate
from hil.sim.emulators.base import Rig
from hil.sim.emulators.camera_rtsp import RtspServer


class Sensor:
    """One connection's pictures. Once frozen, it stays so until the host connects again."""

    def __init__(self, name: str, view: int, rig: Rig) -> None:
        self.name, self.view, self.rig = name, view, rig
        self._last: np.ndarray | None = None
        self._frozen = False

    def streamed(self, time_s: float) -> np.ndarray | None:
        """An encoder leaves no noise, so a still scene repeats. A frozen one sends nothing."""
        world = self.rig.world
        self._frozen = self._frozen or self.rig.faults.strikes("frozen", self.name)
        return None if self._frozen else world.scene.render(self.view, time_s - world.began_s)

    def __call__(self, time_s: float) -> np.ndarray:
        world = self.rig.world
        self._frozen = self._frozen or self.rig.faults.strikes("frozen", self.name)
        if self._last is None or not self._frozen:
            image = world.scene.render(self.view, time_s - world.began_s)
            # A working sensor never gives the same picture twice, even of a scene that does.
            same = self._last is not None and np.array_equal(image[::8], self._last[::8])
            self._last = image ^ 2 if same else image
        return self._last


def attach(table: dict[str, Any], context: Context, rig: Rig) -> dict[str, Any]:
    settings = validate(CameraSettings, {"source": 0} | table, context.place)
    if source_kind(settings.source) == "file":
        return table
    name, view = context.name, rig.number
    if view >= getattr(rig.world.scene, "camera_count", view + 1):
        raise context.place.error(f"this scene has only {view} cameras. Remove this table.")
    rate_hz = settings.frame_rate or getattr(rig.world.scene, "frame_rate_hz", DEFAULT_RATE_HZ)
    if rig.route.in_memory_only:
        address = rig.route.offer_object(name, lambda: Sensor(name, view, rig))
    else:
        server = RtspServer(
            lambda: Sensor(name, view, rig).streamed,
            rate_hz,
            context.clock,
            drops=lambda: rig.faults.strikes("drop", name),
        )
        rig.route.cleanup.callback(server.close)
        address = server.address
    return table | {"source": address, "frame_rate": rate_hz}
