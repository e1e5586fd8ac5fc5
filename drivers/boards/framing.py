"""The bytes that a framed protocol sends for a pattern, and those it expects back."""

import binascii
import re
from typing import NamedTuple

import numpy as np

from hil.drivers.boards.protocols import FramedSettings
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


def literal(text: str | None) -> bytes:
    return Template(text or "").fill()


class Framing:
    def __init__(self, settings: FramedSettings, wiring: Wiring) -> None:
        self.settings, self.wiring = settings, wiring
        self.frame = Template(settings.frame, FIELDS)
        self.ack = Template(settings.ack or "", FIELDS)
        self.read_reply = Template(settings.read_reply or "", FIELDS)
        self._separator = literal(settings.separator)
        self._group_separator = literal(settings.group_separator)
        counts = {"bits": wiring.output_count, "numbers": wiring.output_count // wiring.width}
        # An item is a byte, a bit or an element's number, as the encoding has it.
        self.item_count = counts.get(settings.encoding, wiring.byte_count)
        self.item_pattern = _ITEM_PATTERNS[settings.encoding]
        spelling = {"hex": b"%02x", "HEX": b"%02X"}.get(settings.encoding, b"%d")
        self._spelt = np.array([spelling % value for value in range(256)], object)
        self.weights = 1 << np.arange(wiring.width)[::-1]  # of an element's outputs, in its number
        self._check()

    def _check(self) -> None:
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
            if not self._separator:
                self.item_pattern = b"[0-9]"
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
        if settings.checksum_of == "digits":
            try:
                self.exchanges(np.zeros(wiring.shape, np.uint8), 0)
                self.read_back(np.zeros(wiring.shape, np.uint8))
            except ValueError:
                raise ValueError(
                    "the checksum covers more than pairs of hex digits. Set checksum_skips"
                ) from None

    def exchanges(self, pattern: np.ndarray, sequence: int) -> list[Exchange]:
        """One for each frame. Frames are numbered on from `sequence`."""
        parts = self.items(pattern).reshape(self.settings.frames, -1)
        return [self.exchange(p, n, sequence + n, self._spell(p)) for n, p in enumerate(parts)]

    def exchange(self, items: np.ndarray, index: int, sequence: int, payload: bytes) -> Exchange:
        numbers = {"index": self.settings.first_index + index}
        if counter := self.frame.numbers.get("sequence"):
            echo = self.ack.numbers.get("sequence", counter)
            numbers["sequence"] = sequence % min(counter.limit, echo.limit, 65536)
        return Exchange(*(self._fill(t, items, payload, numbers) for t in (self.frame, self.ack)))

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
        self, template: Template, items: np.ndarray, payload: bytes, numbers: dict[str, int]
    ) -> bytes:
        settings = self.settings

        def checksum(message: bytes) -> int:
            covered = payload if settings.checksum_of == "payload" else message
            covered = covered[settings.checksum_skips : len(covered) - settings.checksum_stops]
            if settings.checksum_of == "digits":
                covered = bytes.fromhex(covered.decode("latin-1"))
            return CHECKSUMS[str(settings.checksum)](covered)

        sizes = {"length": len(payload) + settings.length_adds, "count": len(items)}
        return template.fill({"payload": payload, **sizes, **numbers}, checksum)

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
