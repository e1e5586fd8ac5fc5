"""A run's progress bar and events, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from hil.campaign.store.journal import journal_path
from hil.campaign.store.recorder import Listener
from hil.net.messages import Message

_REFRESH_S = 0.2
_LOG_LINE_S = 60.0


class _Bar:
    def __init__(self) -> None:
        self.console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        self.progress = Progress(
            *columns, console=self.console, auto_refresh=False, redirect_stdout=False
        )
        self.task = self.progress.add_task("Measuring", total=None)
        self.started = False
        self._shown_s = monotonic()
        self._interval_s = _REFRESH_S if self.console.is_terminal else _LOG_LINE_S

    def __call__(self, message: Message) -> None:
        body = message.body
        if message.topic == "run.point":
            if monotonic() - self._shown_s > self._interval_s:
                self._shown_s = monotonic()
                self.progress.update(self.task, completed=body["index"] + 1, refresh=True)
                if not self.console.is_terminal:
                    self.console.print(self.progress.get_renderable())
        elif message.topic == "run.start":
            self.started = True
            self.progress.update(self.task, total=body["total"])
            self.progress.start()
        elif message.topic == "run.event" and body["kind"] != "prompt":
            self.console.print(f"Point {body['point']}: {body['text']}")
        elif message.topic == "run.end":
            self.progress.update(self.task, completed=body["points"])


@contextmanager
def watching(run: Path) -> Iterator[Listener]:
    bar = _Bar()
    try:
        yield bar
    finally:
        if bar.started:
            bar.progress.stop()
            if journal_path(run).exists():
                print(f"The points so far are kept. To go on: hil resume {run}", file=sys.stderr)
