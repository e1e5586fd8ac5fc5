"""What each kind of journal record holds."""

import io
import re
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.files.jsontext import from_json, to_json

HEADER = b"H"  # JSON; always first
INPUT = b"F"  # named blob: a compressed copy of a file that the campaign names
POINT = b"P"  # one `point_dtype` item
EVENT = b"E"  # JSON: a fault, pause, prompt or resumption
NOTE = b"N"  # JSON, from the job
MEMO = b"M"  # named arrays that a resumed job gets back instead of computing them again
RESULT = b"R"  # named arrays with a summary; a later one replaces an earlier of the same name
IMAGE = b"I"  # named blob: JPEG
END = b"Z"  # JSON; only the last record of a journal counts

SURFACE = "surface"  # the result that holds the surface as the job knew it
TAG_BYTES = 12
_POINT_HEAD = struct.Struct(f"<dff{TAG_BYTES}s")


def point_dtype(shape: tuple[int, ...], values: int) -> np.dtype:
    return np.dtype(
        [
            ("time_s", "<f8"),
            ("angle_deg", "<f4"),
            ("power_dbm", "<f4"),
            ("tag", f"S{TAG_BYTES}"),
            ("states", "u1", tuple(shape)),
            ("response", "<c8", (values,)),
        ]
    )


def pack_point(
    time_s: float, angle_deg: float, power_dbm: float, tag: bytes, states: bytes, trace: bytes
) -> bytes:
    return _POINT_HEAD.pack(time_s, angle_deg, power_dbm, tag) + states + trace


def _check_name(name: str) -> None:
    """Now, since a record that HDF5 refuses would keep the run file from ever being written."""
    if not re.fullmatch(r"\w[^/\0]{0,199}", name):
        raise InputError(f"{name!r} cannot name part of a run. Start with a letter, and use no /.")


def pack_note(kind: str, body: Mapping[str, Any]) -> bytes:
    _check_name(kind)
    return to_json({"kind": kind, "body": body})


def pack_result(name: str, summary: Mapping[str, Any], arrays: Mapping[str, Any]) -> bytes:
    _check_name(name)
    for key, array in arrays.items():
        _check_name(key)
        if np.asarray(array).dtype.kind not in "buifcSU":
            raise InputError(f"{name}: the array {key} must hold numbers or text.")
    return pack_arrays({"name": name, "summary": summary}, arrays)


def pack_image(name: str, image: np.ndarray) -> bytes:
    import cv2

    _check_name(name)
    return pack_blob({"name": name}, cv2.imencode(".jpg", image)[1].tobytes())


def pack_blob(label: Mapping[str, Any], blob: bytes) -> bytes:
    return to_json(label) + b"\n" + blob


def unpack_blob(payload: bytes) -> tuple[dict[str, Any], bytes]:
    label, _, blob = payload.partition(b"\n")
    return from_json(label), blob


def pack_arrays(label: Mapping[str, Any], arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return pack_blob(label, buffer.getvalue())


def unpack_arrays(payload: bytes) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    label, blob = unpack_blob(payload)
    return label, dict(np.load(io.BytesIO(blob)))
