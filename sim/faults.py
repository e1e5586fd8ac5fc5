"""Faults on request: at random by seed, or on a schedule."""

import random
from collections import Counter
from typing import Annotated, Literal

from pydantic import Field

from hil.files.settings import Settings

# Each kind has its own opportunities: a reply (lost, late, split, garbled), a write (unplug on
# a serial port, drop on a socket), an acknowledged pattern (reboot), a sweep (stale, invalid),
# a trigger pulse (missed_trigger) or a frame (frozen).
Kind = Literal[
    "lost", "late", "split", "garbled", "unplug", "drop",
    "reboot", "stale", "invalid", "missed_trigger", "frozen",
]  # fmt: skip


class Scheduled(Settings):
    kind: Kind
    device: str
    at: int = Field(ge=0)  # the device's opportunities for this kind, counted from 0
    count: int = Field(1, ge=1)  # in a row


class FaultSettings(Settings):
    rates: dict[Kind, Annotated[float, Field(ge=0, le=1)]] = {}  # chance at each opportunity
    schedule: list[Scheduled] = []


class Faults:
    def __init__(self, settings: FaultSettings | None = None, seed: int = 0) -> None:
        settings = settings or FaultSettings()
        self.rates = dict(settings.rates)
        self.random = random.Random(seed)
        self.injected: Counter[str] = Counter()
        self._schedule = list(settings.schedule)
        self._seen: Counter[tuple[str, str]] = Counter()

    def inject(self, kind: Kind, device: str, after: int = 0, count: int = 1) -> None:
        """Strike `count` times in a row, once `after` more opportunities have passed."""
        at = self._seen[device, kind] + after
        self._schedule.append(Scheduled(kind=kind, device=device, at=at, count=count))

    def strikes(self, kind: Kind, device: str) -> bool:
        """Called by an emulator at each opportunity."""
        seen = self._seen[device, kind]
        self._seen[device, kind] = seen + 1
        struck = (kind in self.rates and self.random.random() < self.rates[kind]) or any(
            (s.kind, s.device) == (kind, device) and s.at <= seen < s.at + s.count
            for s in self._schedule
        )
        if struck:
            self.injected[kind] += 1
        return struck
