"""A sweep reduced to as many values as the region's echoes can tell apart."""

import numpy as np

from hil.rf.propagation import LIGHT_M_S, wavenumber
from hil.rf.scattering import Layout
from hil.rf.voxels import lattice


def path_lengths_m(layout: Layout) -> np.ndarray:
    """A spread of the lengths of transmitter -> element -> region -> receiver."""
    points_m = lattice(*np.linspace(layout.region.low_m, layout.region.high_m, 5).T)
    fed_m = np.linalg.norm(layout.elements_m - layout.tx_m, axis=1)
    return layout.echo_paths(points_m)[1] + fed_m


def tone_count(layout: Layout, frequencies_hz: np.ndarray) -> int:
    """The fewest frequencies that stand for this band: one for each delay that it resolves."""
    delays = np.ptp(frequencies_hz) * np.ptp(path_lengths_m(layout)) / LIGHT_M_S
    return int(delays) + 2


class Tones:
    """The echo at any frequency of the sweep follows from that at the `chosen` ones.

    `from_sweep` takes a whole sweep to one value near each of them, and keeps its noise white.
    `from_chosen` gives the same values from a model of the chosen frequencies alone.
    """

    def __init__(self, layout: Layout, frequencies_hz: np.ndarray) -> None:
        from scipy.linalg import polar, qr

        count = min(tone_count(layout, frequencies_hz), len(np.unique(frequencies_hz)))
        lengths_m = path_lengths_m(layout)
        lengths_m = np.linspace(lengths_m.min(), lengths_m.max(), 4 * count)
        spectra = np.exp(-1j * np.outer(wavenumber(frequencies_hz), lengths_m))
        basis = np.linalg.svd(spectra, full_matrices=False)[0][:, :count]
        self.chosen = np.sort(qr(basis.T, mode="r", pivoting=True)[1][:count])
        turn = polar(basis[self.chosen])[0]
        self.from_sweep = turn @ basis.conj().T
        self.from_chosen = (turn @ np.linalg.inv(basis[self.chosen])).astype(np.complex64)
