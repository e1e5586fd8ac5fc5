"""A record of every byte to and from each device, as one JSON object a line.

The file is named by an environment variable, so that the runs that a console starts add to it too.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec

from hil.clock import Clock
from hil.errors import InputError
from hil.files.output import new_file
from hil.files.secrets import redact

if TYPE_CHECKING:
    from hil.drivers.wire import Link

VARIABLE = "HIL_LOG_WIRE"
Step = Literal["open", "write", "read", "close"]


class WireEvent(msgspec.Struct, omit_defaults=True):
    time_s: float  # on the bench's clock, when the step ended
    device: str
    step: Step
    # A character for each byte, as in Latin-1. A read with none found silence. An open has the
    # seed of the driver's sequence numbers.
    data: str = ""
    error: str | None = None


@contextmanager
def logging_wire(path: Path, overwrite: bool = False) -> Iterator[None]:
    """Log the devices that are made within the block."""
    with new_file(path, overwrite) as scratch:
        scratch.touch()
    before, os.environ[VARIABLE] = os.environ.get(VARIABLE), str(path.resolve())
    try:
        yield
    finally:
        del os.environ[VARIABLE]
        os.environ.update({VARIABLE: before} if before else {})


def logged(link: "Link", device: str, clock: Clock, seed: str) -> "Link":
    path = os.environ.get(VARIABLE)
    return _LoggedLink(link, device, clock, seed, Path(path)) if path else link


class _LoggedLink:
    def __init__(self, link: "Link", device: str, clock: Clock, seed: str, path: Path) -> None:
        self._link, self._device, self._clock, self._path = link, device, clock, path
        self._seed, self._failed = seed, False

    def open(self) -> None:
        self._step("open", self._link.open, self._seed.encode())

    def close(self) -> None:
        self._step("close", self._link.close)

    def write(self, data: bytes) -> None:
        self._step("write", lambda: self._link.write(data), data)

    def read(self, timeout_s: float, count: int | None = None) -> bytes:
        return self._step("read", lambda: self._link.read(timeout_s, count))

    def _step(self, step: Step, do: Callable[[], bytes | None], data: bytes = b"") -> bytes:
        try:
            data = do() or data
        except OSError as error:
            self._append(step, data, redact(str(error)))
            raise
        self._append(step, data, None)
        return data

    def _append(self, step: Step, data: bytes, error: str | None) -> None:
        """In one unbuffered write, which survives a kill and does not mix with another's."""
        event = WireEvent(
            float(self._clock.now()), self._device, step, data.decode("latin-1"), error
        )
        try:
            with self._path.open("ab", buffering=0) as file:
                file.write(msgspec.json.encode(event) + b"\n")
        except OSError as problem:  # a full disk must not keep RF from being switched off
            if not self._failed:
                print(f"The wire log has a gap: {problem}", file=sys.stderr)
            self._failed = True


def read_wire_log(path: Path) -> list[WireEvent]:
    decode, events = msgspec.json.Decoder(WireEvent).decode, []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            if line.strip():
                events.append(decode(line))
                events[-1].data.encode("latin-1")
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InputError(f"{path}, line {number}: not a line of a wire log: {error}.") from None
    return events


def write_wire_log(path: Path, events: list[WireEvent]) -> None:
    path.write_bytes(msgspec.json.Encoder().encode_lines(events))
