"""Faults on request: at random by seed, or on a schedule."""

import random
from collections import Counter
from typing import Annotated, Literal, get_args

from pydantic import Field

from hil.errors import InputError
from hil.files.settings import Settings, suggest

# Each kind has its own opportunities: a reply (lost, late, split, garbled), a write (unplug on
# a serial port, drop on a socket), an acknowledged pattern (reboot), a sweep (stale, invalid),
# a trigger pulse (missed_trigger, extra_trigger) or a frame (frozen).
Kind = Literal[
    "lost", "late", "split", "garbled", "unplug", "drop",
    "reboot", "stale", "invalid", "missed_trigger", "extra_trigger", "frozen",
]  # fmt: skip
_ONLY_FOR = {"reboot": "surface", "extra_trigger": "surface", "frozen": "camera"}
_ONLY_FOR |= dict.fromkeys(["stale", "invalid", "missed_trigger"], "receiver")


class Scheduled(Settings):
    kind: Kind
    device: str
    after: int = Field(0, ge=0)  # so many of the device's opportunities for this kind
    count: int = Field(1, ge=1)  # in a row


class FaultSettings(Settings):
    rates: dict[Kind, Annotated[float, Field(ge=0, le=1)]] = {}  # chance at each opportunity
    schedule: list[Scheduled] = []


class Faults:
    def __init__(self, settings: FaultSettings, seed: int, devices: dict[str, str]) -> None:
        """`devices` holds each one's role, by name."""
        self.rates = dict(settings.rates)
        self.random = random.Random(seed)
        self.injected: Counter[str] = Counter()  # how often each kind has struck
        self._devices = devices
        self._schedule: list[Scheduled] = []
        self._seen: Counter[tuple[str, str]] = Counter()
        for fault in settings.schedule:
            self.inject(fault.kind, fault.device, fault.after, fault.count)

    def inject(self, kind: Kind, device: str, after: int = 0, count: int = 1) -> None:
        """Strike `count` times in a row, once `after` more opportunities have passed."""
        for word, known in ((kind, get_args(Kind)), (device, self._devices)):
            if word not in known:
                raise InputError(f'no fault can be injected with "{word}". {suggest(word, known)}')
        if _ONLY_FOR.get(kind, self._devices[device]) != self._devices[device]:
            raise InputError(f'"{kind}" strikes only a {_ONLY_FOR[kind]}, and {device} is not one.')
        after += self._seen[device, kind]
        self._schedule.append(Scheduled(kind=kind, device=device, after=after, count=count))

    @property
    def pending(self) -> list[Scheduled]:
        """Scheduled faults whose opportunity has not come, and on some devices never will."""
        return [s for s in self._schedule if self._seen[s.device, s.kind] <= s.after]

    def strikes(self, kind: Kind, device: str) -> bool:
        """Called by an emulator at each opportunity."""
        if not (self.rates or self._schedule):
            return False
        seen = self._seen[device, kind]
        self._seen[device, kind] = seen + 1
        struck = (kind in self.rates and self.random.random() < self.rates[kind]) or any(
            (s.kind, s.device) == (kind, device) and s.after <= seen < s.after + s.count
            for s in self._schedule
        )
        if struck:
            self.injected[kind] += 1
        return struck
