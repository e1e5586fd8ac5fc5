"""The loop's first stages, each a thread, joined by ZeroMQ: frames -> detections -> ranked beams.

With live cameras, a detector is handed a frame only when it is idle, so nothing queues behind a
slow one, and a ranking is made for every frame from whatever boxes have come. With files, or on a
virtual clock, each frame passes through every stage before the next is read.
"""

import math
import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
import zmq

from hil.beam.detectors.boxes import Detector
from hil.beam.pipeline.ranker import Ranker
from hil.beam.pipeline.ranking import Sighting
from hil.beam.pipeline.scheduler import RankingScheduler
from hil.beam.tracking.jolts import JoltDetector
from hil.clock import Clock
from hil.devices import Camera, Frame
from hil.errors import DeviceError, DeviceFault
from hil.net.messages import Message
from hil.net.sockets import MessageSocket, bind, connect

_POLL_S = 0.05  # how soon a stage notices the end
_RECENT = 4  # frames: a few more may come while one is being ranked
_QUEUE = 256  # messages at each end of a pipe
_RETRY_S = 1.0  # between attempts to reopen a camera


class Feed:
    """One camera, which may die and come back, and the way to its detector."""

    def __init__(self, number: int, camera: Camera, clock: Clock, frames: MessageSocket) -> None:
        self.number, self.camera, self._clock, self._frames = number, camera, clock, frames
        self.recent: tuple[Frame, ...] = ()  # for previews and stills, from any thread
        self.idle = threading.Event()  # the detector awaits a frame
        self._fault: str | None = None
        self._retry_s = -math.inf

    def capture(self) -> dict[str, Any]:
        """Read a frame and offer it to the detector. Returns what the ranking stage is told."""
        tick: dict[str, Any] = {"camera": self.number}
        try:
            if self._fault:
                if self._clock.now() < self._retry_s:
                    return tick | {"fault": self._fault}
                self._reopen()
            frame = self.camera.read()
        except DeviceFault as fault:
            self._fault, self._retry_s = str(fault), self._clock.now() + _RETRY_S
            return tick | {"fault": self._fault}
        if frame is None:
            return tick | {"ended": True}
        self.recent, self._fault = (*self.recent, frame)[-_RECENT:], None
        tick |= {"sequence": frame.sequence, "captured_s": frame.captured_s}
        if detecting := self.idle.is_set():
            self.idle.clear()
            self._frames.send(Message("beam.frame", tick, {"image": frame.image}))
        return tick | {"detecting": detecting}

    def _reopen(self) -> None:
        self.camera.close()
        try:
            self.camera.open()
        except DeviceError as error:
            raise DeviceFault(str(error)) from None


