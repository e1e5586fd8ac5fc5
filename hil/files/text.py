"""Read a user's text file."""

from pathlib import Path

from hil.errors import InputError


def check_readable(path: Path, max_bytes: int) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'this is a folder' if path.is_dir() else 'no such file'}.")
    size = path.stat().st_size
    if size > max_bytes:
        raise InputError(
            f"{path}: {size / 1e6:.1f} MB is past the limit of {max_bytes / 1e6:g} MB."
        )


def read_text(path: Path, max_bytes: int) -> str:
    """The file's text, as saved by Excel, Notepad or MATLAB."""
    from bs4.dammit import UnicodeDammit

    check_readable(path, max_bytes)
    encodings = ["utf-8", "cp1252", "latin-1"]  # after whatever a byte order mark says
    data = path.read_bytes()
    text = UnicodeDammit(data, user_encodings=encodings).unicode_markup if data else ""
    if text is None or "\0" in text:
        raise InputError(f"{path}: this is not a text file. Save it as UTF-8 text.")
    return text
