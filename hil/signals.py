"""Make every polite way of ending or suspending a process run its clean-up, so that RF goes off."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

from hil.errors import HilError

Precaution = Callable[[], AbstractContextManager[Any]]

_WINDOW_EVENTS = (2, 5, 6)  # CTRL_CLOSE_EVENT, CTRL_LOGOFF_EVENT and CTRL_SHUTDOWN_EVENT
_WINDOW_GRACE_S = 4.5  # Windows allows five seconds


def _named(*names: str) -> list[signal.Signals]:
    """Those that this system has."""
    return [number for number in signal.Signals if number.name in names]


_ENDINGS = _named("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
_precautions: list[Precaution] = []
_suspending = threading.Lock()
_last_heard = [0]  # Ctrl-Z or `fg`, which may overtake the precautions


def _at_default(signals: Iterable[signal.Signals]) -> list[signal.Signals]:
    return [number for number in signals if signal.getsignal(number) == signal.SIG_DFL]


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
    with _handled(_at_default(_ENDINGS), signal.default_int_handler), _closed_window_interrupts():
        yield


@contextmanager
def _closed_window_interrupts() -> Iterator[None]:
    """Windows ends the process once its handler returns, so the handler waits for the block."""
    if sys.platform == "win32":
        import ctypes

        left = threading.Event()

        @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)
        def handler(event: int) -> bool:
            if event in _WINDOW_EVENTS:
                signal.raise_signal(signal.SIGINT)
                left.wait(_WINDOW_GRACE_S)
            return False

        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
        try:
            yield
        finally:
            left.set()
            ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, False)
    else:
        yield


@contextmanager
def background_reads_fail() -> Iterator[None]:
    """Give a background job that reads the terminal an OSError, where it would be suspended."""
    with _handled(_named("SIGTTIN"), signal.SIG_IGN):
        yield


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Hold an impatient second Ctrl-C until the block has finished."""
    caught: list[int] = []
    with _handled([signal.SIGINT, *_ENDINGS], lambda number, _: caught.append(number)):
        yield
    if caught:
        signal.raise_signal(caught[0])


@contextmanager
def while_suspended(precaution: Precaution) -> Iterator[None]:
    """Have Ctrl-Z suspend the process inside `with precaution():`, the newest one outermost."""
    _precautions.append(precaution)
    try:
        with _handled(_at_default(_named("SIGTSTP", "SIGCONT")), _on_job_control):
            yield
    finally:
        _precautions.remove(precaution)


def _on_job_control(number: int, _: object) -> None:
    _last_heard[0] = number
    # On another thread, since this one may be halfway through an exchange with the instrument.
    if number == signal.SIGTSTP and _suspending.acquire(blocking=False):
        threading.Thread(target=_suspend, name="suspend", daemon=True).start()


def _suspend() -> None:
    with ExitStack() as taken:
        taken.callback(_suspending.release)
        for precaution in _precautions[::-1]:
            try:
                taken.enter_context(precaution())
            except HilError as error:
                with suppress(OSError):
                    print(error, file=sys.stderr, flush=True)
        if _last_heard[0] == signal.SIGTSTP:
            # Sent to this very thread, so that the call returns only once the process continues.
            signal.pthread_kill(threading.get_ident(), signal.SIGSTOP)


def start_detached(command: Sequence[str | os.PathLike[str]], **options: Any) -> subprocess.Popen:
    """A process out of reach of Ctrl-C, Ctrl-Z, a kill of the whole job and a closed terminal."""
    if sys.platform == "win32":
        # A hidden console of its own: a closed window ends every process that shares it.
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        with suppress(PermissionError):  # from a job object that lets nobody leave
            leaving = flags | subprocess.CREATE_BREAKAWAY_FROM_JOB
            return subprocess.Popen(command, creationflags=leaving, **options)
        return subprocess.Popen(command, creationflags=flags, **options)
    else:  # noqa: RET505 (for mypy, which checks one system at a time)
        return subprocess.Popen(command, start_new_session=True, **options)
