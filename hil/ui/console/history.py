"""The chart of levels: a whole run's readings, or the last half minute of a beam run."""

from collections import deque
from typing import Any

ROWS = 450  # half a minute of decisions at the feed's pace


class LevelChart:
    """A row is the place on the axis, the latency in ms, then a level for each series."""

    def __init__(self) -> None:
        self.timed = False
        self._rows: deque[list[Any]] = deque(maxlen=ROWS)
        self._spacing = 1

    def wants(self, count: int) -> bool:
        return not self.timed and (not self._rows or count >= self._rows[-1][0] + self._spacing)

    def add_point(self, count: int, levels: list[float]) -> None:
        """Ever more thinly, so that a night's run fits the chart."""
        if len(self._rows) == ROWS:
            self._rows = deque(list(self._rows)[::2], ROWS)
            self._spacing = (self._rows[-1][0] - self._rows[0][0]) // len(self._rows)
        self._rows.append([count, None, *levels])

    def add_stored(self, points: dict[int, list[float]]) -> None:
        """From the run's record, among those that came live."""
        if not self.timed:
            merged = sorted(({row[0]: row[2:] for row in self._rows} | points).items())
            self._rows.clear()
            for count, levels in merged[:: -(-len(merged) // (ROWS - 1)) or 1]:
                self.add_point(count, levels)

    def keep_to(self, count: int) -> None:
        while not self.timed and self._rows and self._rows[-1][0] > count:
            self._rows.pop()

    def add_decision(self, time_s: float, latency_s: float | None, levels: list[Any]) -> None:
        if not self.timed:
            self.timed = True
            self._rows.clear()
        latency_ms = None if latency_s is None else round(1e3 * latency_s, 1)
        self._rows.append([round(time_s, 2), latency_ms, *(db and round(db, 1) for db in levels)])

    def panel(self) -> dict[str, Any] | None:
        rows = list(self._rows)
        return {"axis": "s" if self.timed else "point", "rows": rows} if rows else None
