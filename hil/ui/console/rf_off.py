"""The RF-off button: ask the run, then end it, then go to the instruments."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from hil.bench.rf_off import confirm_off, switch_off, unswitched
from hil.bench.slots import Slot
from hil.errors import HilError
from hil.net.live import request
from hil.net.registry import LiveRun, addresses_of, live_runs

GRACE_S = 1.0  # for a run to reach the end of its point, and again to obey a signal
PATIENCE_S = 3.0  # for an instrument that a starting or dying process still holds
_POLL_S = 0.03
_KILL = getattr(signal, "SIGKILL", signal.SIGTERM)


def force_rf_off(
    radios: list[Slot], runs_on_bench: Callable[[], list[LiveRun]]
) -> tuple[str, str | None]:
    """Returns what became of the run, and why RF may be on although every source is off."""
    deadline_s, outcome, orphans = None, "", []
    while True:
        paused = {}
        for run in runs_on_bench():
            if state := _paused(run):
                paused[run], outcome = state, ", and the run is paused"
            else:
                orphans += _end(run)
                outcome = ". The run did not pause in time, so it was ended; it can be resumed"
        deadline_s = deadline_s or time.monotonic() + PATIENCE_S
        held = frozenset[str]().union(*(run.addresses for run in paused))
        reached = switch_off(slot for slot in radios if not addresses_of([slot]) <= held)
        try:
            confirm_off(reached)
        except HilError:
            if time.monotonic() > deadline_s:
                raise
            time.sleep(5 * _POLL_S)
        else:
            # A killed run's guardian opens the radios too, which would put the lamp in doubt.
            psutil.wait_procs(orphans, PATIENCE_S)
            notes = [state.get("unswitched") for state in paused.values()]
            notes += [unswitched(reached)] if reached or not paused else []
            return outcome, next(filter(None, notes), None)


def _within_grace(done: Callable[[], Any]) -> Any:
    deadline_s = time.monotonic() + GRACE_S
    while not (result := done()) and time.monotonic() < deadline_s:
        time.sleep(_POLL_S)
    return result


def _paused(run: LiveRun) -> dict[str, Any] | None:
    def state_if_off() -> dict[str, Any] | None:
        state = request(run, "pause", GRACE_S)
        return None if state["rf_on"] else state

    try:
        return _within_grace(state_if_off)
    except HilError:
        return None


def _end(run: LiveRun) -> list[psutil.Process]:
    """Returns the processes that it had started."""
    children = []
    for ending in (signal.SIGTERM, _KILL):
        # While its entry is live, the process id cannot have passed to another program.
        if run in live_runs():
            with suppress(psutil.Error):
                children = psutil.Process(run.pid).children()
            with suppress(OSError):
                os.kill(run.pid, ending)
            _within_grace(lambda: run not in live_runs())
    return children
