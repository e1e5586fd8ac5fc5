"""The voxel model for one set of patterns, with whatever a solver believes to block."""

from dataclasses import dataclass

import numpy as np

from hil.rf.occlusion import unpack_bits
from hil.rf.scattering import Layout
from hil.sensing.voxel.constants import NEIGHBOURS, ODDS
from hil.sensing.wideband.lattice import neighbourhood_sum


@dataclass(frozen=True, eq=False)
class Guess:
    bright: np.ndarray  # voxels that echo, and block
    dark: np.ndarray  # voxels that only block
    field: np.ndarray  # (M,), at unit gain
    gain: complex
    residual: np.ndarray
    misfit: float  # share of the data's power


class Shading:
    """Only the surface's side is shaded here.

    The receiver sees all of a voxel or none of it, which a solver finds more safely as a missing
    echo than as a shadow.
    """

    def __init__(self, layout: Layout, frequency_hz: float, reflection: np.ndarray) -> None:
        self.layout, self.grid = layout, layout.region.grid
        self.channel = layout.channel(frequency_hz)
        self.mixing = np.ascontiguousarray(reflection.T, np.complex64)  # (M, K)
        self.table = layout.shadows.surface.table
        self.count, self.elements = self.channel.shape
        self.unshaded = self.channel @ self.mixing  # (voxels, K)
        self._starts = np.searchsorted(self.table.target, np.arange(self.count + 1))

    def learn_illumination(self, guess: Guess) -> bool:
        """Correct the model by a smooth gain over the surface, if that explains much of the misfit.

        It stands for the transmitter's horn and for errors in its position, which nobody states.
        """
        offsets_m = self.layout.elements_m[:, :2] - self.layout.elements_m[:, :2].mean(axis=0)
        x, y = offsets_m.T / (abs(offsets_m).max() or 1)
        terms = np.stack([np.ones_like(x), x, y, x * x, y * y, x * y]).astype(np.float32)
        effects = (guess.gain * guess.field * terms) @ self.mixing[:, : len(guess.residual)]
        weights = np.linalg.lstsq(effects.T, guess.residual, rcond=1e-4)[0]
        left = np.mean(abs(guess.residual - weights @ effects) ** 2)
        if len(guess.residual) * np.log(guess.misfit / (left + 1e-30)) < 5 * len(terms):
            return False
        self.mixing = (self.mixing * (1 + weights @ terms)[:, None]).astype(np.complex64)
        self.unshaded = self.channel @ self.mixing
        return True

    def rows_of(self, voxels: np.ndarray) -> np.ndarray:
        """The table's rows for the shadows on these voxels."""
        counts = self._starts[voxels + 1] - self._starts[voxels]
        return np.arange(counts.sum()) + np.repeat(
            self._starts[voxels + 1] - counts.cumsum(), counts
        )

    def hidden_from(self, voxels: np.ndarray, occupied: np.ndarray) -> np.ndarray:
        return self.table.hidden(occupied, self.rows_of(voxels))[voxels]

    def fields(self, voxels: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        """(voxels, M) channels, without the elements that `hidden` flags for each."""
        fields = self.channel[voxels]
        # Masking both parts at once, as one integer, is quicker than a complex product.
        whole = fields.view(np.int64)
        whole *= unpack_bits(~hidden, self.elements)
        return fields

    def open_elements(self, hidden: np.ndarray) -> np.ndarray:
        return self.elements - np.bitwise_count(hidden).sum(axis=1, dtype=int)

    def neighbours(self, values: np.ndarray) -> np.ndarray:
        """For each voxel, the sum of the values of the 26 around it."""
        return neighbourhood_sum(values.reshape(self.grid).astype(float), 1).ravel() - values

    def receiver_clear(self, probability: np.ndarray) -> np.ndarray:
        """The log of the chance that no voxel stands between each one and the receiver."""
        table = self.layout.shadows.receiver.table
        return np.bincount(table.target, _log_absent(probability)[table.blocker], self.count)

    def echo_odds(self, probability: np.ndarray) -> np.ndarray:
        """Prior log-odds that a voxel echoes, given the probability that each other one does.

        Objects are connected, and the receiver cannot see two voxels in line.
        """
        table = self.layout.shadows.receiver.table
        hides = np.bincount(table.blocker, _log_absent(probability)[table.target], self.count)
        company = np.interp(self.neighbours(probability), NEIGHBOURS, ODDS)
        return company + hides + self.receiver_clear(probability)


def _log_absent(probability: np.ndarray) -> np.ndarray:
    # Never quite certain, so that the data can overturn an early mistake.
    return np.log(1 - 0.98 * probability)
