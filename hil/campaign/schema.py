"""What a point holds. A run's header lists the fields, and everything that stores or shows a point
follows that list.

The first surface, reading and axis are always `states`, `response` and `angle_deg`. Where a bench
has several of a kind, each has an array under its own name too.
"""

import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

import msgspec
import numpy as np

from hil.errors import InputError

TAG_BYTES = 12
MAX_LABEL_BYTES = 1000
TEXT = "text"  # the type of the one field that has no fixed size
# What a job may say about a point, and what stands there if it does not.
LABELS = {
    "beam": -1,
    "beam_azimuth_deg": math.nan,
    "beam_elevation_deg": math.nan,
    "pass_number": 0,
    "repeat": 0,
    "label": "",
}
PointLabels = tuple[Any, ...]  # a value for each of LABELS, in order
NO_LABELS: PointLabels = tuple(LABELS.values())

Role = Literal["states", "reading", "position", "commanded", "condition"]


class Field(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    type: str  # NumPy's code, or TEXT
    role: Role
    meaning: str
    unit: str = ""
    dimensions: tuple[str, ...] = ()  # of one point's value
    shape: tuple[int, ...] = ()
    of: str = ""  # the surface, reading or axis
    also: str = ""  # a second name for the same array

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, self.also) if self.also else (self.name,)

    @property
    def own_name(self) -> str:
        return self.also or self.name


_TIME = Field("time_s", "<f8", "condition", "start of the sweep, from the attribute 'started'", "s")
_POWER = Field("power_dbm", "<f4", "condition", "source level as read back", "dBm")
_TAG = Field("tag", f"S{TAG_BYTES}", "condition", "the point's part in its job")
_NUMBERED_LABELS = [
    Field("beam", "<i4", "condition", "the pattern's place in its list, or -1"),
    Field("beam_azimuth_deg", "<f4", "condition", "where the beam was steered", "degree"),
    Field("beam_elevation_deg", "<f4", "condition", "where the beam was steered", "degree"),
    Field("pass_number", "<i4", "condition", "which of the campaign's prompts it follows"),
    Field("repeat", "<i4", "condition", "which pass through the list, under the same conditions"),
]
_LABEL = Field("label", TEXT, "condition", "the job's or the operator's words for the point")
_HELD = [
    Field("time_s", "<f8", "condition", "when the board had taken the pattern", "s"),
    Field("point", "<i8", "condition", "how many points had been measured by then"),
]
_HEAD = struct.Struct(f"<dff{TAG_BYTES}s")
_LABELLED_HEAD = struct.Struct(f"{_HEAD.format}iffii")


def _named(first: str, prefix: str, parts: Iterable[str]) -> list[dict[str, Any]]:
    """The `name`, `also` and `of` of each part's field."""
    names = [{"name": f"{prefix}_{part}", "of": part} for part in parts]
    if names:
        names[0] |= {"name": first, "also": names[0]["name"] if len(names) > 1 else ""}
    return names


def _surface_fields(surfaces: Mapping[str, Any]) -> Iterable[Field]:
    for index, names in enumerate(_named("states", "states", surfaces)):
        surface, suffix = surfaces[names["of"]], f"_{names['of']}" if index else ""
        shape = tuple(surface["pattern_shape"])
        yield Field(
            **names,
            type=surface["code_type"],
            role="states",
            meaning="state of each element, seen from the front",
            dimensions=tuple(d + suffix for d in ("polarisation", "row", "column")[-len(shape) :]),
            shape=shape,
        )


def _reading_fields(readings: Mapping[str, Any]) -> Iterable[Field]:
    for index, names in enumerate(_named("response", "reading", readings)):
        reading, suffix = readings[names["of"]], f"_{names['of']}" if index else ""
        common: dict[str, Any] = names | {"role": "reading", "unit": reading["unit"]}
        if reading["scalar"]:
            yield Field(**common, type="<f8", meaning="the reading, as it was read")
        else:
            yield Field(
                **common,
                type="<c8",
                meaning="complex amplitude, phase exp(-jkd)",
                # IQ samples share one frequency, so their axis is time.
                dimensions=(("sample" if reading["sample_rate_hz"] else "frequencies") + suffix,),
                shape=(len(reading["frequencies_hz"]),),
            )


def _fields(header: Mapping[str, Any], labelled: bool) -> list[Field]:
    """In the order of a point's bytes, which `Schema.pack` keeps to."""
    axes = header["axes"]
    first, *others = [
        Field(**n, type="<f4", role="position", meaning="as read back", unit=axes[n["of"]]["unit"])
        for n in _named("angle_deg", "axis", axes)
    ] or [Field("angle_deg", "<f4", "position", "as read back", "degree")]
    commanded = [
        Field(f"commanded_{name}", "<f8", "commanded", "as commanded", axis["unit"], of=name)
        for name, axis in axes.items()
    ]
    arrays = [*_surface_fields(header["surfaces"]), *_reading_fields(_readings(header))]
    if not labelled:
        return [_TIME, first, _POWER, _TAG, *arrays]
    return [_TIME, first, _POWER, _TAG, *_NUMBERED_LABELS, *others, *commanded, *arrays, _LABEL]


