"""A run's live feed and its remote control, both on loopback.

The measuring thread only stores a reference to the newest message of each topic. Another thread
sends those on at a display's pace, and sleeps while nobody watches.
"""

import os
import secrets
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
import zmq

from hil.bench.file import BenchFile
from hil.bench.rf_off import real_slots
from hil.control import Control
from hil.errors import HilError, InputError
from hil.net.messages import Message, encode
from hil.net.registry import LiveRun, addresses_of, announced, live_runs
from hil.net.sockets import MessageSocket, bind, connect

INTERVAL_S = 1 / 15
TOPIC_BYTES_PER_S = 15e6  # large frames go out less often
STATE_INTERVAL_S = 0.5
LOG_LENGTH = 100
_FEED_QUEUE = 32
_LAST_WORDS_MS = 500


class Click(msgspec.Struct):
    """Steer that user's beam to the object at this point of that camera's picture."""

    cx: Annotated[float, msgspec.Meta(ge=0, le=1)]
    cy: Annotated[float, msgspec.Meta(ge=0, le=1)]
    camera: Annotated[int, msgspec.Meta(ge=0)] = 0
    user: Annotated[int, msgspec.Meta(ge=0)] = 0
    track: int | msgspec.UnsetType = msgspec.UNSET  # whose box was there, if one was


class _Feed:
    def __init__(self, channel: MessageSocket, control: Control) -> None:
        self.channel, self._control = channel, control
        self.watched: set[bytes] = set()  # the beginnings of topics that somebody wants
        self._latest: dict[str, Message] = {}
        self._log: deque[Mapping[str, Any]] = deque(maxlen=LOG_LENGTH)
        self._faults = 0
        self._sent: dict[str, tuple[Message, float]] = {}  # and when the next may follow
        self._state_due_s = 0.0

    def listen(self, message: Message) -> None:
        self._latest.pop(message.topic, None)  # so that topics go out in the order published
        self._latest[message.topic] = message
        if message.topic == "run.event":
            self._log.append(message.body)
            self._faults += message.body["kind"] == "fault"
            log = {"events": list(self._log), "faults": self._faults}
            self._latest["run.log"] = Message("run.log", log)

    def note_subscription(self) -> None:
        change = self.channel.socket.recv()
        if change.startswith(b"\1"):
            self.watched.add(change[1:])
            self._sent.clear()  # a newcomer gets everything as it stands
        elif change.startswith(b"\0"):
            self.watched.discard(change[1:])

    def state(self) -> dict[str, Any]:
        names = ("paused", "stopped", "rf_on", "unswitched")
        return {name: getattr(self._control, name) for name in names}

    def flush(self, last: bool = False) -> None:
        now_s, state, shown = time.monotonic(), self.state(), self._latest.get("run.state")
        if shown is None or shown.body != state or now_s >= self._state_due_s:
            self._latest["run.state"] = Message("run.state", state)
            self._state_due_s = now_s + STATE_INTERVAL_S
        # The start comes first and the end last, whatever else has been published.
        for message in sorted(self._latest.copy().values(), key=_place_in_feed):
            before, due_s = self._sent.get(message.topic, (None, 0.0))
            wanted = message.topic.encode().startswith(tuple(self.watched))
            if wanted and message is not before and (last or now_s >= due_s):
                self._sent[message.topic] = message, now_s + self._send(message) / TOPIC_BYTES_PER_S

    def _send(self, message: Message) -> int:
        try:
            frames = encode(message)
        except (AttributeError, TypeError, ValueError):
            return 0  # a script published something that has no wire form; the rest goes on
        self.channel.send_frames(frames)
        return sum(memoryview(frame).nbytes for frame in frames)


def _place_in_feed(message: Message) -> int:
    return {"run.start": -1, "run.end": 1}.get(message.topic, 0)


def _obey(message: Message, secret: str, control: Control) -> str | None:
    """Carry out a request, or say why not."""
    given = str(message.body.get("secret")).encode()
    if not secrets.compare_digest(given, secret.encode()):
        return "wrong secret"
    actions = {"pause": control.pause, "continue": control.proceed, "stop": control.stop}
    if message.topic in actions:
        actions[message.topic]()
    elif message.topic == "steer":
        try:
            click = msgspec.convert(message.body, Click)
        except msgspec.ValidationError as error:
            return str(error)
        control.requests.put({"steer": msgspec.to_builtins(click)})
    elif message.topic == "release":
        control.requests.put({"steer": None})
    elif message.topic != "state":
        return "unknown request"
    return None


