"""The cables' delay, from a path of known length in the empty room."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from hil.files.units import Seconds
from hil.rf.propagation import wave, wavenumber
from hil.rf.scattering import Layout
from hil.sensing.measurement import Certainty
from hil.sensing.passes import PATTERN, Passes, reflections, steadied

MAX_SAMPLES = 1 << 16  # of a delay profile
OWN_REFLECTION = 0.1  # of the switched power, for the surface's own reflection to be the path
LEAKAGE = 0.5  # of the fixed power, likewise
RIVAL = 0.01  # of that path's power. One before it that is stronger may be the true leakage
SIDELOBE = 0.25  # of the next strongest path's power, below which a peak may be its sidelobe
EARLY = 0.02  # of the delay that the sweep repeats at: errors in position can make one negative


Delay = Annotated[Seconds, Field(le=1e-5)]  # 2 km of cable; more was meant as nanoseconds


class CableDelay(NamedTuple):
    seconds: float
    source: str
    certainty: Certainty = "known"


def estimate_delay(passes: Passes, layout: Layout) -> CableDelay:
    frequencies_hz, rows = passes.frequencies_hz, passes.tags == PATTERN
    traces = steadied(passes.empty, passes.tags)[rows]
    static = traces.mean(axis=0)
    bounce = layout.feed(frequencies_hz) * wave(layout.elements_m, layout.rx_m, frequencies_hz)
    sent = reflections(passes.model, passes.patterns[rows], frequencies_hz)
    expected = sent @ bounce if sent.ndim == 2 else np.einsum("kmf,mf->kf", sent, bounce)
    expected, switched = expected - expected.mean(axis=0), traces - static
    delay_s, peak = _strongest(np.sum(switched * expected.conj(), axis=0), frequencies_hz)
    if peak**2 > OWN_REFLECTION * np.sum(abs(expected) ** 2) * np.sum(abs(switched) ** 2):
        return CableDelay(delay_s, "the surface's own reflection")
    fixed = static * np.exp(
        1j * wavenumber(frequencies_hz) * np.linalg.norm(layout.tx_m - layout.rx_m)
    )
    delay_s, peak = _strongest(fixed, frequencies_hz)
    if peak**2 <= LEAKAGE * len(static) * np.sum(abs(static) ** 2):
        return CableDelay(
            0.0, "nothing, since the empty room shows no path of known length", "unknown"
        )
    # No path is shorter than the leakage, so an earlier one means that this is an echo.
    others = fixed * np.exp(2j * np.pi * frequencies_hz * delay_s)
    profile = abs(_profile(others - others.mean(), frequencies_hz)) ** 2
    earlier = profile[len(profile) // 2 :].max()
    if earlier > max(RIVAL * peak**2, SIDELOBE * profile.max()):
        return CableDelay(
            delay_s, "the strongest fixed path, though another precedes it", "unknown"
        )
    source = "the strongest fixed path, taken for leakage from antenna to antenna"
    return CableDelay(delay_s, source, "guessed")


def _step_hz(frequencies_hz: np.ndarray) -> float:
    return float(np.median(np.diff(np.unique(frequencies_hz))))


def _profile(spectrum: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
    """Over one repeat of the delay, which is all that the sweep can feel."""
    bins = np.round((frequencies_hz - frequencies_hz.min()) / _step_hz(frequencies_hz)).astype(int)
    padded = np.zeros(max(MAX_SAMPLES, bins.max() + 1), complex)
    np.add.at(padded, bins, spectrum)
    return np.fft.ifft(padded, norm="forward")


def _strongest(spectrum: np.ndarray, frequencies_hz: np.ndarray) -> tuple[float, float]:
    profile = abs(_profile(spectrum, frequencies_hz))
    turns = (profile.argmax() / len(profile) + EARLY) % 1 - EARLY
    return float(turns / _step_hz(frequencies_hz)), float(profile.max())
