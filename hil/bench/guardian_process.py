"""The guardian: switches RF off when the process that started it dies or is stopped.

It reads from a pipe, which the system closes however that process dies. It imports the drivers only
when they are needed, so it starts at once and is the last to be killed for memory.
"""

import os
import select
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

# Longer than a node's lease, so that a node which continues has no controller to mislead.
STOPPED_S = 1.25
_POLL_S = 0.25


def _is_stopped(pid: int) -> bool:
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False


def _stops(pid: int) -> Iterator[None]:
    """Yields once for each long stop of the process, and ends when it dies."""
    if sys.platform == "win32":  # which has no such stops
        sys.stdin.buffer.read()
        return
    stopped_s, reported = None, False
    # Children that it forked keep the pipe open, so the parent is checked too.
    while not select.select([sys.stdin], [], [], _POLL_S)[0] and os.getppid() == pid:
        if not _is_stopped(pid):
            stopped_s, reported = None, False
        elif stopped_s is None:
            stopped_s = time.monotonic()
        elif not reported and time.monotonic() - stopped_s >= STOPPED_S:
            reported = True
            yield


def _switch_off(orders: bytes, stopped: int | None) -> None:
    from pathlib import Path

    from hil.bench.lock import DeviceInUse
    from hil.bench.retry import RF_OFF_PATIENCE_S
    from hil.bench.rf_off import confirm_off, switch_off
    from hil.bench.slots import Slot
    from hil.devices import Context
    from hil.errors import HilError
    from hil.files.jsontext import from_json
    from hil.files.settings import Place

    slots = [
        Slot(role, table, Context(name, Place(Path(path)), max_power_dbm=max_power_dbm))
        for role, table, name, path, max_power_dbm in from_json(orders)
    ]
    if stopped is None:
        what, outcomes = "ended abruptly", switch_off(slots, RF_OFF_PATIENCE_S)
    elif _is_stopped(stopped):
        with suppress(OSError):
            os.write(1, b"!")  # first, so that the process discards the point that it was taking
        # It still holds the locks. One try, since a later one could come after it has continued.
        what, outcomes = "was stopped", switch_off(slots, lock=False)
    else:
        return
    # One that is in use has gone to a new command, which switches it off as it opens it.
    outcomes = {name: each for name, each in outcomes.items() if not isinstance(each, DeviceInUse)}
    report = [f"{name}: RF is now off." for name in outcomes if hasattr(outcomes[name], "set_rf")]
    try:
        confirm_off(outcomes)
    except HilError as error:
        report.append(str(error))
    if report:
        with suppress(OSError):  # the terminal may have gone too
            print(f"hil {what}.", *report, file=sys.stderr, flush=True)


def main(pid: int) -> None:
    if orders := sys.stdin.buffer.readline():
        for _ in _stops(pid):
            _switch_off(orders, pid)
        _switch_off(orders, None)


if __name__ == "__main__":
    main(int(sys.argv[1]))
