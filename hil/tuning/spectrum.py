"""A reading of any receiver as one amplitude for each distinct frequency."""

import numpy as np

from hil.bench.bench import Bench
from hil.bench.readings import Reading
from hil.errors import DeviceError
from hil.files.settings import Place, suggest


class Spectrum:
    def __init__(self, reading: Reading, carrier_hz: float | None) -> None:
        """`carrier_hz` serves where the receiver, such as a modem, does not know its frequency."""
        self.reading = reading
        hertz = np.nan_to_num(reading.frequencies_hz, nan=carrier_hz or np.nan)
        self.frequencies_hz, self._number, self._repeats = np.unique(
            hertz, return_inverse=True, return_counts=True
        )
        # The tone within IQ samples turns at an unknown rate, so only its size counts.
        self.phase = "none" if reading.sample_rate_hz else reading.phase
        # Instruments read their frequencies back rounded, and samples cover a band.
        self.slack_hz = max(1e-6 * self.frequencies_hz[-1], (reading.sample_rate_hz or 0) / 2)

    @classmethod
    def named(
        cls, bench: Bench, name: str | None, carrier_hz: float | None, place: Place
    ) -> "Spectrum":
        """Of the bench's first reading where no name is given."""
        readings = bench.readings if bench.receiver else {}
        if name is not None and name not in readings:
            raise place.error(f'the bench has no reading "{name}". {suggest(name, readings)}')
        spectrum = cls(readings[name or next(iter(readings))], carrier_hz)
        if np.isnan(spectrum.frequencies_hz).any():
            raise place.error(
                f"{spectrum.reading.receiver} does not know its frequency, and the surface's "
                "profile has none. Give the receiver a `frequency` in the bench file."
            )
        return spectrum

    def values(self, read: np.ndarray) -> np.ndarray:
        """(K, F) for K points as read, by rising frequency; amplitudes if there is no phase."""
        traces = self.reading.amplitude(read)[:, np.argsort(self._number, kind="stable")]
        starts = np.cumsum(self._repeats) - self._repeats
        if self.phase == "none":
            return np.sqrt(np.add.reduceat(abs(traces) ** 2, starts, axis=1) / self._repeats)
        return np.add.reduceat(traces, starts, axis=1) / self._repeats.astype(np.float32)


class NoSignal(DeviceError):
    def __init__(self, surface: str) -> None:
        super().__init__(
            f"{surface}: patterns change the signal no more than noise does. Check its supply and "
            "the antennas' aim, raise the power, or narrow the IF bandwidth."
        )


def spread(numbers: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of `numbers`, evenly from the first to the last."""
    return numbers[np.linspace(0, len(numbers) - 1, min(most, len(numbers))).round().astype(int)]


def central_first(numbers: np.ndarray) -> np.ndarray:
    return np.roll(numbers, -(len(numbers) // 2))
