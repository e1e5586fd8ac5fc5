"""Find out whether a trace depends on the pattern before it, and how long to wait so it doesn't."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from hil.bench.readings import Reading
from hil.campaign.engine import Engine
from hil.campaign.pairing import thresholds as limit
from hil.campaign.pairing.signals import freedom, least_noise, power, repeatable
from hil.campaign.points import Patterns
from hil.campaign.stepping import Stepper
from hil.errors import DeviceError

# Which of two patterns each sweep shows. No shift of the whole order maps onto itself, and no sum
# of its shifts looks like a door that opens and shuts.
_QUICK, _RESTED, _FURTHER = (0, 1, 0, 0), (1, 0, 1, 1), (1, 0, 1, 0)
_DELAYS = ((1,), (2,), (3,), (4,), (1, 2, 3))  # in sweeps: a queue of that depth, or an average
_STEPPED = (0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 0, 1, 1, 1, 1, 0, 0, 1, 0, 0, 0, 1, 1, 0)
_WAITS_S = (0.0, *np.geomspace(limit.SHORTEST_WAIT_S, limit.REST_S, 15))  # four halvings
_ALIKE = 1.3  # levels within this ratio are too close to tell apart in whole decibels
_NOT_BY_WAITING = (
    "{}: its trace shows the pattern before the one on the board, "
    f"even {limit.REST_S:g} s after the switch. Check that the board latches each pattern as it "
    "comes, and that the receiver neither averages over sweeps nor buffers them. If either is "
    "slower than that, set `settling` or `lag`."
)
Pair = tuple[Patterns, Patterns]


@dataclass
class ExtraSettling:
    wait_s: float = 0.0  # needed beyond the driver's own
    noise: dict[str, float] = field(default_factory=dict)  # variance, of each reading that tells


class _Contrast:
    """One reading's traces of two patterns, shown in the order A, B, A, A."""

    def __init__(self, reading: Reading, traces: np.ndarray) -> None:
        first, self.other, second, repeated = traces
        self.own = (first + second + repeated) / 3
        self.freedom = freedom(traces)
        self._strays = traces[[0, 2, 3]] - self.own
        self._after_switch = (first + second) / 2 - repeated
        self._floor = least_noise(reading, traces)
        self._switched_noise = max(float(power(first - second)) / 2, self._floor)
        self.noise = max(1.5 * float(power(self._strays)), self._floor)
        self.size = float(power(self.other - self.own))

    @property
    def steady(self) -> bool:
        """The patterns differ clearly, and A strays towards B no more than in other directions."""
        if not self.size > limit.contrast_ratio(self.freedom) * self.noise:
            return False
        towards = (self._strays @ (self.other - self.own).conj()).real / len(self.own)
        along = 1.5 * np.mean(towards**2) / self.size
        across = (self.noise - along) / (self.freedom - 1) if self.freedom > 1 else self.noise
        chance = limit.NOISE_SIGMAS**2 * max(across, self._floor / self.freedom)
        return bool(along <= chance + limit.LEAK**2 * self.size)

    @property
    def free_of_leak(self) -> bool:
        # A sweep's first values come soonest after the switch, so each head is tested.
        lengths = np.arange(1, len(self.own) + 1)
        left = np.cumsum(abs(self._after_switch) ** 2) / lengths
        chance = 1.5 * self._switched_noise * (1 + 12 / np.sqrt(lengths))
        return bool((left <= chance + limit.LEAK**2 * self.size).all())

    def settled(self, trace: np.ndarray, shows_own: bool) -> bool | None:
        """Whether a trace just after a switch is the new pattern's; None if it is neither's."""
        new, old = (self.own, self.other) if shows_own else (self.other, self.own)
        if max(power(trace - new), power(trace - old)) > 2 * (self.size + self.noise):
            return None
        leak = np.cumsum(((trace - new) * (old - new).conj()).real)
        whole = np.cumsum(abs(old - new) ** 2)
        sigma = np.sqrt(2 * self.noise * (1 + 8 / self.freedom))
        # Drift is alike along a trace, so a long head is allowed as much as a short one.
        allowed = limit.LEAK * whole + limit.NOISE_SIGMAS * sigma * np.sqrt(whole)
        drift = np.sqrt(self.noise / self.size) * whole
        return bool((leak <= allowed + drift).all() and leak[-1] < whole[-1] / 2)


