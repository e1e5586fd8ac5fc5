"""Work that may be slow, done beside the console's watch so that the lamp stays true."""

import threading
from collections.abc import Callable


class Chores:
    """One of each name runs at a time, and only the newest waits. Any thread may `add`."""

    def __init__(self) -> None:
        self._running: dict[str, threading.Thread] = {}
        self._waiting: dict[str, Callable[[], object]] = {}

    def add(self, name: str, work: Callable[[], object]) -> None:
        self._waiting[name] = work

    def start(self) -> None:
        for name in list(self._waiting):
            if not self._is_running(name):
                self._running[name] = threading.Thread(target=self._waiting.pop(name), daemon=True)
                self._running[name].start()

    def _is_running(self, name: str) -> bool:
        return name in self._running and self._running[name].is_alive()

    def is_done(self, name: str) -> bool:
        return name not in self._waiting and not self._is_running(name)

    def wait(self, timeout_s: float | None = None) -> None:
        for thread in self._running.values():
            thread.join(timeout_s)
