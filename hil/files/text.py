"""Read a user's text file."""

from pathlib import Path

from hil.errors import InputError

# The first that fits is taken. Judging by looks would take some Chinese in UTF-8 for the last.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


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
    from charset_normalizer import from_bytes

    check_readable(path, max_bytes)
    readings = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=10)
    text = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if text is None:
        raise InputError(f"{path}: this is not a text file. Save it as UTF-8 text.")
    return str(text)
