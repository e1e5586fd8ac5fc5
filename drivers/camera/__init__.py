"""Cameras through OpenCV: a device, a stream or a video file."""

from typing import Any

from hil.devices import Camera, Context
from hil.drivers.camera.base import CameraSettings, source_kind
from hil.drivers.camera.file import FileCamera
from hil.drivers.camera.live import LiveCamera
from hil.drivers.camera.memory import MemoryCamera
from hil.files.settings import validate


def create_camera(table: dict[str, Any], context: Context) -> Camera:
    settings = validate(CameraSettings, table, context.place)
    if settings.source in context.in_memory:
        return MemoryCamera(settings, context)
    if source_kind(settings.source) == "file":
        return FileCamera(settings, context)
    return LiveCamera(settings, context)
