"""Whether switching the surface changes the signal, which no acknowledgement can show."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np

from hil.bench.bench import Bench
from hil.campaign.engine import Engine
from hil.control import Control
from hil.rf import codebooks
from hil.rf.propagation import LIGHT_M_S
from hil.rf.surface import SurfaceModel

_PATTERNS = _ROUNDS = 6
_MIN_EFFECT_DB = 9.0  # as a ratio of variances, chance passes this about once in ten thousand
_MIN_BEAM_T = 8.0  # Student's t, high since it is tried many times
_BEAMS_AT_ONCE = 32  # few, so that a moving user is still in the best of them afterwards
_MAX_SEARCH_S = 10.0
_NO_EFFECT = (
    "Switching the surface does not change the signal. Check that the board has power, that both "
    "antennas face it, that the sweep covers its band, and the RF cables. If the signal is weak, "
    "narrow the IF bandwidth."
)


def check_link(bench: Bench, problems: list[str]) -> dict[str, Any]:
    """Returns levels, and adds to `problems`. RF is left on for the caller to switch off."""
    engine = Engine(bench, Control(), lambda kind, text: problems.append(text))
    patterns = _unlike_patterns(bench.model)
    rounds = _ROUNDS if bench.receiver.sweep_time_s < 1 else 3
    traces = _in_turn(engine, patterns, rounds)
    noise = traces.var(axis=0, ddof=1).mean()
    effect = traces.mean(axis=0).var(axis=0, ddof=1).mean()
    level_db, noise_db, effect_db = _decibels([(np.abs(traces) ** 2).mean(), noise, effect])
    facts = {"level_db": level_db, "noise_db": noise_db}
    if effect_db - noise_db + _decibels(rounds) >= _MIN_EFFECT_DB:
        facts["effect_of_switching_db"] = effect_db
    elif (power := _first_beam_heard(engine)) is not None:
        facts["level_through_a_beam_db"] = _decibels(power)
    else:
        problems.append(_NO_EFFECT)
    engine.hold(patterns[0])
    return facts


def _decibels(power: Any) -> Any:
    return 10 * np.log10(np.maximum(power, 1e-30))


def _unlike_patterns(model: SurfaceModel) -> np.ndarray:
    """Two that are as uniform as the wiring allows, then random ones."""
    patterns = model.random_patterns(_PATTERNS, np.random.default_rng(1))
    merit = np.zeros((2, model.element_count, model.state_count))
    merit[0, :, 0] = merit[1, :, model.state_count // 2] = 1
    patterns[:2] = model.best_patterns(merit)
    return patterns


def _in_turn(engine: Engine, patterns: np.ndarray, rounds: int) -> np.ndarray:
    """(rounds, patterns, values). Taking turns makes drift count as noise, not as an effect."""
    receiver = engine.bench.receiver
    traces = np.array([trace for _, trace in engine.traces(np.tile(patterns, (rounds, 1, 1)))])
    if receiver.sample_rate_hz:
        traces = np.sqrt((np.abs(traces) ** 2).mean(axis=1, keepdims=True))
    elif receiver.phase != "coherent":
        traces = np.abs(traces)
    return traces.astype(complex).reshape(rounds, len(patterns), -1)


def _first_beam_heard(engine: Engine) -> float | None:
    """A distant link rises above the noise only through an aimed beam. Returns its power."""

    def powers(patterns: np.ndarray, rounds: int) -> np.ndarray:
        return np.mean(np.abs(_in_turn(engine, patterns, rounds)) ** 2, axis=2)

    bench = engine.bench
    deadline_s = bench.clock.now() + _MAX_SEARCH_S
    for beams in _beams(bench):
        if bench.clock.now() + len(beams) * bench.receiver.sweep_time_s > deadline_s:
            break
        (seen,) = powers(beams, 1)
        # Measured afresh, because the best and worst of many differ by chance alone.
        best, worst = powers(beams[[seen.argmax(), seen.argmin()]], _ROUNDS).T
        error = np.sqrt((best.var(ddof=1) + worst.var(ddof=1)) / _ROUNDS)
        if best.mean() - worst.mean() > _MIN_BEAM_T * error:
            return float(best.mean())
    return None


def _beams(bench: Bench) -> Iterator[np.ndarray]:
    model, frequency_hz = bench.model, float(bench.receiver.frequencies_hz.mean())
    size_m = np.ptp(model.positions_m[:, :2], axis=0) + model.pitch_m
    widths = np.clip(LIGHT_M_S / frequency_hz / size_m, 1 / 64, 1 / 2)  # in sines
    feed_m = bench.geometry.tx or (0.0, 0.0, codebooks.FAR_M)
    # Later scans look between the first one's beams. A user may turn up at any time.
    for shift in cycle([(0, 0), (0.5, 0.5), (0.5, 0), (0, 0.5)]):
        directions = _directions(widths, shift)
        for start in range(0, len(directions), _BEAMS_AT_ONCE):
            targets_m = codebooks.FAR_M * directions[start : start + _BEAMS_AT_ONCE]
            yield codebooks.focusing(model, frequency_hz, feed_m, targets_m)


def _directions(steps: np.ndarray, shift: tuple[float, float]) -> np.ndarray:
    """Unit vectors on a grid of sines that fills the half-space, from the normal outwards."""
    axes = [(np.arange(-64, 65) + by) * step for step, by in zip(steps, shift, strict=True)]
    x, y = (sines.ravel() for sines in np.meshgrid(*axes))
    off_normal = x**2 + y**2
    order = np.argsort(off_normal)[: np.count_nonzero(off_normal < 1)]
    return np.column_stack([x[order], y[order], np.sqrt(1 - off_normal[order])])
