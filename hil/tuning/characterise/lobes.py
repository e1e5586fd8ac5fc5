"""The main lobe of a cut, and the highest of the others."""

import math
from typing import NamedTuple

import numpy as np

HALF_POWER_DB = 10 * math.log10(2)
_TOP_DB = 2.0  # of a lobe, to which a quartic is fitted, so that noise averages out
_DIP_DB = 1.0  # by which the level must rise again for a lobe to have ended


class Lobes(NamedTuple):
    peak: float  # position
    peak_db: float
    edges: tuple[float, float]  # at half power; NaN where the cut ends first
    extent: tuple[float, float]  # to the first dips
    side: float  # position of the highest other lobe; NaN if there is none
    side_db: float  # against the peak

    @property
    def width(self) -> float:
        return self.edges[1] - self.edges[0]


def climb(x: np.ndarray, levels_db: np.ndarray, start: float) -> int:
    """The top of the lobe that holds `start`. Ripple does not stop the climb."""
    top = int(abs(x - start).argmin())
    while True:
        low, high = _within(levels_db, top, levels_db[top] - _DIP_DB)
        if not levels_db[higher := low + int(levels_db[low:high].argmax())] > levels_db[top]:
            return top
        top = higher


def _within(levels_db: np.ndarray, index: int, least_db: float) -> tuple[int, int]:
    """The slice around an index in which the level stays at or above `least_db`."""
    below = np.flatnonzero(levels_db < least_db)
    after = int(np.searchsorted(below, index))
    return below[after - 1] + 1 if after else 0, below[after] if after < len(below) else len(
        levels_db
    )


def fitted_top(x: np.ndarray, levels_db: np.ndarray, top: int) -> tuple[float, float]:
    """Position and level of the lobe whose highest point has that index."""
    low, high = _within(levels_db, top, levels_db[top] - _TOP_DB)
    own = levels_db[low:high]
    if high - low < 8 or top in (0, len(x) - 1) or own.max() > levels_db[top]:
        return float(x[top]), float(levels_db[top])
    quartic = np.polyfit(np.linspace(-1, 1, len(own)), own, 4)
    fitted = np.polyval(quartic, np.linspace(-1, 1, 1001))
    return float(x[low] + (x[high - 1] - x[low]) * fitted.argmax() / 1000), float(fitted.max())


def edges(x: np.ndarray, levels_db: np.ndarray, top: int, least_db: float) -> tuple[float, float]:
    """Where the level first falls to `least_db` on each side of an index; NaN if it does not."""
    low, high = _within(levels_db, top, least_db)

    def crossing(outer: int, inner: int) -> float:
        if not 0 <= outer < len(x):
            return math.nan
        return float(np.interp(least_db, levels_db[[outer, inner]], x[[outer, inner]]))

    return crossing(low - 1, low), crossing(high, high - 1)


def _extent(levels_db: np.ndarray, top: int) -> tuple[int, int]:
    """A lobe runs past half power, to the dip after which the level rises again."""
    low, high = _within(levels_db, top, levels_db[top] - HALF_POWER_DB)

    def dip(outwards: np.ndarray) -> int:
        risen = outwards > np.minimum.accumulate(outwards) + _DIP_DB
        return int(outwards[: risen.argmax()].argmin()) + 1 if risen.any() else len(outwards)

    return low - dip(levels_db[:low][::-1]), high + dip(levels_db[high:])


def lobes(x: np.ndarray, levels_db: np.ndarray, top: int, twin: float = math.nan) -> Lobes:
    """Of the lobe whose top has that index. A lobe at `twin` does not count as a side lobe."""
    peak, peak_db = fitted_top(x, levels_db, top)
    (low, high), others_db = _extent(levels_db, top), levels_db.copy()
    others_db[low:high] = -np.inf
    if math.isfinite(twin):
        others_db[slice(*_extent(levels_db, climb(x, levels_db, twin)))] = -np.inf
    side, side_db = math.nan, math.nan
    if np.isfinite(others_db).any():
        side, side_db = fitted_top(x, levels_db, int(others_db.argmax()))
    half = edges(x, levels_db, top, peak_db - HALF_POWER_DB)
    return Lobes(peak, peak_db, half, (x[low], x[high - 1]), side, side_db - peak_db)
