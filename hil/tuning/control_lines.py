"""A surface as its control lines: elements that switch together are one unknown."""

from functools import cached_property

import numpy as np

from hil.rf.propagation import wavenumber
from hil.rf.surface import SurfaceModel

_OWN_SHARE = 0.05  # of a line's field, which it shares with no neighbour even in diffuse echoes


class Lines:
    """A choice is one state for each line: (..., G) integers."""

    def __init__(self, model: SurfaceModel, frequencies_hz: np.ndarray) -> None:
        self.model, self.frequencies_hz = model, frequencies_hz
        self.wavenumbers = wavenumber(frequencies_hz)
        _, self.leaders, self.sizes = np.unique(
            model.group_of, return_index=True, return_counts=True
        )
        self.count = len(self.leaders)
        self.positions_m = self.mean(model.positions_m)
        flat_m = self.positions_m[:, :2]
        self.xy_m = flat_m - (flat_m.min(axis=0) + flat_m.max(axis=0)) / 2

    def mean(self, of_elements: np.ndarray) -> np.ndarray:
        """(elements, ...) to (G, ...)."""
        if self.count == len(of_elements):
            return of_elements[self.leaders]
        total = np.zeros((self.count, *of_elements.shape[1:]), of_elements.dtype)
        np.add.at(total, self.model.group_of, of_elements)
        return (total.T / self.sizes).T

    @cached_property
    def states(self) -> np.ndarray:
        """(F, G, S) reflections less their mean, which no pattern changes, at an rms of 1."""
        states = self.mean(self.model.state_reflections(self.frequencies_hz)).transpose(2, 0, 1)
        states = states - states.mean(axis=2, keepdims=True)
        rms = np.sqrt(np.mean(abs(states) ** 2, axis=(1, 2), keepdims=True))
        return (states / np.maximum(rms, 1e-9)).astype(np.complex64)

    def pick(self, table: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """(F, K, G) entries of an (F, G, S) table for (K, G) choices."""
        flat = np.arange(self.count) * table.shape[2] + choices
        return table.reshape(len(table), -1).take(flat, axis=1)

    def patterns(self, choices: np.ndarray) -> np.ndarray:
        return choices[:, self.model.group_of].reshape(-1, *self.model.shape)

    def choices(self, patterns: np.ndarray) -> np.ndarray:
        return patterns.reshape(-1, self.model.element_count)[:, self.leaders]

    def best(self, merit: np.ndarray) -> np.ndarray:
        """The allowed choices with the most of (K, G, S) merit."""
        if self.model.max_diodes_on is None:
            return merit.argmax(axis=2).astype(np.uint8)
        return self.choices(self.model.best_patterns(merit[:, self.model.group_of]))

    def allows(self, choice: np.ndarray) -> bool:
        return self.model.first_problem(self.patterns(choice[None])) is None

    @cached_property
    def lattice(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Along x and along y: the distinct coordinates, rising, and each line's number in them."""
        return [np.unique(along.round(6), return_inverse=True) for along in self.xy_m.T]

    def diffused(self, fields: np.ndarray) -> np.ndarray:
        """(N, G) independent values, made as alike as echoes from all sides make near lines.

        The map is symmetric, so it also turns weights of the result into weights of the source.
        """
        (_, column), (_, row) = self.lattice
        in_x, in_y = self._diffusion
        grid = np.zeros((len(fields), len(in_y), len(in_x)), np.complex64)
        grid[:, row, column] = fields
        return (in_y @ grid @ in_x)[:, row, column]

    @cached_property
    def _diffusion(self) -> list[np.ndarray]:
        """Along x and along y, the root of the correlation between the lattice's coordinates."""
        roots = []
        for along_m, _ in self.lattice:
            apart = self.wavenumbers[0] * (along_m[:, None] - along_m)
            # Close to sinc^2: one sinc for the waves that arrive, and one for those that leave.
            sizes, modes = np.linalg.eigh(np.exp(-(apart**2) / 3))
            sizes = (1 - _OWN_SHARE) * sizes + _OWN_SHARE
            roots.append(((modes * np.sqrt(sizes)) @ modes.T).astype(np.complex64))
        return roots

    def windows(self) -> list[np.ndarray]:
        """(G,) masks about the centre, each twice as wide as the last, up to the whole surface.

        Across a large surface a near antenna's wavefront has too many shapes to search, so it is
        found in the first window and followed outwards.
        """
        windows: list[np.ndarray] = []
        side = 16
        while not windows or not windows[-1].all():
            inside = [
                (abs(number - (len(along) - 1) / 2) <= side / 2) | (len(along) <= 1.25 * side)
                for along, number in self.lattice
            ]
            if (window := inside[0] & inside[1]).any():
                windows.append(window)
            side *= 2
        return windows
