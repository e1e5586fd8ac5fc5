"""The RF-off button: ask the run, then end it, then go to the instrument."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from hil.errors import DeviceError, HilError
from hil.net.live import request
from hil.net.registry import LiveRun, live_runs
from hil.ui.console.idle_bench import IdleBench

GRACE_S = 1.0  # for a run to reach the end of its point, and again to obey a signal
PATIENCE_S = 3.0  # for an instrument that a starting or dying process still holds
_POLL_S = 0.03
_KILL = getattr(signal, "SIGKILL", signal.SIGTERM)


def force_rf_off(bench: IdleBench, runs_on_bench: Callable[[], list[LiveRun]]) -> str:
    """Returns what it took. A run that has to be ended keeps its points and can be resumed."""
    deadline_s, outcome = None, "RF is off."
    while True:
        runs = runs_on_bench()
        stuck = [run for run in runs if not _pauses(run)]
        if runs and not stuck:
            return "RF is off, and the run is paused."
        for run in stuck:
            _end(run)
            outcome = (
                "RF is off. The run did not pause in time, so it was ended; it can be resumed."
            )
        deadline_s = deadline_s or time.monotonic() + PATIENCE_S
        try:
            bench.switch_off()
            return outcome
        except HilError as error:
            if time.monotonic() > deadline_s:
                raise DeviceError(f"{error}\nRF MAY STILL BE ON. Switch it off by hand.") from None
            time.sleep(5 * _POLL_S)


def _within_grace(done: Callable[[], bool]) -> bool:
    deadline_s = time.monotonic() + GRACE_S
    while not done():
        if time.monotonic() > deadline_s:
            return False
        time.sleep(_POLL_S)
    return True


def _pauses(run: LiveRun) -> bool:
    try:
        return _within_grace(lambda: not request(run, "pause", GRACE_S)["rf_on"])
    except HilError:
        return False


def _end(run: LiveRun) -> None:
    for ending in (signal.SIGTERM, _KILL):
        # While its entry is live, the process id cannot have passed to another program.
        if run in live_runs():
            with suppress(OSError):
                os.kill(run.pid, ending)
            _within_grace(lambda: run not in live_runs())
