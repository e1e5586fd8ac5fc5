"""One run as the console sees it, built from nothing but its live feed."""

import time
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hil.campaign.store.runfile import Run
from hil.errors import HilError
from hil.files.secrets import redact
from hil.net.live import LOG_LENGTH
from hil.net.messages import Message
from hil.ui.console import panels
from hil.ui.console.idle_bench import IdleBench
from hil.ui.console.surface_view import SurfaceView

SILENT_S = 3.0  # without its heartbeat, a run is shown as not answering
HISTORY = 450  # of beam decisions, half a minute at the feed's pace
_RATE_SAMPLES = 150


class Follower:
    def __init__(self, path: Path, bench: IdleBench, display: panels.Display) -> None:
        self.path, self._bench, self._display = path, bench, display
        self.header: Mapping[str, Any] = {}
        self.state: Mapping[str, Any] = {}
        self.end: Mapping[str, Any] | None = None
        self.count = 0
        self._log: Mapping[str, Any] = {"events": [], "faults": 0}
        self._view: SurfaceView | None = None
        self._heard_s = self._began_s = time.monotonic()
        self._pace: deque[tuple[float, int]] = deque(maxlen=_RATE_SAMPLES)
        self._history: deque[list[Any]] = deque(maxlen=HISTORY)
        self._spacing = 1
        self._steers = False
        self._blind: set[str] = set()
        display.clear("trace", "history", "camera", "decision", "shape", "events")

    def take(self, message: Message) -> None:
        self._heard_s = time.monotonic()
        topic, body, arrays, put = message.topic, message.body, message.arrays, self._display.put
        if topic == "run.start" and not self.header:
            self._start(body)
        elif topic == "run.state":
            self.state = body
            if body["paused"]:
                self._pace.clear()
        elif topic == "run.end":
            self.end, self.count = body, body["points"]
        elif topic == "run.log":
            self._log = body
            put("events", [event | {"text": redact(event["text"])} for event in body["events"]])
        elif topic == "run.point":
            self._point(body["index"] + 1, arrays["response"])
        elif topic.startswith("beam.frame."):
            put(f"camera{body['camera']}", partial(panels.camera_panel, message))
        elif topic == "beam.decision":
            self._decision(body)
        elif topic in ("sense.preview", "sense.result"):
            put("shape", partial(panels.shape_panel, body, arrays))
        if topic in ("run.point", "run.hold") and self._view is not None:
            source = "held" if topic == "run.hold" else f"point {body['index']}"
            put("pattern", partial(self._view.panel, arrays["states"], source))

    def _start(self, header: Mapping[str, Any]) -> None:
        self.header = {**header, "frequencies_hz": np.array(header["frequencies_hz"])}
        frequency_hz = header["settings"].get("frequency")
        if not frequency_hz and len(header["frequencies_hz"]):
            frequency_hz = float(np.mean(header["frequencies_hz"]))
        with suppress(HilError, OSError):  # its bench file is gone; the other panels still work
            self._view = self._bench.view(frequency_hz, Path(header["bench_path"]))
            self._display.put("layout", self._view.layout())

    def _point(self, count: int, trace: np.ndarray) -> None:
        self._display.put("trace", partial(panels.trace_panel, trace, self.header))
        if count != self.count:
            self.count = count
            self._pace.append((self._heard_s, count))
            if not self._steers:
                self._remember_level(count, trace)

    def _remember_level(self, count: int, trace: np.ndarray) -> None:
        """Ever more thinly, so that a night's run fits the chart."""
        if len(self._history) == HISTORY:
            self._history = deque(list(self._history)[::2], HISTORY)
            self._spacing = (self._history[-1][0] - self._history[0][0]) // len(self._history)
        if not self._history or count >= self._history[-1][0] + self._spacing:
            self._remember("point", [count, None, panels.level_db(trace)])

    def _decision(self, decision: Mapping[str, Any]) -> None:
        if not self._steers:
            self._steers = True
            self._history.clear()
        self._display.put("decision", decision)
        cameras = [name for name in self.header["devices"] if name.startswith("camera")]
        self._blind = {cameras[each["camera"]] for each in decision["cameras"] if not each["alive"]}
        latency_s = decision["latency_s"]
        row = [
            round(self._heard_s - self._began_s, 2),
            None if latency_s is None else round(1e3 * latency_s, 1),
            *(user["power_db"] and round(user["power_db"], 1) for user in decision["users"]),
        ]
        self._remember("s", row)

    def _remember(self, axis: str, row: list[Any]) -> None:
        """A row is the place on the axis, the latency in ms, then a level for each user."""
        self._history.append(row)
        self._display.put("history", {"axis": axis, "rows": list(self._history)})

    def catch_up(self, run: Run) -> None:
        """For a run that was over before its feed was found."""
        self.take(Message("run.start", run.header | {"frequencies_hz": run.frequencies}))
        events = run.events
        faults = sum(event["kind"] == "fault" for event in events)
        self.take(Message("run.log", {"events": events[-LOG_LENGTH:], "faults": faults}))
        for index in np.unique(np.linspace(0, len(run) - 1, min(len(run), HISTORY), dtype=int)):
            arrays = {"states": run.states[index], "response": run.response[index]}
            self.take(Message("run.point", {"index": int(index)}, arrays))
        if shape := run.result("shape"):
            self.take(Message("sense.result", shape.summary, shape.arrays))
        self.take(Message("run.end", {"status": run.status, "cause": "", "points": len(run)}))

    def status(self) -> dict[str, Any]:
        """Of a run that is still going."""
        events, total = self._log["events"], self.header.get("total")
        prompt = events[-1]["text"] if events and events[-1]["kind"] == "prompt" else None
        if time.monotonic() - self._heard_s > SILENT_S:
            phase = "silent"
        elif self.end is not None or self.state.get("stopped"):
            phase = "ending"
        elif self.state.get("paused"):
            phase = "prompt" if prompt else "pausing" if self.state["rf_on"] else "paused"
        else:
            phase = "running"
        rate_hz = left_s = None
        if len(self._pace) > 2 and phase == "running":
            first_s, first = self._pace[0]
            rate_hz = (self.count - first) / (time.monotonic() - first_s)
            left_s = round((total - self.count) / rate_hz) if total and rate_hz > 0 else None
        rf = "on" if self.state.get("rf_on") else "off"
        return self.summary() | {
            "phase": phase,
            "rf": "unknown" if phase == "silent" or not self.state else rf,
            "prompt": prompt,
            "rate_hz": rate_hz and float(f"{rate_hz:.3g}"),
            "left_s": left_s,
        }

    def summary(self) -> dict[str, Any]:
        return {
            "run": self.path.name,
            "job": self.header.get("job"),
            "count": self.count,
            "total": self.header.get("total"),
            "faults": self._log["faults"],
        }

    def devices(self) -> dict[str, dict[str, Any]]:
        """A device is failing from its fault until the run has made another point."""
        faults: Counter[str] = Counter()
        failing = set(self._blind)
        for event in self._log["events"]:
            if event["kind"] == "fault":
                name = event["text"].partition(" ")[0].rstrip(":")
                faults[name] += 1
                failing |= {name} if event["point"] >= self.count else set()
        return {
            name: {
                "state": "failed" if name in failing else "ok",
                "detail": redact(description["identity"]),
                "faults": faults[name],
                "round_trip_s": description.get("round_trip_s"),
            }
            for name, description in self.header.get("devices", {}).items()
        }
