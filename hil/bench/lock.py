"""One controller for each device. The system releases these locks when their process dies."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import filelock
import platformdirs

from hil.errors import DeviceError

_ADDRESS_KEYS = ("port", "usb_serial", "resource")


def _canonical(address: str) -> str:
    """Two spellings of one port, or of one socket, must give one lock."""
    if os.path.exists(address):
        return os.path.realpath(address)
    return re.sub(r"^(tcpip|gpib|usb)0", r"\1", address.lower()).replace("localhost", "127.0.0.1")


@contextmanager
def locked(name: str, table: dict[str, Any]) -> Iterator[None]:
    addresses = [str(value) for key, value in table.items() if key.lower() in _ADDRESS_KEYS]
    if not addresses:
        yield
        return
    digest = hashlib.sha256(_canonical(addresses[0]).encode()).hexdigest()[:24]
    folder = platformdirs.user_state_path("ris-hil", ensure_exists=True)
    lock = filelock.FileLock(folder / f"{digest}.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise DeviceError(
            f"{name} ({addresses[0]}) is in use by another hil process. "
            "Wait for it to finish, or stop it."
        ) from None
    try:
        yield
    finally:
        lock.release()
