"""From a fitted link to the surface behind it: order, broken elements, states and delay."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hil.rf.calibration import Calibration, state_step
from hil.rf.propagation import LIGHT_M_S
from hil.rf.surface import SurfaceModel
from hil.tuning.calibrate import elements
from hil.tuning.calibrate.affine import Affine
from hil.tuning.calibrate.moves import change_of
from hil.tuning.calibrate.order import Order
from hil.tuning.control_lines import Lines
from hil.tuning.spectrum import central_first, spread
from hil.tuning.wavefronts.fit import Fitter, Wavefronts
from hil.tuning.wavefronts.probes import KnownField

_MOST_WAVEFRONTS = 6
_KNOT_SPAN = 0.04  # share of the frequency over which an element's error is taken as constant
_FAR_M, _ROUGH_M = 20.0, 1.0  # beyond which no curvature shows; and a typed path's error
_CLEAR = 0.8  # share of the field that wavefronts must explain, for the rest to be the surface's


def drawn_states(model: SurfaceModel, frequencies_hz: np.ndarray) -> np.ndarray:
    """(F, S) what the profile's typical element reflects, less the mean over its states."""
    drawn = model.states.at(frequencies_hz)
    drawn = drawn.reshape(-1, *drawn.shape[-2:]).mean(axis=0).T
    return drawn - drawn.mean(axis=1, keepdims=True)


