"""The record of a run: checksummed records, appended and never changed.

A record is its payload's length (uint32), its kind (one letter), a CRC-32 of those two and the
payload (uint32), then the payload. Numbers are little-endian.
"""

import os
import struct
import threading
import zlib
from collections.abc import Iterator
from io import FileIO
from pathlib import Path
from typing import BinaryIO

from hil.errors import HilError, InputError

MAGIC = b"RISHILJ"
VERSION = 1
SYNC_INTERVAL_S = 0.5
START = MAGIC + bytes([VERSION])
_HEAD = struct.Struct("<IcI")


def journal_path(run: Path) -> Path:
    return run.with_name(run.name + ".journal")


def run_path(given: str | os.PathLike[str]) -> Path:
    """The run file, whether it or its journal was named."""
    return Path(str(given).removesuffix(".journal"))


def _checksum(kind: bytes, payload: bytes) -> int:
    return zlib.crc32(payload, zlib.crc32(len(payload).to_bytes(4, "little") + kind))


def frame(kind: bytes, payload: bytes) -> bytes:
    return _HEAD.pack(len(payload), kind, _checksum(kind, payload)) + payload


def _next_record(file: BinaryIO, end: int) -> tuple[bytes, bytes] | None:
    head = file.read(_HEAD.size)
    if len(head) < _HEAD.size:
        return None
    length, kind, checksum = _HEAD.unpack(head)
    if file.tell() + length > end:
        return None
    payload = file.read(length)
    return (kind, payload) if _checksum(kind, payload) == checksum else None


class JournalReader:
    """Yields (kind, payload) up to the first record that is torn or damaged.

    It reads no further than the file's length when it was made, so a writer may carry on.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self.good_bytes = 0  # known once iteration ends

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        with self.path.open("rb", buffering=1 << 20) as file:
            start = file.read(len(START))
            if not start.startswith(MAGIC):
                raise InputError(f"{self.path}: this is not a run's journal.")
            if start != START:
                raise InputError(f"{self.path}: a newer release wrote this. Upgrade ris-hil.")
            self.good_bytes = len(START)
            while record := _next_record(file, self.size):
                self.good_bytes += _HEAD.size + len(record[1])
                yield record


class JournalWriter:
    """`append` hands the record to the system, which keeps it if this process is killed.

    A thread syncs to the disk against power loss, so that the wait never delays a point.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = FileIO(path, "a")
        self._failure: OSError | None = None
        self._closing = threading.Event()
        self._syncer = threading.Thread(target=self._keep_synced, daemon=True)
        self._syncer.start()

    def append(self, kind: bytes, payload: bytes) -> None:
        # After one failure nothing more is written: a record behind a torn one would be lost.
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
            "Make room on the disk, then resume the run."
        )

    def position(self) -> int:
        return self._file.tell()

    def cut_back(self, position: int) -> None:
        """Take back every record from that position on."""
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
        self._file.close()
