"""The console without its web page: follow whatever runs on the bench, and act for the operator."""

import logging
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import zmq

from hil.bench.rf_off import BY_HAND
from hil.errors import DeviceError, HilError, InputError
from hil.files.secrets import redact
from hil.net.live import is_suspended, request
from hil.net.registry import LiveRun, live_runs
from hil.net.sockets import MessageSocket, connect
from hil.ui.console.by_hand import ByHand
from hil.ui.console.child import Child
from hil.ui.console.chores import Chores
from hil.ui.console.folder import RunFolder
from hil.ui.console.follower import Follower
from hil.ui.console.health import Health
from hil.ui.console.idle_bench import IdleBench
from hil.ui.console.lamp import Lamp
from hil.ui.console.panels import Display
from hil.ui.console.rf_off import GRACE_S, force_rf_off
from hil.ui.console.surface_view import Draft

TICK_S = 0.2
_LISTING_S = 2.0
_UNCONFIRMED = "The run ended without confirming RF off, so RF may still be on. Press RF OFF."


class Station:
    """A run started here is a process like any other, and is followed in the same way."""

    def __init__(self, bench: Path, runs: Path | None) -> None:
        self.bench = IdleBench(bench)
        self.folder = RunFolder(runs or self.bench.path.parent)
        self.display = Display()
        self.scratch = Path()  # while `running`
        self._lamp, self._health = Lamp(self.bench), Health()
        self._live: LiveRun | None = None
        self._feed: MessageSocket | None = None
        self._follower: Follower | None = None  # of that run, or of the latest
        self._child: tuple[Child, Path] | None = None
        self._by_hand = ByHand(self.bench, self.display)
        self._idle: dict[str, Any] = {"phase": "idle"}
        self._revision = 0  # of the bench file, as shown
        self._launched_revision = 0  # and as the child was given it
        self._forced_s: float | None = None  # when RF off was pressed, while that pause lasts
        self._listed_s = 0.0
        self._chores = Chores()
        self._acting, self._forcing = threading.Lock(), threading.Lock()
        with suppress(DeviceError):  # a node that is not up yet
            self._by_hand.show()

    @contextmanager
    def running(self) -> Iterator[None]:
        ended = threading.Event()
        thread = threading.Thread(target=self._watch, args=(ended,), daemon=True)
        with ExitStack() as cleanup:
            self.scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hil-")))
            self._chores.add("listing", self._list)
            self._chores.start()
            self._chores.wait(_LISTING_S)  # so that the first page is whole
            thread.start()
            cleanup.callback(self._chores.wait)
            cleanup.callback(thread.join)
            cleanup.callback(ended.set)
            yield

    def _runs_on_bench(self) -> list[LiveRun]:
        return [
            run
            for run in live_runs()
            if run == self._live or self.bench.shares_devices(run.bench, run.addresses)
        ]

    def _watch(self, ended: threading.Event) -> None:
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
        follower = self._follower
        deadline_s = time.monotonic() + TICK_S
        while (left_s := deadline_s - time.monotonic()) > 0:
            if message := self._feed.receive(left_s):
                begun = bool(follower.header)
                with suppress(LookupError, TypeError, ValueError):  # a script's own use of a topic
                    follower.take(message)
                if follower.header and not begun:
                    self._chores.add("record", partial(follower.read_record, over=False))
                    self._chores.start()

    def _tick(self) -> None:
        self.bench.refresh()
        runs = self._runs_on_bench()
        if self._live is not None and self._live not in runs:
            self._detach(self._live)
        if self._live is None and self._child and self._child[0].process.poll() is not None:
            self._reap(*self._child)
        if self._live is None and runs:
            self._follow(Path(runs[0].run))
            self._live, self._feed = runs[0], connect(zmq.SUB, runs[0].feed, queue=64)
        status = self._run_status(self._live) if self._live else self._idle_status()
        simulated = self.bench.simulated and not self.bench.problem
        self.display.put("status", status | {"bench": self.bench.path.name, "simulated": simulated})
        self.display.put("devices", self._health.panel())
        if time.monotonic() - self._listed_s > _LISTING_S:
            self._listed_s = time.monotonic()
            self._chores.add("listing", self._list)
        self._chores.start()

    def _list(self) -> None:
        self.display.put("folder", self.folder.listing({run.run for run in live_runs()}))

    def _run_status(self, run: LiveRun) -> dict[str, Any]:
        assert self._follower is not None
        status = self._follower.status()
        self._health.follow(self._follower.devices())
        self._enforce(status["phase"])
        silent = status["phase"] == "silent"
        if silent and is_suspended(run):
            status["phase"] = "suspended"
        return status | self._lamp.during({} if silent else self._follower.state, run.addresses)

    def _idle_status(self) -> dict[str, Any]:
        self._follow_file()
        if not self._acting.locked() and not self._forcing.locked():
            self._lamp.watch_locks()
        status = dict(self._idle)
        if (follower := self._follower) is not None and status["phase"] == "over":
            # Without word from its feed, its record says how it ended.
            reading = not self._chores.is_done("record")
            end = follower.end or {"status": "ending" if reading else "killed", "cause": ""}
            ending = {"phase": end["status"], "problem": status.get("problem") or end["cause"]}
            if end["status"] == "finished":
                ending["verdict"] = follower.verdict
            status = follower.summary() | ending
        if self._child is not None and status["phase"] != "starting":
            status["phase"] = "ending"
        status["problem"] = self.bench.problem or redact(status.get("problem") or "")
        return status | self._lamp.between_runs()

    def _follow_file(self) -> None:
        """What was known of one bench file says nothing of the next."""
        if self._revision != (revision := self.bench.revision):
            if self._revision:
                self._by_hand.forget()
                self.display.clear("layout", "pattern")
                self._chores.add("surfaces", self._by_hand.show_if_possible)
                self._clear_failure()
            self._revision = revision
            self._health.begin(self.bench.names())

    def _clear_failure(self) -> None:
        if self._idle.get("problem"):
            self._idle = {"phase": "idle"}

    def _enforce(self, phase: str) -> None:
        """A run may have been about to switch on, or be retrying, when it promised to pause."""
        if self._forced_s is not None and time.monotonic() - self._forced_s > GRACE_S:
            if phase == "pausing":
                with suppress(HilError):
                    self.rf_off()
            elif phase == "running":
                self._forced_s = None

    def _follow(self, path: Path) -> Follower:
        if self._follower is not None:
            self._follower.detach()
        self._follower = Follower(path, self.display)
        return self._follower

    def _detach(self, run: LiveRun) -> None:
        assert self._feed is not None and self._follower is not None
        follower = self._follower
        self._read_feed()
        self._feed.close()
        self._live = self._feed = None
        if self._forced_s is None and not self.bench.simulated:
            state = follower.state
            if follower.end and state and not state["rf_on"]:
                if self._lamp.covered_by(run.addresses):
                    self._lamp.confirm(state.get("unswitched"))
            else:
                self._lamp.doubt(_UNCONFIRMED if state else None)
        self._ended(follower)

    def _ended(self, follower: Follower) -> None:
        cause = follower.end["cause"] if follower.end else ""
        self._idle = {"phase": "over", "problem": cause}
        self._health.follow(follower.devices())
        self._health.blame(cause)
        self._chores.add("record", partial(follower.read_record, over=True))
        self._by_hand.forget()
        self._forced_s, self._listed_s = None, 0.0

    def _reap(self, child: Child, run: Path) -> None:
        self._child, self._listed_s = None, 0.0
        problem = child.finish()
        if self._idle["phase"] == "starting":
            self._idle = {"phase": "failed" if problem else "stopped", "run": run.name}
            if child.process.returncode == 0:
                self._ended(self._follow(run))
        if child.process.returncode == 0 and self._launched_revision == self.bench.revision:
            self._lamp.confirm_by_success()
        if problem:
            self._idle |= {"problem": problem}
            self._health.blame(problem)
            if BY_HAND in problem:
                self._lamp.doubt(redact(problem))

    @contextmanager
    def _between_runs(self) -> Iterator[None]:
        with self._acting:
            self.bench.now()
            if self._child is not None or self._runs_on_bench():
                raise InputError("A run holds the bench. Stop it first.")
            self._follow_file()
            try:
                yield
            except DeviceError as error:
                self._health.blame(str(error))
                raise

    def _launch(self, run: Path, *arguments: str | Path) -> None:
        self._idle = {"phase": "starting", "run": run.name}
        self._health.begin(self.bench.names())
        self._launched_revision = self.bench.revision
        self._child = Child(*arguments, "--bench", self.bench.path), run

    def start(self, campaign: str) -> None:
        with self._between_runs():
            path = self.folder.find(campaign, ".toml")
            run = self.folder.awaited_run(path) or self.folder.new_run(path.stem)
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
            self.bench.refresh()
            if (child := self._child) and not self._runs_on_bench():
                child[0].process.terminate()  # it has yet to start, and now never will
            self._forced_s, radios = time.monotonic(), self._lamp.radios()
            revision = self.bench.revision
            self._lamp.doubt()
            try:
                outcome, note = force_rf_off(radios, self._runs_on_bench)
            except DeviceError as error:
                self._lamp.doubt(str(error))
                self._health.blame(str(error))
                raise
            finally:
                self._forced_s = time.monotonic() if self._live else None
            if self.bench.simulated and not radios:
                self.bench.now()  # half an edit may name real devices
                note = None
            self._need_unchanged(revision)
            self._lamp.confirm(note)
            self._health.acquit(slot.context.name for slot in radios)
            return f"RF may be on{outcome}. {note}" if note else f"RF is off{outcome}."

    def check(self) -> None:
        with self._between_runs():
            revision = self.bench.revision
            found, unswitched = self.bench.check()
            self._need_unchanged(revision)
            self._health.checked(found)
            failed = {name for name, each in found.items() if isinstance(each, DeviceError)}
            if failed & {slot.context.name for slot in self.bench.radios}:
                self._lamp.doubt()
            elif not self.bench.simulated:
                self._lamp.confirm(unswitched)
            self.display.clear("pattern")  # opening a board may have reset it
            if not failed:
                self._clear_failure()
                self._by_hand.show()

    def _need_unchanged(self, revision: int) -> None:
        if self.bench.revision != revision:
            raise InputError(f"{self.bench.path.name} was changed meanwhile. Press it again.")

    def _prepare(self, draft: Draft) -> None:
        self.bench.now()
        self._follow_file()
        if draft.towards is not None and not self.bench.frequency_hz:
            with self._between_runs():
                self.bench.learn_frequency()
            self._by_hand.forget()

    def preview(self, draft: Draft) -> dict[str, Any]:
        self._prepare(draft)
        return self._by_hand.preview(draft)

    def hold(self, draft: Draft) -> dict[str, Any]:
        self._prepare(draft)
        with self._between_runs():
            panel = self._by_hand.hold(draft)
            boards = self.bench.reachable.layout.with_role("surface")
            surface = draft.surface or boards[0].whole
            self._health.acquit(board.name for board in boards if board.whole == surface)
            return panel

    def measure(self, draft: Draft) -> None:
        """As a run of one point, so that it is recorded and RF is never on in this process."""
        self._prepare(draft)
        with self._between_runs():
            campaign = self._by_hand.write_campaign(draft, self.scratch)
            run = self.folder.new_run(campaign.stem)
            self._launch(run, "run", campaign, "--out", run)
