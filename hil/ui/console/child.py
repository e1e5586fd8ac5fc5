"""A `hil` command in a process of its own, which outlives the console and never waits for it."""

import subprocess
import sys
import tempfile
from pathlib import Path

from hil.signals import start_detached

_SHOWN_CHARACTERS = 2000


class Child:
    def __init__(self, *arguments: str | Path) -> None:
        # A file, since a pipe would break the run when the console closed.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = start_detached(
            [sys.executable, "-P", "-m", "hil", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self._log,
        )

    def finish(self) -> str | None:
        """Wait for its end. Returns its error, if it gave one."""
        with self._log:
            failed = self.process.wait() == 1
            self._log.seek(max(self._log.seek(0, 2) - _SHOWN_CHARACTERS, 0))
            text = self._log.read().decode(errors="replace")
        return text.split("Error: ", 1)[-1].strip() if failed else None
