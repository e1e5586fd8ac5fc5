"""The one check that a stored file is of a format that this release knows."""

from pathlib import Path

from hil.errors import InputError


def check_version(path: Path | str, found: int, known: int) -> None:
    if found > known:
        raise InputError(
            f"{path}: a newer release wrote this, in format {found}, and this release reads up to "
            f"format {known}. Upgrade ris-hil."
        )
