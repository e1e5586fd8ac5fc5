"""The messages of GNU Radio's ZMQ PUB sink: complex samples, with or without a header of tags."""

import struct
from typing import NamedTuple

import numpy as np

HEADER = struct.Struct("<HBQQ")  # magic, version, index of the first sample, number of tags
MAGIC, VERSION = 0x5FF0, 1
_START = HEADER.pack(MAGIC, VERSION, 0, 0)[:3]

# Tags are polymorphic types (PMTs): big-endian, and with no overall length to skip them by.
_FIXED_BYTES = {0x00: 0, 0x01: 0, 0x06: 0, 0x03: 4, 0x04: 8, 0x0B: 8, 0x0D: 8, 0x05: 16}
_SYMBOL, _UNIFORM_VECTOR = 0x02, 0x0A
_PAIRS, _SEQUENCES = (0x07, 0x09), (0x08, 0x0C)
_ELEMENT_BYTES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16)
_RX_TIME = b"\x02\x00\x07rx_time"


class SinkMessage(NamedTuple):
    first: int | None  # the index of the first sample, if there is a header
    samples: np.ndarray
    restamped: list[int]  # places in `samples` that are tagged with the radio's time


def parse_frame(frame: bytes) -> SinkMessage:
    """Raises ValueError."""
    index, at, restamped = None, 0, []
    if frame.startswith(_START):
        try:
            _, _, index, tags = HEADER.unpack_from(frame)
            at = HEADER.size
            for _ in range(tags):
                if frame.startswith(_RX_TIME, at + 8):
                    restamped.append(struct.unpack_from("<Q", frame, at)[0] - index)
                at = _skip(frame, at + 8, 3)  # an offset, then key, value and source
        except (struct.error, IndexError):
            raise ValueError("its tags are cut short") from None
    if at > len(frame) or (len(frame) - at) % 8:
        raise ValueError("it does not hold whole complex samples")
    samples = np.frombuffer(frame, "<c8", offset=at)
    return SinkMessage(index, samples, [place for place in restamped if 0 <= place < len(samples)])


def _skip(frame: bytes, at: int, values: int) -> int:
    while values:
        kind, at, values = frame[at], at + 1, values - 1
        if kind in _FIXED_BYTES:
            at += _FIXED_BYTES[kind]
        elif kind == _SYMBOL:
            at += 2 + struct.unpack_from(">H", frame, at)[0]
        elif kind in _PAIRS:
            values += 2
        elif kind in _SEQUENCES:
            values += struct.unpack_from(">I", frame, at)[0]
            at += 4
        elif kind == _UNIFORM_VECTOR:
            element, count, padding = struct.unpack_from(">BIB", frame, at)
            at += 6 + padding + count * _ELEMENT_BYTES[element]
        else:
            raise ValueError(f"a tag has the unknown type {kind:#04x}")
    return at
