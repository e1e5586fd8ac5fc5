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
from hil.drivers.camera.base import (
    DEFAULT_RATE_HZ,
    BaseCamera,
    CameraSettings,
    ffmpeg_capture,
    source_kind,
)
from hil.drivers.camera.file import FileCamera
from hil.drivers.camera.live import LiveCamera
from hil.drivers.camera.memory import MemoryCamera
from hil.errors import DeviceError, DeviceFault
from hil.files.secrets import redact
from hil.files.settings import Settings, validate
from hil.files.units import Hertz, Seconds


def create_camera(table: dict[str, Any], context: Context) -> Camera:
    settings = validate(CameraSettings, table, context.place)
    if settings.source in context.in_memory:
        return MemoryCamera(settings, context)
    if source_kind(settings.source) == "file":
        return FileCamera(settings, context)
    return LiveCamera(settings, context)
