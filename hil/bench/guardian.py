"""Hold a bench's devices, and have RF switched off even if this process is killed or stopped.

The guardian is a second, idle Python process: `guardian_process.py`. This is its keeper.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

from hil.bench.lock import address_of, locked
from hil.bench.rf_off import confirm_off, is_remote, radios, switch_off
from hil.bench.slots import Slot
from hil.files.jsontext import to_json
from hil.signals import start_detached, while_suspended

_RESTART_S = 0.2  # so that one which cannot start does not take the processor


class Guardian:
    def __init__(self, slots: list[Slot], tally: IO[bytes]) -> None:
        self._slots = slots
        self._tally = tally  # a byte is added before each cut
        self._process: subprocess.Popen | None = None
        self._changing = threading.Lock()
        self._dismissed = False

    def cuts(self) -> int:
        """How often RF has been switched off behind this process's own connections."""
        return os.fstat(self._tally.fileno()).st_size

    def cut(self) -> None:
        """Do that now, as the guardian would."""
        self._tally.write(b"!")
        confirm_off(switch_off(self._slots, lock=False))

    def _start(self) -> None:
        if self._dismissed:
            return
        self._process = process = start_detached(
            [sys.executable, "-P", "-m", "hil.bench.guardian_process", str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=self._tally,
            # A pipe would keep whoever killed this process waiting for its end.
            stderr=None if os.isatty(2) or os.path.isfile(2) else subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        threading.Thread(target=self._keep, args=(process,), name="keeper", daemon=True).start()
        assert process.stdin is not None
        with suppress(OSError):  # it has died already, which the keeper sees
            process.stdin.write(to_json([_orders(slot) for slot in self._slots]) + b"\n")
            process.stdin.flush()

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()

    def _keep(self, process: subprocess.Popen) -> None:
        process.wait()
        while self._process is process:
            time.sleep(_RESTART_S)
            # Whatever killed it for memory may also keep the next one from starting for a while.
            with self._changing, suppress(OSError):
                if self._process is process:
                    self._start()
        with suppress(OSError), process:
            pass

    @contextmanager
    def on_duty(self) -> Iterator[None]:
        with self._changing:
            self._start()
        try:
            with while_suspended(self._resting):
                yield
        finally:
            with self._changing:
                self._dismissed = True
                self._stop()

    @contextmanager
    def _resting(self) -> Iterator[None]:
        """Ctrl-Z has dealt with RF, and a second connection could only disturb the instrument."""
        with self._changing:
            self._stop()
            try:
                yield
            finally:
                self._start()


def _orders(slot: Slot) -> tuple[object, ...]:
    context = slot.context
    return slot.role, slot.table, context.name, context.place.path.resolve(), context.max_power_dbm


@contextmanager
def claimed(slots: Sequence[Slot]) -> Iterator[Guardian | None]:
    """Lock these real devices and guard their RF. Switch RF off before the block ends."""
    with ExitStack() as held:
        # Several axes, say, may be behind one controller.
        for slot in {address_of(slot.table): slot for slot in reversed(slots)}.values():
            held.enter_context(locked(slot.context.name, slot.table))
        guardian = None
        # A remote source is switched off by its own node.
        if local := [slot for slot in radios(slots) if not is_remote(slot)]:
            guardian = Guardian(local, held.enter_context(tempfile.TemporaryFile("ab", 0)))
            held.enter_context(guardian.on_duty())
        yield guardian
