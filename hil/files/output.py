"""Write a file whole or not at all, and never over another unasked."""

import errno
import glob
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hil.errors import HilError, InputError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_HELD_PATIENCE_S = (0.05, 0.2, 0.75)  # a virus scanner or an indexer soon lets go


class FileHeld(HilError):
    """Windows does not replace a file that another program has open."""


def remedy(error: OSError) -> str:
    if error.errno == errno.EFBIG:
        return "Raise the limit on a file's size (ulimit -f), or use a disk that has none."
    return "Make room on the disk." if error.errno in _NO_ROOM else "Check the disk."


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """A write that finds no room raises an error that names no file. Name it."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise HilError(f"{path}: cannot write: {error.strerror}. {remedy(error)}") from None


def check_new(path: Path, overwrite: bool = False) -> None:
    """Call before long work, so that a taken name is refused at once."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file name.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or pass --overwrite.")


@contextmanager
def new_file(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which takes the name `path` on success."""
    check_new(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}-{secrets.token_hex(4)}{path.suffix}")
    try:
        with explained(path):
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        check_new(path, overwrite)
        _replace(scratch, path)
        _sync_folder(path.parent)
    finally:
        scratch.unlink(missing_ok=True)


def _replace(scratch: Path, path: Path) -> None:
    for wait_s in (0, *_HELD_PATIENCE_S):
        time.sleep(wait_s)
        with suppress(PermissionError):
            scratch.replace(path)
            return
    raise FileHeld(f"{path} cannot be replaced: it is open in another program, or read-only.")


def _sync_folder(folder: Path) -> None:
    """Make a new name survive a power cut. Windows and some network shares have no such call."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def remove_scratch(path: Path) -> None:
    """Delete what a killed `new_file(path)` left behind. For the sole writer of `path`."""
    mask = f".{glob.escape(path.stem)}-{'[0-9a-f]' * 8}{glob.escape(path.suffix)}"
    for scratch in path.parent.glob(mask):
        scratch.unlink()


def copy_folder(source: Path, folder: Path, overwrite: bool = False) -> list[str]:
    """Copy every file, or none if one name is taken. Returns the new paths."""
    pairs = {p: folder / p.relative_to(source) for p in sorted(source.rglob("*")) if p.is_file()}
    for target in pairs.values():
        check_new(target, overwrite)
    for path, target in pairs.items():
        with new_file(target, overwrite) as scratch:
            shutil.copyfile(path, scratch)
    return [str(target) for target in pairs.values()]
