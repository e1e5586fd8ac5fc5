"""`hil study optimise`: the optimiser and the labs' searches in the same seeded rooms."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hil.studies.executor import open_executor
from hil.studies.tuning.rooms import ONE_POINT, RICH, Rooms


class Case(NamedTuple):
    rooms: Rooms
    budget: int
    method: str = "model"
    goal: str = "max"


_USUAL, _POWER = Rooms(), Rooms(phase=False, sweep=ONE_POINT)
_RICH, _RICH_POWER = Rooms(scene=RICH), Rooms(scene=RICH, phase=False, sweep=ONE_POINT)
_FLAWED = Rooms(flaws={"state_spread": 20, "dead_share": 0.05}, scene={"echo_level": -10})
# Element by element takes one measurement to start, one for each element, and the check.
CASES = {
    "complex, 48": Case(_USUAL, 48),
    "complex, one frequency, 48": Case(Rooms(sweep=ONE_POINT), 48),
    "complex, flawed, 48": Case(_FLAWED, 48),
    "power, 128": Case(_POWER, 128),
    "power, 48": Case(_POWER, 48),
    "elements, 48": Case(_USUAL, 48, "elements"),
    "elements, 258": Case(_USUAL, 258, "elements"),
    "columns, 48": Case(_USUAL, 48, "columns"),
    **{
        f"rich, {name}, {budget}": Case(rooms, budget, method)
        for budget in (48, 128, 258)
        for name, rooms, method in (
            ("complex", _RICH, "model"),
            ("power", _RICH_POWER, "model"),
            ("elements", _RICH_POWER, "elements"),
        )
    },
    "null, complex, 48": Case(_USUAL, 48, goal="null"),
    "null, power, 128": Case(_POWER, 128, goal="null"),
    "null, elements, 128": Case(_POWER, 128, "elements", "null"),
}


def score_cases(rooms: int, names: list[str], workers: int | None = None) -> dict[str, Any]:
    """For each case: dB short of the true optimum, or for a null, dB against a random pattern."""
    scores = {}
    with open_executor(workers=workers) as executor:
        for name in names:
            case = CASES[name]
            campaign = {"budget": case.budget, "method": case.method, "goal": case.goal}
            runs = list(executor.map(partial(case.rooms.score, campaign=campaign), range(rooms)))
            key = "against_random_db" if case.goal == "null" else "loss_db"
            levels_db = [run[key] for run in runs]
            scores[name] = {
                "median_db": np.median(levels_db),
                "90th_percentile_db": np.quantile(levels_db, 0.9),
                "worst_db": max(levels_db),
                "measurements": np.mean([run["measurements"] for run in runs]),
                "called_rich": sum(run.get("rich_scattering", 0) for run in runs),
                "computing_s": np.median([run["computing_s"] for run in runs]),
            }
    return scores
