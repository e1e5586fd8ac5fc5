"""Find out whether a trace depends on the pattern before it, and how long to wait so it doesn't."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from hil.bench.readings import Reading
from hil.campaign.engine import Engine
from hil.campaign.pairing import thresholds as limit
from hil.campaign.pairing.signals import freedom, is_coarse, least_noise, power, repeatable
from hil.campaign.points import Patterns, Values
from hil.campaign.stepping import Stepper
from hil.errors import DeviceError

_A, _B = 0, 1
_DELAYS = ((1,), (2,), (3,), (4,), (1, 2, 3))  # in sweeps: a queue of that depth, or an average
_STEPPED = (0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 0, 1, 1, 1, 1, 0, 0, 1, 0, 0, 0, 1, 1, 0)
_WAITS_S = (0.0, *np.geomspace(limit.SHORTEST_WAIT_S, limit.REST_S, 15))  # four halvings
_ALIKE = 1.3  # levels within this ratio are too close to tell apart in whole decibels
_STEP = 0.13  # of an amplitude: a little over one decibel
_NOT_BY_WAITING = (
    "{}: its trace shows the pattern before the one on the board, "
    f"even {limit.REST_S:g} s after the switch. Check that the board latches each pattern as it "
    "comes, and that the receiver neither averages over sweeps nor buffers them. If either is "
    "slower than that, set `settling` or `lag`."
)


@dataclass
class ExtraSettling:
    wait_s: float = 0.0  # needed beyond the driver's own
    noise: dict[str, float] = field(default_factory=dict)  # variance, of each reading that tells


class _Contrast:
    """One reading's traces of one pattern, another, the first again, and that with no switch."""

    def __init__(self, reading: Reading, traces: np.ndarray) -> None:
        first, self.other, second, repeated = traces
        self.own = (first + second + repeated) / 3
        self.freedom = freedom(traces)
        self._strays = traces[[0, 2, 3]] - self.own
        self._after_switch = abs(np.array([first, second]) - repeated) ** 2
        self._floor = least_noise(reading, traces)
        # The noise of a difference. Where there are values enough, it is that of the closest pair,
        # since the two switches may not have leaked alike.
        apart = [power(first - second), *self._after_switch.mean(axis=1) * 2]
        self._apart = max(min(apart) if self.freedom >= 8 else apart[0], 2 * self._floor)
        self.noise = max(1.5 * float(power(self._strays)), self._floor)
        self.size = float(power(self.other - self.own))
        self._coarse = is_coarse(reading, traces)

    @property
    def only_flickers(self) -> bool:
        """A coarse level of one pattern moves by a step at most, and the other's is well apart."""
        step = _STEP * abs(self.own[0])
        return bool(self._coarse and np.ptp(self._strays.real) < step and self.size > 3 * step**2)

    @property
    def steady(self) -> bool:
        """The patterns differ clearly, and one strays towards the other no more than sideways."""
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
        left = np.cumsum(self._after_switch, axis=1) / lengths
        chance = self._apart * (1 + 12 / np.sqrt(lengths))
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


def follows_earlier(reading: Reading, traces: np.ndarray, shown: Sequence[int]) -> bool:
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


class _Sweeps:
    """The check's sweeps so far. Patterns go by their number: A, B, then spares for A."""

    def __init__(self, engine: Engine, patterns: Sequence[Patterns]) -> None:
        self._engine, self._patterns = engine, patterns
        self.shown: list[int] = []
        self._points: list[Values] = []

    def add(self, order: Iterable[int], wait_s: float, rest_s: float = 0.0) -> None:
        """The pattern before is shown again first, for `rest_s`, in case a fault came between."""
        for which in order:
            before = self._patterns[self.shown[-1] if self.shown else _B], rest_s
            self._points.append(self._engine.check_sweep(self._patterns[which], wait_s, before))
            self.shown.append(which)

    def traces(self, reading: int, sweeps: Iterable[int] | None = None) -> np.ndarray:
        points = self._points if sweeps is None else [self._points[sweep] for sweep in sweeps]
        return repeatable(self._engine.readings[reading], [point[reading] for point in points])

    def contrast(self, reading: int, sweeps: Iterable[int]) -> _Contrast:
        return _Contrast(self._engine.readings[reading], self.traces(reading, sweeps))

    def one_level(self, readings: list[int], sweeps: Iterable[int]) -> bool:
        """Whether those readings are single levels, too alike to tell the patterns apart."""
        each = [self.traces(reading, sweeps) for reading in readings]
        return all(freedom(t) == 1 and t.max() <= _ALIKE * t.min() for t in each)


def find_settling(engine: Engine, patterns: Sequence[Patterns]) -> ExtraSettling:
    """Four sweeps on a sound bench. Otherwise four at rest, and four to find the wait or cause."""
    readings, sweeps = engine.readings, _Sweeps(engine, patterns)
    sweeps.add((_A, _B, _A, _A), 0.0)
    quick = [sweeps.contrast(number, range(4)) for number in range(len(readings))]
    passed = [n for n, contrast in enumerate(quick) if contrast.steady and contrast.free_of_leak]
    found = ExtraSettling(noise={readings[n].name: quick[n].noise for n in passed})
    # A reflection that the surface hardly changes need not tell, if the same sweep's S21 does.
    sound = {readings[n].receiver for n in passed}
    if not (doubted := [n for n, reading in enumerate(readings) if reading.receiver not in sound]):
        return found
    sweeps.add((_B, _B), limit.REST_S)
    for other in (_A, *range(2, len(patterns))):
        sweeps.add([other], limit.REST_S)
        if not sweeps.one_level(doubted, (4, 5, -1)):
            break
    else:
        return found
    sweeps.add([_B], limit.REST_S)
    at_rest = {number: sweeps.contrast(number, (4, -2, -1, 5)) for number in doubted}
    if contrasts := {n: c for n, c in at_rest.items() if c.steady or c.only_flickers}:
        if (wait_s := _shortest_wait_s(sweeps, contrasts, other)) is not None:
            found.wait_s = limit.WAIT_MARGIN * wait_s
            found.noise |= {readings[n].name: contrast.noise for n, contrast in contrasts.items()}
    elif other == _A:
        # No shift of the whole order maps onto itself, and no sum of its shifts looks like a door
        # that opens and shuts.
        sweeps.add((_A, _B, _B, _A), 0.0)
        for number in doubted:
            if follows_earlier(readings[number], sweeps.traces(number), sweeps.shown):
                raise DeviceError(_NOT_BY_WAITING.format(readings[number].receiver))
    return found


def _shortest_wait_s(sweeps: _Sweeps, contrasts: dict[int, _Contrast], other: int) -> float | None:
    """By bisection, switching between B and the other; None if the scene moved meanwhile."""
    low, high, rest_s = 0, len(_WAITS_S) - 1, 0.0
    # Spares have used up sweeps, so only a bench that fails at once gets the whole search.
    middle = high // 2 if other == _A else 0
    while low < high:
        which = other if sweeps.shown[-1] == _B else _B
        sweeps.add([which], _WAITS_S[middle], rest_s)
        settled = [c.settled(sweeps.traces(n, [-1])[0], which == _B) for n, c in contrasts.items()]
        if None in settled:
            return None
        low, high = (low, middle) if all(settled) else (middle + 1, high)
        middle, rest_s = (low + high) // 2, 0.0 if all(settled) else limit.REST_S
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
