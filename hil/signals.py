"""Make every polite way of ending a process run its clean-up, so that RF goes off."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_ENDINGS = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")]


@contextmanager
def _handled(signals: Iterable[int], handler: Any) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        signals = ()
    before = {number: signal.signal(number, handler) for number in signals}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


@contextmanager
def signals_interrupt() -> Iterator[None]:
    """Treat a kill or a closed terminal as Ctrl-C, unless the program or nohup chose otherwise."""
    fatal = [number for number in _ENDINGS if signal.getsignal(number) == signal.SIG_DFL]
    with _handled(fatal, signal.default_int_handler):
        yield


@contextmanager
def background_reads_fail() -> Iterator[None]:
    """Give a background job that reads the terminal an OSError, where it would be suspended."""
    with _handled([s for s in signal.Signals if s.name == "SIGTTIN"], signal.SIG_IGN):
        yield


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Hold an impatient second Ctrl-C until the block has finished."""
    caught: list[int] = []
    with _handled([signal.SIGINT, *_ENDINGS], lambda number, _: caught.append(number)):
        yield
    if caught:
        signal.raise_signal(caught[0])
