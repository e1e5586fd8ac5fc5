"""Follow a drifting link by extremum seeking: probe to each side, and go to the parabola's top.

Slow change turns a field against the static path, and tilts it. So three numbers are dithered for
each reading and surface, and the link stays near its best while they are.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from hil.tuning.optimise.history import History
from hil.tuning.optimise.model import constants as tuned
from hil.tuning.optimise.model.acquisition import Acquisition
from hil.tuning.optimise.model.posterior import Posterior


def dither(history: History, acquisition: Acquisition, rng: np.random.Generator) -> Any:
    """One round of probes. Returns the pattern to hold."""

    def best() -> np.ndarray:
        found = partial(acquisition.best, rng, history.best_choice)
        return history.session.remember(lambda: {"choices": found()})["choices"]

    def score() -> float:
        return history.session.score(history.answer(best()), "probe")

    middle = history.session.scores[-1]
    for posterior, step_rad in _steps(acquisition):
        field, sides = posterior.field, []
        for sign in (-1, 1):
            posterior.field = field * np.exp(1j * sign * step_rad)
            sides.append(score())
        bend, slope = 2 * middle - sum(sides), sides[1] - sides[0]
        shift = slope / max(2 * bend, abs(slope), 1e-9)
        posterior.field = field * np.exp(1j * np.float32(shift) * step_rad)
        middle += shift * slope / 2 - shift**2 * bend / 2
    return history.answer(best())


def _steps(acquisition: Acquisition) -> Iterator[tuple[Posterior, np.ndarray]]:
    """(G,) changes in phase."""
    lines = acquisition.lines
    for posterior in acquisition.posteriors[: acquisition.objective.served]:
        for surface in range(len(lines.models)):
            own = lines.surface_of == surface
            for along_m in lines.xy_m.T:
                if size_m := along_m[own].std():
                    yield posterior, (tuned.DITHER_TILT_RAD * own * along_m / size_m).astype("f4")
            yield posterior, (tuned.DITHER_TURN_RAD * own).astype("f4")
