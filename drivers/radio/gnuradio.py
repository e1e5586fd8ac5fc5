"""A GNU Radio flowgraph that ends in a ZMQ PUB sink. The flowgraph tunes its own radio."""

import re
from collections.abc import Generator
from contextlib import closing
from fractions import Fraction
from typing import Annotated, Any

import zmq
from pydantic import AfterValidator, Field

from hil.devices import Context
from hil.drivers.radio.capture import Chunk, Radio, RadioSettings
from hil.drivers.radio.gnuradio_frames import parse_frame
from hil.errors import DeviceError
from hil.files.settings import validate
from hil.files.units import Hertz, Seconds

MAX_MESSAGE_BYTES = 64_000_000


def _endpoint(text: str) -> str:
    if not re.fullmatch(r"tcp://[^\s*]+:\d+|ipc://\S+|memory://\w+", text):
        raise ValueError('give the address that one connects to, such as "tcp://127.0.0.1:5555"')
    return text


class GnuRadioSettings(RadioSettings):
    address: Annotated[str, AfterValidator(_endpoint)]
    sample_rate: Hertz  # the stream does not tell it
    key: str = ""
    latency: Seconds = Field(0.1, le=60)  # the longest from the antenna to the sink


class Subscription:
    """Gets nothing that was published before it was made."""

    def __init__(self, address: str, key: bytes) -> None:
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        self._socket.setsockopt(zmq.LINGER, 0)
        self._socket.setsockopt(zmq.MAXMSGSIZE, MAX_MESSAGE_BYTES)
        self._socket.subscribe(key)
        try:
            self._socket.connect(address)
        except zmq.ZMQError:
            self.close()
            raise

    def receive(self, timeout_s: float) -> list[bytes] | None:
        return self._socket.recv_multipart() if self._socket.poll(round(1e3 * timeout_s)) else None

    def close(self) -> None:
        self._socket.close()


class GnuRadio(Radio):
    no_time_hint = 'Set "Pass Tags" on the ZMQ PUB sink, or remove locked.'

    def __init__(self, settings: GnuRadioSettings, context: Context) -> None:
        super().__init__(settings, settings.address, context)
        self.settings = settings
        self._subscribe = context.in_memory.get(settings.address, Subscription)
        self._fresh_s: float | None = None

    def open(self) -> None:
        settings = self.settings
        centre_hz = settings.frequency - settings.radio_offset_hz()
        self._found = self.tuned(settings, centre_hz, settings.sample_rate)
        self._identity = "GNU Radio flowgraph"
        self.sweep_time_s += settings.latency
        with closing(self._chunks()) as chunks:
            next(chunks)

    def close(self) -> None:
        self._fresh_s = None

    def begin(self) -> None:
        self._fresh_s = self.clock.now() + self.settings.latency

    def _fresh_chunks(self) -> Generator[Chunk, None, None]:
        # Draining a socket leaves the flowgraph's and the radio's buffers full, so wait them out.
        fresh_s, self._fresh_s = self._fresh_s, None
        self.clock.sleep(self.settings.latency if fresh_s is None else fresh_s - self.clock.now())
        with closing(self._chunks()) as chunks:
            next(chunks)  # however long messages are, the next was filled after this one
            yield from chunks

    def _chunks(self) -> Generator[Chunk, None, None]:
        settings, expected = self.settings, None
        try:
            subscription = self._subscribe(settings.address, settings.key.encode())
        except zmq.ZMQError as error:
            raise DeviceError(f"{self.label}: {error}. Check the address.") from None
        with closing(subscription):
            while frames := subscription.receive(settings.timeout):
                try:
                    index, samples, restamped = parse_frame(frames[-1])
                except ValueError as error:
                    raise self.fault(
                        f"cannot read a message: {error}. The sink's type must be complex."
                    ) from None
                if index is None:
                    yield Chunk(samples, None, True)
                else:
                    # A radio that has dropped samples leaves no gap in the index, only a new time.
                    cut = max(restamped, default=0)
                    start_s = (index + cut) / Fraction(settings.sample_rate)
                    yield Chunk(samples[cut:], start_s, index == expected and not restamped)
                    expected = index + len(samples)
        raise self.fault(
            f"no samples within {settings.timeout:.3g} s. Check that the flowgraph runs, and "
            "the address and key of its ZMQ PUB sink."
        )


def create_receiver(table: dict[str, Any], context: Context) -> GnuRadio:
    return GnuRadio(validate(GnuRadioSettings, table, context.place), context)
