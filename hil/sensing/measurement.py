"""What a reconstruction starts from."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from hil.rf.scattering import Layout

Certainty = Literal["known", "guessed", "unknown"]  # of the cable delay that was removed
CERTAINTIES: tuple[Certainty, ...] = get_args(Certainty)
SAME_ANGLE_DEG = 0.25  # a turntable's readings of one position differ by less


@dataclass(frozen=True, eq=False)
class Measurement:
    layout: Layout
    frequencies_hz: np.ndarray  # (F,)
    reflection: np.ndarray  # (K, M) or (K, M, F), complex
    response: np.ndarray  # (K, F) with the empty room subtracted, at any overall gain
    angle_deg: np.ndarray | None = None  # (K,) the object's turn about +y through the centre
    delay: Certainty = "known"

    def views(self) -> dict[float, "Measurement"]:
        """The rows at each angle, as the bench saw them."""
        if self.angle_deg is None:
            return {0.0: self}
        order = np.argsort(self.angle_deg, kind="stable")
        starts = np.flatnonzero(np.diff(self.angle_deg[order]) > SAME_ANGLE_DEG) + 1
        views = {}
        for rows in map(np.sort, np.split(order, starts)):
            together = rows[-1] - rows[0] == len(rows) - 1  # then nothing need be copied
            chosen = slice(rows[0], rows[-1] + 1) if together else rows
            views[float(np.median(self.angle_deg[rows]))] = replace(
                self,
                reflection=self.reflection[chosen],
                response=self.response[chosen],
                angle_deg=None,
            )
        return views

    def at_centre_frequency(self) -> "Measurement":
        """One frequency alone; where it was measured several times, their mean."""
        centre_hz = np.sort(self.frequencies_hz)[len(self.frequencies_hz) // 2]
        same = self.frequencies_hz == centre_hz
        reflection = (
            self.reflection[..., same.argmax()] if self.reflection.ndim == 3 else self.reflection
        )
        response = self.response[:, same].mean(axis=1, keepdims=True)
        return replace(
            self, frequencies_hz=np.array([centre_hz]), reflection=reflection, response=response
        )

    def arrays(self) -> dict[str, np.ndarray]:
        """Under the names that measurement files use."""
        layout = self.layout
        optional = {} if self.angle_deg is None else {"angle_deg": self.angle_deg}
        if self.delay != "known":
            optional["delay_doubt"] = np.array(CERTAINTIES.index(self.delay))
        return optional | {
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
