"""The one message format: a topic frame, a JSON header frame, then one raw frame per array."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from hil.errors import HilError
from hil.files.jsontext import to_json

VERSION = 1
MAX_MESSAGE_BYTES = 64_000_000
_TYPES = {
    kind.str: kind for kind in (np.dtype(code).newbyteorder("<") for code in "?bBhHiIqQefdFD")
}
_Shape = list[Annotated[int, msgspec.Meta(ge=0)]]


class MalformedMessage(HilError):
    pass


class Message(msgspec.Struct, frozen=True):
    topic: str
    body: Mapping[str, Any] = {}
    arrays: Mapping[str, np.ndarray] = {}


class _Header(msgspec.Struct):
    version: int
    body: dict[str, Any]
    arrays: list[tuple[str, str, _Shape]] = []  # name, type, shape


_decode_header = msgspec.json.Decoder(_Header).decode


def encode(message: Message) -> list[Any]:
    frames: list[Any] = [message.topic.encode(), b""]
    layout = []
    for name, given in message.arrays.items():
        array = np.asarray(given, order="C")
        layout.append((name, array.dtype.str, array.shape))
        # For a small array, a copy is quicker than describing its memory.
        frames.append(array.tobytes() if array.nbytes < 65536 else array.data)
    frames[1] = to_json(_Header(VERSION, message.body, layout))  # type: ignore[arg-type]
    return frames


def decode(frames: Sequence[bytes]) -> Message:
    try:
        if sum(map(len, frames)) > MAX_MESSAGE_BYTES:
            raise ValueError(f"larger than {MAX_MESSAGE_BYTES} bytes")
        header = _decode_header(frames[1])
        if header.version != VERSION:
            raise ValueError(f"version {header.version}, where this release speaks {VERSION}")
        if len(header.arrays) != len(frames) - 2:
            raise ValueError("the header does not list one array for each frame")
        arrays = {}
        for index, (name, kind, shape) in enumerate(header.arrays, 2):
            arrays[name] = np.frombuffer(frames[index], _TYPES[kind]).reshape(shape)
        return Message(frames[0].decode(), header.body, arrays)
    except (LookupError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise MalformedMessage(f"malformed message: {error}") from None
