"""What a reconstruction starts from."""

from dataclasses import dataclass, replace

import numpy as np

from hil.rf.scattering import Layout


@dataclass(frozen=True, eq=False)
class Measurement:
    layout: Layout
    frequencies_hz: np.ndarray  # (F,)
    reflection: np.ndarray  # (K, M) or (K, M, F), complex
    response: np.ndarray  # (K, F) with the empty room subtracted, at any overall gain

    def rows(self, chosen: np.ndarray | slice) -> "Measurement":
        return replace(self, reflection=self.reflection[chosen], response=self.response[chosen])

    def at_centre_frequency(self) -> "Measurement":
        """One frequency alone; where it was measured several times, their mean."""
        centre_hz = np.sort(self.frequencies_hz)[len(self.frequencies_hz) // 2]
        same = self.frequencies_hz == centre_hz
        reflection = (
            self.reflection[..., same.argmax()] if self.reflection.ndim == 3 else self.reflection
        )
        response = self.response[:, same].mean(axis=1, keepdims=True)
        return Measurement(self.layout, np.array([centre_hz]), reflection, response)

    def arrays(self) -> dict[str, np.ndarray]:
        """Under the names that measurement files use."""
        layout = self.layout
        return {
            "frequencies": self.frequencies_hz,
            "response": self.response,
            "reflection": self.reflection,
            "elements": layout.elements_m,
            "tx": layout.tx_m,
            "rx": layout.rx_m,
            **{name: np.array(value) for name, value in layout.region.describe().items()},
        }


def unit_rms(values: np.ndarray) -> np.ndarray:
    """In single precision, which then serves data of any scale."""
    values = values / (abs(values).max() or 1)
    return (values / (np.sqrt(np.mean(abs(values) ** 2)) or 1)).astype(np.complex64)
