"""`hil study neighbours`: fit the neighbour term to a real Open Source RIS, and score it.

The RISurfaces group in Poznan (github.com/RISurfaces/Python_RIS) turned the board on a pan and tilt
head between two fixed antennas, and measured the power under 27 patterns in six runs. The term is
fitted on the three runs in the chamber, and scored on the other three. The antennas' places are
not published, so each run's are fitted, with a static path at each position of the head. Every fit
uses 20 patterns, and every score the other 7.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hil.drivers.boards.profile import load_profile
from hil.errors import InputError
from hil.rf.decibels import amplitude_of
from hil.rf.propagation import phasors, wavenumber

HELD_OUT = (16, 18, 21, 23, 24, 25, 26)
_FITTED_RUNS = 3
_STEP = 3e-3  # of each number, for its slope
# Half the angle between the antennas, by the run's distance: a first guess.
_APART_DEG = {1.0: 42.0, 1.5: 28.0, 2.0: 21.0}


class _Run:
    """Its numbers are those that `paths` names, then the parts of k_x and k_y."""

    def __init__(self, data: Any, number: int) -> None:
        self.name = str(data["runs"][number])
        power_dbm, hertz = data["power_dbm"][number], float(data["frequency"])
        whole = np.isfinite(power_dbm).all(axis=-1)
        angles = np.meshgrid(data["azimuth_deg"] - 90, data["elevation_deg"], indexing="ij")
        self._pan_deg, self._tilt_deg = angles[0][whole], angles[1][whole]
        self.amplitudes = amplitude_of(power_dbm[whole] - power_dbm[whole].max()).astype("f4")
        self.fitted = ~np.isin(np.arange(len(data["states"])), HELD_OUT)
        model = load_profile("open-source-ris").model
        self._positions_m, self._wavenumber = model.positions_m, float(wavenumber(hertz))
        plain, *with_one = (
            replace(model, neighbour_terms=terms).reflection(data["states"], hertz)[..., 0]
            for terms in ((0, 0), (1, 0), (0, 1))
        )
        self._plain, self._parts = plain, np.array(with_one) - plain
        range_m = float(self.name.split("_")[1][:-1])
        mirror_deg = self._pan_deg[self.amplitudes[:, 1].argmax()]
        self.guess = np.r_[1.2, _APART_DEG[range_m], range_m, mirror_deg, 0, 0, 1, np.zeros(7)]

    def paths(self, numbers: np.ndarray) -> np.ndarray:
        """(positions of the head, elements)."""
        gain, apart_deg, range_m, pan_deg, tilt_deg, roll_deg, exponent, rise, *pivot_m = numbers[
            :10
        ]
        pan, tilt = np.radians([self._pan_deg - pan_deg, self._tilt_deg - tilt_deg])
        x, y = self._positions_m[:, :2].T
        roll = np.radians(roll_deg)
        at_m = np.c_[x - roll * y, y + roll * x + pivot_m[0], 0 * x + pivot_m[1]]
        length_m, size = np.zeros((len(pan), len(x))), gain / len(x)
        for side in (-1, 1):
            bearing = side * np.radians(apart_deg) - pan
            ahead = (np.cos(bearing) + 1j * side * rise) * np.exp(-1j * tilt)
            antenna_m = range_m * np.c_[np.sin(bearing), ahead.imag, ahead.real]
            squared = (
                (antenna_m**2).sum(axis=1)[:, None] - 2 * antenna_m @ at_m.T + (at_m**2).sum(1)
            )
            length_m += np.sqrt(squared) - np.sqrt(squared.mean(axis=1, keepdims=True))
            size = size * ahead.real.clip(1e-3)[:, None] ** (exponent / 2)
        return phasors(self._wavenumber * length_m, size)

    def by_surface(self, numbers: np.ndarray) -> np.ndarray:
        """(positions, patterns)."""
        reflection = self._plain + np.tensordot(numbers[10:].view(complex), self._parts, 1)
        return self.paths(numbers) @ reflection.T.astype(np.complex64)

    def with_static(self, signal: np.ndarray) -> np.ndarray:
        """Plus the static path that fits best at each position, from six first guesses."""
        known, amplitudes = signal[:, None, self.fitted], self.amplitudes[:, None, self.fitted]
        turns = phasors(np.arange(6) * np.pi / 3)[:, None]
        static = amplitudes.mean(axis=2, keepdims=True) * turns - known.mean(axis=2, keepdims=True)
        for _ in range(12):
            total = known + static
            static = (amplitudes * total / (abs(total) + 1e-9) - known).mean(axis=2, keepdims=True)
        best = ((abs(known + static) - amplitudes) ** 2).sum(axis=2).argmin(axis=1)
        return signal + static[np.arange(len(best)), best]

    def fit(self, numbers: np.ndarray, free: int) -> np.ndarray:
        """Levenberg-Marquardt on the first `free` numbers, with the static paths projected out."""

        def misfit(numbers: np.ndarray) -> np.ndarray:
            return (self.amplitudes - abs(self.with_static(self.by_surface(numbers))))[
                :, self.fitted
            ]

        left, damping = misfit(numbers), 1e-3
        for _ in range(30):
            slopes = self._slopes(numbers, free)
            normal, pull, before = slopes.T @ slopes, slopes.T @ left.ravel(), (left**2).sum()
            for _ in range(4):
                step = np.linalg.solve(normal + damping * np.diag(normal.diagonal() + 1e-3), pull)
                trial = numbers + np.pad(step, (0, len(numbers) - free))
                if ((after := misfit(trial)) ** 2).sum() < before:
                    numbers, left, damping = trial, after, damping / 5
                    break
                damping = max(10 * damping, 0.05)
            if (left**2).sum() > 0.999 * before:
                break
        return numbers

    def _slopes(self, numbers: np.ndarray, free: int) -> np.ndarray:
        signal = self.by_surface(numbers)
        phase = np.exp(-1j * np.angle(self.with_static(signal)))[:, self.fitted]
        steps = _STEP * np.eye(len(numbers))[:free]
        changes = [(self.by_surface(numbers + step) - signal)[:, self.fitted] for step in steps]
        slopes = np.stack([(change * phase).real / _STEP for change in changes], axis=-1)
        static = np.stack([phase.real, phase.imag], axis=-1)
        slopes -= static @ np.linalg.solve(
            static.mT @ static + 0.05 * np.eye(2), static.mT @ slopes
        )
        return slopes.reshape(-1, free).astype(float)

    def explained(self, numbers: np.ndarray) -> dict[str, float]:
        """Of the held-out amplitudes' variance: all of it, and that about each position's mean."""
        held = self.amplitudes[:, ~self.fitted]
        error = np.mean(
            (abs(self.with_static(self.by_surface(numbers)))[:, ~self.fitted] - held) ** 2
        )
        usual = self.amplitudes[:, self.fitted].mean(axis=1, keepdims=True)
        return {
            "in_all": float(1 - error / held.var()),
            "between_patterns": float(1 - error / np.mean((held - usual) ** 2)),
        }


def score_neighbours(path: Path) -> dict[str, Any]:
    try:
        with np.load(path) as data:
            runs = [_Run(data, number) for number in range(len(data["runs"]))]
    except (OSError, KeyError, ValueError) as error:
        raise InputError(
            f"{path}: this is not the Poznan measurements' power.npz: {error}"
        ) from None
    plain = [run.fit(run.guess, 10) for run in runs]
    each = [
        run.fit(numbers, 14)[10:] for run, numbers in zip(runs[:_FITTED_RUNS], plain, strict=False)
    ]
    terms = np.mean(each, axis=0).round(2)
    scores = {
        run.name: {
            "plain": run.explained(numbers),
            "with_neighbours": run.explained(run.fit(np.r_[numbers[:10], terms], 10)),
        }
        for run, numbers in zip(runs[_FITTED_RUNS:], plain[_FITTED_RUNS:], strict=True)
    }
    mean = {
        model: {key: np.mean([s[model][key] for s in scores.values()]) for key in shares}
        for model, shares in next(iter(scores.values())).items()
    }
    return {
        "neighbours": {"x": terms[:2].tolist(), "y": terms[2:].tolist()},
        **scores,
        "mean": mean,
    }
