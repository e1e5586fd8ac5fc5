"""Prompts for a person at the terminal."""

import sys
import threading
import time
from contextlib import suppress

from hil.control import Control
from hil.signals import background_reads_fail

_DRAIN_S = 0.2


class TerminalOperator:
    """Prompts are answered by Enter, or from elsewhere as a pause is: `hil continue`."""

    def __init__(self, control: Control) -> None:
        self._control = control
        self._asking = False
        self._reader: threading.Thread | None = None

    def __call__(self, text: str, action: str) -> None:
        self._control.pause()
        at_terminal = sys.stdin is not None and sys.stdin.isatty()
        self._asking = not at_terminal
        with background_reads_fail():
            if self._reader is None or not self._reader.is_alive():
                self._reader = threading.Thread(target=self._await_enter, daemon=True)
                self._reader.start()
            if at_terminal:
                # An Enter that was pressed earlier would answer before the room has been changed.
                time.sleep(_DRAIN_S)
                self._asking = True
            print(f"{text} Then press Enter, or use `hil continue`.", file=sys.stderr)
            self._control.wait_while_paused()
        self._asking = False

    def _await_enter(self) -> None:
        with suppress(OSError, ValueError):
            while sys.stdin and sys.stdin.readline():
                if self._asking:
                    self._control.proceed()
                    return