def follows_earlier(reading: Reading, traces: np.ndarray, shown: tuple[int, ...]) -> bool:
    """Whether a regression on the patterns of earlier sweeps explains far more."""
    order = np.array(shown, float)

    def unexplained(rows: np.ndarray, delays: tuple[int, ...]) -> float:
        terms = [np.roll(order, delay)[-len(rows) :] for delay in (0, *delays)]
        design = np.column_stack([np.ones(len(rows)), *terms])
        return float(power(rows - design @ np.linalg.lstsq(design, rows)[0]))

    for delays in _DELAYS:
        rows = traces[max(delays) :]
        if (spare := len(rows) - 2 - len(delays)) > 2:
            without = unexplained(rows, ())
            left = max(unexplained(rows, delays), least_noise(reading, rows) / 3)
            matters = without > limit.LEAK**2 * power(rows - rows.mean(axis=0))
            if matters and without > limit.certain_ratio(spare) * left:
                return True
    return False


def _one_level(traces: np.ndarray) -> bool:
    return freedom(traces) == 1 and traces.max() <= _ALIKE * traces.min()


def _sweeps(engine: Engine, pair: Pair, order: tuple[int, ...], wait_s: float) -> list[np.ndarray]:
    """Each reading's traces, for all but the first of `order`, which is only shown.

    So is the pattern before each sweep, again, in case a fault came between.
    """
    points = [
        engine.check_sweep(pair[which], wait_s, (pair[before], 0.0))
        for before, which in pairwise(order)
    ]
    columns = zip(engine.readings, zip(*points, strict=True), strict=True)
    return [repeatable(reading, values) for reading, values in columns]


def find_settling(engine: Engine, patterns: Sequence[Patterns]) -> ExtraSettling:
    """Four sweeps on a sound bench. Otherwise four at rest, and four to find the wait or the cause.

    Of the three unlike `patterns`, the last is a spare, should the first two give the same level.
    """
    readings, pair, shown = engine.readings, (patterns[0], patterns[1]), tuple[int, ...](_QUICK)
    quick = _sweeps(engine, pair, (1, *_QUICK), 0.0)
    passed = {
        reading: contrast.noise
        for reading, traces in zip(readings, quick, strict=True)
        if (contrast := _Contrast(reading, traces)).steady and contrast.free_of_leak
    }
    found = ExtraSettling(noise={reading.name: noise for reading, noise in passed.items()})
    # A reflection that the surface hardly changes need not tell, if the same sweep's S21 does.
    sound = {reading.receiver for reading in passed}
    if not (doubted := [n for n, reading in enumerate(readings) if reading.receiver not in sound]):
        return found
    if all(_one_level(quick[n]) for n in doubted):
        pair, shown, quick = (patterns[2], patterns[1]), (), [traces[:0] for traces in quick]
    rested = _sweeps(engine, pair, (_QUICK[-1], *_RESTED), limit.REST_S)
    contrasts = {n: c for n in doubted if (c := _Contrast(readings[n], rested[n])).steady}
    if not contrasts:
        if not all(_one_level(rested[n]) for n in doubted):
            further = _sweeps(engine, pair, (_RESTED[-1], *_FURTHER), 0.0)
            for n in doubted:
                traces = np.vstack([quick[n], rested[n], further[n]])
                if follows_earlier(readings[n], traces, shown + _RESTED + _FURTHER):
                    raise DeviceError(_NOT_BY_WAITING.format(readings[n].receiver))
        return found

    def settled(which: int, wait_s: float, rest_s: float) -> list[bool | None]:
        values = engine.check_sweep(pair[which], wait_s, (pair[1 - which], rest_s))
        return [
            contrast.settled(repeatable(readings[n], [values[n]])[0], which == _RESTED[0])
            for n, contrast in contrasts.items()
        ]

    if (wait_s := _shortest_wait_s(settled)) is not None:
        found.wait_s = limit.WAIT_MARGIN * wait_s
        found.noise |= {readings[n].name: contrast.noise for n, contrast in contrasts.items()}
    return found


def _shortest_wait_s(settled: Callable[[int, float, float], list[bool | None]]) -> float | None:
    """By bisection; None if the scene moved meanwhile."""
    low, high, which, rest_s = 0, len(_WAITS_S) - 1, _RESTED[-1], 0.0
    while low < high:
        middle, which = (low + high) // 2, 1 - which
        verdicts = settled(which, _WAITS_S[middle], rest_s)
        if None in verdicts:
            return None
        low, high, rest_s = (
            (low, middle, 0.0) if all(verdicts) else (middle + 1, high, limit.REST_S)
        )
    return float(_WAITS_S[high])


def steps_too_fast(engine: Engine, stepper: Stepper, pair: Sequence[Patterns]) -> bool:
    """A board that triggers the receiver itself leaves far less time than a reply does."""
    order = _STEPPED[: stepper.size]
    table = np.array([pair[which][0] for which in order])

    def lags() -> bool:
        engine.check_sweeps += 1
        return any(
            follows_earlier(reading, repeatable(reading, values[:, None]), order)
            for reading, values in zip(engine.readings, stepper.one_pass(table)[1], strict=True)
        )

    return lags() and lags()  # twice, since a stray pulse shifts one pass too