class Stages:
    """Use as a context manager, from one thread. Iterating gives a message for each frame."""

    def __init__(
        self, cameras: list[Camera], detectors: list[Detector], ranker: Ranker, clock: Clock
    ) -> None:
        self.live = any(camera.live for camera in cameras)
        self.period_s = 1 / cameras[0].frame_rate_hz
        self._ranker, self._clock = ranker, clock
        self._closing, self._cleanup = threading.Event(), ExitStack()
        self._name = f"inproc://beam-{secrets.token_hex(8)}"
        self._inbox, self._to_ranker = self._pipe("inbox")
        self._ranked, ranked = self._pipe("ranked")
        self._stages: list[Callable[[], None]] = [lambda: self._rank(ranked)]
        self.feeds = []
        for number, (camera, detector) in enumerate(zip(cameras, detectors, strict=True)):
            frames, to_detector = self._pipe(f"frames{number}")
            self.feeds.append(feed := Feed(number, camera, clock, to_detector))
            self._add(self._detect, feed, detector, frames)
            if self.live:
                self._add(self._capture, feed)
        self._running: list[Future[None]] = []

    def _pipe(self, name: str) -> tuple[MessageSocket, MessageSocket]:
        inlet = self._cleanup.enter_context(bind(zmq.PULL, f"{self._name}-{name}", queue=_QUEUE))
        return inlet, self._cleanup.enter_context(connect(zmq.PUSH, inlet.address, queue=_QUEUE))

    def _add(self, stage: Callable[..., None], *arguments: Any) -> None:
        outlet = self._cleanup.enter_context(connect(zmq.PUSH, self._inbox.address, queue=_QUEUE))
        self._stages.append(lambda: stage(outlet, *arguments))

    def __enter__(self) -> Self:
        threads = self._cleanup.enter_context(ThreadPoolExecutor(len(self._stages), "beam"))
        self._cleanup.callback(self._closing.set)
        self._running = [threads.submit(stage) for stage in self._stages]
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def __iter__(self) -> Iterator[Message]:
        """Each is a `Ranking`, with `cameras` and `news` in its body. Ends when a video does."""
        while True:
            if not self.live:
                self._step()
            if (first := self._await_ranking()) is None:
                return
            messages = [first]
            while later := self._ranked.receive():
                messages.append(later)
            # Over a pause or an outage the queue fills up, and then even its last is stale.
            if len(messages) >= _QUEUE:
                if (fresh := self._await_ranking()) is None:
                    return
                messages.append(fresh)
            news = [text for message in messages for text in message.body["news"]]
            yield Message("beam.ranked", {**messages[-1].body, "news": news}, messages[-1].arrays)

    def teach(self, sighting: Sighting) -> None:
        body = {"user": sighting.user, "ranking": sighting.ranking}
        self._to_ranker.send(Message("beam.sighting", body, {"values": np.array(sighting[2:])}))

    def _step(self) -> None:
        began_s = self._clock.now()
        for feed in self.feeds:
            while not feed.idle.wait(_POLL_S):
                self._raise_failures()
        ticks = [feed.capture() for feed in self.feeds]
        if all("fault" in tick for tick in ticks):
            self._clock.sleep(began_s + self.period_s - self._clock.now())
        self._to_ranker.send(Message("beam.ticks", {"ticks": ticks}))

    def _await_ranking(self) -> Message | None:
        """None once the ranking stage has ended."""
        while True:
            ended = self._running[0].done()
            self._raise_failures()
            if (message := self._ranked.receive(_POLL_S)) or ended:
                return message

    def _raise_failures(self) -> None:
        for stage in self._running:
            if stage.done():
                stage.result()

    def _capture(self, outlet: MessageSocket, feed: Feed) -> None:
        while not self._closing.is_set():
            tick = feed.capture()
            outlet.send(Message("beam.ticks", {"ticks": [tick]}))
            if "sequence" not in tick:
                self._closing.wait(_RETRY_S / 4)

    def _detect(
        self, outlet: MessageSocket, feed: Feed, detector: Detector, frames: MessageSocket
    ) -> None:
        jolts, jolted = JoltDetector(), False
        feed.idle.set()
        while not self._closing.is_set():
            if message := frames.receive(_POLL_S):
                tick, began_s = message.body, self._clock.now()
                frame = Frame(message.arrays["image"], tick["captured_s"], tick["sequence"])
                body, arrays = {**tick, "jolted": jolted}, {}
                try:
                    arrays["boxes"], body["captured_s"] = detector.detect(frame)
                except DeviceFault as fault:  # a remote detector; the tracks coast meanwhile
                    body["fault"] = str(fault)
                body["took_s"] = self._clock.now() - began_s
                feed.idle.set()
                outlet.send(Message("beam.boxes", body, arrays))
                # After the boxes, which are urgent. It goes with the next that there are.
                jolted = jolts.moved(frame.image, frame.captured_s) or (jolted and not arrays)

    def _rank(self, outlet: MessageSocket) -> None:
        periods_s = [1 / feed.camera.frame_rate_hz for feed in self.feeds]
        scheduler = RankingScheduler(self._ranker, periods_s, self.live, self._clock)
        while not self._closing.is_set():
            message = self._inbox.receive(min(scheduler.wait_s(), _POLL_S))
            while message:
                scheduler.take(message)
                message = self._inbox.receive()
            if scheduler.ended:
                return
            if scheduler.wait_s() <= 0 and outlet.send(scheduler.ranked()):
                scheduler.news.clear()
