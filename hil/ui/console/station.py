"""The console without its web page: follow whatever runs on the bench, and act for the operator."""

import logging
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import zmq

from hil.campaign.store.journal import journal_path
from hil.campaign.store.runfile import open_run
from hil.errors import HilError, InputError
from hil.files.patterns import write_patterns
from hil.files.secrets import redact
from hil.net.live import request
from hil.net.registry import LiveRun, live_runs
from hil.net.sockets import Channel, connect
from hil.ui.console.child import Child
from hil.ui.console.folder import RunFolder
from hil.ui.console.follower import Follower
from hil.ui.console.idle_bench import IdleBench
from hil.ui.console.panels import Display
from hil.ui.console.rf_off import GRACE_S, force_rf_off
from hil.ui.console.surface_view import Draft, SurfaceView

TICK_S = 0.2
_LISTING_S = 2.0


class Station:
    """A run started here is a process like any other, and is followed in the same way."""

    def __init__(self, bench: Path, runs: Path | None) -> None:
        self.bench = IdleBench(bench)
        self.folder = RunFolder(runs or self.bench.path.parent)
        self.display = Display()
        self.scratch = Path()  # while `running`
        self._live: LiveRun | None = None
        self._feed: Channel | None = None
        self._follower: Follower | None = None
        self._child: tuple[Child, Path] | None = None
        self._view: SurfaceView | None = None
        self._ours: dict[LiveRun, bool] = {}
        self._idle: dict[str, Any] = {"phase": "idle"}
        self._rf = "off" if self.bench.simulated else "unknown"  # between runs
        self._health: dict[str, dict[str, Any]] = {}
        self._forced_s: float | None = None  # when RF off was pressed, while that pause lasts
        self._listed_s = 0.0
        self._names: dict[str, str] = {}
        self._acting, self._forcing = threading.Lock(), threading.Lock()

    @contextmanager
    def running(self) -> Iterator[None]:
        ended = threading.Event()
        thread = threading.Thread(target=self._watch, args=(ended,), daemon=True)
        with ExitStack() as cleanup:
            self.scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hil-")))
            thread.start()
            cleanup.callback(thread.join)
            cleanup.callback(ended.set)
            yield

    def _runs_on_bench(self) -> list[LiveRun]:
        known = self._ours
        self._ours = ours = {
            run: known[run] if run in known else self.bench.shares_devices_with(Path(run.bench))
            for run in live_runs()
        }
        return [run for run, shared in ours.items() if shared]

    def _watch(self, ended: threading.Event) -> None:
        with suppress(HilError):
            self._show_idle_surface()
        while not ended.is_set():
            try:
                self._tick()
            except Exception as error:  # the page must never go on showing a state that has passed
                logging.getLogger("hil.console").exception("Cannot follow the bench.")
                problem = redact(f"The console cannot follow the bench: {error}")
                self.display.put("status", {"phase": "failed", "rf": "unknown", "problem": problem})
            if self._feed is None:
                ended.wait(TICK_S)
            else:
                self._read_feed()
        if self._feed is not None:
            self._feed.close()

    def _read_feed(self) -> None:
        assert self._feed is not None and self._follower is not None
        deadline_s = time.monotonic() + TICK_S
        while (left_s := deadline_s - time.monotonic()) > 0:
            if message := self._feed.receive(left_s):
                with suppress(LookupError, TypeError, ValueError):  # a script's own use of a topic
                    self._follower.take(message)

    def _tick(self) -> None:
        runs = self._runs_on_bench()
        if self._live is not None and self._live not in runs:
            self._detach()
        if self._live is None and self._child and self._child[0].process.poll() is not None:
            self._reap(*self._child)
        if self._live is None and runs:
            self._follower = Follower(Path(runs[0].run), self.bench, self.display)
            self._live, self._feed = runs[0], connect(zmq.SUB, runs[0].feed, queue=64)
        if self._live is not None and self._follower is not None:
            status = self._follower.status()
            self._health = self._follower.devices() or self._health
            self._enforce(status["phase"])
        else:
            status = self._idle | {"rf": self._rf}
            if self._child is not None and status["phase"] != "starting":
                status["phase"] = "ending"
        about = {"bench": self.bench.path.name, "simulated": self.bench.simulated}
        self.display.put("status", status | about)
        if time.monotonic() - self._listed_s > _LISTING_S:
            self._listed_s = time.monotonic()
            going = {run.run for run in self._ours}
            self.display.put("folder", lambda: self.folder.listing(going))
            self._names = self.bench.names()
        unchecked = {name: {"state": "unknown", "detail": d} for name, d in self._names.items()}
        self.display.put("devices", self._health or unchecked)

    def _enforce(self, phase: str) -> None:
        """A run may have been about to switch on, or be retrying, when it promised to pause."""
        if self._forced_s is not None and time.monotonic() - self._forced_s > GRACE_S:
            if phase == "pausing":
                with suppress(HilError):
                    self.rf_off()
            elif phase == "running":
                self._forced_s = None

    def _detach(self) -> None:
        assert self._feed is not None and self._follower is not None
        self._read_feed()
        self._feed.close()
        self._live = self._feed = None
        self._ended(self._follower)

    def _ended(self, follower: Follower) -> None:
        if follower.end is None and not journal_path(follower.path).exists():
            with suppress(HilError), open_run(follower.path) as run:
                follower.catch_up(run)
        end = follower.end or {"status": "killed", "cause": ""}
        self._idle = follower.summary() | {"phase": end["status"], "problem": redact(end["cause"])}
        if not self.bench.simulated and self._forced_s is None:
            doubt = follower.end is None or follower.state.get("rf_on")
            self._rf = "unknown" if doubt else "off"
        self._health = follower.devices() or self._health
        self._forced_s, self._listed_s = None, 0.0

    def _reap(self, child: Child, run: Path) -> None:
        self._child, self._listed_s = None, 0.0
        problem = child.finish()
        if self._idle["phase"] == "starting":
            self._idle = {"phase": "failed" if problem else "stopped", "run": run.name}
            if child.process.returncode == 0:
                self._ended(Follower(run, self.bench, self.display))
        if problem:
            self._idle |= {"problem": problem}

    @contextmanager
    def _between_runs(self) -> Iterator[None]:
        with self._acting:
            if self._child is not None or self._runs_on_bench():
                raise InputError("A run holds the bench. Stop it first.")
            yield

    def _launch(self, run: Path, *arguments: str | Path) -> None:
        self._idle = {"phase": "starting", "run": run.name}
        self._child = Child(*arguments, "--bench", self.bench.path), run

    def start(self, campaign: str) -> None:
        with self._between_runs():
            path = self.folder.find(campaign, ".toml")
            run = self.folder.new_run(path.stem)
            self._launch(run, "run", path, "--out", run)

    def resume(self, name: str) -> None:
        with self._between_runs():
            run = self.folder.find(name, ".h5")
            self._launch(run, "resume", run)

    def ask_run(self, action: str, **body: Any) -> None:
        if action == "continue":
            self._forced_s = None
        if runs := self._runs_on_bench():
            request(self._live if self._live in runs else runs[0], action, **body)
        elif action == "stop" and (child := self._child):
            child[0].process.terminate()
        else:
            raise InputError("No run is going on.")

    def rf_off(self) -> str:
        with self._forcing:
            if (child := self._child) and not self._runs_on_bench():
                child[0].process.terminate()  # it has yet to start, and now never will
            self._forced_s, self._rf = time.monotonic(), "unknown"
            try:
                outcome = force_rf_off(self.bench, self._runs_on_bench)
                self._rf = "off"
            finally:
                self._forced_s = time.monotonic() if self._live else None
            return outcome

    def check(self) -> None:
        with self._between_runs():
            self._health = self.bench.check()
            if all(device["state"] == "ok" for device in self._health.values()):
                self._rf = "off"
                self.display.put("pattern", None)  # opening a board may have reset it
                self._show_idle_surface()

    def _show_idle_surface(self) -> SurfaceView:
        self._view = self.bench.view()
        self.display.put("layout", self._view.layout())
        return self._view

    def preview(self, draft: Draft) -> dict[str, Any]:
        view = self._view or self._show_idle_surface()
        return view.panel(view.pattern_of(draft))

    def hold(self, draft: Draft) -> None:
        with self._between_runs():
            view = self._show_idle_surface()
            self.bench.hold(pattern := view.pattern_of(draft))
            self.display.put("pattern", view.panel(pattern))
            self.display.put("trace", None)  # it belongs to another pattern

    def measure(self, draft: Draft) -> None:
        """As a run of one point, so that it is recorded and RF is never on in this process."""
        with self._between_runs():
            view = self._show_idle_surface()
            patterns = view.pattern_of(draft)[None]
            write_patterns(self.scratch / "pattern.csv", patterns, view.model.state_count)
            campaign = self.scratch / "by-hand.toml"
            campaign.write_text('[sweep]\npatterns = "pattern.csv"\n')
            run = self.folder.new_run(campaign.stem)
            self._launch(run, "run", campaign, "--out", run)
