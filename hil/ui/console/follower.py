"""One run as the console sees it: its record so far, and its live feed from there on."""

import threading
import time
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hil.bench.file import BenchFile
from hil.campaign.schema import Schema, upgraded
from hil.campaign.store.runfile import Run, open_run
from hil.errors import HilError
from hil.files.secrets import redact
from hil.net.live import LOG_LENGTH
from hil.net.messages import Message
from hil.ui.console import panels
from hil.ui.console.health import blamed
from hil.ui.console.history import ROWS, LevelChart
from hil.ui.console.idle_bench import middle_hz, views_of
from hil.ui.console.surface_view import SurfaceView
from hil.ui.verdicts import OF_JOB, Verdict

SILENT_S = 3.0  # without its heartbeat, a run is shown as not answering
_RATE_SAMPLES = 150
_RUN_PANELS = ("trace", "history", "curves", "readings", "camera", "decision", "shape", "events")


def _first(names: Any) -> Any:
    return next(iter(names), None) if isinstance(names, list) else names


class Follower:
    def __init__(self, path: Path, display: panels.Display) -> None:
        self.path, self._display = path, display
        self.header: Mapping[str, Any] = {}
        self.state: Mapping[str, Any] = {}
        self.end: Mapping[str, Any] | None = None
        self.count = 0
        self.verdict: Verdict | None = None  # of a finished run whose job gives one
        self._frames: int | None = None  # that a beam run has served
        self._schema: Schema | None = None
        self._views: dict[str, SurfaceView] = {}
        self._patterns: dict[str, tuple[np.ndarray, str]] = {}  # by surface, with their source
        self._stored: list[dict[str, Any]] = []  # events, as far as the record was read
        self._log: Mapping[str, Any] | None = None  # this sitting's, from the feed
        self._events: list[dict[str, Any]] = []  # the latest of both
        self._faults: Counter[str] = Counter()  # by device
        self._fault_count = 0
        self._heard_s = time.monotonic()
        self._pace: deque[tuple[float, int]] = deque(maxlen=_RATE_SAMPLES)
        self._history = LevelChart()
        self._blind: set[str] = set()
        self._merging = threading.RLock()
        display.clear(*_RUN_PANELS)

    def detach(self) -> None:
        """Leave the panels to another run, whatever is still being read."""
        self._display = panels.Display()

    def take(self, message: Message) -> None:
        self._heard_s = time.monotonic()
        topic, body, arrays, put = message.topic, message.body, message.arrays, self._display.put
        with self._merging:
            if topic == "run.start":
                self._start(body)
            elif topic == "run.state":
                self.state = body
                if body["paused"]:
                    self._pace.clear()
            elif topic == "run.end":
                self.end, self.count = body, body["points"]
            elif topic == "run.log":
                self._log = body
                self._show_events()
            elif topic == "run.point":
                if body["index"] + 1 != self.count:
                    self._pace.append((self._heard_s, body["index"] + 1))
                self._point(body, arrays)
            elif topic == "run.hold":
                self._show_patterns(arrays, "held")
            elif topic.startswith("beam.frame."):
                put(f"camera{body['camera']}", partial(panels.camera_panel, message))
            elif topic == "beam.decision":
                self._decision(body)
            elif topic in ("sense.preview", "sense.result"):
                put("shape", partial(panels.shape_panel, body, arrays, topic == "sense.result"))
            elif topic == "characterise.patterns":
                put("curves", partial(panels.curves_panel, body, arrays))

    def _start(self, header: Mapping[str, Any]) -> None:
        if not self.header:
            self._schema = Schema(upgraded(header))
            self.header = header

    def _point(self, body: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        self.count = body["index"] + 1
        self._show_patterns(arrays, f"point {body['index']}")
        if (schema := self._schema) is None:
            return
        put = self._display.put
        put("readings", partial(panels.readings_panel, schema, body, arrays))
        for index, field in enumerate(schema.readings):
            panel = partial(panels.trace_panel, arrays[field.name], schema.described[field.of])
            put(panels.panel_name("trace", field.of, index), panel)
        if self._history.wants(self.count):
            self._history.add_point(self.count, panels.levels(schema, arrays))
            put("history", self._history.panel())

    def _show_patterns(self, arrays: Mapping[str, np.ndarray], source: str) -> None:
        for field in self._schema.surfaces if self._schema else ():
            if field.name in arrays:
                self._patterns[field.of] = arrays[field.name], source
        for index, (name, view) in enumerate(self._views.items()):
            shown = self._patterns.get(name)
            panel = shown and partial(view.panel, *shown)
            self._display.put(panels.panel_name("pattern", name, index), panel)

    def _decision(self, decision: Mapping[str, Any]) -> None:
        self._display.put("decision", decision)
        self._frames = decision["frame"] + 1
        cameras = [name for name, role in self.header["roles"].items() if role == "camera"]
        self._blind = {cameras[each["camera"]] for each in decision["cameras"] if not each["alive"]}
        levels = [user["power_db"] for user in decision["users"]]
        self._history.add_decision(decision["time_s"], decision["latency_s"], levels)
        self._display.put("history", self._history.panel())

    def _show_events(self) -> None:
        events, unlisted = self._stored, 0
        if self._log is not None:
            resumes = [index for index, event in enumerate(events) if event["kind"] == "resume"]
            events = [*events[: max(resumes, default=0)], *self._log["events"]]
            unlisted = self._log["faults"] - sum(e["kind"] == "fault" for e in self._log["events"])
        self._faults = Counter(blamed(e["text"]) for e in events if e["kind"] == "fault")
        self._fault_count, self._events = self._faults.total() + unlisted, events[-LOG_LENGTH:]
        self._display.put("events", [e | {"text": redact(e["text"])} for e in self._events])

    def read_record(self, over: bool) -> None:
        """Slow for a long run, so it is called on a thread of its own."""
        self._show_surfaces()
        with suppress(HilError, OSError), open_run(self.path) as run:
            self.catch_up(run, over)

    def _show_surfaces(self) -> None:
        if not (header := self.header) or self._views:
            return
        frequency_hz = header["settings"].get("frequency") or middle_hz(header["frequencies_hz"])
        with suppress(HilError, OSError):  # a file that it names is gone; the rest still works
            file = BenchFile.parse(header["bench"], Path(header["bench_path"]))
            views = views_of(file, frequency_hz)
            with self._merging:
                self._views = views
                panels.show_layouts(self._display, views)
                self._show_patterns({}, "")

    def catch_up(self, run: Run, over: bool = True) -> None:
        """Add what the feed does not carry: earlier sittings, and points that came before it."""
        self._start(run.header | {"frequencies_hz": run.frequencies, "bench": run.bench_text})
        self._show_surfaces()
        schema, count, events = self._schema, len(run), run.events
        assert schema is not None

        def arrays_at(index: int) -> dict[str, np.ndarray]:
            return {f.name: run.file[f.name][index] for f in (*schema.surfaces, *schema.readings)}

        rows = np.unique(np.linspace(0, count - 1, min(count, ROWS // 2), dtype=int)).tolist()
        stored = {row + 1: panels.levels(schema, arrays_at(row)) for row in rows}
        shape = run.result("shape") if over else None
        if over and run.status == "finished" and run.job in OF_JOB:
            self.verdict = OF_JOB[run.job](run)
        with self._merging:
            self._stored, self._log = events, None if over else self._log
            self._show_events()
            if count and (count > self.count or (over and not self.end)):
                axes = {f.own_name: run.file[f.name][-1] for f in schema.of_role("position")}
                self._point(axes | {"index": count - 1}, arrays_at(count - 1))
            if over:
                self.count = count  # a kill costs the points that no check had vouched for
                self._history.keep_to(count)
            self._history.add_stored(stored)
            self._display.put("history", self._history.panel())
            if shape:
                self._display.put("shape", partial(panels.shape_panel, *shape))
            if over and not self.end and run.status != "unfinished":
                self.end = {"status": run.status, "cause": run.cause}

    def status(self) -> dict[str, Any]:
        """Of a run that is still going."""
        events, total = self._events, self.header.get("total")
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
        return self.summary() | {
            "phase": phase,
            "prompt": prompt,
            "listening": next((e["text"] for e in events[::-1] if e["kind"] == "listen"), None),
            "rate_hz": rate_hz and float(f"{rate_hz:.3g}"),
            "left_s": left_s,
        }

    def summary(self) -> dict[str, Any]:
        settings = self.header.get("settings", {})
        return {
            "run": self.path.name,
            "job": self.header.get("job"),
            "count": self.count,
            "total": self.header.get("total"),
            "faults": self._fault_count,
            "frames": self._frames,
            "total_frames": self._frames and settings.get("frames"),
            # What the job works on, which the page shows until the operator chooses otherwise.
            "surface": _first(settings.get("surface")),
            "reading": _first(settings.get("reading") or settings.get("readings")),
        }

    def devices(self) -> dict[str, dict[str, Any]]:
        """A device is failing from its fault until the run has made another point."""
        failing = self._blind | {
            blamed(event["text"])
            for event in (self._log["events"] if self._log else ())
            if event["kind"] == "fault" and event["point"] >= self.count
        }
        return {
            name: {
                "state": "failed" if name in failing else "ok",
                "detail": redact(description["identity"]),
                "faults": self._faults[name],
                "round_trip_s": description.get("round_trip_s"),
            }
            for name, description in self.header.get("devices", {}).items()
        }
