"""Hold a bench's devices, and have RF switched off even if this process is killed outright.

A second, idle Python process reads from a pipe. The system closes that pipe when this one dies,
however it dies, and the guardian then opens each source, which switches it off.
"""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from hil.bench.lock import DeviceInUse, locked
from hil.bench.retry import RF_OFF_PATIENCE_S, connect
from hil.bench.slots import Slot
from hil.devices import Context
from hil.errors import HilError
from hil.files.jsontext import from_json, to_json
from hil.files.secrets import redact
from hil.files.settings import Place, fold_keys

# It imports nothing until it is needed, so it starts at once and is last to be killed for memory.
_PROGRAM = """
import sys
orders = sys.stdin.buffer.read()
if orders:
    from hil.bench.guardian import switch_off
    switch_off(orders)
"""


@contextmanager
def claimed(slots: Sequence[Slot]) -> Iterator[None]:
    """Lock these real devices and guard their RF. Switch RF off before the block ends."""
    with ExitStack() as held:
        for slot in slots:
            held.enter_context(locked(slot.context.name, slot.table))
        # A remote source is switched off by its own node.
        local = [slot for slot in slots if "remote" not in fold_keys(slot.table)]
        if radios := [slot for slot in local if slot.role in ("source", "receiver")]:
            held.enter_context(_guardian(radios))
        yield


@contextmanager
def _guardian(slots: list[Slot]) -> Iterator[None]:
    orders = [
        (s.role, s.table, s.context.name, s.context.place.path.resolve(), s.context.max_power_dbm)
        for s in slots
    ]
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        # A pipe would keep whoever killed this process waiting for its end.
        stderr=None if os.isatty(2) or os.path.isfile(2) else subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        # Out of reach of a Ctrl-C, or of a kill that is sent to the whole job.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    ) as process:
        try:
            assert process.stdin is not None
            process.stdin.write(to_json(orders))
            process.stdin.flush()
            yield
        finally:
            process.kill()


def switch_off(orders: bytes) -> None:
    """The guardian's work, once the process that started it has died."""
    reports = []
    for role, table, name, path, max_power_dbm in from_json(orders):
        context = Context(name, Place(Path(path)), max_power_dbm=max_power_dbm)
        try:
            device = Slot(role, table, context).create()
            if hasattr(device, "set_rf"):
                with locked(name, table, briefly=True), closing(device):
                    connect(device, context.clock, RF_OFF_PATIENCE_S)
                reports.append(f"hil ended abruptly. {name}: RF is now off.")
        except DeviceInUse:
            pass  # by a new command, which switches it off as it opens it
        except HilError as error:
            reports.append(f"{redact(str(error))}\nRF MAY STILL BE ON. Switch it off by hand.")
    # Last, since the terminal may have gone too.
    sys.stderr.writelines(f"{report}\n" for report in reports)
