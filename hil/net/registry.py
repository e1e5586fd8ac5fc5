"""How other processes find the runs that are going on: a file each, private to its user."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import msgspec
import platformdirs

from hil.bench.lock import address_of
from hil.bench.slots import Slot
from hil.files.secrets import redact


class LiveRun(msgspec.Struct, frozen=True):
    run: str  # absolute paths
    bench: str
    pid: int
    feed: str  # subscribe here
    control: str  # send requests here, with the secret
    secret: str
    version: int = 1
    addresses: frozenset[str] = frozenset()  # of the real devices that it holds


def addresses_of(slots: Iterable[Slot]) -> frozenset[str]:
    """Alike for the same device in two bench files."""
    return frozenset(address for slot in slots for address in _addresses(slot))


def _addresses(slot: Slot) -> list[str]:
    if "remote" in slot.table:
        # The node too, since two files may call one of its devices by different names.
        node = str(slot.table["remote"]).lower().replace("localhost", "127.0.0.1")
        return [node, f"{node} {slot.table.get('device', slot.context.name)}"]
    return [address_of(slot.table) or redact(f"{slot.role} {sorted(slot.table.items())}")]


def _folder() -> Path:
    folder = platformdirs.user_state_path("ris-hil", ensure_exists=True) / "live"
    folder.mkdir(0o700, exist_ok=True)
    return folder


@contextmanager
def announced(run: LiveRun) -> Iterator[None]:
    path = _folder() / f"{secrets.token_hex(8)}.json"
    try:
        # The system frees the lock of a killed process, which tells its entry from a live one.
        with filelock.FileLock(path.with_suffix(".lock"), thread_local=False):
            path.touch(0o600)
            path.write_bytes(msgspec.json.encode(run))
            yield
    finally:
        _remove(path)


def live_runs() -> list[LiveRun]:
    found = []
    for path in _folder().glob("*.json"):
        with suppress(OSError, msgspec.DecodeError):  # it is starting or ending at this moment
            run = msgspec.json.decode(path.read_bytes(), type=LiveRun)
            if _abandoned(path):
                _remove(path)
            else:
                found.append(run)
    return found


def _abandoned(path: Path) -> bool:
    try:
        with filelock.FileLock(path.with_suffix(".lock"), timeout=0):
            return True
    except filelock.Timeout:
        return False


def _remove(path: Path) -> None:
    for suffix in (".json", ".lock"):
        with suppress(OSError):
            path.with_suffix(suffix).unlink()
