"""What each kind of journal record holds."""

import io
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.files.jsontext import from_json, to_json

HEADER = b"H"  # JSON; always first
INPUT = b"F"  # named blob: a compressed copy of a file that the campaign names
POINT = b"P"  # the fields that the header lists, end to end
HELD = b"B"  # time, number of points so far, and each surface's pattern, set without measuring
EVENT = b"E"  # JSON: a fault, pause, prompt or resumption
NOTE = b"N"  # JSON, from the job
MEMO = b"M"  # named arrays that a resumed job gets back instead of computing them again
RESULT = b"R"  # named arrays with a summary; a later one replaces an earlier of the same name
IMAGE = b"I"  # named blob: JPEG
DOUBT = b"U"  # empty: what follows, events aside, counts only if VOUCHED follows it
VOUCHED = b"V"  # empty
REVISION = b"T"  # in digits, how often points that had counted have been taken back
END = b"Z"  # JSON; only the last record of a journal counts

UNFINISHED = {"status": "unfinished", "cause": ""}  # in place of END
DAMAGE = "damage"  # the event that says how a journal was mended
UNDONE = "undone"  # the event that replaces a prompt whose points were taken back


def surface_result(index: int, surface: str) -> str:
    """The name of the result that holds a surface as the job knew it."""
    return f"surface-{surface}" if index else "surface"


def is_surface(result: str) -> bool:
    return result.partition("-")[0] == "surface"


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
