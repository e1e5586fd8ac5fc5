"""The NanoVNA V2 and LiteVNA: registers, and a queue of raw readings that is always filling."""

import struct
from typing import Any

import numpy as np
from pydantic import Field

from hil.devices import Context
from hil.drivers.nanovna.base import NanoBase, NanoSettings
from hil.drivers.sweep import as_fetched
from hil.files.settings import validate

INDICATE, READ, READ_FIFO, WRITE, WRITE2, WRITE8 = 0x0D, 0x10, 0x18, 0x20, 0x21, 0x23
START, STEP, POINTS, VALUES_PER_FREQUENCY, MODE, FIFO = 0x00, 0x10, 0x20, 0x22, 0x26, 0x30
VERSIONS = (0xF0, 0xF2, 0xF3, 0xF4)  # variant, hardware, firmware major and minor
INDICATION = b"2"
RECORD = np.dtype(
    [
        ("forward", "<i4", 2),
        ("S11", "<i4", 2),
        ("S21", "<i4", 2),
        ("index", "<u2"),
        ("reserved", "V6"),
    ]
)
MAX_READ = 255
UNDER_WAY = 2  # readings begun before the queue was emptied
POINT_S = 5e-3


class NanoVnaV2Settings(NanoSettings):
    points: int | None = Field(None, ge=1, le=1024)


class NanoVnaV2(NanoBase):
    def __init__(self, settings: NanoVnaV2Settings, context: Context) -> None:
        super().__init__(settings, context)
        axis_hz = settings.axis_hz()
        if axis_hz[-1] > 1e11:
            raise context.place.error("no NanoVNA reaches that frequency. Lower the sweep.")
        points, start_hz = len(axis_hz), round(axis_hz[0])
        step_hz = round((axis_hz[-1] - axis_hz[0]) / max(points - 1, 1))
        self.frequencies_hz = start_hz + step_hz * np.arange(points, dtype=float)
        self.sweep_time_s = (points + UNDER_WAY) * POINT_S
        # Sent before every sweep: the registers cannot be read back to notice a restart.
        self._restart = (
            struct.pack("<BBQBBQ", WRITE8, START, start_hz, WRITE8, STEP, step_hz)
            + struct.pack("<BBHBBH", WRITE2, POINTS, points, WRITE2, VALUES_PER_FREQUENCY, 1)
            + bytes([WRITE, FIFO, 0])
        )

    def acquire(self) -> None:
        points = len(self.frequencies_hz)
        self.wire.write(self._restart)
        total = points + UNDER_WAY
        counts = [min(MAX_READ, total - at) for at in range(0, total, MAX_READ)]
        data = b"".join(
            self._ask(bytes([READ_FIFO, FIFO, count]), count * RECORD.itemsize, "a sweep")
            for count in counts
        )
        # The sweep runs round and round, so the readings start anywhere in it.
        records = np.frombuffer(data, RECORD)[UNDER_WAY:]
        order = np.argsort(records["index"])
        if (records["index"][order] != np.arange(points)).any():
            raise self.wire.fault("its readings do not make up one sweep.")
        forward, *waves = (records[name][order] @ [1, 1j] for name in ("forward", *self.parameters))
        with np.errstate(all="ignore"):
            self._trace = as_fetched(waves) / forward

    def _greet(self) -> str:
        # Zeros finish any half-sent command. Old readings may come before the indications.
        self.wire.write(bytes(8) + bytes([INDICATE]) * 8)
        self.wire.read_until(INDICATION * 8, self.timeout_s + 2 * self.sweep_time_s, "a greeting")
        self.wire.drain(0.02)
        request = b"".join(bytes([READ, register]) for register in VERSIONS)
        variant, hardware, major, minor = self._ask(request, len(VERSIONS), "its version")
        return f"NanoVNA V2, variant {variant}, hardware {hardware}, firmware {major}.{minor}"

    def _configure(self) -> dict[str, Any]:
        # Another program may have left a LiteVNA applying its own calibration.
        self.wire.write(bytes([WRITE, MODE, 0]))
        return {"correction": False}

    def _ask(self, request: bytes, size: int, what: str) -> bytes:
        """Replies have no frame, so two indications after each show that no byte came or went."""
        self.wire.write(request + bytes([INDICATE]) * 2)
        reply = self.wire.read_exact(size + 2, self.timeout_s + 4 * self.sweep_time_s, what)
        if reply[size:] != INDICATION * 2 or self.wire.drain():
            raise self.wire.fault(f"the reply to {what} is out of step.")
        return reply[:size]


def create_receiver(table: dict[str, Any], context: Context) -> NanoVnaV2:
    return NanoVnaV2(validate(NanoVnaV2Settings, table, context.place), context)
