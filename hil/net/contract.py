"""What a node and its controller agree on: timing, and devices as plain data."""

from inspect import get_annotations
from typing import Any, Protocol

import numpy as np

from hil.devices import (
    Camera,
    Frame,
    MultiPortReceiver,
    PanelDevice,
    Positioner,
    PreloadingSurface,
    Receiver,
    RememberingReceiver,
    ScalarReceiver,
    Source,
    SteppingSurface,
    Surface,
    TriggeredReceiver,
)
from hil.net.messages import MalformedMessage, Message
from hil.rf.surface import SurfaceModel, model_from_arrays, model_to_arrays

BEAT_S = 0.2  # between a controller's heartbeats
LEASE_S = 1.2  # without one, a node switches RF off and takes another controller
JPEG_QUALITY = 90
# A model's arrays that have another name in a message than in a run file.
_MODEL_NAMES = {
    "elements": "positions_m",
    "state_frequencies": "state_frequencies_hz",
    "state_reflections": "state_values",
}


class _Stage(Protocol):
    names: dict[int, str]


_ROLES: dict[str, type] = {
    "surface": Surface,
    "receiver": Receiver,
    "source": Source,
    "camera": Camera,
    "positioner": Positioner,
    "detector": _Stage,
}
# What some devices of a role can do besides: its protocol, and its commands.
ABILITIES: dict[str, tuple[type, tuple[str, ...]]] = {
    "source": (Source, ("set_power", "set_rf")),
    "stepping": (SteppingSurface, ("load_table", "step_table", "pulse")),
    "remembering": (RememberingReceiver, ("peek",)),
    "triggered": (TriggeredReceiver, ("arm", "confirm_waiting", "collect")),
    "panel": (PanelDevice, ("changed_setting",)),
    "preloading": (PreloadingSurface, ("preload",)),
    "multiport": (MultiPortReceiver, ()),
    "scalar": (ScalarReceiver, ()),
}


def abilities(device: Any) -> list[str]:
    return [name for name, (protocol, _) in ABILITIES.items() if isinstance(device, protocol)]


def attribute_names(role: str, able: list[str]) -> set[str]:
    """Those that the protocols declare. The name is the controller's, and a model goes apart."""
    protocols = [_ROLES[role], *(ABILITIES[ability][0] for ability in able)]
    names = {name for each in protocols for name in get_annotations(each)} - {"name", "model"}
    return names | {"unit"} if role == "positioner" else names  # which only a linear axis needs


def facts_of(role: str, device: Any) -> dict[str, Any]:
    able = abilities(device)
    names = [name for name in attribute_names(role, able) if hasattr(device, name)]
    return {"abilities": able} | {name: getattr(device, name) for name in names}


def pack(values: dict[str, Any], topic: str = "ok") -> Message:
    """Arrays as frames of their own, and everything else in the body."""
    body: dict[str, Any] = {}
    arrays: dict[str, Any] = {}
    for name, value in values.items():
        (arrays if isinstance(value, np.ndarray) else body)[name] = value
    return Message(topic, body, arrays)


def unpack(message: Message) -> dict[str, Any]:
    return {**message.body, **{name: array.copy() for name, array in message.arrays.items()}}


def pack_model(model: SurfaceModel) -> dict[str, Any]:
    facts, arrays = model_to_arrays(model)
    return (
        {"groups": None, "boards": None}
        | facts
        | {_MODEL_NAMES.get(name, name): array for name, array in arrays.items()}
    )


def unpack_model(values: dict[str, Any]) -> SurfaceModel:
    values = values | {name: values[sent] for name, sent in _MODEL_NAMES.items()}
    return model_from_arrays(values, values)


def pack_frame(frame: Frame, jpeg: bool) -> dict[str, Any]:
    import cv2

    stamps = {"captured_s": frame.captured_s, "sequence": frame.sequence}
    if not jpeg:
        return stamps | {"image": frame.image}
    quality = (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY)
    return stamps | {"jpeg": cv2.imencode(".jpg", frame.image, quality)[1]}


def unpack_frame(message: Message, later_s: float = 0.0) -> Frame:
    """`later_s` moves the time of capture from the sender's clock to ours."""
    import cv2

    arrays, image = message.arrays, None
    if "image" in arrays:
        image = arrays["image"].copy()
    elif "jpeg" in arrays and arrays["jpeg"].dtype == np.uint8 and arrays["jpeg"].size:
        image = cv2.imdecode(arrays["jpeg"].ravel(), cv2.IMREAD_COLOR)
    if image is None or image.shape[2:] != (3,) or image.dtype != np.uint8 or not image.size:
        raise MalformedMessage("the frame is not a colour picture")
    return Frame(image, message.body["captured_s"] + later_s, int(message.body["sequence"]))
