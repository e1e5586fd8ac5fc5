"""The one message format: a topic frame, a JSON header frame, then one raw frame per array."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from hil.errors import HilError
from hil.files.jsontext import to_json

VERSION = 1
MAX_MESSAGE_BYTES = 64_000_000
_TYPES = frozenset(np.dtype(code).newbyteorder("<").str for code in "?bBhHiIqQefdFD")


class MalformedMessage(HilError):
    pass


@dataclass(frozen=True)
class Message:
    topic: str
    body: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)


class _Header(msgspec.Struct):
    version: int
    body: dict[str, Any]
    arrays: list[tuple[str, str, list[int]]] = []  # name, NumPy type string, shape


_decode_header = msgspec.json.Decoder(_Header).decode


def encode(message: Message) -> list[Any]:
    arrays = {name: np.asarray(array, order="C") for name, array in message.arrays.items()}
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    header = to_json({"version": VERSION, "body": message.body, "arrays": layout})
    return [message.topic.encode(), header, *(array.data for array in arrays.values())]


def decode(frames: Sequence[Any]) -> Message:
    try:
        if sum(len(frame) for frame in frames) > MAX_MESSAGE_BYTES:
            raise ValueError(f"larger than {MAX_MESSAGE_BYTES} bytes")
        topic, header_frame, *array_frames = frames
        header = _decode_header(header_frame)
        if header.version != VERSION:
            raise ValueError(f"version {header.version}, where this release speaks {VERSION}")
        arrays = {}
        for (name, kind, shape), frame in zip(header.arrays, array_frames, strict=True):
            if kind not in _TYPES or math.prod(shape) * np.dtype(kind).itemsize != len(frame):
                raise ValueError(f"array {name!r} does not match its type and shape")
            arrays[name] = np.frombuffer(frame, kind).reshape(shape)
        return Message(bytes(topic).decode(), header.body, arrays)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise MalformedMessage(f"malformed message: {error}") from None
