"""Write a file whole or not at all, and never over another unasked."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hil.errors import InputError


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
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        check_new(path, overwrite)
        scratch.replace(path)
        _sync_folder(path.parent)
    finally:
        scratch.unlink(missing_ok=True)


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
