"""What a bench's receivers give at each point: traces, and scalar readings in their own unit."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hil.devices import MultiPortReceiver, Phase, Receiver, ScalarReceiver
from hil.errors import DeviceError

_POWER_UNIT = re.compile(r"[munpµ]?W")


def is_decibels(unit: str) -> bool:
    return unit.lower().startswith("db")


@dataclass(frozen=True, eq=False)
class Reading:
    name: str  # the receiver's, with "_S11" and so on where it gives several
    receiver: str
    unit: str
    frequencies_hz: np.ndarray  # one for each value
    sample_rate_hz: float | None = None
    phase: Phase = "none"
    scalar: bool = False  # one real number, not a complex trace
    step: float = 0.0  # between the values that a scalar can take

    def amplitude(self, values: np.ndarray) -> np.ndarray:
        """Values as stored, (...,) or (..., F), as (..., F) amplitudes.

        A scalar that is not in decibels, such as a throughput, is taken as a power.
        """
        if not self.scalar:
            return values
        level = np.asarray(values, float)[..., None]
        size = 10 ** (level / 20) if is_decibels(self.unit) else np.sqrt(level.clip(0))
        return size.astype(np.complex64)


def readings_of(receivers: Mapping[str, Receiver]) -> dict[str, Reading]:
    """By name, in the order of the receivers, which are open."""
    return {r.name: r for name, device in receivers.items() for r in _readings(name, device)}


def _readings(name: str, receiver: Receiver) -> list[Reading]:
    unit, frequencies_hz = receiver.unit, np.asarray(receiver.frequencies_hz, float)
    if isinstance(receiver, ScalarReceiver) or is_decibels(unit) or _POWER_UNIT.fullmatch(unit):
        if len(frequencies_hz) != 1:
            raise DeviceError(
                f"{name}: a trace holds amplitudes, so its unit cannot be {unit}. "
                'Have the driver convert it, and declare "sqrt(mW)" or "1".'
            )
        step = getattr(receiver, "step", 0.0)
        return [Reading(name, name, unit, frequencies_hz, scalar=True, step=step)]
    parameters = receiver.parameters if isinstance(receiver, MultiPortReceiver) else ()
    names = [f"{name}_{parameter}" for parameter in parameters] if len(parameters) > 1 else [name]
    return [
        Reading(each, name, unit, frequencies_hz, receiver.sample_rate_hz, receiver.phase)
        for each in names
    ]