class Inspection:
    def __init__(
        self,
        model: SurfaceModel,
        frequencies_hz: np.ndarray,
        link: Affine,
        coherent: bool,
        antennas_m: np.ndarray | None,
        moved: Mapping[int, tuple[np.ndarray, np.ndarray]],
        codes: np.ndarray | None = None,
    ) -> None:
        """`moved` holds (K, G) choices and their (K, F) values for each axis of an `AntennaMove`.

        `codes` are those of the model's states, where they are a few out of many.
        """
        self.codes = codes
        # Which diodes or bits make up a few codes out of many is not known.
        self.failures = elements.failures(model.state_count)[: None if codes is None else 2]
        self.model, self.frequencies_hz, self.link = model, frequencies_hz, link
        self.has_geometry, self.was_moved = antennas_m is not None, bool(moved)
        count = model.group_of.max() + 1
        self._used = central_first(
            spread(np.arange(len(frequencies_hz)), int(np.clip(2**13 // count, 3, 24)))
        )
        self.centre = int(self._used[0])
        self.drawn = drawn_states(model, frequencies_hz)
        self._separate()
        self.lines = Lines([model], frequencies_hz[self._used])
        self.order = Order(self.lines, self.field[self.centre])
        power = (abs(self.field[self._used]) ** 2).sum(axis=0)
        trusted = power >= 0.02 * np.quantile(power, 0.9)
        self.order.unshuffle(either_way=not coherent)
        if not coherent and self._is_conjugate(trusted):
            self.link = link.conjugate()
            self._separate()
            self.order.field = self.field[self.centre]
        if moved:
            field, states = self.field[self.centre], self.states[self.centre]
            changes = {
                axis: change_of(field, states[choices], values[:, self.centre])
                for axis, (choices, values) in moved.items()
            }
            self.order.follow(changes, antennas_m)
        self.order.unturn()
        self.order.unswap()
        self.order.compare(antennas_m)
        fit = self._fit_wavefronts(trusted, _MOST_WAVEFRONTS)
        self.broken = self._find_broken(trusted)
        if (self.broken == 0).any() and not np.array_equal(trusted, self.broken == 0):
            trusted = self.broken == 0
            fit = self._fit_wavefronts(trusted, _MOST_WAVEFRONTS)
            self.broken = self._find_broken(trusted)
        self.delay_s = self._delay_s(fit) if coherent and fit and len(frequencies_hz) > 1 else None
        self.cable_delay_s = None
        if self.delay_s is not None and antennas_m is not None and self.order.fits_geometry:
            legs_m = np.linalg.norm(antennas_m - model.positions_m.mean(axis=0), axis=1)
            cables_s = self.delay_s - legs_m.sum() / LIGHT_M_S
            # A far antenna's distance shows only in the delay, which must then be long enough.
            if legs_m.max() < _FAR_M or cables_s > -_ROUGH_M / LIGHT_M_S:
                self.cable_delay_s = self._wrapped_s(cables_s)

    def _separate(self) -> None:
        self.states = elements.typical_states(self.link.contributions, self.drawn)
        self.field = elements.field_of(self.link.contributions, self.states)

    def _is_conjugate(self, trusted: np.ndarray) -> bool:
        """Amplitudes cannot tell. The order of the states can, or else that waves spread out."""
        states, drawn = self.states[self.centre], self.drawn[self.centre]
        as_is, other = abs(np.vdot(states, drawn)), abs(states @ drawn)
        if abs(as_is - other) > 0.2 * max(as_is, other):
            return bool(other > as_is)
        board_of = self.model.board_of[self.lines.leaders[0]]
        one_board = trusted & (board_of == np.bincount(board_of[trusted]).argmax())
        fit = self._fit_wavefronts(one_board, 1)
        curves = self._fitter.tilts_and_curves(fit)[:, 2:]
        return bool((curves * self.lines.xy_m[one_board].var(axis=0) ** 2).sum() < 0)

    def _fit_wavefronts(self, trusted: np.ndarray, most: int) -> Wavefronts:
        placed = replace(self.model, positions_m=self.order.positions_m())
        self.lines = Lines([placed], self.lines.frequencies_hz)
        self._fitter, fit = Fitter(self.lines, 1), None
        field = self.field[self._used]
        scale = np.sqrt(np.mean(abs(field[:, trusted]) ** 2, axis=1, keepdims=True)) + 1e-30
        for window in self.lines.windows():
            if window.all() or (window & trusted).sum() > 32:
                self._fitter.most = most if window.all() else 1
                probes = KnownField((field / scale).astype(np.complex64), window & trusted)
                fit = self._fitter.fit(probes, window, fit)
        assert fit is not None
        self.expected = self._fitter.field(fit) * scale
        self.explained = max(0.0, 1 - fit.power)
        return fit

    def _part(self, numbers: np.ndarray) -> Affine:
        link = self.link
        return Affine(link.static[numbers], link.contributions[numbers], link.noise[numbers])

    def _find_broken(self, trusted: np.ndarray) -> np.ndarray:
        used = self._used
        return elements.find_broken(
            self._part(used), self.states[used], self.expected, trusted, self.failures
        )

    @property
    def acts_as(self) -> np.ndarray:
        """(G, S) the state that each line takes when it is told each."""
        return self.failures[self.broken]

    def lighting(self) -> np.ndarray:
        """(F, G) field at every frequency. A broken line's is the one that the wavefronts give."""
        hertz, working = self.frequencies_hz, self.broken == 0
        expected = self.expected[abs(hertz[:, None] - hertz[self._used]).argmin(axis=1)]
        match = (self.field * expected.conj())[:, working].sum(axis=1)
        gains = match / ((abs(expected[:, working]) ** 2).sum(axis=1) + 1e-300)
        return np.where(working, self.field, gains[:, None] * expected).astype(np.complex64)

    @property
    def is_clear(self) -> bool:
        return self.explained > _CLEAR

    @property
    def delay_span_s(self) -> float:
        """Delays this far apart look the same in the sweep."""
        return float(1 / np.median(np.diff(self.frequencies_hz)))

    def _wrapped_s(self, delay_s: float) -> float:
        margin_s = 0.05 * self.delay_span_s
        return float((delay_s + margin_s) % self.delay_span_s - margin_s)

    def _delay_s(self, fit: Wavefronts) -> float:
        """Of the strongest wavefront, by way of the surface's centre."""
        hertz = self.frequencies_hz - self.frequencies_hz[self.centre]
        waves = self._fitter.waves(fit.shapes[:1], 0)[..., 0]
        nearest = abs(hertz[:, None] - hertz[self._used]).argmin(axis=1)
        gains = (self.field * waves[nearest].conj()).sum(axis=1).astype(complex)
        rough_s = -np.angle(np.vdot(gains[:-1], gains[1:])) / (2 * np.pi) * self.delay_span_s
        left = np.unwrap(np.angle(gains * np.exp(2j * np.pi * hertz * rough_s)))
        slope = np.polyfit(hertz, left, 1, w=abs(gains) / abs(gains).max())[0]
        return self._wrapped_s(rough_s - slope / (2 * np.pi))

    def calibration(self, layout: str, neighbour_terms: np.ndarray | None) -> Calibration:
        model, used_hz = self.model, self.lines.frequencies_hz
        low_hz, high_hz = self.frequencies_hz[[0, -1]]
        count = int(np.clip((high_hz / low_hz - 1) / _KNOT_SPAN, 1, max(len(used_hz) // 3, 1)))
        parts = np.array_split(np.argsort(used_hz), count)
        deviations = [self._deviation(central_first(part)) for part in parts]
        knots_hz, first = np.unique(
            [low_hz, *(used_hz[part].mean() for part in parts), high_hz], return_index=True
        )
        deviation = np.stack([deviations[0], *deviations, deviations[-1]], axis=2)[..., first]
        return Calibration(
            model.name,
            layout,
            model.positions_m,
            self.order.positions_m(),
            knots_hz,
            deviation[model.group_of].astype(np.complex64),
            self.acts_as[model.group_of].astype(np.uint8),
            self.cable_delay_s or 0.0,
            self.order.is_open,
            self.codes,
            neighbour_terms,
        )

    def _deviation(self, part: np.ndarray) -> np.ndarray:
        """(G, S) over those of the lines' frequencies."""
        numbers = self._used[part]
        hertz = self.frequencies_hz[numbers]
        steps = state_step(self.model.states, hertz)
        steps = steps.conj() / (abs(steps) ** 2 + 1e-6)
        common = np.mean((self.states - self.drawn)[numbers] * steps[:, None], axis=0)
        expected = self.expected[part] * self.is_clear
        own = elements.own_errors(
            Lines(self.lines.models, hertz),
            self._part(numbers),
            self.states[numbers],
            expected,
            self.broken == 0,
        )
        return common + own * steps[0]
