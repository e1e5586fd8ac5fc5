"""Whether switching a surface changes the signal, and soon enough. No acknowledgement shows it."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np

from hil.bench.bench import Bench
from hil.bench.readings import Reading
from hil.campaign.engine import Engine
from hil.campaign.pairing.proof import describe_wait, unlike_patterns
from hil.campaign.pairing.settling import find_settling
from hil.campaign.pairing.signals import power, repeatable
from hil.campaign.points import Batch, resting_pattern
from hil.control import Control
from hil.rf import codebooks
from hil.rf.decibels import power_db
from hil.rf.propagation import LIGHT_M_S
from hil.rf.surface import SurfaceModel

_PATTERNS = _ROUNDS = 6
_MIN_EFFECT_DB = 9.0  # as a ratio of variances, chance passes this about once in ten thousand
_MIN_BEAM_T = 8.0  # Student's t, high since it is tried many times
_BEAMS_AT_ONCE = 32  # few, so that a moving user is still in the best of them afterwards
_MAX_SEARCH_S = 10.0
_NO_EFFECT = (
    "Switching {} does not change the signal{}. Check that the board has power, that both "
    "antennas face it, that the sweep covers its band, and the RF cables. If the signal is weak, "
    "narrow the IF bandwidth."
)


def check_link(bench: Bench, problems: list[str]) -> dict[str, Any]:
    """Returns levels, and adds to `problems`. RF is left on for the caller to switch off."""
    engine = Engine(bench, Control(), lambda kind, text: problems.append(text))
    engine.settling_s = find_settling(engine, unlike_patterns(bench)).wait_s
    if engine.settling_s:
        problems.append(describe_wait(engine.settling_s))
    rounds = _ROUNDS if max(r.sweep_time_s for r in bench.receivers.values()) < 1 else 3
    links: dict[tuple[str, Reading], dict[str, float]] = {}
    for surface, model in bench.models.items():
        for reading, traces in _in_turn(engine, surface, _unlike_patterns(model), rounds).items():
            links[surface, reading] = _levels(traces)
    first_surface, first_reading = next(iter(links))
    # Each surface must be heard by some receiver, and each receiver must hear some surface.
    needs = [(s, first_reading, [k for k in links if k[0] == s]) for s in bench.surfaces]
    for name in list(bench.receivers)[len(bench.receivers) == 1 :]:
        among = [key for key in links if key[1].receiver == name]
        needs.append((first_surface, among[0][1], among))
    for surface, reading, among in needs:
        if all(len(links[key]) == 2 for key in among):
            if (level := _first_beam_heard(engine, surface, reading)) is not None:
                links[surface, reading]["level_through_a_beam_db"] = power_db(level)
            else:
                named = surface if len(bench.surfaces) > 1 else "the surface"
                at = f" at {reading.receiver}" if len(bench.receivers) > 1 else ""
                problems.append(_NO_EFFECT.format(named, at))
    engine.hold(tuple(map(resting_pattern, bench.models.values())))
    if len(links) == 1:
        return links[first_surface, first_reading]
    return {f"{surface} to {reading.name}": levels for (surface, reading), levels in links.items()}


def _levels(traces: np.ndarray) -> dict[str, float]:
    """The level and the noise, and the effect of switching if it stands out."""
    noise_db = power_db(traces.var(axis=0, ddof=1).mean())
    effect_db = power_db(traces.mean(axis=0).var(axis=0, ddof=1).mean())
    levels = {"level_db": power_db(power(traces)), "noise_db": noise_db}
    if effect_db - noise_db + power_db(len(traces)) >= _MIN_EFFECT_DB and effect_db > -250:
        levels["effect_of_switching_db"] = effect_db
    return levels


def _unlike_patterns(model: SurfaceModel) -> np.ndarray:
    """Two that are as uniform as the wiring allows, then random ones."""
    patterns = model.random_patterns(_PATTERNS, np.random.default_rng(1))
    for row, state in enumerate((0, model.state_count // 2)):
        if not model.first_problem(uniform := np.full_like(patterns[:1], state)):
            patterns[row] = uniform[0]
    return patterns


def _in_turn(
    engine: Engine, surface: str, patterns: np.ndarray, rounds: int
) -> dict[Reading, np.ndarray]:
    """(rounds, patterns, values). Taking turns makes drift count as noise, not as an effect."""
    models = engine.bench.models
    resting = tuple(map(resting_pattern, models.values()))
    batch = Batch(models, resting, {surface: np.concatenate([patterns] * rounds)})
    columns = zip(*(values for _, values in engine.points(batch.patterns())), strict=True)
    return {
        reading: repeatable(reading, values).reshape(rounds, len(patterns), -1)
        for reading, values in zip(engine.readings, columns, strict=True)
    }


def _first_beam_heard(engine: Engine, surface: str, reading: Reading) -> float | None:
    """A distant link rises above the noise only through an aimed beam. Returns its power."""

    def powers(patterns: np.ndarray, rounds: int) -> np.ndarray:
        return power(_in_turn(engine, surface, patterns, rounds)[reading], axis=2)

    bench = engine.bench
    deadline_s = bench.clock.now() + _MAX_SEARCH_S
    sweep_s = max(receiver.sweep_time_s for receiver in bench.receivers.values())
    for beams in _beams(bench, surface, reading):
        if bench.clock.now() + len(beams) * sweep_s > deadline_s:
            break
        (seen,) = powers(beams, 1)
        # Measured afresh, because the best and worst of many differ by chance alone.
        best, worst = powers(beams[[seen.argmax(), seen.argmin()]], _ROUNDS).T
        error = np.sqrt((best.var(ddof=1) + worst.var(ddof=1)) / _ROUNDS)
        if best.mean() - worst.mean() > _MIN_BEAM_T * error:
            return float(best.mean())
    return None


def _beams(bench: Bench, surface: str, reading: Reading) -> Iterator[np.ndarray]:
    model = bench.models[surface]
    if model.beams is not None:
        stored = model.beams.patterns
        yield from np.array_split(stored, -(-len(stored) // _BEAMS_AT_ONCE))
        return
    frequency_hz = float(reading.frequencies_hz.mean())
    if not (frequency_hz := frequency_hz if frequency_hz > 0 else model.frequency_hz or 0.0):
        return
    size_m = np.ptp(model.positions_m[:, :2], axis=0) + model.pitch_m
    widths = np.clip(LIGHT_M_S / frequency_hz / size_m, 1 / 64, 1 / 2)  # in sines
    feed_m = bench.geometry_of(surface).tx or (0.0, 0.0, codebooks.FAR_M)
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
