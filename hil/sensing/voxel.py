"""The default solver for one frequency: soft beliefs and an exact search, in turn."""

import numpy as np

from hil.sensing.beliefs import Beliefs, first_gain
from hil.sensing.check import fitted_rows, judge
from hil.sensing.measurement import Measurement, unit_rms
from hil.sensing.result import UNCHECKED, Check, Sensed
from hil.sensing.search import EXACT, Guess, Search
from hil.sensing.shading import Shading

NEEDED = 0.6  # of the held-out power
ADVICE = (
    "One frequency suits only objects that scatter alike from voxel centres: "
    "measure a real object at several frequencies."
)
ROUNDS = 3
MAX_BELIEF_PATTERNS = 512  # their cost is cubic; the search uses every pattern
# What a wrong model leaves over is not white noise, so the likelihood overstates the evidence.
CAUTION = 4.0


def solve_voxels(measurement: Measurement, check: bool = True) -> Sensed:
    layout, count = measurement.layout, len(measurement.response)
    fitted = fitted_rows(count, 1 / 16) if check else np.ones(count, bool)
    order = np.argsort(~fitted, kind="stable")
    used = int(fitted.sum())
    reflection = measurement.reflection.reshape(count, -1)[order]
    # What every pattern shares may be leakage that was not subtracted, so it is left out.
    reflection = reflection - reflection[:used].mean(axis=0)
    response = measurement.response[order, 0]
    data = unit_rms(response - response[:used].mean())
    shading = Shading(layout, float(measurement.frequencies_hz[0]), reflection)
    beliefs = Beliefs(shading)
    guess, verdict = _alternate(beliefs, data[:used], None, ROUNDS), UNCHECKED
    if check:
        predicted = guess.gain * (guess.field @ shading.mixing[:, used:])
        verdict = judge(data[used:], predicted, NEEDED, ADVICE)
        if not verdict.trusted:
            return Sensed.nothing(layout.region, "voxel", verdict)
        if guess.misfit > EXACT:
            guess = _alternate(beliefs, data, guess, 1)
    return _sensed(beliefs, guess, verdict)


def _alternate(beliefs: Beliefs, data: np.ndarray, guess: Guess | None, rounds: int) -> Guess:
    search, some = Search(beliefs.shading, data), data[:MAX_BELIEF_PATTERNS]
    if guess is None:
        none = np.zeros(beliefs.shading.count, bool)
        beliefs.settle(some, first_gain(beliefs.columns[:, : len(some)], some), none, 20)
        guess, rounds = search.improve(beliefs.probability > 0.5, none), rounds - 1
    else:
        guess = search.improve(guess.bright, guess.dark)
    best = guess
    for _ in range(rounds):
        if best.misfit < EXACT or not guess.bright.any():
            break
        beliefs.shade(guess.bright | guess.dark)
        beliefs.restart(np.where(guess.bright, 0.9, 0.01), guess.misfit)
        beliefs.settle(some, guess.gain, guess.dark, 8)
        guess = search.improve(beliefs.probability > 0.5, guess.dark)
        if np.array_equal(guess.bright, best.bright):
            break
        best = min(best, guess, key=lambda g: g.nats)
    return best


def _sensed(beliefs: Beliefs, guess: Guess, verdict: Check) -> Sensed:
    """Confidence comes from how much worse the fit would be with each voxel changed."""
    shading = beliefs.shading
    beliefs.shade(guess.bright | guess.dark)
    columns = beliefs.columns[:, : len(guess.residual)] * guess.gain
    energy = np.sum(abs(columns) ** 2, axis=1)
    pull = 2 * (columns @ guess.residual.conj()).real
    evidence = (pull + np.where(guess.bright, energy, -energy)) / (guess.misfit + EXACT)
    odds = evidence / CAUTION + shading.echo_odds(guess.bright.astype(float))
    odds = np.where(guess.bright, np.maximum(odds, 0.01), np.minimum(odds, -0.01))
    confidence = (1 + np.tanh(odds / 2)) / 2 * (energy > 0)
    strength = np.sqrt(energy * guess.bright / (np.max(energy * guess.bright) + 1e-30))
    grids = [v.reshape(shading.grid).astype(np.float32) for v in (confidence, strength)]
    visible, dark = guess.bright.reshape(shading.grid), guess.dark.reshape(shading.grid)
    return Sensed(shading.layout.region, "voxel", visible, *grids, verdict, blocking=dark)
