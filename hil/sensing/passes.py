"""A sensing run measures its patterns in the empty room, and again for each view of the object."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hil.rf.drift import REFERENCE, remove_drift
from hil.rf.scattering import Layout
from hil.rf.surface import SurfaceModel
from hil.sensing.measurement import Certainty, Measurement

PATTERN, BEAM = "point", "beam"  # tags, beside REFERENCE
STRAY = 12  # times the median power by which a point's gain differs, for it to be drift
SWEEP = 8  # frequencies, from which one trace can tell its own gain
SAMPLE_VALUES = 4_000_000  # reflections that are worked out at a time


@dataclass(frozen=True, eq=False)
class Passes:
    """Every pass has the same patterns and tags. `placed` joins the object's; it may stop short."""

    model: SurfaceModel
    frequencies_hz: np.ndarray
    patterns: np.ndarray
    tags: np.ndarray
    empty: np.ndarray
    placed: np.ndarray
    angles_deg: Sequence[float] | None = None  # of the turntable, in each of the object's passes

    def measurement(
        self, layout: Layout, delay_s: float, certainty: Certainty = "known", tag: str = PATTERN
    ) -> Measurement:
        """What the object added to the points with this tag, free of drift and cable delay."""
        count, tagged = len(self.tags), np.flatnonzero(self.tags == tag)
        empty = steadied(self.empty, self.tags)
        views: list[np.ndarray] = []
        for start in range(0, len(self.placed), count):
            placed = steadied(self.placed[start : start + count], self.tags)
            rows = tagged[tagged < len(placed)]
            if views and len(rows) < len(tagged) / 2:
                break  # a view just begun would only blur the others
            views.append(_added(empty[rows], placed[rows]))
        response = np.concatenate(views) * np.exp(2j * np.pi * self.frequencies_hz * delay_s)
        sent = reflections(self.model, self.patterns[tagged[: len(response)]], self.frequencies_hz)
        angle_deg = None
        if self.angles_deg is not None:
            angle_deg = np.repeat(self.angles_deg[: len(views)], [len(view) for view in views])
            sent = np.concatenate([sent[: len(view)] for view in views])
        return Measurement(layout, self.frequencies_hz, sent, response, angle_deg, certainty)


def _added(empty: np.ndarray, placed: np.ndarray) -> np.ndarray:
    """The cables drifted between the passes. The room is the same, so it tells how far."""
    power = np.sum(abs(empty) ** 2, axis=1) + 1e-300
    each = np.sum(empty.conj() * placed, axis=1) / power
    gain = np.sum(each * power) / power.sum()
    if empty.shape[1] >= SWEEP and len(empty):
        # Across a stop or a pause, the references cannot follow the drift from point to point.
        usual = np.median(each.real) + 1j * np.median(each.imag)
        off = abs(each - usual) ** 2 * power
        stray = off > STRAY * np.median(off)
        gain = np.sum((each * power)[~stray]) / power[~stray].sum()
        return placed - np.where(stray, each, gain)[:, None] * empty
    return placed - gain * empty


def reflections(
    model: SurfaceModel, patterns: np.ndarray, frequencies_hz: np.ndarray
) -> np.ndarray:
    """(K, M) where the states are the same at every frequency; otherwise (K, M, F)."""
    some = model.reflection(patterns[:4], frequencies_hz)
    tones_hz = frequencies_hz[:1] if (some == some[..., :1]).all() else frequencies_hz
    # Stored a frequency at a time, as the wideband solver reads it.
    stored = np.empty((len(tones_hz), len(patterns), some.shape[1]), np.complex64)
    step = max(1, SAMPLE_VALUES // stored[:, 0].size)
    for start in range(0, len(patterns), step):
        block = slice(start, start + step)
        stored[:, block] = model.reflection(patterns[block], tones_hz).transpose(2, 0, 1)
    return stored[0] if len(tones_hz) == 1 else stored.transpose(1, 2, 0)


def steadied(traces: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """Without drift, unless the reference pattern is too faint to follow it by."""
    is_reference = tags[: len(traces)] == REFERENCE
    level = abs(traces[is_reference])
    if len(level) < 2 or np.mean(np.diff(level, axis=0) ** 2) > 0.02 * np.mean(level**2):
        return traces.astype(complex)
    return remove_drift(traces.astype(complex), is_reference)
