"""Watch the link after a switch, to see whether the surface needs longer than its driver waits."""

from dataclasses import dataclass

import numpy as np

from hil.tuning.calibrate.probing import Probing

_PAUSES_S = (0.0, 0.0, 0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.0, 0.0)  # before each sweep
_SWITCHES = 4
_BINS = 32  # in a sweep, whose points follow one another in time
_SETTLED = 0.05  # share of the step that may remain
POINTS = _SWITCHES * len(_PAUSES_S) + 1
WAITING_S = (_SWITCHES + 1) * sum(_PAUSES_S)


@dataclass(frozen=True)
class Settling:
    times_s: np.ndarray  # after the driver's own wait has ended
    remaining: np.ndarray  # share of the step in amplitude; NaN where it is lost in noise
    bounds_s: tuple[float, float] | None  # unsettled at the first, settled by the second
    wait_s: float  # that the calibration must add to each point


def measure_settling(probing: Probing, pair: np.ndarray) -> Settling:
    """Switch to and fro between two patterns of unlike level. Amplitudes alone ignore drift."""
    session, clock = probing.session, probing.session.bench.clock
    first = probing.levels(pair[1:], "settling", sum(_PAUSES_S))
    levels, ends_s = [], []
    for switch in range(_SWITCHES):
        for pause_s in _PAUSES_S:
            clock.sleep(0.0 if session.replaying else pause_s)
            levels.append(probing.levels(pair[switch % 2, None], "settling"))
            ends_s.append(clock.now())
    ends = np.reshape(session.remember(lambda: {"ends_s": ends_s})["ends_s"], (_SWITCHES, -1))
    sweeps = np.reshape(levels, (*ends.shape, -1)).astype(float)
    final = sweeps[:, -3:].mean(axis=1)
    step = np.vstack([first, final[:-1]]) - final
    starts = np.unique(np.arange(_BINS) * step.shape[1] // _BINS)
    weight = np.add.reduceat((step**2).sum(axis=0), starts) + 1e-300
    left = ((sweeps - final[:, None]) * step[:, None]).sum(axis=0)
    remaining = np.add.reduceat(left, starts, axis=1) / weight
    limit = 5 * np.sqrt(sweeps[:, -3:].var(axis=1, ddof=1).mean() * 4 / 3 / weight)
    remaining = np.where(limit < 0.6, remaining, np.nan)
    receiver = session.bench.receivers[probing.spectrum.reading.receiver]
    within_s = session.settling_s + starts / step.shape[1] * receiver.sweep_time_s
    # The median, since a fault or a resumed run lengthens one switch.
    times_s = (np.median(ends - ends[:, :1], axis=0)[:, None] + within_s).ravel()
    unsettled = (abs(remaining) > np.maximum(limit, _SETTLED)).ravel()
    seen_s = times_s[np.isfinite(remaining).ravel()]
    bounds_s = (0.0, session.settling_s) if len(seen_s) else None
    if unsettled.any():
        last_s = float(times_s[unsettled].max())
        bounds_s = last_s, float(min(seen_s[seen_s > last_s], default=2 * last_s))
    # Beyond the wait that the session has found for itself.
    wait_s = bounds_s[1] - session.settling_s if bounds_s else 0.0
    return Settling(times_s, remaining.ravel(), bounds_s, wait_s)
