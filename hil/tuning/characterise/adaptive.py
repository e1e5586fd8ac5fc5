"""Which angles to stop at: a coarse pass, and then more where the beams' figures are read."""

from collections.abc import Callable

import numpy as np

from hil.rf.decibels import amplitude_of
from hil.tuning.characterise.beams import BeamCut
from hil.tuning.characterise.lobes import lobes
from hil.tuning.characterise.scan import Scan

# Set on closed-form beams and the simulated link, with other seeds than the tests use.
SHARE = 1 / 3  # of the grid's stops
LEAST_GRID = 45
_COARSE_SHARE, _ROUNDS = 0.75, 2  # of those stops in the first pass, and the passes after it
_RIVAL_DB = 4.0  # below the highest side lobe, where another might yet prove higher
_ELSEWHERE = 0.4  # the weight of a gap away from those lobes
# Stops in one beamwidth that those lobes get even beyond the share: with phases, and without.
_STOPS_IN_WIDTH = 1.3, 2.2


def adaptive_stops(
    angles_deg: np.ndarray, measure: Callable[[np.ndarray], tuple[Scan, int]]
) -> None:
    """`measure` visits some of the rising `angles_deg`, in order. It returns the scan so far,
    gated, and the column of its frequency."""
    budget = int(SHARE * len(angles_deg))
    taken = np.zeros(len(angles_deg), bool)
    chosen = np.linspace(0, len(taken) - 1, int(_COARSE_SHARE * budget)).round().astype(int)
    for number in range(len(angles_deg)):
        taken[chosen] = True
        scan, column = measure(angles_deg[np.sort(chosen)[:: -1 if number % 2 else 1]])
        weights, widest_deg = _needs(scan, column, angles_deg)
        allowed = (budget - taken.sum()) // max(_ROUNDS - number, 1)
        if not len(chosen := _next(angles_deg, taken.copy(), weights, widest_deg, allowed)):
            return


def _needs(scan: Scan, column: int, angles_deg: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each angle: how much a gap matters, and the widest that may be left."""
    weights, widest_deg = np.full(len(angles_deg), _ELSEWHERE), np.full(len(angles_deg), np.inf)
    for beam in range(len(scan.names)):
        if (cut := BeamCut.of(scan.at(np.array([column])), beam, 0, 0)) is None:
            continue
        x, levels_db = cut.cut.fine, cut.levels_db()
        found = lobes(x, levels_db, int(levels_db.argmax()))
        least_db = found.peak_db + np.fmax(found.side_db, -30) - _RIVAL_DB
        below_db = np.minimum(np.interp(angles_deg, x, levels_db, period=360) - least_db, 0)
        weights = np.maximum(weights, amplitude_of(below_db))
        if found.width > 0 and cut.cut.stands_out:
            own_deg = found.width / _STOPS_IN_WIDTH[not cut.cut.is_field]
            widest_deg[below_db == 0] = np.minimum(widest_deg[below_db == 0], own_deg)
    return weights, widest_deg


def _next(
    angles_deg: np.ndarray,
    taken: np.ndarray,
    weights: np.ndarray,
    widest_deg: np.ndarray,
    count: int,
) -> np.ndarray:
    """Halve the gaps that are too wide, and then those that matter most, up to `count`."""
    chosen: list[int] = []
    while True:
        ends = np.flatnonzero(taken)
        gaps_deg, middles = np.diff(angles_deg[ends]), (ends[:-1] + ends[1:]) // 2
        too_wide = gaps_deg > np.minimum.reduceat(widest_deg, ends[:-1])
        worth = (gaps_deg * np.maximum.reduceat(weights, ends[:-1]) + 1e3 * too_wide) * ~taken[
            middles
        ]
        best = int(worth.argmax())
        if not worth[best] or (len(chosen) >= count and not too_wide[best]):
            return np.array(chosen, int)
        taken[middles[best]] = True
        chosen.append(middles[best])
