"""Surfaces as their control lines: elements that switch together are one unknown."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hil.rf.neighbours import Neighbours
from hil.rf.propagation import wavenumber
from hil.rf.surface import SurfaceModel

_OWN_SHARE = 0.05  # of a line's field, which it shares with no neighbour even in diffuse echoes
_FIRST_WINDOW = 16  # lines across


class Lines:
    """The G lines of one surface after those of another. A choice is a state for each: (..., G).

    The models list their states, as `SurfaceModel.coarse` gives them. Each surface lies in a plane
    of its own, about that plane's origin, so their places in the room need not be known.
    """

    def __init__(self, models: Sequence[SurfaceModel], frequencies_hz: np.ndarray) -> None:
        self.models, self.frequencies_hz = models, frequencies_hz
        self.wavenumbers = wavenumber(frequencies_hz)
        self.leaders = [np.unique(model.group_of, return_index=True)[1] for model in models]
        counts = list(map(len, self.leaders))
        self.count = sum(counts)
        self.parts = [slice(end - n, end) for n, end in zip(counts, np.cumsum(counts), strict=True)]
        self.surface_of = np.repeat(np.arange(len(models)), counts)
        self.state_counts = np.repeat([model.state_count for model in models], counts)
        places_m = [_by_line(model, model.positions_m) for model in models]
        self.positions_m = np.vstack(places_m)
        self.xy_m = np.vstack([p - (p.min(axis=0) + p.max(axis=0)) / 2 for p in places_m])[:, :2]

    @cached_property
    def _reflections(self) -> np.ndarray:
        """(F, G, S). A line with fewer states than another repeats its own."""
        numbers = np.arange(self.state_counts.max())
        tables = [_by_line(m, m.state_reflections(self.frequencies_hz)) for m in self.models]
        table = np.concatenate([each.take(numbers, axis=1, mode="wrap") for each in tables])
        return np.ascontiguousarray(table.transpose(2, 0, 1), np.complex64)

    @cached_property
    def _rms(self) -> np.ndarray:
        return np.sqrt(self._reflections.var(axis=2).mean(axis=1))[:, None, None].clip(1e-9)

    @cached_property
    def states(self) -> np.ndarray:
        """(F, G, S) reflections less their mean, which no pattern changes, at an rms of 1."""
        return (self._reflections - self._reflections.mean(axis=2, keepdims=True)) / self._rms

    @cached_property
    def neighbours(self) -> Neighbours | None:
        if not any(model.neighbours for model in self.models):
            return None
        each = [
            (m.neighbours or Neighbours.of(m.positions_m, m.pitch_m, (0, 0))).of_lines(m.group_of)
            for m in self.models
        ]
        return Neighbours(
            np.hstack([n.beside + part.start for n, part in zip(each, self.parts, strict=True)]),
            np.hstack([n.terms for n in each]),
            np.hstack([n.colour for n in each]),
        )

    def pick(self, table: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """(F, K, G) entries of an (F, G, S) table for (K, G) choices."""
        flat = np.arange(self.count) * table.shape[2] + choices
        return table.reshape(len(table), -1).take(flat, axis=1)

    def weights(self, choices: np.ndarray, first: int | None = None) -> np.ndarray:
        """(F, K, G) `states` of (K, G) choices with the neighbour term, at the `first` frequencies.

        A link is a static path plus the sum of these, each times the field at its line.
        """
        weights = self.pick(self.states[:first], choices)
        if self.neighbours:
            now = self.pick(self._reflections[:first], choices)
            weights += self.neighbours.added(now) / self._rms[:first]
        return weights

    def table(self, field: np.ndarray, choice: np.ndarray | None) -> np.ndarray:
        """(F, G, S) what each line adds in each state, for a field at the first F frequencies.

        The other lines stay as in `choice`. Without one, the neighbour term is left out.
        """
        table = self.states[: len(field)] * field[..., None]
        if self.neighbours and choice is not None:
            states = self._reflections[: len(field)]
            now = self.pick(states, choice[None])[:, 0]
            table += self.neighbours.table(field, states, now) / self._rms[: len(field)]
        return table

    def patterns(self, choices: np.ndarray) -> list[np.ndarray]:
        """(K, rows, columns) for each surface."""
        return [
            choices[:, part][:, model.group_of].reshape(-1, *model.shape)
            for model, part in zip(self.models, self.parts, strict=True)
        ]

    def choices(self, patterns: Sequence[np.ndarray]) -> np.ndarray:
        pairs = zip(patterns, self.leaders, strict=True)
        return np.hstack([each.reshape(len(each), -1)[:, leaders] for each, leaders in pairs])

    def best(self, merit: np.ndarray) -> np.ndarray:
        """The allowed choices with the most of (K, G, S) merit."""
        chosen = np.empty(merit.shape[:2], np.uint8)
        for model, part, leaders in zip(self.models, self.parts, self.leaders, strict=True):
            own = merit[:, part, : model.state_count]
            if model.max_diodes_on is None:
                chosen[:, part] = own.argmax(axis=2)
            else:
                patterns = model.best_patterns(own[:, model.group_of])
                chosen[:, part] = patterns.reshape(-1, model.element_count)[:, leaders]
        return chosen

    def random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.best(rng.normal(size=(count, *self.states.shape[1:])))

    def allows(self, choice: np.ndarray) -> bool:
        return bool((choice < self.state_counts).all()) and not any(
            model.max_diodes_on is not None and model.first_problem(choice[part][model.group_of])
            for model, part in zip(self.models, self.parts, strict=True)
        )

    def lattice(self, members: np.ndarray | slice) -> list[tuple[np.ndarray, np.ndarray]]:
        """Along x and along y: the members' distinct coordinates, and each one's number in them."""
        return [np.unique(along.round(6), return_inverse=True) for along in self.xy_m[members].T]

    def diffused(self, fields: np.ndarray) -> np.ndarray:
        """(N, G) independent values, made as alike as echoes from all sides make near lines.

        The map is symmetric, so it also turns weights of the result into weights of the source.
        """
        spread = []
        for part, ((in_x, column), (in_y, row)) in zip(self.parts, self._diffusion, strict=True):
            grid = np.zeros((len(fields), len(in_y), len(in_x)), np.complex64)
            grid[:, row, column] = fields[:, part]
            spread.append((in_y @ grid @ in_x)[:, row, column])
        return np.hstack(spread)

    @cached_property
    def _diffusion(self) -> list[list[tuple[np.ndarray, np.ndarray]]]:
        """Each surface's lattice, with the root of their correlation in place of coordinates."""

        def root(along_m: np.ndarray) -> np.ndarray:
            apart = self.wavenumbers[0] * (along_m[:, None] - along_m)
            # Close to sinc^2: one sinc for the waves that arrive, and one for those that leave.
            sizes, modes = np.linalg.eigh(np.exp(-(apart**2) / 3))
            sizes = (1 - _OWN_SHARE) * sizes + _OWN_SHARE
            return ((modes * np.sqrt(sizes)) @ modes.T).astype(np.complex64)

        return [[(root(along_m), n) for along_m, n in self.lattice(part)] for part in self.parts]

    def windows(self) -> list[np.ndarray]:
        """(G,) masks about each centre, each twice as wide as the last, up to the whole surface.

        Across a large surface a near antenna's wavefront has too many shapes to search, so it is
        found in the first window and followed outwards.
        """

        def inside(part: slice, side: int) -> np.ndarray:
            in_x, in_y = (
                (abs(number - (len(along) - 1) / 2) <= side / 2) | (len(along) <= 1.25 * side)
                for along, number in self.lattice(part)
            )
            return in_x & in_y

        windows: list[np.ndarray] = []
        side = _FIRST_WINDOW
        while not windows or not windows[-1].all():
            masks = [inside(part, side) for part in self.parts]
            if all(mask.any() for mask in masks):
                windows.append(np.hstack(masks))
            side *= 2
        return windows


def _by_line(model: SurfaceModel, of_elements: np.ndarray) -> np.ndarray:
    """The mean over each line's elements."""
    if model.groups is None:
        return of_elements
    sizes = np.bincount(model.group_of)
    total = np.zeros((len(sizes), *of_elements.shape[1:]), of_elements.dtype)
    np.add.at(total, model.group_of, of_elements)
    return (total.T / sizes).T
