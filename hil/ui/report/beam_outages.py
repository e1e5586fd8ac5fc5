"""When a [beam] run lost a camera, a detector or a device, and those times drawn on its plots."""

import html
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import Any

import plotly.graph_objects as go

from hil.ui.report.page import Table

SHORTEST_S = 0.5  # less is a late frame, or a fault that one retry cured
_SHOWN = 40  # the longest ones
_BLIND, _STALLED = "#c9a400", "#d1242f"


@dataclass(frozen=True)
class Outage:
    what: str
    start_s: float
    end_s: float
    stalled: bool  # whether the loop made no decision meanwhile

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s


class Outages:
    """Give it every decision, in order."""

    def __init__(self, events: list[dict[str, Any]]) -> None:
        self._events = [event for event in events if event["kind"] in ("fault", "pause")]
        self._points = [event["point"] for event in self._events]
        self._found: list[Outage] = []
        self._open: dict[str, Outage] = {}
        self._last: dict[str, Any] = {"time_s": 0.0, "points": 0}

    def add(self, decision: dict[str, Any]) -> None:
        last, self._last = self._last, decision
        now_s = decision["time_s"]
        if now_s - last["time_s"] >= SHORTEST_S and (cause := self._cause(last, decision)):
            self._found.append(Outage(cause, last["time_s"], now_s, stalled=True))
        before, self._open = self._open, {}
        for camera in (camera for camera in decision["cameras"] if camera["blind"]):
            what = f"{'detector' if camera['alive'] else 'camera'} {camera['camera']} lost"
            # A detector is given up seconds after its last boxes; a camera, within frames.
            start_s = max(now_s - camera["alive"] * (camera["age_s"] or 0), 0)
            start_s = before.pop(what).start_s if what in before else start_s
            self._open[what] = Outage(what, start_s, now_s, stalled=False)
        self._found += filter(_counts, before.values())

    def _cause(self, before: dict[str, Any], after: dict[str, Any]) -> str:
        first = bisect_left(self._points, before["points"])
        events = self._events[first : bisect_right(self._points, after["points"])]
        # A fault's text begins with its device's name. Cameras never hold the loop up.
        causes = (
            "paused" if event["kind"] == "pause" else event["text"].split()[0].rstrip(":") + " lost"
            for event in events
        )
        return ", ".join(c for c in dict.fromkeys(causes) if not c.startswith(("camera", "detect")))

    def all(self) -> list[Outage]:
        return [*self._found, *filter(_counts, self._open.values())]

    def _longest(self) -> list[Outage]:
        longest = sorted(self.all(), key=lambda outage: -outage.length_s)[:_SHOWN]
        return sorted(longest, key=lambda outage: outage.start_s)

    def shade(self, figure: go.Figure) -> go.Figure:
        for outage in self._longest():
            figure.add_vrect(
                outage.start_s,
                outage.end_s,
                fillcolor=_STALLED if outage.stalled else _BLIND,
                opacity=0.16,
                line_width=0,
                layer="below",
                annotation={"text": html.escape(outage.what), "font_size": 11, "textangle": -90},
                annotation_position="top left",
            )
        return figure

    def tables(self) -> list[Table]:
        rows = [
            (
                f"{outage.start_s:.1f}",
                f"{outage.length_s:.1f}",
                outage.what,
                "No beam was chosen" if outage.stalled else "Carried on without its boxes",
            )
            for outage in self._longest()
        ]
        caption = "Outages" if len(rows) == len(self.all()) else f"The {_SHOWN} longest outages"
        return [Table(("From (s)", "For (s)", "What", "The loop"), rows, caption)] if rows else []


def _counts(outage: Outage) -> bool:
    return outage.length_s >= SHORTEST_S
