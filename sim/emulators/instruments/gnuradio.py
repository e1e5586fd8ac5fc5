"""A GNU Radio flowgraph: a radio, buffers that delay its samples, and a ZMQ PUB sink with tags."""

import struct
import threading
from typing import Any

import numpy as np
import zmq

from hil.clock import Clock
from hil.devices import Context
from hil.drivers.radio.gnuradio import GnuRadioSettings
from hil.files.settings import validate
from hil.sim.emulators.base import Rig
from hil.sim.emulators.instruments.tuner import Tuner

MESSAGE_SAMPLES = 2048
DELAY_S = 0.015
DROPPED_SAMPLES = 363  # when the radio overflows


def _time_tag(index: int, time_s: float) -> bytes:
    """As a USRP source sends it: rx_time, as seconds and a fraction, from no named block."""
    value = struct.pack(">BIBQBd", 0x0C, 2, 0x0B, int(time_s), 0x04, time_s % 1)
    return struct.pack("<Q", index) + b"\x02\x00\x07rx_time" + value + b"\x01"


class Flowgraph:
    def __init__(
        self, name: str, rig: Rig, tuner: Tuner, settings: GnuRadioSettings, clock: Clock
    ) -> None:
        self.name, self.faults, self.tuner, self.clock = name, rig.faults, tuner, clock
        self._key, self._rate_hz = settings.key.encode(), settings.sample_rate
        self._epoch_s = rig.world.began_s - 1.0  # it was started before the bench
        self._next = 0
        tuner.tune(settings.frequency - settings.radio_offset_hz())

    def subscribe(self, address: str = "", key: bytes = b"") -> "Flowgraph":
        """Messages go on from the next that is due."""
        taken = (self.clock.now() - DELAY_S - self._epoch_s) * self._rate_hz
        self._next = int(taken // MESSAGE_SAMPLES) * MESSAGE_SAMPLES
        return self

    def receive(self, timeout_s: float) -> list[bytes] | None:
        deadline_s = self.clock.now() + timeout_s
        while self.clock.now() < deadline_s:
            first, self._next = self._next, self._next + MESSAGE_SAMPLES
            self.clock.sleep(
                self._epoch_s + self._next / self._rate_hz + DELAY_S - self.clock.now()
            )
            if not self.faults.strikes("lost", self.name):
                return [self._key] * bool(self._key) + [self._frame(first)]
        return None

    def close(self) -> None:
        """It runs on."""

    def _frame(self, first: int) -> bytes:
        start_s = self._epoch_s + first / self._rate_hz
        samples = self.tuner.samples(start_s, MESSAGE_SAMPLES, self._rate_hz)
        tags = []
        if self.faults.strikes("split", self.name):
            # An overflow. The sink's index shows no gap, and only a tag tells of it.
            half, dropped_s = MESSAGE_SAMPLES // 2, DROPPED_SAMPLES / self._rate_hz
            self._epoch_s += dropped_s
            resumed_s = start_s + half / self._rate_hz + dropped_s
            samples[half:] = self.tuner.samples(resumed_s, half, self._rate_hz)
            tags.append(_time_tag(first + half, (first + half) / self._rate_hz + dropped_s))
        if self.faults.strikes("invalid", self.name):
            samples[:] = np.nan
        frame = struct.pack("<HBQQ", 0x5FF0, 1, first, len(tags)) + b"".join(tags)
        frame += samples.astype("<c8").tobytes()
        return frame[:-1] if self.faults.strikes("garbled", self.name) else frame


class Sink:
    """Publishes on a loopback port, and works out samples only while somebody subscribes."""

    def __init__(self, flowgraph: Flowgraph) -> None:
        self._flowgraph = flowgraph
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.XPUB)
        self._socket.setsockopt(zmq.LINGER, 0)
        self._socket.setsockopt(zmq.XPUB_VERBOSER, 1)
        self.address = f"tcp://127.0.0.1:{self._socket.bind_to_random_port('tcp://127.0.0.1')}"
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._publish, daemon=True)
        self._thread.start()

    def _publish(self) -> None:
        subscribers = 0
        while not self._closing.is_set():
            while self._socket.poll(0 if subscribers else 20):
                joined = self._socket.recv().startswith(b"\x01")
                subscribers = max(subscribers + (1 if joined else -1), 0)
                if joined:
                    self._flowgraph.subscribe()
            frames = self._flowgraph.receive(0.1) if subscribers else None
            # If this thread has fallen behind, a newcomer must not be sent the arrears.
            if frames and not self._socket.poll(0):
                self._socket.send_multipart(frames)
        self._socket.close()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()


def attach(table: dict[str, Any], context: Context, rig: Rig) -> dict[str, Any]:
    table = {"sample_rate": 1e6} | table | {"address": "memory://unwired"}
    settings = validate(GnuRadioSettings, table, context.place)
    tuner = Tuner(rig.world, table, context)
    flowgraph = Flowgraph(context.name, rig, tuner, settings, context.clock)
    if rig.route.in_memory_only:
        return table | {"address": rig.route.offer_object(context.name, flowgraph.subscribe)}
    sink = Sink(flowgraph)
    rig.route.cleanup.callback(sink.close)
    return table | {"address": sink.address}