def _readings(header: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The first reading is described at the top of the header, even where there is none."""
    top = {key: header.get(key) for key in ("frequencies_hz", "sample_rate_hz", "phase", "unit")}
    readings = header["readings"] or {"": {"scalar": False}}
    return {name: top | reading for name, reading in readings.items()}


def with_fields(header: Mapping[str, Any]) -> dict[str, Any]:
    """A new run's header, given its `surfaces`, `readings` and `axes`."""
    return {**header, "fields": msgspec.to_builtins(_fields(header, labelled=True))}


class _Device(TypedDict):
    identity: Any
    settings: dict[str, Any]


class Header(TypedDict):
    """What readers rely on in an upgraded header, beside its fields."""

    job: str
    software: str
    started: str
    started_unix_s: float
    total: int | None
    settings: dict[str, Any]
    geometry: dict[str, Any]
    stand_in: dict[str, Any] | None
    roles: dict[str, str]
    devices: dict[str, _Device]
    surfaces: dict[str, dict[str, Any]]
    readings: dict[str, dict[str, Any]]
    axes: dict[str, dict[str, Any]]


def upgraded(header: Mapping[str, Any]) -> dict[str, Any]:
    """A header of format 1 lists no fields: it has one surface, trace and angle, and no labels."""
    if "fields" in header:
        return dict(header)
    devices = header["devices"]
    surface = header["surface"] | dict.fromkeys(("shape", "pattern_shape"), header["shape"])
    reading = {"receiver": "receiver", "parameter": None, "scalar": False}
    whole = {
        **header,
        "roles": {name: name.rstrip("0123456789") for name in devices},
        "surfaces": {"surface": surface | {"code_type": "|u1"}},
        "readings": {"receiver": reading} if "receiver" in devices else {},
        "axes": {"positioner": {"unit": "degree"}} if "positioner" in devices else {},
    }
    return whole | {"fields": msgspec.to_builtins(_fields(whole, labelled=False))}


def _dtype(fields: Iterable[Field]) -> np.dtype:
    return np.dtype([(f.name, f.type, f.shape) for f in fields if f.type != TEXT])


class Schema:
    """The fields of one run's points, and their bytes in its journal."""

    def __init__(self, header: Mapping[str, Any]) -> None:
        self.fields = msgspec.convert(header["fields"], list[Field])
        self.surfaces, self.readings = self.of_role("states"), self.of_role("reading")
        self.described = _readings(header)  # each reading's frequencies, phase and unit
        self.dtype = _dtype(self.fields)  # of all but the label, which follows as UTF-8
        self.held_fields = [*_HELD, *self.surfaces]
        self.held_dtype = _dtype(self.held_fields)
        self._size = self.dtype.itemsize
        self._labelled = self.fields[-1].type == TEXT
        self._types = [np.dtype(field.type) for field in (*self.surfaces, *self.readings)]
        axes = len(self.of_role("commanded"))
        self._positions = struct.Struct(f"<{max(axes - 1, 0)}f{axes}d")
        self._has_axes = axes > 0

    def of_role(self, role: Role) -> list[Field]:
        return [field for field in self.fields if field.role == role]

    def pack(
        self,
        time_s: float,
        power_dbm: float,
        tag: str,
        patterns: Sequence[np.ndarray],
        values: Sequence[Any],
        positions: Sequence[tuple[float, float]] = (),
        labels: PointLabels = NO_LABELS,
    ) -> bytes:
        """One pattern for each surface, one value for each reading and one (commanded, read back)
        for each axis, in the bench's order."""
        angle = positions[0][1] if positions else math.nan
        if not self._labelled:
            point, text = _HEAD.pack(time_s, angle, power_dbm, tag.encode()), b""
        else:
            beam, azimuth, elevation, pass_number, repeat, label = labels
            try:
                point = _LABELLED_HEAD.pack(
                    time_s,
                    angle,
                    power_dbm,
                    tag.encode(),
                    beam,
                    azimuth,
                    elevation,
                    pass_number,
                    repeat,
                )
                text = b"" if label == "" else _label_bytes(label)
            except (struct.error, AttributeError, OverflowError, UnicodeError):
                raise InputError(
                    "A point's labels are whole numbers, two angles and one text. These do not "
                    f"fit: {str(dict(zip(LABELS, labels, strict=True)))[:300]}."
                ) from None
            if self._has_axes:
                commanded, read = zip(*positions, strict=True)
                point += self._positions.pack(*read[1:], *commanded)
        for index, array in enumerate((*patterns, *values)):
            point += np.asarray(array, self._types[index]).tobytes()
        if len(point) != self._size:
            raise ValueError("this point does not have the fields that the run's header lists")
        return point + text

    def unpack(self, point: bytes) -> np.void:
        return np.frombuffer(point, self.dtype, 1)[0]

    def pack_held(self, time_s: float, point: int, patterns: Sequence[np.ndarray]) -> bytes:
        return np.array((time_s, point, *patterns), self.held_dtype).tobytes()


def _label_bytes(label: str) -> bytes:
    if len(text := label.replace("\0", "").encode()) > MAX_LABEL_BYTES:
        raise InputError(f"A point's label has at most {MAX_LABEL_BYTES} characters.")
    return text
