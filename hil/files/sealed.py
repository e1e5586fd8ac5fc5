"""HDF5 files with a checksum, which is tested before HDF5 reads a byte: damage can hang it.

The seal follows the end of the HDF5 data, where other programs do not look. It is a CRC-32 of
everything before it (uint32, little-endian), then `RISHILCRC`.
"""

import mmap
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import Any, BinaryIO

import h5py

from hil.errors import InputError

_MARK = b"RISHILCRC"
_SEAL_BYTES = 4 + len(_MARK)
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HEAP = b"GCOL\1\0\0\0"
_LENGTH_AT = {0: 40, 1: 44, 2: 28, 3: 28}  # the end-of-file address, by version of the superblock
# What h5py raises for a file that is not as it expects.
HDF5_ERRORS = (OSError, LookupError, ValueError, TypeError, RuntimeError)


def _seal(file: BinaryIO, size: int) -> bytes:
    file.seek(0)
    checksum = 0
    for start in range(0, size, 1 << 20):
        checksum = zlib.crc32(file.read(min(1 << 20, size - start)), checksum)
    return checksum.to_bytes(4, "little") + _MARK


def _heaps_are_whole(file: BinaryIO) -> bool:
    """HDF5 loops for ever in a global heap whose objects do not lead to its end."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = 0
        while (heap := data.find(_HEAP, end)) >= 0:
            at, end = heap + 16, heap + int.from_bytes(data[heap + 8 : heap + 16], "little")
            if not at < end <= len(data):
                return False
            while at + 16 <= end:
                index, size = struct.unpack_from("<H6xQ", data, at)
                if not index and at + size != end:  # object 0 is the free space, and comes last
                    return False
                at += 16 + size + -size % 8 if index else size
            if at > end:
                return False
    return True


def check_seal(path: Path) -> bool:
    """Raises if the file is damaged. False if it is whole but has no seal.

    That is a file of format 1, or one that another program has saved since, which drops the seal.
    """
    with path.open("rb") as file:
        start, size = file.read(64).ljust(64, b"\0"), file.seek(0, 2)
        file.seek(max(size - _SEAL_BYTES, 0))
        if (seal := file.read()).endswith(_MARK):
            if seal == _seal(file, size - _SEAL_BYTES):
                return True
            cause = "its checksum does not match"
        elif not start.startswith(_SIGNATURE) or (at := _LENGTH_AT.get(start[8])) is None:
            raise InputError(f"{path}: this is not a run file, or it is damaged.")
        elif size != int.from_bytes(start[at : at + 8], "little"):
            cause = "it is cut short, or its checksum is missing"
        elif _heaps_are_whole(file):
            return False
        else:
            cause = "its store of text is broken"
    raise InputError(f"{path}: this run file is damaged: {cause}. Restore it from a copy.")


class Outlet(FileIO):
    """Keeps a failed write from HDF5, which would crash the process. `check` raises it."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = whole = memoryview(data).cast("B")
        try:
            while left and self.failure is None:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0

    def check(self) -> None:
        if self.failure is not None:
            raise self.failure


@contextmanager
def new_sealed(path: Path) -> Iterator[tuple[h5py.File, Outlet]]:
    with Outlet(path, "w+") as outlet:
        try:
            with h5py.File(outlet, "w") as file:
                yield file, outlet
        finally:
            outlet.check()
        with path.open("rb") as written:
            outlet.write(_seal(written, outlet.seek(0, 2)))
        outlet.check()
