"""A time gate around the path by way of the surface, found from the data.

Leakage and the room's own echoes are the same under every pattern, so the surface is where the
delay profile differs most between patterns. The gate ends midway to the nearest other arrivals.

A real surface is itself several arrivals: a prompt reflection, and then its elements' ringing. To
cut between them would make a mirror lobe that is not there. They are told from echoes by having
the surface's own radiation pattern, and by fading smoothly.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hil.rf.decibels import power_db
from hil.tuning.characterise.near_echoes import NearArrivals
from hil.tuning.characterise.scan import Scan

# A cell is one over the span of the sweep. Set on closed-form beams with echoes, which the tests
# repeat with other seeds.
LEAST_POINTS = 16
_KAISER_BETA = 6.0  # side lobes of -44 dB, and a main lobe of 2.2 cells to each side
_LEAST_WEIGHT = 0.2  # of that window, under which the gate spoils the band's edges
_PADDING = 4  # delays to a cell, in the profile and in the gate
_FIRST_DB = 8.0  # an earlier arrival this much weaker is the direct one, and the strongest an echo
_ARRIVAL_DB = 38.0  # below the surface's, down to which an arrival is kept out
_SPREAD_DB = 15.0  # below its peak, down to which the surface's own spread in delay is kept in
_LEAST_CELLS, _MARGIN_CELLS = 1.0, 2.5  # to each side; and beyond that spread
_OWN_SHARE = 0.1  # of what arrives by way of the surface, at least, changes with the pattern
_UNLIKE_SHARE, _CLEAR = 0.01, 4.0  # of some arrival, and times the noise: or the beams are alike
_SHOULDER = 0.5  # of the steepest fall so far
_CELLS_PER_DB = 0.02  # by which the gate's end moves from midway towards a weaker arrival
# Set on those beams, and on the two Glasgow tiles' sweeps.
_RINGING_PERIODS, _OWN_LIKENESS = 20, 0.2  # of the carrier; least share that follows the surface
_SLOPE_CELLS = 2.5  # a gate that is narrower on a side needs the near echoes taken off first
_RIVAL_CELLS = 1.0, 0.5  # without near echoes, and with them
_SAMPLED_TRACES, _BLOCK_VALUES = 4000, 1_000_000


@dataclass(frozen=True)
class Gate:
    frequencies_hz: np.ndarray
    delay_s: float  # of the surface
    before: float  # cells that are kept
    after: float
    delays_s: np.ndarray  # of the profiles, with the surface in the middle
    everything: np.ndarray  # mean power
    changing: np.ndarray  # and the part of it that changes with the pattern
    near: NearArrivals | None  # where an echo is so near that it must be subtracted

    @property
    def cell_s(self) -> float:
        return _cell_s(self.frequencies_hz)

    @property
    def span_s(self) -> tuple[float, float]:
        return self.delay_s - self.before * self.cell_s, self.delay_s + self.after * self.cell_s

    def rival(self) -> "Gate":
        """A wider one that might as well have been chosen."""
        cells = _RIVAL_CELLS[self.near is not None]
        return replace(self, before=self.before + cells, after=self.after + cells)

    def apply(self, scan: Scan) -> Scan:
        """Gated, with the surface's delay taken off, and without the edges of the band."""
        from scipy import fft
        from skrf import Network
        from skrf.time import time_gate

        # The gate is linear, so scikit-rf's answer to one impulse serves for every trace.
        count, kept = len(self.frequencies_hz), usable(self.frequencies_hz)
        size = _PADDING * count
        padded_hz = np.arange(size) / (count * self.cell_s)
        impulse = Network(f=padded_hz, f_unit="Hz", s=np.eye(1, size)[0])
        start_s, stop_s = (
            self.cell_s * np.maximum([self.before, self.after], _SLOPE_CELLS) * [-1, 1]
        )
        kernel = time_gate(impulse, start_s, stop_s, window="boxcar", fft_window=None, t_unit="s")
        passed = fft.fft(kernel.s[:, 0, 0]).astype(np.complex64)
        turned = np.exp(2j * np.pi * self.delay_s * self.frequencies_hz).astype(np.complex64)
        weights = fft.ifft(fft.fft(_window(count), size) * passed)[:count][kept].astype(
            np.complex64
        )

        def gated(traces: np.ndarray) -> np.ndarray:
            rows = traces.reshape(-1, count) * turned
            if self.near:
                rows -= self.near.outside(self.before, self.after, rows)
            rows *= _window(count).astype(np.float32)
            blocks = np.array_split(rows, rows.size // _BLOCK_VALUES + 1)
            done = [fft.ifft(fft.fft(block, size) * passed)[:, :count][:, kept] for block in blocks]
            return (np.concatenate(done) / weights).reshape(*traces.shape[:-1], -1)

        return scan.mapped(gated, self.frequencies_hz[kept])


def _window(count: int) -> np.ndarray:
    return np.kaiser(count, _KAISER_BETA)


def _cell_s(frequencies_hz: np.ndarray) -> float:
    return float(1 / (len(frequencies_hz) * (frequencies_hz[1] - frequencies_hz[0])))


def usable(frequencies_hz: np.ndarray) -> np.ndarray:
    return _window(len(frequencies_hz)) >= _LEAST_WEIGHT


def obstacle(frequencies_hz: np.ndarray, coherent: bool, column: int) -> str | None:
    """Why traces cannot be gated for the frequency of that column, if they cannot."""
    steps_hz = np.diff(frequencies_hz)
    if not coherent:
        return "the readings have no steady phase"
    if len(frequencies_hz) < LEAST_POINTS:
        return f"the sweep has fewer than {LEAST_POINTS} frequencies"
    if steps_hz.min() <= 0 or np.ptp(steps_hz) > 0.01 * steps_hz.mean():
        return "the sweep's frequencies do not rise evenly"
    if not usable(frequencies_hz)[column]:
        return "the frequency lies at the edge of the sweep"
    return None


def find_gate(scan: Scan) -> Gate:
    from scipy import fft

    values = scan.values
    if scan.uniform is not None:
        values = np.concatenate([values, scan.uniform[:, None]], axis=1)
    stops, beams, count = values.shape
    some = np.nan_to_num(values[:: stops * beams // _SAMPLED_TRACES + 1])
    echoes = fft.ifft(some * _window(count).astype(np.float32), _PADDING * count)
    everything = (abs(echoes) ** 2).mean(axis=(0, 1))
    changing = echoes.var(axis=1).mean(axis=0) if beams > 1 else np.zeros(1)
    clear = changing > _CLEAR * np.median(changing)
    by_pattern = (clear & (changing > _UNLIKE_SHARE * everything + 1e-6 * everything.max())).any()
    if not by_pattern:  # one beam, or twins: what changes with the position must do
        changing = echoes.var(axis=0).mean(axis=0) if len(some) > 1 else everything
    # Strong leakage changes a little too, as the instrument drifts.
    own = changing * np.minimum(changing / (_OWN_SHARE * everything + 1e-37), 1)
    middle, first = len(own) // 2, int(own.argmax())
    if by_pattern:
        own = np.roll(own, middle - first)
        strong = [n for n in _peaks(own) if own[n] > own[middle] * 10 ** (-_FIRST_DB / 10)]
        first += min((n for n in strong if n > middle // 2), default=middle) - middle
    everything, changing = (np.roll(each, middle - first) for each in (everything, changing))
    cell_s = _cell_s(scan.frequencies_hz)
    delay_s = first % len(changing) * cell_s / _PADDING
    traces = some * np.exp(2j * np.pi * delay_s * scan.frequencies_hz).astype(np.complex64)
    arrivals = NearArrivals.of(traces.reshape(-1, count))

    def is_own(cells: float) -> bool:
        # Ringing fades smoothly in what the patterns change, where an echo makes a hump.
        humps = _arrivals(changing[middle :: int(np.sign(cells))], changing[middle])
        if by_pattern and any(abs(n / _PADDING - abs(cells)) < _LEAST_CELLS for n in humps):
            return False
        periods = abs(cells) * cell_s * scan.frequencies_hz.mean()
        if periods >= _RINGING_PERIODS:
            return False
        # A lone beam shows little likeness, but ringing follows any prompt reflection.
        prompt = _arrivals(everything[middle::-1], changing[middle])[:1]
        if not by_pattern and cells > 0 and any(is_own(-n / _PADDING) for n in prompt):
            return True
        return arrivals.likeness(cells, traces) > _OWN_LIKENESS

    before, after = (
        _reach(everything[middle::step], changing[middle::step], count, step, is_own)
        for step in (-1, 1)
    )
    delays_s = delay_s + (np.arange(len(changing)) - middle) * cell_s / _PADDING
    near = arrivals if min(before, after) < _SLOPE_CELLS else None
    return Gate(scan.frequencies_hz, delay_s, before, after, delays_s, everything, changing, near)


def _peaks(profile: np.ndarray) -> np.ndarray:
    return np.flatnonzero((profile[1:-1] > profile[:-2]) & (profile[1:-1] >= profile[2:])) + 1


def _arrivals(profile: np.ndarray, surface: float) -> list[int]:
    """In a profile that starts at the surface's peak, whose power is given."""
    least = max(surface * 10 ** (-_ARRIVAL_DB / 10), 4 * np.median(profile))
    others = [n for n in _peaks(profile) if n > _PADDING and profile[n] > least]
    # One that is too near to make a peak makes a shoulder, where the fall slackens.
    slope = np.diff(power_db(profile))
    slack = slope > _SHOULDER * np.minimum.accumulate(slope)
    shoulders = (n for n in _peaks(slope) if slack[n] and slope[n] < 0 and profile[n] > least)
    others += [n + _PADDING // 2 for n in shoulders if n > _PADDING]
    return sorted(others)


def _reach(
    everything: np.ndarray,
    changing: np.ndarray,
    count: int,
    side: int,
    is_own: Callable[[float], bool],
) -> float:
    """Cells to keep on one side, from profiles that start at the surface's peak."""
    spread = int(np.argmax(changing < changing[0] * 10 ** (-_SPREAD_DB / 10))) or len(changing)
    last, reach = 0, np.inf  # the surface's own last arrival
    for n in _arrivals(everything, changing[0]):
        if not is_own(side * n / _PADDING):
            weaker_db = power_db(changing[0]) - power_db(everything[n])
            reach = (last + n) / _PADDING / 2 + _CELLS_PER_DB * weaker_db
            break
        last = n
    reach = min(reach, max(spread, last) / _PADDING + _MARGIN_CELLS)
    return round(_PADDING * min(max(reach, _LEAST_CELLS), count / 2 - 2)) / _PADDING
