"""The bytes that a framed protocol sends for a pattern, and those it expects back."""

import binascii
import re
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hil.drivers.boards.protocols import BEAM_FIELDS, FramedSettings
from hil.drivers.boards.template import CHECKSUMS, FIELDS, Template
from hil.drivers.boards.wiring import Wiring

QUERIES = ("read", "identity", "status")
_ITEM_PATTERNS = {
    "binary": b"(?s:.)",
    "hex": b"[0-9A-Fa-f]{2}",
    "HEX": b"[0-9A-Fa-f]{2}",
    "bits": b"[01]",
    "numbers": b"[0-9]{1,10}",
}


class Exchange(NamedTuple):
    request: bytes
    reply: bytes  # empty where the board gives none
    # Where the reply is known by `ack_pattern`: the request's fields, which it may repeat.
    echoes: Mapping[str, bytes] | None = None


def literal(text: str | None) -> bytes:
    return Template(text or "").fill()


class Framing:
    """By the profile's templates."""

    def __init__(self, settings: FramedSettings, wiring: Wiring) -> None:
        self.settings, self.wiring = settings, wiring
        self.frame = Template(settings.frame or "", FIELDS)
        self.ack = Template(settings.ack or "", FIELDS)
        self.read_reply = Template(settings.read_reply or "", FIELDS)
        self.closing = [Exchange(literal(settings.closing), b"")] if settings.closing else []
        self._separator = literal(settings.separator)
        self._group_separator = literal(settings.group_separator)
        counts = {"bits": wiring.output_count, "numbers": wiring.output_count // wiring.width}
        # An item is a byte, a bit or an element's number, as the encoding has it.
        self.item_count = counts.get(settings.encoding, wiring.byte_count)
        self.item_pattern = _ITEM_PATTERNS[settings.encoding]
        if settings.encoding == "numbers" and not self._separator:
            self.item_pattern = b"[0-9]"
        spelling = {"hex": b"%02x", "HEX": b"%02X"}.get(settings.encoding, b"%d")
        self._spelt = np.array([spelling % value for value in range(256)], object)
        self.weights = 1 << np.arange(wiring.width)[::-1]  # of an element's outputs, in its number

    @cached_property
    def request_form(self) -> re.Pattern[bytes]:
        """Matches any one frame."""
        return self.frame.matcher(self.payload_pattern())

    @cached_property
    def ack_form(self) -> re.Pattern[bytes] | None:
        """Matches any acknowledgement, where they have a form."""
        if pattern := self.settings.ack_pattern:
            return re.compile(pattern.pattern.encode("latin-1"), pattern.flags & ~re.UNICODE)
        return self.ack.matcher(self.payload_pattern()) if self.settings.ack else None

    def check(self, pattern: np.ndarray) -> None:
        """Raise a ValueError if the protocol cannot carry patterns like this one."""
        self._check_fields()
        self._check_sizes()
        try:
            exchanges = self.exchanges(pattern, 0)
            self.read_back(pattern)
        except ValueError:
            if self.settings.checksum_of != "digits":
                raise
            raise ValueError(
                "the checksum covers more than pairs of hex digits. Set checksum_skips"
            ) from None
        request, reply, _ = exchanges[0]
        if self.settings.ack and self.ack_form and not self.ack_form.match(reply):
            raise ValueError("ack is an example of the reply, but ack_pattern does not match it")
        if self.settings.send_ahead and (
            not reply or literal(self.settings.resync)[0] == request[-1]
        ):
            raise ValueError(
                "send_ahead needs an acknowledgement, and a resync that cannot complete a frame"
            )

    def _check_fields(self) -> None:
        if "payload" not in self.frame.parts:
            raise ValueError("frame needs a {payload}")
        if set(BEAM_FIELDS) & {*self.frame.parts, *self.ack.parts}:
            raise ValueError("{beam}, {azimuth} and {elevation} need a [beams] table")

    def _check_sizes(self) -> None:
        settings, wiring = self.settings, self.wiring
        if self.item_count % settings.frames:
            raise ValueError(
                f"{self.item_count} values do not divide into {settings.frames} frames"
            )
        if settings.encoding == "numbers":
            walk = wiring.settings
            cut = [
                walk.pad_before,
                walk.pad_after,
                *(tiles.interleave or 0 for tiles in walk.tiles),
            ]
            if walk.planes or walk.byte_order == "little" or any(n % wiring.width for n in cut):
                raise ValueError('"numbers" needs whole elements: no planes or part of a padding')
            if wiring.width > 3 and not self._separator:
                raise ValueError("numbers above 9 need a separator")
        largest_item = (1 << wiring.width) - 1 if settings.encoding == "numbers" else 0
        longest = self._spell(
            np.full(
                self.item_count // settings.frames, largest_item, "u4" if largest_item else "u1"
            )
        )
        largest = {
            "length": len(longest) + settings.length_adds,
            "count": self.item_count // settings.frames,
            "index": settings.first_index + settings.frames - 1,
            "checksum": 2 ** int(re.findall(r"\d+", settings.checksum or "0")[0]) - 1,
        }
        for template, scale in (self.frame, 1), (self.ack, 1), (self.read_reply, settings.frames):
            for name, number in template.numbers.items():
                value = largest.get(name, 0) * (scale if name in ("length", "count") else 1)
                if value >= number.limit:
                    raise ValueError(f"{{{name}:{number.form}}} cannot hold {value}. Widen it")

    def exchanges(self, pattern: np.ndarray, sequence: int) -> list[Exchange]:
        """One for each frame, and the closing message. Frames are numbered on from `sequence`."""
        parts = self.items(pattern).reshape(self.settings.frames, -1)
        frames = [self.exchange(p, n, sequence + n, self._spell(p)) for n, p in enumerate(parts)]
        return frames + self.closing

    def exchange(
        self, items: np.ndarray, index: int, sequence: int, payload: bytes, **fields: bytes | int
    ) -> Exchange:
        fields["index"] = self.settings.first_index + index
        if counter := self.frame.numbers.get("sequence"):
            echo = self.ack.numbers.get("sequence", counter)
            fields["sequence"] = sequence % min(counter.limit, echo.limit, 65536)
        request, reply = (self._fill(t, items, payload, fields) for t in (self.frame, self.ack))
        if self.settings.ack_pattern is None:
            return Exchange(request, reply)
        sent = self.request_form.match(request) if self.settings.ack_pattern.groupindex else None
        reply = reply or literal(self.settings.line_end)
        return Exchange(request, reply, sent.groupdict() if sent else {})

    def read_back(self, pattern: np.ndarray) -> bytes:
        """What a board that holds the pattern answers to `read_query`."""
        items = self.items(pattern)
        return self._fill(self.read_reply, items, self._spell(items), {})

    def payload_pattern(self, frames: int = 1) -> bytes:
        """A regular expression for the payload of so many frames."""
        count = self.item_count // self.settings.frames * frames
        gap = re.escape(self._separator)
        if self._group_separator:
            gap = b"(?:%s|%s)" % (re.escape(self._group_separator), gap)
        return b"%s(?:%s%s){%d}" % (self.item_pattern, gap, self.item_pattern, count - 1)

    def _fill(
        self, template: Template, items: np.ndarray, payload: bytes, fields: dict[str, bytes | int]
    ) -> bytes:
        settings = self.settings

        def checksum(message: bytes) -> int:
            covered = payload if settings.checksum_of == "payload" else message
            covered = covered[settings.checksum_skips : len(covered) - settings.checksum_stops]
            if settings.checksum_of == "digits":
                covered = bytes.fromhex(covered.decode("latin-1"))
            return CHECKSUMS[str(settings.checksum)](covered)

        sizes = {"length": len(payload) + settings.length_adds, "count": len(items)}
        return template.fill({"payload": payload, **sizes, **fields}, checksum)

    def items(self, pattern: np.ndarray) -> np.ndarray:
        wiring = self.wiring
        if self.settings.encoding == "bits":
            return wiring.levels(pattern)[0]
        if self.settings.encoding == "numbers":
            return wiring.levels(pattern).reshape(-1, wiring.width) @ self.weights
        return np.frombuffer(wiring.pack(pattern), np.uint8)

    def _spell(self, items: np.ndarray) -> bytes:
        encoding = self.settings.encoding
        if encoding == "binary":
            return items.tobytes()
        if encoding.lower() == "hex" and not (self._separator or self._group_separator):
            digits = binascii.hexlify(items.tobytes())
            return digits.upper() if encoding == "HEX" else digits
        if items.max() < len(self._spelt):
            spelt = self._spelt[items].tolist()
        else:
            spelt = [b"%d" % number for number in items.tolist()]
        size = self.settings.group_size or len(spelt)
        groups = [self._separator.join(spelt[n : n + size]) for n in range(0, len(spelt), size)]
        return self._group_separator.join(groups)

    def lack_for_emulator(self) -> str | None:
        if self.settings.ack_pattern and not self.settings.ack:
            return "beside ack_pattern, give an example of the reply as ack"
        return None

    def obey(self, request: bytes, held: np.ndarray) -> tuple[np.ndarray, bytes] | None:
        """For the emulator: the pattern after one frame, and the reply. None if it is unsound."""
        settings, frame = self.settings, self.request_form.match(request)
        assert frame
        fields = {name: number.read(frame[name]) for name, number in self.frame.numbers.items()}
        index = fields.get("index", settings.first_index) - settings.first_index
        items = self._unspell(frame["payload"])
        exchange = self.exchange(items, index, fields.get("sequence", 0), frame["payload"])
        # With a wrong length or checksum, the frame is not the one that its payload would make.
        if exchange.request != request or not 0 <= index < settings.frames:
            return None
        if settings.frames > 1:
            part, items = items, self.items(held).copy()
            items.reshape(settings.frames, -1)[index] = part
        if settings.encoding == "numbers":
            items = (items[:, None] & self.weights != 0).ravel()
        elif settings.encoding != "bits":
            return self.wiring.unpack(items.astype(np.uint8).tobytes()), exchange.reply
        return self.wiring.states(items), exchange.reply

    def _unspell(self, payload: bytes) -> np.ndarray:
        settings = self.settings
        for separator in sorted({self._separator, self._group_separator} - {b""}, key=len)[::-1]:
            payload = payload.replace(separator, b" ")
        if settings.encoding == "binary":
            return np.frombuffer(payload, np.uint8)
        if settings.encoding.lower() == "hex":
            return np.frombuffer(bytes.fromhex(payload.decode()), np.uint8)
        return np.array(list(map(int, re.findall(rb"\d+" if self._separator else rb"\d", payload))))
