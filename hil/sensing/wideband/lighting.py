"""How brightly a set of patterns lights each place, beside random patterns.

Designed patterns light some places ten times as brightly as others. A fit that took the light to be
even would overshoot there, and draw the design's own outline into the image.
"""

import numpy as np

from hil.rf.propagation import phasors, wavenumber
from hil.sensing.measurement import Measurement
from hil.sensing.wideband.lattice import Lattice
from hil.sensing.wideband.projector import Mixer

MOST_PATTERNS, SAMPLE_POINTS = 200, 128  # that stand for the rest
CHANCE = 2.0  # over the root of the number of patterns: twice what random ones stray by
DARKEST = 0.05  # of the mean; anything darker is not raised further, or its noise would be too


def unevenness(measurement: Measurement, mixer: Mixer, lattice: Lattice) -> np.ndarray | None:
    """The power at each of the lattice's points; None where random patterns would do the same."""
    sample = _light(measurement, mixer, lattice.points_m[:: lattice.count // SAMPLE_POINTS + 1])
    if np.mean((sample - 1) ** 2) < CHANCE**2 / min(len(measurement.response), MOST_PATTERNS):
        return None
    light = lattice.smooth(_light(measurement, mixer, lattice.points_m))
    return np.maximum(light, DARKEST * light.mean() + 1e-12).astype(np.float32)


def _light(measurement: Measurement, mixer: Mixer, points_m: np.ndarray) -> np.ndarray:
    layout, k = measurement.layout, wavenumber(measurement.frequencies_hz).astype(np.float32)
    tones = np.argsort(k)[[len(k) // 4, 3 * len(k) // 4]]
    step = -(-len(measurement.response) // MOST_PATTERNS)
    waves = [mixer.sent(tone)[::step] for tone in tones]
    spreads = [wave.var(axis=0) for wave in waves]
    light = np.zeros(len(points_m), np.float32)
    for block in layout.blocks(len(points_m)):
        amplitude, length_m = layout.echo_paths(points_m[block])
        for tone, wave, spread in zip(tones, waves, spreads, strict=True):
            power = (phasors(k[tone] * length_m, amplitude) @ wave.T).var(axis=1)
            light[block] += power / (amplitude**2 @ spread + 1e-30)
    return light / len(tones)
