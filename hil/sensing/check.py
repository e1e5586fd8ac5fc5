"""Judge a solution by the measurements that it was not fitted to."""

import numpy as np

from hil.sensing.result import SelfCheck

MIN_PATTERNS = 16
MIN_SCORE = 4.5  # standard deviations above chance
IMAGE_NEEDS = 0.1  # of the held-out power; imaging gathers enough gain to work well below the noise
IMAGE_ADVICE = "A wrong cable delay has the same effect, and more patterns help a weak echo."


def fitted_rows(count: int, held_share: float) -> np.ndarray:
    """Which patterns a solver may fit. The rest lie at random, so as to cut across any ordering."""
    held = max(round(count * held_share), min(8, count // 4))
    return np.random.default_rng(count).permutation(count) >= held


def judge(measured: np.ndarray, predicted: np.ndarray, needed: float, advice: str) -> SelfCheck:
    """Trusts a prediction that beats chance and explains the `needed` share of the power."""
    power = np.vdot(measured, measured).real
    missed = np.vdot(measured - predicted, measured - predicted).real
    explained = float(max(0, 1 - missed / power)) if power else 0.0
    scale = np.sqrt(power * np.vdot(predicted, predicted).real)
    correlation = min(np.vdot(predicted, measured).real / scale, 0.999999) if scale else 0.0
    score = np.arctanh(max(correlation, 0)) * np.sqrt(max(2 * measured.size - 2, 0))
    share = f"{explained:.0%} of the power in held-out measurements"
    if score < MIN_SCORE:
        return SelfCheck(
            False,
            explained,
            f"No shape: the best fit predicts {share}, no better than chance. Either the region "
            "is empty, or the model does not explain the data. Check that each response belongs "
            f"to its pattern, the element order, the positions and the region. {advice}",
        )
    if explained < needed:
        return SelfCheck(
            False,
            explained,
            f"No shape: something echoes, but the model explains only {share}, where "
            f"{needed:.0%} is needed. Check the positions and the region. {advice}",
        )
    return SelfCheck(True, explained, f"The model explains {share}.")


def judge_image(measured: np.ndarray, predicted: np.ndarray) -> SelfCheck:
    return judge(measured, predicted, IMAGE_NEEDS, IMAGE_ADVICE)
