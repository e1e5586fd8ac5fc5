"""Pause and stop requests, which any thread may make and the engine obeys between points."""

import threading
from queue import SimpleQueue
from typing import Any


class Control:
    """Give one to `run_campaign` or `record`, then `pause`, `proceed` or `stop` from any thread."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self.paused = False
        self.stopped = False
        self.rf_on = False  # set by the engine; true whenever RF may be on
        self.unswitched: str | None = None  # likewise: why it may be on even so
        # Wishes that only the job understands, such as a click on an object to steer to.
        self.requests: SimpleQueue[dict[str, Any]] = SimpleQueue()

    def pause(self) -> None:
        self._set(paused=True)

    def proceed(self) -> None:
        """End a pause or answer a prompt, as `hil continue` does."""
        self._set(paused=False)

    def stop(self) -> None:
        self._set(stopped=True)

    def wait_while_paused(self) -> None:
        with self._changed:
            # In short waits, because Windows does not deliver Ctrl-C during an endless one.
            while self.paused and not self.stopped:
                self._changed.wait(0.2)

    def _set(self, **flags: bool) -> None:
        with self._changed:
            vars(self).update(flags)
            self._changed.notify_all()
