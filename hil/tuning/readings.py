"""A receiver's traces as one value for each distinct frequency."""

import numpy as np

from hil.devices import Receiver


class Readings:
    def __init__(self, receiver: Receiver) -> None:
        self.frequencies_hz, self._number, self._repeats = np.unique(
            receiver.frequencies_hz, return_inverse=True, return_counts=True
        )
        # The tone within IQ samples turns at an unknown rate, so only its size counts.
        self.phase = "none" if receiver.sample_rate_hz else receiver.phase
        # Instruments read their frequencies back rounded, and samples cover a band.
        self.slack_hz = max(1e-6 * self.frequencies_hz[-1], (receiver.sample_rate_hz or 0) / 2)

    def values(self, traces: np.ndarray) -> np.ndarray:
        """(K, F) for (K, values) traces, by rising frequency; amplitudes if there is no phase."""
        traces = traces[:, np.argsort(self._number, kind="stable")]
        starts = np.cumsum(self._repeats) - self._repeats
        if self.phase == "none":
            return np.sqrt(np.add.reduceat(abs(traces) ** 2, starts, axis=1) / self._repeats)
        return np.add.reduceat(traces, starts, axis=1) / self._repeats.astype(np.float32)


def spread(numbers: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of `numbers`, evenly from the first to the last."""
    return numbers[np.linspace(0, len(numbers) - 1, min(most, len(numbers))).round().astype(int)]


def central_first(numbers: np.ndarray) -> np.ndarray:
    return np.roll(numbers, -(len(numbers) // 2))


def decibels(power: float | np.floating) -> float:
    return float(10 * np.log10(max(float(power), 1e-30)))
