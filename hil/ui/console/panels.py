"""Live messages in the form that the page draws: small, whatever the size of the measurement."""

import base64
import logging
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from hil.campaign.schema import Schema
from hil.files.jsontext import to_json
from hil.net.messages import Message
from hil.rf.decibels import LEVEL_UNITS, amplitude_db, power_db

MAX_TRACE_POINTS = 400
MAX_CURVES = 8  # one of each colour
MAX_VOXELS = 12_000
_FAINTEST_ECHO = 0.4


class Display:
    """The newest content of each panel, worked out only when a browser asks for it."""

    def __init__(self) -> None:
        self._waiting: dict[str, Callable[[], Any]] = {}
        self._drawn: dict[str, bytes] = {}
        self._drawing = threading.Lock()

    def put(self, name: str, content: Any) -> None:
        """`content` is JSON, None for an empty panel, or a function that gives either."""
        self._waiting[name] = content if callable(content) else lambda: content

    def clear(self, *beginnings: str) -> None:
        for name in [*self._waiting, *self._drawn]:
            if name.startswith(beginnings):
                self.put(name, None)

    def changes(self, seen: dict[str, bytes]) -> str:
        """A JSON object of the panels that differ from `seen`, which is brought up to date."""
        with self._drawing:
            for name in list(self._waiting):
                try:
                    self._drawn[name] = to_json(self._waiting.pop(name)())
                except Exception:  # scripts may publish anything; the other panels must go on
                    logging.getLogger("hil.console").exception("Cannot draw the %s panel.", name)
                    self._drawn[name] = b"null"
            news = {name: text for name, text in self._drawn.items() if seen.get(name) != text}
        seen.update(news)
        return (b"{%s}" % b",".join(to_json(n) + b":" + text for n, text in news.items())).decode()


def panel_name(kind: str, name: str, index: int) -> str:
    """That of the first surface or reading is the kind alone."""
    return f"{kind}:{name}" if index else kind


def show_layouts(display: Display, views: Mapping[str, Any]) -> None:
    display.clear("layout:")
    for index, (name, view) in enumerate(views.items()):
        display.put(panel_name("layout", name, index), view.layout())


def as_text(array: np.ndarray, dtype: DTypeLike = np.uint8) -> str:
    return base64.b64encode(np.ascontiguousarray(array, dtype).data).decode()


def level_db(trace: np.ndarray) -> float:
    return round(float(power_db(np.mean(np.abs(trace) ** 2, dtype=float))), 2)


def levels(schema: Schema, arrays: Mapping[str, np.ndarray]) -> list[float]:
    """Of each reading: a trace's mean in decibels, and a scalar as it was read."""
    values = [(arrays[field.name], field.shape) for field in schema.readings]
    return [level_db(value) if shape else float(np.ravel(value)[0]) for value, shape in values]


def _level_unit(reading: Mapping[str, Any]) -> str:
    if reading.get("scalar"):
        return reading["unit"]
    return LEVEL_UNITS.get(reading["unit"], "dB")


def readings_panel(
    schema: Schema, body: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """The latest point's readings and axes, by name."""
    return {
        "readings": [
            {"name": field.of, "value": level, "unit": _level_unit(schema.described[field.of])}
            for field, level in zip(schema.readings, levels(schema, arrays), strict=True)
        ],
        "axes": [
            {"name": field.of, "value": float(body[field.own_name]), "unit": field.unit}
            for field in schema.of_role("position")
            if field.of and body.get(field.own_name) is not None
        ],
    }


def trace_panel(trace: np.ndarray, header: Mapping[str, Any]) -> dict[str, Any] | None:
    if header.get("scalar"):
        return None
    amplitude, count = np.abs(trace).astype(float), len(trace)
    kept = np.arange(count)
    if count > MAX_TRACE_POINTS:
        # The lowest and highest of each stretch, so that a narrow notch or spur still shows.
        width = -(-2 * count // MAX_TRACE_POINTS)
        starts = np.arange(0, count, width)
        stretches = np.pad(amplitude, (0, -count % width), "edge").reshape(-1, width)
        kept = np.unique([starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)])
    axis, frequencies_hz = "sample", np.asarray(header["frequencies_hz"])
    x: np.ndarray = kept
    if len(frequencies_hz) == count and np.ptp(frequencies_hz) > 0:
        axis, x = "GHz", frequencies_hz[kept] / 1e9
    elif header.get("sample_rate_hz"):
        axis, x = "ms", 1e3 * kept / header["sample_rate_hz"]
    has_phase = header["phase"] != "none" and count <= MAX_TRACE_POINTS
    return {
        "x": x,
        "axis": axis,
        "db": amplitude_db(amplitude[kept]).round(2),
        "degrees": np.angle(trace.astype(complex), deg=True).round(1) if has_phase else None,
        "unit": _level_unit(header),
        "level": level_db(trace),
    }


def camera_panel(message: Message) -> dict[str, Any]:
    import cv2

    jpeg = cv2.imencode(".jpg", message.arrays["image"], (cv2.IMWRITE_JPEG_QUALITY, 80))[1]
    return {"jpeg": as_text(jpeg), "decision": message.body.get("decision")}


def curves_panel(about: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Beams against the axis's position, in the form of a history."""
    order, beams = np.argsort(arrays["angles_deg"]), arrays["levels_db"]
    step = -(-len(beams) // MAX_CURVES)
    shown = beams[::step].astype(float).round(1)
    return {
        "axis": "m" if about["unit"] == "m" else "°",
        "against": about["axis"],
        "names": about["names"][::step],
        "rows": [[arrays["angles_deg"][i], None, *shown[:, i]] for i in order],
    }


def shape_panel(
    facts: Mapping[str, Any], arrays: Mapping[str, np.ndarray], final: bool = True
) -> dict[str, Any]:
    """Voxels as (x, y, z, shade) bytes. Shade 0 is inferred; 1 to 255 is the echo's strength."""
    if "visible" not in arrays:
        strength = np.nan_to_num(arrays["strength"]).clip(0, 1)
        present = strength >= _FAINTEST_ECHO
    else:
        strength = arrays["visible"].astype(float)
        present = (arrays["visible"] | arrays["complete"]).astype(bool)
    padded = np.pad(present, 1)
    sides = [np.roll(padded, step, axis) for axis in range(3) for step in (-1, 1)]
    shown = present & ~np.all(sides, axis=0)[1:-1, 1:-1, 1:-1]
    voxels = np.column_stack([np.argwhere(shown), (255 * strength[shown]).astype(int)])
    strongest = np.argsort(-voxels[:, 3], kind="stable")[:MAX_VOXELS]
    return {
        "final": final,
        "solved": "visible" in arrays,
        "facts": facts,
        "grid": present.shape,
        "voxels": as_text(voxels[strongest]),
    }
