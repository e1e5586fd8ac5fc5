"""`hil study optimise`: the optimiser and the labs' searches in the same seeded rooms."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hil.studies.executor import open_executor
from hil.studies.tuning.rooms import MODEM, ONE_POINT, RICH, SIDE_WALL, Rooms, Table
from hil.studies.tuning.walking import score_keeping


class Case(NamedTuple):
    rooms: Rooms
    budget: int
    keys: Table = {}


_USUAL, _POWER = Rooms(), Rooms(phase=False, sweep=ONE_POINT)
_RICH, _RICH_POWER = Rooms(scene=RICH), Rooms(scene=RICH, phase=False, sweep=ONE_POINT)
_FLAWED = Rooms(flaws={"state_spread": 20, "dead_share": 0.05}, scene={"echo_level": -10})
_MODEM, _TWO = Rooms(receiver=MODEM, sweep=ONE_POINT), Rooms(phase=False, sweep=ONE_POINT, users=2)
_ELEMENTS, _NULL, _MIN = {"method": "elements"}, {"goal": "null"}, {"combine": "min"}
# Element by element takes one measurement to start, one for each element, and the check.
CASES = {
    "complex, 24": Case(_USUAL, 24),
    "complex, 48": Case(_USUAL, 48),
    "complex, one frequency, 24": Case(Rooms(sweep=ONE_POINT), 24),
    "complex, flawed, 48": Case(_FLAWED, 48),
    "complex, term unknown, 24": Case(Rooms(flaws={"neighbours": {"x": [0, 0.2]}}), 24),
    "complex, two surfaces, 64": Case(Rooms(second=SIDE_WALL), 64),
    "power, 48": Case(_POWER, 48),
    "power, 128": Case(_POWER, 128),
    "modem, 96": Case(_MODEM, 96),
    "two users, power, 128": Case(_TWO, 128, _MIN),
    "two users, modems, 128": Case(Rooms(receiver=MODEM, sweep=ONE_POINT, users=2), 128, _MIN),
    "two users, two surfaces, 192": Case(replace(_TWO, second=SIDE_WALL), 192, _MIN),
    "one user and a null, power, 128": Case(_TWO, 128, {"null": ["user1"]}),
    "elements, 48": Case(_USUAL, 48, _ELEMENTS),
    "elements, 258": Case(_USUAL, 258, _ELEMENTS),
    "columns, 48": Case(_USUAL, 48, {"method": "columns"}),
    "rich, complex, 128": Case(_RICH, 128),
    "rich, power, 128": Case(_RICH_POWER, 128),
    "rich, elements, 128": Case(_RICH_POWER, 128, _ELEMENTS),
    "null, complex, 48": Case(_USUAL, 48, _NULL),
    "null, power, 128": Case(_POWER, 128, _NULL),
    "null, elements, 128": Case(_POWER, 128, _NULL | _ELEMENTS),
    "noise alone, power, 48": Case(Rooms(phase=False, sweep=ONE_POINT, snr_db=-60), 48),
    "keep, complex, 24": Case(_USUAL, 24, {"keep": "2 h", "every": "30 s"}),
}


def score_cases(seeds: range, names: list[str], workers: int | None = None) -> dict[str, Any]:
    """For each case: dB short of the true optimum, or for a null, dB against a random pattern."""
    scores = {}
    with open_executor(workers=workers) as executor:
        for name in names:
            case = CASES[name]
            score = partial(score_keeping, case.rooms) if "keep" in case.keys else case.rooms.score
            campaign = {"budget": case.budget} | case.keys
            runs = list(executor.map(partial(score, campaign=campaign), seeds))
            key = "against_random_db" if "goal" in case.keys else "loss_db"
            levels_db = [run[key] for run in runs]
            scores[name] = {
                "median_db": np.median(levels_db),
                "90th_percentile_db": np.quantile(levels_db, 0.9),
                "worst_db": max(levels_db),
                "measurements": np.mean([run["measurements"] for run in runs]),
                "not_above_noise": sum(not run["above_noise"] for run in runs),
                "called_rich": sum(run.get("rich_scattering", 0) for run in runs),
                "computing_s": np.median([run["computing_s"] for run in runs]),
            }
    return scores
