"""The figures of one beam, each with its standard uncertainty."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hil.rf.decibels import amplitude_db
from hil.tuning.characterise.cuts import LEAST_STOPS, Cut
from hil.tuning.characterise.lobes import HALF_POWER_DB, climb, edges, fitted_top, lobes
from hil.tuning.characterise.scan import Scan

Figures = dict[str, float]  # NaN for one that the data does not give
_DRAWS, _FEW_DRAWS, _MANY_BEAMS = 24, 8, 64  # of the bootstrap; and for more beams than that
# Errors of reading figures off the finely drawn curve, as beams without noise show them.
_READING_STEPS, _READING_DB = 0.03, 0.01
_TWIN_DB = 3.0  # the lobe that was aimed at is the main one, unless another is stronger by more
_SQUINT_SHARE, _SQUINT_POINTS = 0.05, 7  # of the frequency to each side, in which peaks are found


def stops_through(scan: Scan, stop: int, axis: int, values: np.ndarray) -> np.ndarray:
    """The measured stops along an axis through one stop, in rising order."""
    others = np.delete(scan.stops, axis, axis=1)
    rows = np.flatnonzero((others == others[stop]).all(axis=1) & np.isfinite(values).all(axis=1))
    return rows[np.argsort(scan.stops[rows, axis])]


@dataclass(frozen=True)
class BeamCut:
    """A beam along one axis, through its strongest stop."""

    unit: str
    cut: Cut
    frequencies_hz: np.ndarray
    aim: float
    mirror: float
    plate: Cut | None

    @classmethod
    def of(cls, scan: Scan, beam: int, axis: int, column: int) -> "BeamCut | None":
        values = scan.values[:, beam]
        if axis >= len(scan.axes) or not np.isfinite(values[:, column]).any():
            return None
        rows = stops_through(scan, int(np.nanargmax(abs(values[:, column]))), axis, values)
        if len(rows) < LEAST_STOPS:
            return None
        unit, positions = scan.axes[axis].unit, scan.stops[rows, axis]
        aim, mirror = (
            math.nan if at is None else at[beam, axis] for at in (scan.aims, scan.mirrors)
        )
        if unit == "deg" and np.ptp(positions) + 1.5 * np.diff(positions).max() >= 360:
            # A whole turn has no ends, so they are put behind the beam.
            front = positions[abs(values[rows, column]).argmax()]
            positions, aim, mirror = (
                front + (p - front + 180) % 360 - 180 for p in (positions, aim, mirror)
            )
            positions, order = np.unique(positions.round(6), return_index=True)
            rows = rows[order]
        plate = None
        if scan.plate is not None and np.isfinite(scan.plate[rows]).all():
            plate = Cut(positions, scan.plate[rows], column, scan.coherent)
        cut = Cut(positions, values[rows], column, scan.coherent)
        return cls(unit, cut, scan.frequencies_hz, aim, mirror, plate)

    @classmethod
    def of_plate(cls, scan: Scan, axis: int, column: int) -> "BeamCut | None":
        if scan.plate is None:
            return None
        alone = replace(scan, values=scan.plate[:, None], plate=None, aims=None, mirrors=None)
        return cls.of(alone, 0, axis, column)

    def levels_db(self, values: np.ndarray | None = None) -> np.ndarray:
        """At `cut.fine`."""
        cut = self.cut
        values = cut.values if values is None else values
        return amplitude_db(cut.curve(values[:, [cut.column]])(cut.fine)[:, 0])

    def main_lobe(self) -> tuple[float, float]:
        """Where it is; and where a slightly stronger twin is, as one bit may give, or NaN."""
        x, levels_db = self.cut.fine, self.levels_db()
        top = int(levels_db.argmax())
        aimed = climb(x, levels_db, self.aim) if math.isfinite(self.aim) else top
        if 0 < levels_db[top] - levels_db[aimed] < _TWIN_DB:
            return x[aimed], x[top]
        return x[top], math.nan

    def figures(
        self,
        main_lobe: tuple[float, float],
        values: np.ndarray | None = None,
        plate_values: np.ndarray | None = None,
    ) -> Figures:
        """For its own values, or for others at the same stops."""
        cut, unit, levels_db = self.cut, self.unit, self.levels_db(values)
        x, curve = cut.fine, cut.curve(values)
        found = lobes(x, levels_db, climb(x, levels_db, main_lobe[0]), main_lobe[1])
        at_peak = np.array([found.peak])
        figures = {
            f"peak_{unit}": found.peak,
            "peak_db": found.peak_db,
            f"pointing_error_{unit}": found.peak - self.aim,
            f"beamwidth_{unit}": found.width,
            "sidelobe_db": found.side_db,
            "mirror_lobe_db": math.nan,
        }
        mirror = self.mirror if math.isfinite(self.mirror) else main_lobe[1]
        if x[0] <= mirror <= x[-1] and not found.extent[0] <= mirror <= found.extent[1]:
            near = abs(x - mirror) <= np.fmax(found.width / 2, x[1] - x[0])
            figures["mirror_lobe_db"] = float(levels_db[near].max()) - found.peak_db
        band_db = amplitude_db(curve(at_peak)[0])
        if self.plate:
            plate = self.plate.curve(plate_values)
            plate_db = amplitude_db(plate(at_peak)[0, cut.column])
            figures["gain_over_plate_db"] = found.peak_db - plate_db
        if len(self.frequencies_hz) > 2 and (np.diff(self.frequencies_hz) > 0).all():
            figures |= self._over_band(
                band_db, found.peak, cut.values if values is None else values
            )
        return figures

    def _over_band(self, band_db: np.ndarray, peak: float, values: np.ndarray) -> Figures:
        cut, band_hz, column = self.cut, self.frequencies_hz, self.cut.column
        ends_hz = edges(band_hz, band_db, column, band_db[column] - HALF_POWER_DB)
        inside = ~((band_hz < ends_hz[0]) | (band_hz > ends_hz[1]))
        top = climb(band_hz, band_db, band_hz[column])
        low_hz, high_hz = edges(band_hz, band_db, top, band_db[top] - HALF_POWER_DB)
        figures = {"bandwidth_hz": high_hz - low_hz, "bandwidth_over_hz": math.nan}
        if math.isnan(high_hz - low_hz):  # the sweep ends first
            figures["bandwidth_over_hz"] = np.fmin(high_hz, band_hz[-1]) - np.fmax(
                low_hz, band_hz[0]
            )
        near = np.flatnonzero(inside & (abs(band_hz / band_hz[column] - 1) <= _SQUINT_SHARE))
        near = np.unique(near[np.linspace(0, len(near) - 1, _SQUINT_POINTS).round().astype(int)])
        slope = math.nan
        if len(near) > 2:
            cuts_db = amplitude_db(cut.curve(values[:, near])(cut.fine)).T
            peaks = [fitted_top(cut.fine, each, climb(cut.fine, each, peak))[0] for each in cuts_db]
            slope = np.polyfit((band_hz[near] - band_hz[column]) / 1e9, peaks, 1)[0]
        return figures | {f"squint_{self.unit}_per_ghz": slope}

    def measured(self, rival: "BeamCut | None", beams: int) -> tuple[Figures, Figures]:
        """The figures and their uncertainties. `rival` is the same beam through another gate."""
        main_lobe = self.main_lobe()
        figures = self.figures(main_lobe)
        if not self.cut.stands_out:
            unknown = dict.fromkeys(figures, math.nan)
            return unknown | {"peak_db": figures["peak_db"]}, unknown
        draws = _FEW_DRAWS if beams > _MANY_BEAMS else _DRAWS
        plates = self.plate.resampled(draws) if self.plate else [None] * draws
        drawn = zip(self.cut.resampled(draws), plates, strict=True)
        table = np.array(
            [
                [each.get(key, math.nan) for key in figures]
                for each in (self.figures(main_lobe, *pair) for pair in drawn)
            ]
        )
        own = np.array(list(figures.values()))
        counts = np.isfinite(table).sum(axis=0)
        variances = np.nansum((table - own) ** 2, axis=0) / np.where(counts, counts, np.nan)
        least = {"db": _READING_DB, self.unit: _READING_STEPS * np.diff(self.cut.fine[:2])[0]}
        variances += np.square([least.get(key.rpartition("_")[2], 0) for key in figures])
        if rival:
            other = rival.figures(main_lobe)
            variances += np.nan_to_num(own - [other.get(key, math.nan) for key in figures]) ** 2
        return figures, dict(zip(figures, np.sqrt(variances + 0 * own).tolist(), strict=True))
