"""What another program may ask for. A request is one JSON object, and `do` names its kind."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from hil.campaign.schema import MAX_LABEL_BYTES
from hil.rf.codebooks import FAR_M

Angle = Annotated[float, Meta(ge=-90, le=90)]
Pattern = str | list[Any]  # one hex number, or the states: row by row, or as a list of rows


class Request(Struct, tag_field="do", forbid_unknown_fields=True, frozen=True, kw_only=True):
    id: int | str | None = None  # comes back in the reply


class Set(Request, tag="set", frozen=True):
    pattern: Pattern
    surface: str | None = None


class Steer(Request, tag="steer", frozen=True):
    azimuth: Angle
    elevation: Angle = 0.0
    distance: Annotated[float, Meta(gt=0, le=1e9)] = FAR_M
    surface: str | None = None


class Focus(Request, tag="focus", frozen=True):
    at: tuple[float, float, float]  # metres, in the room
    surface: str | None = None


class PickBeam(Request, tag="beam", frozen=True):
    beam: Annotated[int, Meta(ge=0)]


class MoveAxis(Request, tag="move", frozen=True):
    position: float  # degrees, or metres on a linear axis
    axis: str | None = None


class SetPower(Request, tag="power", frozen=True):
    dbm: float


class Measure(Request, tag="measure", frozen=True):
    pattern: Pattern | None = None
    surface: str | None = None
    label: Annotated[str, Meta(max_length=MAX_LABEL_BYTES // 4)] = ""


class ReadBack(Request, tag="read", frozen=True):
    pass


class AddNote(Request, tag="note", frozen=True):
    text: str = ""
    values: dict[str, Any] = {}
    kind: str = "note"


class RfOff(Request, tag="rf_off", frozen=True):
    pass


class End(Request, tag="end", frozen=True):
    pass


AnyRequest = (
    Set
    | Steer
    | Focus
    | PickBeam
    | MoveAxis
    | SetPower
    | Measure
    | ReadBack
    | AddNote
    | RfOff
    | End
)
