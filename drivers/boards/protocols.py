"""The [protocol] table of a profile, for each kind of protocol."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hil.drivers.boards.template import CHECKSUMS, Template
from hil.files.settings import Settings, suggest
from hil.files.units import Seconds


def _unit_if_long(given: Any) -> Any:
    if isinstance(given, int | float) and given >= 1:
        raise ValueError(f'a bare number is in seconds. Write the unit, as in "{given:g} us"')
    return given


Baud = Annotated[int, Field(ge=300, le=1_000_000_000)]
Line = Annotated[str, Field(pattern="^[78][NEO][12]$"), BeforeValidator(lambda v: str(v).upper())]
Delay = Annotated[Seconds, Field(le=60)]
Settling = Annotated[Delay, BeforeValidator(_unit_if_long)]


def _message(*fields: str) -> AfterValidator:
    def check(text: str) -> str:
        if not Template(text, fields).parts:
            raise ValueError("is empty. Remove the key")
        return text

    return AfterValidator(check)


BEAM_FIELDS = ("beam", "azimuth", "elevation")
FRAME_FIELDS = ("payload", "length", "count", "checksum", "sequence", "index", *BEAM_FIELDS)
Port = Annotated[int, Field(ge=0, le=65535)]
Fixed = Annotated[str, _message()]
Answer = Annotated[str, _message("text")]


class ProtocolSettings(Settings):
    kind: str
    baud: Baud = 115200
    line: Line = "8N1"
    switching: Delay = 0.0  # from the end of a command to the latch
    timeout: Delay = 1.0  # allowed for a reply, beyond the time that its bytes take
    boot_time: Delay = 0.5  # from a restart until the board listens
    resets_on_open: bool = False
    tcp: bool = False  # the board is itself a TCP server, so a new connection starts afresh
    udp: bool = False
    reply_port: Port = 0  # to which a UDP board replies; 0 for the port that the request came from
    send_ahead: bool = False  # the next pattern may be sent during a sweep, all but its latch

    @property
    def byte_s(self) -> float:
        return (1 + int(self.line[0]) + (self.line[1] != "N") + int(self.line[2])) / self.baud


class TeensySettings(ProtocolSettings):
    send_ahead: Literal[False] = False


class ReferenceSettings(ProtocolSettings):
    send_ahead: bool = True
    baud: Baud = 2_000_000
    table_size: int = Field(1024, ge=0, le=65535)  # 0 where no trigger line is wired


class FramedSettings(ProtocolSettings):
    frame: Annotated[str, _message(*FRAME_FIELDS)] | None = None
    codec: Annotated[str, Field(pattern=r"\.py$")] | None = None  # in place of frame and ack
    encoding: Literal["binary", "hex", "HEX", "bits", "numbers"] = "binary"
    separator: Fixed | None = None  # between the payload's bytes, bits or numbers
    group_size: int | None = Field(None, ge=1)
    group_separator: Fixed | None = None  # in place of the separator, after each group
    frames: int = Field(1, ge=1, le=4096)  # that one pattern is cut into
    first_index: int = Field(0, ge=0)
    length_adds: int = Field(0, ge=0)  # to the number of bytes in the payload
    checksum: Annotated[str, AfterValidator(str.lower)] | None = None
    checksum_of: Literal["message", "payload", "digits"] = "message"  # digits: hex read as bytes
    checksum_skips: int = Field(0, ge=0)  # bytes left out at the start
    checksum_stops: int = Field(0, ge=0)  # and at the end
    ack: Annotated[str, _message(*FRAME_FIELDS)] | None = None
    ack_pattern: re.Pattern[str] | None = None  # for an acknowledgement that varies
    refusal: re.Pattern[str] | None = None  # lines that say that a pattern was not taken
    closing: Fixed | None = None  # sent after each pattern's last acknowledgement
    line_end: Fixed = "\n"
    reply_time: Delay = 0.03  # that a board with no acknowledgement is given to object
    read_query: Fixed | None = None
    read_reply: Annotated[str, _message("payload", "length", "count", "checksum")] | None = None
    identity_query: Fixed | None = None
    identity_reply: Answer | None = None
    status_query: Fixed | None = None
    status_reply: Answer | None = None
    banner: Fixed | None = None  # the end of what the board says when it starts
    chatter: re.Pattern[str] | None = None  # lines to pass over
    resync: Fixed | None = None  # makes the board forget an unfinished command
    setup: Fixed | None = None  # sent at each open
    teardown: Fixed | None = None  # sent at each close
    longest_delay: Delay = 6.0  # after which a reply that has not come never will

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if (self.frame is None) == (self.codec is None):
            raise ValueError("give either a frame or a codec")
        if self.codec and (self.ack or self.frames > 1):
            raise ValueError("a codec gives the frames and their replies. Remove ack and frames")
        if self.tcp and self.udp:
            raise ValueError("give tcp or udp, not both")
        if self.send_ahead and (self.udp or not self.resync):
            raise ValueError("send_ahead needs a stream of bytes, and a resync to withdraw a frame")
        fields = Template(self.frame or "", FRAME_FIELDS).parts
        if unknown := set(self.ack_pattern.groupindex if self.ack_pattern else ()) - set(fields):
            raise ValueError(f"ack_pattern's group {min(unknown)} is no field of frame")
        if self.read_reply and "{payload}" not in self.read_reply:
            raise ValueError("read_reply needs a {payload}")
        summed = any(
            "{checksum" in (text or "") for text in (self.frame, self.ack, self.read_reply)
        )
        if summed != (self.checksum is not None):
            raise ValueError("the key checksum and a {checksum} field need each other")
        if self.checksum and self.checksum not in CHECKSUMS:
            raise ValueError(f"unknown checksum. {suggest(self.checksum, CHECKSUMS)}")
        pairs = [(f"{name}_query", f"{name}_reply") for name in ("read", "identity", "status")]
        for first, second in [*pairs, ("group_size", "group_separator")]:
            if (getattr(self, first) is None) != (getattr(self, second) is None):
                raise ValueError(f"{first} and {second} need each other")
        if self.checksum_of == "digits" and self.encoding.lower() != "hex":
            raise ValueError('checksum_of = "digits" needs a hex encoding')
        if self.frames > 1 and "index" not in fields:
            raise ValueError("with several frames, frame needs an {index}")
        if self.encoding == "binary" and (self.separator or self.group_separator):
            raise ValueError("a binary payload has no separators")
        replies = [text for text in (self.ack, self.read_reply) if text and not self.udp]
        end = self.line_end
        if self.chatter and not all(t.endswith(end) and t.count(end) == 1 for t in replies):
            raise ValueError("chatter needs ack and read_reply to be single lines")
        if "{sequence" in (self.ack or "") and "sequence" not in fields:
            raise ValueError("ack can repeat a {sequence} only if frame has one")
        return self


KINDS: dict[str, type[ProtocolSettings]] = {
    "framed": FramedSettings,
    "reference": ReferenceSettings,
    "teensy": TeensySettings,
}
