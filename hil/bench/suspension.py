"""Ctrl-Z on an open bench: let the exchange in hand finish, switch RF off, then suspend."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from hil.bench.guardian import Guardian
from hil.errors import DeviceError, DeviceFault
from hil.signals import while_suspended

GRACE_S = 0.5  # for the exchange; after that, RF goes off over a second connection
_POLL_S = 0.005


class RfCut(DeviceFault):
    """RF was switched off over another connection, so every source has to be opened again."""


class Suspension:
    """Talk to the devices inside `with suspension:`. It nests, and any thread may enter."""

    def __init__(self) -> None:
        self._inside: list[int] = []  # threads
        self._closed_by: int | None = None
        self._guardian: Guardian | None = None
        self._cuts = 0
        self._paused = False

    def __enter__(self) -> None:
        me = threading.get_ident()
        nested = me in self._inside
        self._inside.append(me)
        while not nested and self._closed_by not in (None, me):
            self._inside.remove(me)
            time.sleep(_POLL_S)
            self._inside.append(me)

    def __exit__(self, *_: object) -> None:
        self._inside.remove(threading.get_ident())

    def has_paused(self) -> bool:
        """Whether Ctrl-Z has switched RF off between two exchanges, since this was last asked."""
        paused, self._paused = self._paused, False
        return paused

    def confirm_rf(self) -> None:
        """Vouch that RF was not cut since this was last asked."""
        if self._guardian is not None and (cuts := self._guardian.cuts()) != self._cuts:
            self._cuts = cuts
            raise RfCut("The process was suspended in mid-measurement, and RF was switched off.")

    @contextmanager
    def armed(self, switch_off: Callable[[], None], guardian: Guardian | None) -> Iterator[None]:
        @contextmanager
        def precaution() -> Iterator[None]:
            self._closed_by = threading.get_ident()
            try:
                if self._await_quiet():
                    self._paused = True
                    switch_off()
                yield
            finally:
                self._closed_by = None

        self._guardian, self._cuts = guardian, 0
        try:
            with while_suspended(precaution):
                yield
        finally:
            self._guardian = None

    def _await_quiet(self) -> bool:
        """False if it took too long, and RF goes off in another way."""
        deadline_s: float | None = time.monotonic() + GRACE_S
        while self._inside:
            time.sleep(_POLL_S)
            if deadline_s is not None and time.monotonic() > deadline_s:
                deadline_s = None
                # An instrument that takes one connection at a time has to finish its sweep.
                with suppress(DeviceError):
                    if self._guardian is not None:  # otherwise RF is simulated, or a node's
                        self._guardian.cut()
                    return False
        return True
