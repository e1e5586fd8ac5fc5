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