def _serve(
    feed: _Feed, requests: MessageSocket, bell: MessageSocket, secret: str, control: Control
) -> None:
    poller = zmq.Poller()
    for channel in (feed.channel, requests, bell):
        poller.register(channel.socket, zmq.POLLIN)
    while bell.socket not in (
        ready := dict(poller.poll(round(INTERVAL_S * 1000) if feed.watched else None))
    ):
        if feed.channel.socket in ready:
            feed.note_subscription()
        if requests.socket in ready and (message := requests.receive()):
            refusal = _obey(message, secret, control)
            reply = {"text": refusal} if refusal else feed.state() | {"dropped": requests.dropped}
            requests.send(Message("error" if refusal else "ok", reply))
        feed.flush()
    feed.flush(last=True)
    feed.channel.socket.linger = _LAST_WORDS_MS  # in the background: closing does not wait


@contextmanager
def serve_run(
    path: Path, control: Control, bench: BenchFile
) -> Iterator[Callable[[Message], None]]:
    """Let other processes watch and control a run. Yields the listener for its session."""
    secret = secrets.token_urlsafe(24)
    with ExitStack() as cleanup:
        feed = _Feed(cleanup.enter_context(bind(zmq.XPUB, queue=_FEED_QUEUE)), control)
        feed.channel.socket.xpub_verbose = True
        requests = cleanup.enter_context(bind(zmq.ROUTER))
        bell = cleanup.enter_context(bind(zmq.PULL, f"inproc://{secrets.token_hex(8)}"))
        rope = cleanup.enter_context(connect(zmq.PUSH, bell.address))
        entry = LiveRun(
            run=str(path.resolve()),
            bench=str(bench.place.path.resolve()),
            addresses=addresses_of(real_slots(bench)),
            pid=os.getpid(),
            feed=feed.channel.address,
            control=requests.address,
            secret=secret,
        )
        cleanup.enter_context(announced(entry))
        arguments = (feed, requests, bell, secret, control)
        thread = threading.Thread(target=_serve, args=arguments, name="live feed", daemon=True)
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(rope.send, Message("end"))
        yield feed.listen


def find_run(path: str | os.PathLike[str] | None = None) -> LiveRun:
    """The run going on that has this run file or bench file; with no path, the only one."""
    runs = live_runs()
    wanted = None if path is None else str(Path(path).resolve()).removesuffix(".journal")
    found = [run for run in runs if wanted in (None, run.run, run.bench)]
    if len(found) == 1:
        return found[0]
    names = ", ".join(sorted(run.run for run in found or runs))
    if found:
        raise InputError(f"Several runs are going on. Name one: {names}.")
    where = "No" if path is None else f"{path}: no such"
    raise InputError(f"{where} run is going on." + (f" These are: {names}." if runs else ""))


def is_suspended(run: LiveRun) -> bool:
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(run.pid).status() == psutil.STATUS_STOPPED
    return False


def request(
    run: LiveRun | str | os.PathLike[str] | None, action: str, timeout_s: float = 5.0, **body: Any
) -> dict[str, Any]:
    """Ask a run to "pause", "continue", "stop", "steer" or "release", or for its "state".

    Returns its state once it has taken the request, which it obeys before its next point.
    """
    run = run if isinstance(run, LiveRun) else find_run(run)
    if (suspended := is_suspended(run)) and action != "stop":
        raise HilError(f"{run.run}: the run is suspended, as by Ctrl-Z. `fg` carries on with it.")
    with connect(zmq.DEALER, run.control) as channel:
        channel.send(Message(action, body | {"secret": run.secret}))
        if suspended:
            os.kill(run.pid, signal.SIGCONT)
        reply = channel.receive(timeout_s)
    if reply is None:
        raise HilError(f"{run.run}: the run does not answer. Its process is {run.pid}.")
    if reply.topic != "ok":
        raise InputError(f"{run.run}: the run refused to {action}: {reply.body.get('text')}.")
    return {"run": run.run, **reply.body}
