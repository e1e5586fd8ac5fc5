"""Messages as a profile writes them: text, <AA 55> for raw bytes, and {fields}."""

import binascii
import re
import zlib
from collections.abc import Callable
from functools import reduce
from operator import xor

from hil.files.settings import suggest


def _bytewise_crc(polynomial: int, start: int, reflected: bool) -> Callable[[bytes], int]:
    """A reflected CRC of any width, or a plain one of 8 bits."""

    def shift(crc: int, _: int) -> int:
        if reflected:
            return crc >> 1 ^ polynomial * (crc & 1)
        return (crc << 1 ^ polynomial * (crc >> 7)) & 0xFF

    table = [reduce(shift, range(8), byte) for byte in range(256)]
    return lambda data: reduce(lambda crc, byte: table[(crc ^ byte) & 0xFF] ^ crc >> 8, data, start)


CHECKSUMS: dict[str, Callable[[bytes], int]] = {
    "sum8": lambda data: sum(data) & 0xFF,
    "sum16": lambda data: sum(data) & 0xFFFF,
    "lrc8": lambda data: -sum(data) & 0xFF,
    "xor8": lambda data: reduce(xor, data, 0),
    "crc8": _bytewise_crc(0x07, 0, reflected=False),
    "crc8-maxim": _bytewise_crc(0x8C, 0, reflected=True),
    "crc16-modbus": _bytewise_crc(0xA001, 0xFFFF, reflected=True),
    "crc16-ccitt": lambda data: binascii.crc_hqx(data, 0xFFFF),
    "crc16-xmodem": lambda data: binascii.crc_hqx(data, 0),
    "crc32": zlib.crc32,
}
_TEXT_FIELDS = {"text": rb"[ -~]{0,200}", "azimuth": rb"-?[0-9.]+", "elevation": rb"-?[0-9.]+"}
FIELDS = ("payload", "length", "count", "checksum", "sequence", "index", "beam", *_TEXT_FIELDS)
_TOKEN = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|<((?: *[0-9A-Fa-f]{2})+) *>")


class Number:
    """How a number is written: u8, u16le, u16be, u32le, u32be, dec, dec3, HEX2, hex4 and so on."""

    def __init__(self, form: str) -> None:
        self.form = form
        if binary := re.fullmatch(r"u(8|16(?=.e)|32(?=.e))(le|be)?", form):
            self._size = int(binary[1]) // 8
            self.limit, self.pattern = 256**self._size, b"(?s:.{%d})" % self._size
        elif text := re.fullmatch(r"(dec|hex|HEX)([1-9]?)", form):
            self._size, self._base = 0, 10 if text[1] == "dec" else 16
            self._spec = f"0{text[2]}{'d' if self._base == 10 else text[1][-1]}"
            self.limit = self._base ** int(text[2] or 10)
            self.pattern = f"[0-9A-Fa-f]{{{text[2] or '1,10'}}}".encode()
        else:
            raise ValueError(
                f'"{form}" is no number format. Write u8, u16le, u16be, u32le or u32be for binary, '
                "or dec, hex or HEX with the number of digits, as in {length:u8} or {checksum:HEX2}"
            )

    def write(self, value: int) -> bytes:
        if self._size:
            return value.to_bytes(self._size, "big" if self.form.endswith("be") else "little")
        return format(value, self._spec).encode()

    def read(self, data: bytes) -> int:
        if self._size:
            return int.from_bytes(data, "big" if self.form.endswith("be") else "little")
        return int(data, self._base)


class Template:
    def __init__(self, text: str, allowed: tuple[str, ...] = ()) -> None:
        if not text.isascii():
            raise ValueError("write bytes that are not ASCII in hex, as in <AA 55>")
        if re.search(r"\\[nrx]", text):
            raise ValueError("write \\n and \\r inside double quotes, and raw bytes as in <AA 55>")
        self.parts: list[bytes | str] = []  # literal bytes, or the name of a field
        self.numbers: dict[str, Number] = {}
        end = 0
        for token in _TOKEN.finditer(text):
            self.parts.append(text[end : token.start()].encode())
            end = token.end()
            if token[1] is not None:
                self._add_field(token[1], allowed)
            else:
                self.parts.append(bytes.fromhex(token[2]) if token[2] else token[0][0].encode())
        self.parts = [part for part in (*self.parts, text[end:].encode()) if part]

    def _add_field(self, field: str, allowed: tuple[str, ...]) -> None:
        name, _, form = field.partition(":")
        if name not in allowed:
            advice = suggest(name, allowed) if allowed else "Write {{ and }} for braces"
            raise ValueError(f"{{{name}}} is no field of this message. {advice}")
        if name in self.parts:
            raise ValueError(f"{{{name}}} is given twice")
        if name not in ("payload", *_TEXT_FIELDS):
            self.numbers[name] = Number(form)
        self.parts.append(name)

    def fill(
        self,
        values: dict[str, bytes | int] | None = None,
        checksum: Callable[[bytes], int] | None = None,
    ) -> bytes:
        """`checksum` is given the bytes that come before its field."""
        message = b""
        for part in self.parts:
            if isinstance(part, bytes):
                message += part
                continue
            value = checksum(message) if checksum and part == "checksum" else (values or {})[part]
            message += value if isinstance(value, bytes) else self.numbers[part].write(value)
        return message

    def matcher(self, payload: bytes = b"") -> re.Pattern[bytes]:
        """Matches any message of this form, with a group for each field."""
        patterns = {"payload": payload, **_TEXT_FIELDS}
        patterns |= {name: number.pattern for name, number in self.numbers.items()}
        return re.compile(
            b"".join(
                re.escape(part)
                if isinstance(part, bytes)
                else b"(?P<%s>%s)" % (part.encode(), patterns[part])
                for part in self.parts
            )
        )
