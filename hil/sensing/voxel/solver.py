"""The default solver for one frequency: soft beliefs and an exact search, in turn."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from hil.sensing.check import fitted_rows, judge
from hil.sensing.measurement import Measurement, unit_rms
from hil.sensing.result import UNCHECKED, SelfCheck, Sensed
from hil.sensing.voxel.constants import (
    CAUTION,
    CLOSE,
    EXACT,
    EXACTLY,
    HOPELESS,
    LOST,
    MAX_BELIEF_PATTERNS,
    NEEDED,
    NEEDED_OFF_GRID,
    NO_NOISE,
    NOISY,
    QUICK_PATTERNS,
    ROUNDS,
)
from hil.sensing.voxel.expectation_propagation import ExpectationPropagation, first_gains
from hil.sensing.voxel.local_search import LocalSearch
from hil.sensing.voxel.shading import Guess, Shading

ADVICE = (
    "One frequency suits only objects that scatter alike from voxel centres: "
    "measure a real object at several frequencies."
)
CAVEAT = "The rest is noise or an error of the model, so single voxels may be misplaced or missed."


def solve_voxels(measurement: Measurement, check: bool = True) -> Sensed:
    import scipy.linalg  # noqa: F401  (loaded now, so that its threads can be limited)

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
    # NumPy and SciPy each bring a pool of threads, and on such small matrices the two fight.
    with threadpool_limits(1, "blas"):
        guess, verdict = _solve(shading, data[:used]), UNCHECKED
    if check:
        verdict = _verdict(shading, guess, data)
        if not verdict.trusted:
            return Sensed.nothing(layout.region, "voxel", verdict)
        if guess.misfit > NOISY:
            guess = LocalSearch(shading, data).improve(guess.bright, guess.dark)
    return _sensed(shading, guess, verdict)


def _verdict(shading: Shading, guess: Guess, data: np.ndarray) -> SelfCheck:
    used = len(guess.residual)
    predicted = guess.gain * (guess.field @ shading.mixing[:, used:])
    needed = NEEDED_OFF_GRID if _structure(shading, guess) > NO_NOISE else NEEDED
    verdict = judge(data[used:], predicted, needed, ADVICE)
    explained = verdict.explained or 0
    if not verdict.trusted or explained > 0.999:
        return verdict
    # With few control lines, held-out patterns are mixtures of fitted ones and so test nothing.
    some = shading.mixing[:, :MAX_BELIEF_PATTERNS]
    rank = np.linalg.matrix_rank(some.conj().T @ some, hermitian=True, rtol=1e-5)
    if rank < min(some.shape[1] - 1, 3 * guess.bright.sum()):
        cause = f"only {rank} of the patterns are independent, too few to tell these voxels apart"
        return SelfCheck(False, explained, f"No shape: {cause}. Use a coarser grid, or a sweep.")
    return (
        verdict if explained > EXACTLY else replace(verdict, message=f"{verdict.message} {CAVEAT}")
    )


def _structure(shading: Shading, guess: Guess) -> float:
    """Fisher's F for a free complex strength at each echo: about 1 if the residual is noise."""
    hidden = shading.table.hidden(guess.bright | guess.dark)[guess.bright]
    fields = shading.fields(np.flatnonzero(guess.bright), hidden)
    columns, left = (fields @ shading.mixing[:, : len(guess.residual)]).T, guess.residual
    freed, _, rank, _ = np.linalg.lstsq(columns, left)
    before, after = (float(np.vdot(v, v).real) for v in (left, left - columns @ freed))
    return (before - after) * (len(left) - int(rank)) / (max(int(rank), 1) * after + 1e-30)


def _solve(shading: Shading, data: np.ndarray) -> Guess:
    """Most objects yield to a quick look at some of the patterns; the rest get more rounds."""
    some, quick = data[:MAX_BELIEF_PATTERNS], max(QUICK_PATTERNS, shading.count // 10)
    search = LocalSearch(shading, data)

    def attempt(seen: np.ndarray, start: Guess | complex, patience: int) -> Guess:
        beliefs = ExpectationPropagation(shading, seen, start)
        return search.improve(beliefs.settle(patience), beliefs.dark)

    none = np.zeros(shading.count, bool)
    best = search.guess(none, none)
    for seen, patience, tries in ((some[:quick], 2, 1), (some, 4, None)):
        gains = first_gains(shading, seen)[:tries] if best.misfit > LOST else []
        while gains and best.misfit > LOST:
            best = min(best, attempt(seen, gains.pop(0), patience), key=lambda g: g.misfit)
    guess, stuck = best, 0
    for _ in range(ROUNDS):
        if not CLOSE < best.misfit < HOPELESS or stuck == 2:
            break
        if shading.learn_illumination(best):
            search = LocalSearch(shading, data)
            best = guess = search.improve(best.bright, best.dark)
        # Near the answer it is the shadows that are lacking, not patterns.
        seen = some if best.misfit > LOST else some[:quick]
        before, guess = guess, attempt(seen, guess, 3)
        stuck = 0 if guess.misfit < 0.9 * best.misfit else stuck + 1
        best = min(best, guess, key=lambda guess: guess.misfit)
        if stuck and (np.array_equal(guess.bright, before.bright) or not guess.gain):
            break
    return best


def _sensed(shading: Shading, guess: Guess, verdict: SelfCheck) -> Sensed:
    """Confidence comes from how much worse the fit would be with each voxel changed."""
    fields = shading.fields(
        np.arange(shading.count), shading.table.hidden(guess.bright | guess.dark)
    )
    mixing = shading.mixing[:, : len(guess.residual)]
    energy = abs(fields) ** 2 @ np.sum(abs(mixing) ** 2, axis=1) * abs(guess.gain) ** 2
    pull = 2 * (guess.gain * (fields @ (mixing @ guess.residual.conj()))).real
    evidence = (pull + np.where(guess.bright, energy, -energy)) / (guess.misfit + EXACT)
    odds = evidence / CAUTION + shading.echo_odds(guess.bright.astype(float))
    odds = np.where(guess.bright, np.maximum(odds, 0.01), np.minimum(odds, -0.01))
    confidence = (1 + np.tanh(odds / 2)) / 2 * (energy > 0)
    strength = np.sqrt(energy * guess.bright / (np.max(energy * guess.bright) + 1e-30))
    confidence, strength = np.array([confidence, strength], np.float32).reshape(2, *shading.grid)
    visible, dark = guess.bright.reshape(shading.grid), guess.dark.reshape(shading.grid)
    return Sensed(
        shading.layout.region, "voxel", visible, confidence, strength, verdict, blocking=dark
    )
