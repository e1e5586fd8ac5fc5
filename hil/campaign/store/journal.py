"""The record of a run: checksummed records, appended one after another.

A record is its payload's length (uint32), its kind (one letter), a CRC-32 of those two and the
payload (uint32), then the payload. Numbers are little-endian.
"""

import os
import re
import shutil
import struct
import threading
import zlib
from collections.abc import Iterator
from functools import lru_cache
from io import FileIO
from pathlib import Path
from typing import BinaryIO

from hil.errors import HilError, InputError
from hil.files.output import new_file, remedy
from hil.files.versions import check_version

MAGIC = b"RISHILJ"
VERSION = 2
SYNC_INTERVAL_S = 0.5
START = MAGIC + bytes([VERSION])
_HEAD = struct.Struct("<IcI")
_HEAD_BYTES = _HEAD.size
# Behind damage, only a record under 16 MB is looked for: chance bytes often claim a longer one.
_SHORT_HEAD = re.compile(rb"(?=...\0[A-Z])", re.DOTALL)
_SEARCH_BYTES = 1 << 16


def journal_path(run: Path) -> Path:
    return run.with_name(run.name + ".journal")


def run_path(given: str | os.PathLike[str]) -> Path:
    """The run file, whether it or its journal was named."""
    return Path(str(given).removesuffix(".journal"))


@lru_cache(256)
def _head_checksum(length: int, kind: bytes) -> int:
    return zlib.crc32(length.to_bytes(4, "little") + kind)


def frame(kind: bytes, payload: bytes) -> bytes:
    length = len(payload)
    return _HEAD.pack(length, kind, zlib.crc32(payload, _head_checksum(length, kind))) + payload


class JournalReader:
    """Yields (kind, payload) of every good record, and lists the damage that it stepped over.

    It reads no further than the file's length when it was made, so a writer may carry on. A last
    record that is cut short is what a kill leaves, and no damage.
    """

    def __init__(self, path: Path, size: int | None = None) -> None:
        self.path = path
        self.size = path.stat().st_size if size is None else size
        self.position = self.end = 0  # of the latest record's first byte, and past its last
        self.damage: list[range] = []  # bytes

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        return self.since(0)

    def since(self, position: int) -> Iterator[tuple[bytes, bytes]]:
        with self.path.open("rb", buffering=1 << 20) as file:
            start, at = file.read(len(START)), file.seek(max(position, len(START)))
            known = start[:-1] == MAGIC and 1 <= start[-1] <= VERSION
            self.damage = [] if known else [range(len(START))]
            while at < self.size:
                if record := self._read(file, at):
                    self.position = at
                    self.end = at = at + _HEAD_BYTES + len(record[1])
                    yield record
                elif (good := self._next_good(file, at + 1)) < self.size or self._fits(file, at):
                    self.damage.append(range(at, good))
                    at = file.seek(good)
                else:
                    return

    def check_start(self) -> None:
        with self.path.open("rb") as file:
            start = file.read(len(START))
        if start[:-1] != MAGIC:
            raise InputError(f"{self.path}: this is not a run's journal, or its start is damaged.")
        check_version(self.path, start[-1], VERSION)

    def _read(self, file: BinaryIO, at: int) -> tuple[bytes, bytes] | None:
        if len(head := file.read(_HEAD_BYTES)) < _HEAD_BYTES:
            return None
        length, kind, checksum = _HEAD.unpack(head)
        if at + _HEAD_BYTES + length > self.size:
            return None
        payload = file.read(length)
        good = zlib.crc32(payload, _head_checksum(length, kind)) == checksum
        return (kind, payload) if good else None

    def _fits(self, file: BinaryIO, at: int) -> bool:
        """Whether the file is long enough for the record that claims to start there."""
        file.seek(at)
        return at + _HEAD_BYTES + int.from_bytes(file.read(4), "little") <= self.size

    def _next_good(self, file: BinaryIO, start: int) -> int:
        for block in range(start, self.size, _SEARCH_BYTES):
            file.seek(block)
            data = file.read(_SEARCH_BYTES + 4)
            for found in _SHORT_HEAD.finditer(data):
                if self._read(file, at := file.seek(block + found.start())):
                    return at
        return self.size


class JournalWriter:
    """`append` hands the record to the system, which keeps it if this process is killed.

    A thread syncs to the disk against power loss, so that the wait never delays a point.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = FileIO(path, "a+")
        self._failure: OSError | None = None
        self._closing = threading.Event()
        self._syncer = threading.Thread(target=self._keep_synced, daemon=True)
        self._syncer.start()

    def append(self, kind: bytes, payload: bytes) -> None:
        # After one failure nothing more is written: the torn record would become damage.
        if self._failure is None:
            data = frame(kind, payload)
            try:
                while data:
                    data = data[self._file.write(data) :]
                return
            except OSError as error:
                self._failure = error
        raise HilError(
            f"{self.path}: cannot write: {self._failure.strerror}. The points so far are kept. "
            f"{remedy(self._failure)} Then resume the run."
        )

    def position(self) -> int:
        return self._file.tell()

    def cut_back(self, position: int) -> None:
        """Drop every record from that position on."""
        self._file.truncate(position)
        self._file.seek(position)

    def _keep_synced(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(SYNC_INTERVAL_S)
            try:
                os.fsync(self._file.fileno())
            except OSError as error:
                self._failure = error

    def close(self) -> None:
        self._closing.set()
        self._syncer.join()
        with self._file:
            own = os.fstat(self._file.fileno())
            if self.path.exists() and os.path.samestat(own, self.path.stat()):
                return
            # Somebody deleted it in mid-run, or a copying program put an older one in its place.
            self._file.seek(0)
            with new_file(self.path, overwrite=True) as scratch, scratch.open("wb") as copy:
                shutil.copyfileobj(self._file, copy)
