"""A Python file beside a profile, for a protocol that the templates cannot spell."""

import hashlib
import re
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hil.drivers.boards.framing import Exchange, Framing
from hil.drivers.boards.protocols import FramedSettings
from hil.drivers.boards.wiring import Wiring
from hil.errors import InputError
from hil.files.plugins import find_plugin
from hil.files.settings import Place
from hil.rf.surface import SurfaceModel


@dataclass(frozen=True)
class PythonCodec:
    path: Path
    digest: str  # changes with the code, since a pattern may then mean something else
    encode: Callable[[Any], Any] | None
    decode: Callable[[bytes, Any], Any] | None
    request: bytes | None  # a regular expression for any one request
    connection: Any | None  # a class that calls a maker's library, in place of those three

    def blame(self, error: Exception) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(self.path)]
        return f"{self.path}{''.join(lines[-1:])}: {type(error).__name__}: {error}"

    def given(self, pattern: np.ndarray, wiring: Wiring, model: SurfaceModel) -> Any:
        """A pattern as the user's code gets it: wide integers, or which of the board's beams."""
        if model.beams:
            return model.beam_number(pattern)
        return wiring.sent_codes(pattern).astype(np.int64).reshape(model.pattern_shape)

    def taken(self, value: Any, wiring: Wiring, model: SurfaceModel) -> np.ndarray:
        """The reverse of `given`."""
        return model.beams.patterns[value] if model.beams else wiring.pattern_of(np.asarray(value))


def load_codec(path: Path, place: Place) -> PythonCodec:
    place, path = place.within("codec"), path.resolve()
    if path.suffix != ".py" or not path.is_file():
        raise place.error(f"there is no Python file {path}. It belongs beside the profile.")
    names = find_plugin("codecs", f"{path}:__dict__", place)
    if ("encode" in names) == ("Connection" in names):
        raise place.error(f"{path} must define either encode(pattern) or a class Connection.")
    digest = hashlib.sha256(b"\n".join(path.read_bytes().splitlines())).hexdigest()[:12]
    return PythonCodec(path, digest, *map(names.get, ("encode", "decode", "REQUEST", "Connection")))


class CodecFraming(Framing):
    def __init__(
        self, settings: FramedSettings, wiring: Wiring, model: SurfaceModel, codec: PythonCodec
    ) -> None:
        super().__init__(settings, wiring)
        self._model, self._codec = model, codec

    @cached_property
    def request_form(self) -> re.Pattern[bytes]:
        return re.compile(self._codec.request or b"", re.DOTALL)

    def _check_fields(self) -> None:
        try:
            sound = isinstance(self.request_form.pattern, bytes)
        except (re.error, TypeError, ValueError):
            sound = False
        if not sound:
            raise ValueError(f'REQUEST in {self._codec.path} must be a pattern of bytes: rb"..."')

    def check(self, pattern: np.ndarray) -> None:
        super().check(pattern)
        if self.lack_for_emulator():
            return
        held = np.zeros_like(pattern)
        for request, _, _ in self._frames(pattern):
            if not self.request_form.fullmatch(request):
                raise ValueError(f"REQUEST in {self._codec.path} does not match {request[:80]!r}")
            try:
                held = self._decoded(request, held)
            except Exception as error:
                raise ValueError(self._codec.blame(error)) from error
        if (self.wiring.sent_codes(held) != self.wiring.sent_codes(pattern)).any():
            raise ValueError(f"decode in {self._codec.path} does not undo encode")

    def exchanges(self, pattern: np.ndarray, sequence: int) -> list[Exchange]:
        return self._frames(pattern) + self.closing

    def _frames(self, pattern: np.ndarray) -> list[Exchange]:
        codec = self._codec
        assert codec.encode
        try:
            made = codec.encode(codec.given(pattern, self.wiring, self._model))
            pairs = [made] if isinstance(made, tuple) else list(made)
        except Exception as error:
            raise InputError(codec.blame(error)) from error
        if not pairs or not all(map(_is_exchange, pairs)):
            raise InputError(
                f"{codec.path}: encode must return (request, reply) as bytes, or a list of such "
                f'pairs, with b"" for no reply. It returned {str(made)[:80]}.'
            )
        varies = self.settings.ack_pattern is not None
        return [Exchange(bytes(a), bytes(b), {} if varies and b else None) for a, b in pairs]

    def lack_for_emulator(self) -> str | None:
        if self._codec.decode and self._codec.request:
            return None
        return f"{self._codec.path.name} needs decode(request, held) and REQUEST"

    def _decoded(self, request: bytes, held: np.ndarray) -> np.ndarray:
        codec, layout = self._codec, (self.wiring, self._model)
        assert codec.decode
        return codec.taken(codec.decode(request, codec.given(held, *layout)), *layout)

    def obey(self, request: bytes, held: np.ndarray) -> tuple[np.ndarray, bytes] | None:
        with suppress(Exception):  # as firmware ignores what it cannot read
            pattern = self._decoded(request, held)
            return pattern, {sent: reply for sent, reply, _ in self._frames(pattern)}[request]
        return None


def _is_exchange(pair: Any) -> bool:
    whole = isinstance(pair, tuple) and len(pair) == 2
    return whole and all(isinstance(part, bytes | bytearray) for part in pair) and bool(pair[0])
