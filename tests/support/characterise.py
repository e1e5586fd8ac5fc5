"""Beams of a line array in closed form, with a wall's echo, leakage and noise."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.signal import find_peaks

from hil.tuning.characterise.adaptive import adaptive_stops
from hil.tuning.characterise.analysis import analyse, column_of, gated
from hil.tuning.characterise.scan import Scan, ScanAxis

KEYS = "peak_deg", "beamwidth_deg", "sidelobe_db"
GRID_DEG = np.arange(-90.0, 91)
CENTRE_HZ = 5.5e9


class LineArray:
    """8 to 32 elements and 1 to 7 beams. The echo is of the beam, seen from another angle."""

    def __init__(self, seed, phase=True, apart_ns=(4, 25), snr_db=45):
        rng = self._rng = np.random.default_rng(seed)
        count, self.phase = rng.choice([8, 12, 16, 24, 32]), phase
        self.waves = (np.arange(count) - (count - 1) / 2) * rng.uniform(0.35, 0.55)
        self.aims_deg = rng.uniform(-45, 45, rng.integers(1, 8))
        taper = 1 - rng.uniform(0, 0.3) * np.linspace(-1, 1, count) ** 2
        steer = np.outer(np.sin(np.radians(self.aims_deg)), self.waves)
        self._weights = taper * np.exp(-2j * np.pi * steer) / count
        self._off_axis = rng.uniform(0, 0.5)  # wavelengths
        self.frequencies_hz = np.linspace(5e9, 6e9, 101) if phase else np.array([CENTRE_HZ])
        self.delay_s = rng.uniform(10e-9, 60e-9)
        self._later_s, self._earlier_s = rng.uniform(*apart_ns, 2) * 1e-9
        self._echo, self._leak = phase * 10 ** (rng.uniform([-15, -20], [-3, 3]) / 20)
        self._wall_deg, self._noise = rng.uniform(-40, 40), 10 ** (-snr_db / 20) / np.sqrt(2)

    def field(self, angles_deg, frequencies_hz):
        """(angles, beams, F)."""
        sines = np.sin(np.radians(angles_deg))[:, None, None]
        turns = sines * (frequencies_hz / CENTRE_HZ)[:, None] * (self.waves + self._off_axis)
        summed = (np.exp(2j * np.pi * turns) @ self._weights.T).swapaxes(1, 2)
        return summed * (1 - sines**2).clip(1e-6) ** 0.25

    def truth(self):
        """(beams, KEYS), from a grid of 0.002 degrees."""
        coarse, fine, rows = np.linspace(-90, 90, 901), np.arange(-89, 89, 0.002), []
        field = CubicSpline(coarse, self.field(coarse, np.array([CENTRE_HZ]))[..., 0])(fine)
        for db in 20 * np.log10(abs(field.T) + 1e-9):
            top, peaks = db.argmax(), find_peaks(db)[0]
            width = 0.002 * (db > db[top] - 3.0103).sum()
            rows.append((fine[top], width, db[peaks[peaks != top]].max() - db[top]))
        return np.array(rows)

    def traces(self, angles_deg):
        def delayed(by_s):
            return np.exp(-2j * np.pi * self.frequencies_hz * (self.delay_s + by_s))

        walled = self.field((angles_deg + self._wall_deg).clip(-89, 89), self.frequencies_hz)
        values = self.field(angles_deg, self.frequencies_hz) * delayed(0)
        values += self._echo * walled * delayed(self._later_s) + self._leak * delayed(
            -self._earlier_s
        )
        values += self._noise * self._rng.normal(size=(*values.shape, 2)).view(complex)[..., 0]
        return values if self.phase else abs(values)

    def scan(self, adapt=False):
        taken = {}

        def so_far():
            angles_deg = np.array(sorted(taken))
            values = np.array([taken[angle] for angle in angles_deg])
            names = [f"{aim:.0f}" for aim in self.aims_deg]
            axes = [ScanAxis("angle")]
            return Scan(axes, angles_deg[:, None], values, self.frequencies_hz, names, self.phase)

        def measure(angles_deg):
            taken.update(zip(angles_deg, self.traces(angles_deg), strict=True))
            scan = gated(so_far(), None, None)[0]
            return scan, column_of(scan.frequencies_hz, None)

        adaptive_stops(GRID_DEG, measure) if adapt else measure(GRID_DEG)
        return so_far()

    def errors(self, adapt=False, gate=None):
        """(beams, KEYS) errors and stated uncertainties, and the count of stops."""
        found = analyse(self.scan(adapt), gate=gate)
        figures = np.array([[beam[key] for key in KEYS] for beam in found.beams])
        stated = np.array([[beam["uncertainty"][key] for key in KEYS] for beam in found.beams])
        return figures - self.truth(), stated, len(found.scan.stops)
