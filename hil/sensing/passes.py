"""A sensing run measures its patterns twice: in the empty room, and with the object in it."""

from dataclasses import dataclass

import numpy as np

from hil.rf.drift import REFERENCE, remove_drift
from hil.rf.propagation import wave, wavenumber
from hil.rf.scattering import Layout
from hil.rf.surface import SurfaceModel
from hil.sensing.measurement import Measurement

PATTERN, BEAM = "point", "beam"  # tags, beside REFERENCE
MAX_DELAY_SAMPLES = 1 << 16


@dataclass(frozen=True, eq=False)
class Passes:
    """Both passes have the same patterns and tags. The second may be cut short."""

    model: SurfaceModel
    frequencies_hz: np.ndarray
    patterns: np.ndarray
    tags: np.ndarray
    empty: np.ndarray
    placed: np.ndarray

    def measurement(self, layout: Layout, cable_delay_s: float, tag: str = PATTERN) -> Measurement:
        """What the object added to the points with this tag, free of drift and cable delay."""
        rows = np.flatnonzero(self.tags[: len(self.placed)] == tag)
        empty, placed = (steadied(traces, self.tags)[rows] for traces in (self.empty, self.placed))
        # The cables drifted while the operator worked. The room is the same, so it tells how far.
        gain = np.vdot(empty, placed) / (np.vdot(empty, empty).real or 1)
        response = (placed - gain * empty) * np.exp(
            2j * np.pi * self.frequencies_hz * cable_delay_s
        )
        reflection = reflections(self.model, self.patterns[rows], self.frequencies_hz)
        return Measurement(layout, self.frequencies_hz, reflection, response)


def reflections(
    model: SurfaceModel, patterns: np.ndarray, frequencies_hz: np.ndarray
) -> np.ndarray:
    """(K, M) where the states are the same at every frequency; otherwise (K, M, F)."""
    states = patterns.reshape(len(patterns), model.element_count)
    table = model.state_reflections(frequencies_hz).astype(np.complex64)
    flat = np.arange(model.element_count) * model.state_count + states
    if (table == table[..., :1]).all():
        return table[..., 0].take(flat)
    # Stored a frequency at a time, as the wideband solver reads it.
    return table.reshape(-1, len(frequencies_hz)).T.copy().take(flat, axis=1).transpose(1, 2, 0)


def steadied(traces: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """Without drift, unless the reference pattern is too faint to follow it by."""
    is_reference = tags[: len(traces)] == REFERENCE
    level = abs(traces[is_reference])
    if len(level) < 2 or np.mean(np.diff(level, axis=0) ** 2) > 0.02 * np.mean(level**2):
        return traces.astype(complex)
    return remove_drift(traces.astype(complex), is_reference)


def cable_delay(passes: Passes, layout: Layout) -> tuple[float, str]:
    """The cables' delay from a path of known length in the empty room, and which path that was."""
    frequencies_hz, rows = passes.frequencies_hz, passes.tags == PATTERN
    traces = steadied(passes.empty, passes.tags)[rows]
    static = traces.mean(axis=0)
    bounce = layout.feed(frequencies_hz) * wave(layout.elements_m, layout.rx_m, frequencies_hz)
    table = passes.model.state_reflections(frequencies_hz) * bounce[:, None]
    elements = np.arange(len(table))
    expected = np.array([table[elements, p.ravel()].sum(axis=0) for p in passes.patterns[rows]])
    expected, switched = expected - expected.mean(axis=0), traces - static
    delay_s, peak = _best_delay(np.sum(switched * expected.conj(), axis=0), frequencies_hz)
    if peak**2 > 0.2 * np.sum(abs(expected) ** 2) * np.sum(abs(switched) ** 2):
        return delay_s, "the surface's own reflection"
    direct = np.exp(-1j * wavenumber(frequencies_hz) * np.linalg.norm(layout.tx_m - layout.rx_m))
    delay_s, peak = _best_delay(static * direct.conj(), frequencies_hz)
    if peak**2 > 0.5 * len(static) * np.sum(abs(static) ** 2):
        return delay_s, "the strongest fixed path, taken for leakage from antenna to antenna"
    return 0.0, "nothing, since the empty room shows no path of known length"


def _best_delay(spectrum: np.ndarray, frequencies_hz: np.ndarray) -> tuple[float, float]:
    """Known only up to one over the frequency step, which is all that the sweep can feel."""
    step_hz = np.median(np.diff(np.unique(frequencies_hz)))
    bins = np.round((frequencies_hz - frequencies_hz.min()) / step_hz).astype(int)
    padded = np.zeros(max(MAX_DELAY_SAMPLES, bins.max() + 1), complex)
    np.add.at(padded, bins, spectrum)
    profile = abs(np.fft.ifft(padded, norm="forward"))
    # Errors in the positions can make a short delay slightly negative.
    turns = (profile.argmax() / len(profile) + 0.02) % 1 - 0.02
    return float(turns / step_hz), float(profile.max())
