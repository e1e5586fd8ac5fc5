"""A board's table in the bench file, and what the drivers of every protocol share."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeInt

from hil.devices import Context
from hil.drivers.boards.library import LibraryLink
from hil.drivers.boards.profile import Profile, load_profile
from hil.drivers.boards.protocols import Baud, Delay, Line, Port, Settling
from hil.drivers.serial.link import SerialLink
from hil.drivers.wire import Wire
from hil.errors import DeviceFault
from hil.files.settings import Settings, validate
from hil.files.units import Degrees, Position

T = TypeVar("T")
HINT = "Check the board's power and cable, and that the profile and its baud rate are the board's."
# Allowed to a board that restarts when its port opens, since opening it again would not help.
SLOW_BOOT_S = 4.0
RESTARTED = "the board restarted and lost its pattern. Check its power supply."


def _quarter_turns(angle_deg: float) -> float:
    if angle_deg % 90:
        raise ValueError("must be 0, 90, 180 or 270 degrees")
    return angle_deg % 360


class BoardSettings(Settings):
    profile: str
    port: str | None = Field(None, min_length=1)
    usb_serial: str | None = Field(None, min_length=1)
    # These replace the profile's values.
    baud: Baud | None = None
    line: Line | None = None
    timeout: Delay | None = None
    settling: Settling | None = None
    reply_port: Port | None = None
    send_ahead: Literal[False] | None = None  # only a profile can allow it
    emulated: bool = False  # the port is an emulator's, which stands in for a maker's library
    # Where the board sits in the surface, seen from the front.
    tile: tuple[NonNegativeInt, NonNegativeInt] | None = None
    position: Position | None = None
    rotation: Annotated[Degrees, AfterValidator(_quarter_turns)] = 0.0
    mirror: bool = False
    polarisation: Degrees | None = None  # the antennas', from that of the first layer of codes


def read_board_table(table: dict[str, Any], context: Context) -> tuple[BoardSettings, Profile]:
    settings = validate(BoardSettings, table, context.place)
    profile = load_profile(settings.profile, context.place.within("profile"))
    changes = settings.model_dump(
        include={"baud", "line", "timeout", "reply_port", "send_ahead"}, exclude_none=True
    )
    if settings.polarisation is not None:
        if profile.model.layers == 1:
            raise context.place.within("polarisation").error(
                f"{profile.name} does not switch two polarisations on their own. Remove the key."
            )
        model = replace(profile.model, polarisation_deg=settings.polarisation)
        profile = replace(profile, model=model)
    return settings, replace(profile, protocol=profile.protocol.model_copy(update=changes))


class Board:
    """A subclass gives `_greet`, `_ping`, `_start`, `_finish`, `_check_held` and `frames`;
    and `_ahead_bytes` and `_withdraw` if it can send ahead."""

    def __init__(self, settings: BoardSettings, profile: Profile, context: Context) -> None:
        if (settings.port is None) == (settings.usb_serial is None):
            raise context.place.error(
                'give either a port, as in port = "/dev/ttyUSB0" or "COM4", or a usb_serial.'
            )
        self.name, self.clock = context.name, context.clock
        self.profile, self.model = profile, profile.model
        self.placement = settings.model_dump(
            mode="json", include={"tile", "position", "rotation", "mirror"}
        )
        protocol = profile.protocol
        link: SerialLink | LibraryLink = SerialLink(
            settings.port, protocol.baud, settings.usb_serial, protocol.line, protocol.reply_port
        )
        if profile.codec and profile.codec.connection and not settings.emulated:
            link = LibraryLink(
                settings.port or str(settings.usb_serial),
                profile.codec,
                profile.wiring,
                profile.model,
            )
        self._wire = Wire(link, link.address, context, HINT)
        self.preloads = protocol.send_ahead
        self._byte_s, self._switching_s = protocol.byte_s, protocol.switching
        self._settling_s = (
            profile.settings.settling if settings.settling is None else settings.settling
        )
        self._settled_s = -float("inf")
        # Of a round trip, beyond what its bytes should take: below 0 where USB outruns the baud.
        self._latency_s = 0.0
        self._opened_before = False
        self._identity = profile.name
        self._readings: dict[str, Any] = {}
        self._held: np.ndarray | None = None  # acknowledged since the board was opened
        self._sent: np.ndarray | None = None  # and not yet acknowledged
        self._next: np.ndarray | None = None  # given to `preload`
        self._unwritten = b""  # its bytes, while they must wait for an acknowledgement

    @property
    def switch_time_s(self) -> float:
        exchanges = self.frames(self.profile.example)
        on_wire_s = sum(len(request) + len(reply) for request, reply in exchanges) * self._byte_s
        board_s = self._switching_s + self._settling_s
        return max(on_wire_s + len(exchanges) * self._latency_s, 0.0) + board_s

    @property
    def preload_time_s(self) -> float:
        return len(self.frames(self.profile.example)[0][0]) * self._byte_s * self.preloads

    def open(self) -> None:
        self._held = self._sent = self._next = None
        self._unwritten = b""
        self._wire.open()
        try:
            self._greet()
            if not self._opened_before:
                self._measure_latency()
        except BaseException:
            self.close()
            raise
        self._opened_before = True

    def close(self) -> None:
        self._wire.close()

    def describe(self) -> dict[str, Any]:
        return {
            "identity": self._identity,
            "settings": {
                "profile": self.profile.name,
                "layout": self._layout_digest(),
                "settling_s": self._settling_s,
                **self.placement,
                **({"codec": self.profile.codec.digest} if self.profile.codec else {}),
            },
            "profile": self.profile.text,
            "unconfirmed": self.profile.settings.unconfirmed,
            "latency_s": max(self._latency_s, 0.0),
            **self._readings,
        }

    def _layout_digest(self) -> str:
        """Changes when a pattern would come to mean something else, but not with a comment."""
        settings = self.profile.settings
        layout = settings.model_dump_json(
            exclude={"description", "unconfirmed", "protocol", "neighbours"}, exclude_defaults=True
        )
        return hashlib.sha256(layout.encode()).hexdigest()[:12]

    def preload(self, pattern: np.ndarray) -> None:
        if self.preloads:
            self._abandon()
            self._next = np.array(pattern, self.model.code_dtype)
            self._unwritten = self._ahead_bytes(self._next)
            if self._sent is None:
                self._write_ahead()

    def _write_ahead(self) -> None:
        data, self._unwritten = self._unwritten, b""
        if data:
            self._wire.write(data)

    def _abandon(self) -> None:
        """Whatever `preload` began."""
        begun = self._next is not None and not self._unwritten
        self._next, self._unwritten = None, b""
        if begun:
            self._withdraw()

    def send(self, pattern: np.ndarray) -> None:
        self.await_latch()
        self._sent = np.array(pattern, self.model.code_dtype)
        if self._next is not None and self._next.tobytes() != self._sent.tobytes():
            self._abandon()
        self._start(self._sent)
        self._next = None

    def await_latch(self) -> None:
        """The first half of `wait`."""
        if self._sent is not None:
            self._finish(self._sent)
            self._held, self._sent = self._sent, None
            self._settled_s = self.clock.now() + self._settling_s
            self._write_ahead()

    def wait(self) -> None:
        self.await_latch()
        self.clock.sleep(self._settled_s - self.clock.now())

    def confirm(self) -> None:
        self.wait()
        self._abandon()
        self._check_held()

    def frames(self, pattern: np.ndarray) -> list[tuple[bytes, bytes]]:
        """What is sent to show the pattern, and the reply that each part should get."""
        raise NotImplementedError

    def _greet(self) -> None:
        """Leave no earlier reply on its way, and change no element."""
        raise NotImplementedError

    def _ping(self) -> list[int]:
        """Make round trips much like a pattern's, and give the bytes that each moved."""
        raise NotImplementedError

    def _ahead_bytes(self, pattern: np.ndarray) -> bytes:
        """Those that carry the pattern to the board without showing it."""
        raise NotImplementedError

    def _withdraw(self) -> None:
        """Those bytes have gone out, and the pattern is not to be shown."""
        raise NotImplementedError

    def _start(self, pattern: np.ndarray) -> None:
        """Unless `_next` is None, it is this pattern, and has been sent ahead."""
        raise NotImplementedError

    def _finish(self, pattern: np.ndarray) -> None:
        raise NotImplementedError

    def _check_held(self) -> None:
        raise NotImplementedError

    def _timeout_s(self, byte_count: int, patience: float = 1.0) -> float:
        busy_s = self._switching_s + byte_count * self._byte_s
        return patience * self.profile.protocol.timeout + 2 * busy_s

    def _until_answered(self, attempt: Callable[[float], T], byte_count: int) -> T:
        """Call `attempt(timeout_s)` ever more patiently, until a starting board would be up."""
        protocol = self.profile.protocol
        timeouts_s = [self._timeout_s(byte_count, patience) for patience in (0.25, 0.5)]
        while sum(timeouts_s) < max(protocol.boot_time, SLOW_BOOT_S * protocol.resets_on_open):
            timeouts_s.append(max(timeouts_s[-1], 0.1))
        for timeout_s in timeouts_s:
            try:
                return attempt(timeout_s)
            except DeviceFault:
                continue
        return attempt(self._timeout_s(byte_count))

    def _measure_latency(self) -> None:
        spare_s = []
        for _ in range(3):
            began_s = self.clock.now()
            if sizes := self._ping():
                spare_s.append(
                    (self.clock.now() - began_s - sum(sizes) * self._byte_s) / len(sizes)
                )
        # The median ignores one reply that was held up.
        self._latency_s = sorted(spare_s)[1] if spare_s else 0.0

    def _restarted(self) -> DeviceFault:
        return self._wire.fault(RESTARTED)

    def _unexpected(self, reply: bytes, expected: bytes, what: str) -> DeviceFault:
        return self._wire.fault(
            f"the reply to {what} was {reply[:80]!r}, not {expected[:80]!r}. {HINT}"
        )
