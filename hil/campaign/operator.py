"""Prompts for a person at the terminal."""

import sys
import threading
from contextlib import suppress

from hil.control import Control
from hil.devices import Operator


def terminal_operator(control: Control) -> Operator:
    """Prompts are answered by Enter, or from elsewhere as a pause is: `hil continue`."""

    def await_enter() -> None:
        with suppress(OSError, ValueError):
            if sys.stdin and sys.stdin.readline():
                control.resume()

    reader: threading.Thread | None = None

    def ask(text: str, action: str) -> None:
        nonlocal reader
        control.pause()
        print(f"{text} Then press Enter, or use `hil continue`.", file=sys.stderr)
        if reader is None or not reader.is_alive():
            reader = threading.Thread(target=await_enter, daemon=True)
            reader.start()
        control.wait_while_paused()

    return ask
