"""What an emulator is, and what it is given."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from hil.sim.faults import Faults
from hil.sim.world import World


class Reply(NamedTuple):
    at_s: float  # when its last byte reaches the host
    data: bytes


class Emulator(Protocol):
    """Never sleeps and reads no clock: it works out when things happen, and the route waits."""

    def connect(self, now_s: float) -> list[Reply]:
        """The host opened the port or socket."""

    def receive(self, data: bytes, now_s: float) -> list[Reply]:
        """The host wrote these bytes, which may be any part of a command, or several."""


class Route(Protocol):
    """Carries bytes between drivers and emulators, and injects the faults of a link."""

    in_memory_only: bool
    cleanup: ExitStack  # closed with the bench

    def offer(
        self, name: str, emulator: Emulator, kind: Literal["serial", "visa", "tcp", "udp"]
    ) -> str:
        """Serve the emulator; returns its port, VISA resource or URL."""

    def offer_object(self, name: str, thing: Any) -> str:
        """Put something that is no byte stream in `Context.in_memory`; returns its address."""


@dataclass(frozen=True)
class Rig:
    """Given to each `attach(table, context, rig) -> table`, which puts an emulator behind a
    device's table and returns the table with that emulator's address."""

    world: World
    faults: Faults
    route: Route
    number: int = 0  # of this device among those of its role
