"""One controller for each device. The system releases these locks when their process dies."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import filelock
import platformdirs

from hil.errors import DeviceError

_ADDRESS_KEYS = ("port", "usb_serial", "resource")
_QUEUE_PATIENCE_S = 30.0
_RELEASE_S = 0.5  # for the system to free the locks of a process that has just died


class DeviceInUse(DeviceError):
    pass


def _canonical(address: str) -> str:
    """Two spellings of one port, or of one socket, must give one lock."""
    if os.path.exists(address):
        return os.path.realpath(address)
    return re.sub(r"^(tcpip|gpib|usb)0", r"\1", address.lower()).replace("localhost", "127.0.0.1")


def _written_address(table: dict[str, Any]) -> str | None:
    return next((str(v) for key, v in table.items() if key.lower() in _ADDRESS_KEYS), None)


def address_of(table: dict[str, Any]) -> str | None:
    """The same for every table that names one device of this machine."""
    return None if (address := _written_address(table)) is None else _canonical(address)


def _lock(address: str, suffix: str) -> filelock.BaseFileLock:
    digest = hashlib.sha256(_canonical(address).encode()).hexdigest()[:24]
    folder = platformdirs.user_state_path("ris-hil", ensure_exists=True)
    return filelock.FileLock(folder / f"{digest}.{suffix}", thread_local=False)


@contextmanager
def locked(name: str, table: dict[str, Any], briefly: bool = False) -> Iterator[None]:
    """Others are refused meanwhile; or, if it is held `briefly`, they wait their turn."""
    address = _written_address(table)
    with ExitStack() as held:
        if address is not None:
            # Everybody passes through the queue, and a brief holder stays in it.
            queue = _lock(address, "queue")
            try:
                held.enter_context(queue.acquire(_QUEUE_PATIENCE_S))
                held.enter_context(_lock(address, "lock").acquire(_RELEASE_S if briefly else 0))
            except filelock.Timeout:
                raise DeviceInUse(
                    f"{name} ({address}) is in use by another hil process. "
                    "Wait for it to finish, or stop it. If Ctrl-Z suspended it, `fg` carries on."
                ) from None
            if not briefly:
                queue.release()
        yield


def in_use(table: dict[str, Any]) -> bool:
    """Asks from inside the queue, so that nobody is refused on this account."""
    if (address := _written_address(table)) is None:
        return False
    try:
        with _lock(address, "queue").acquire(0), _lock(address, "lock").acquire(0):
            return False
    except filelock.Timeout:
        return True
