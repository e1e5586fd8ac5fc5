"""The [optimise] job: run a search, judge its result, and leave the best pattern on the board."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from hil.bench.bench import Bench
from hil.campaign.job import Job, Plan
from hil.campaign.session import Session
from hil.errors import InputError
from hil.files.plugins import find_plugin
from hil.files.settings import Place
from hil.files.units import Duration
from hil.rf.decibels import FLOOR_DB, power_of
from hil.rf.surface import SurfaceModel
from hil.tuning.optimise import significance
from hil.tuning.optimise.keeping import Pattern, keep
from hil.tuning.optimise.objective import Objective, ObjectiveKeys
from hil.tuning.optimise.session import BudgetSpent, SearchSession
from hil.tuning.spectrum import NoSignal

Search = Callable[[SearchSession, int], Any]
_MOST_CHECKS = 6
_MOST_ROUNDS = 100_000


class Optimise(ObjectiveKeys, Job):
    budget: int = Field(ge=2, le=100_000)  # measurements, the baseline and the check included
    method: str = "model"
    keep: Duration = 0.0  # for how long afterwards
    every: Duration = Field(10.0, gt=0)

    def prepare(self, bench: Bench, place: Place) -> Plan:
        objective = Objective(self, bench, place)
        search = find_plugin("optimisers", self.method, place.within("method"))
        if not callable(search):
            raise place.within("method").error("this must be a function search(session, budget).")
        if check := getattr(search, "check", None):
            try:
                check(objective)
            except InputError as error:
                raise place.within("method").error(str(error)) from None
        if self.keep and not objective.is_level:
            raise place.within("keep").error(
                "this needs a score in dB, not a function of your own."
            )
        if self.keep / self.every > _MOST_ROUNDS:
            raise place.within("every").error(f"that is more than {_MOST_ROUNDS:,} readings.")
        return Plan(
            partial(self._run, objective, search),
            None if self.keep else self.budget,
            other_time_s=self.keep,
            facts={"frequencies_hz": objective.frequencies_hz},
        )

    def _run(self, objective: Objective, search: Search, recording: Session) -> None:
        session = SearchSession(recording, objective, 0)
        repeats = significance.repeats_needed(objective, self.budget)
        allowed = self.budget - 2 - repeats
        baseline = session.one({name: _all_off(m) for name, m in objective.models.items()})
        session.owed = session.key_of(baseline)
        best = self._searched(search, session, allowed) or baseline
        session.budget = self.budget - 1
        # Last, so that drift has no time to pass for a gain.
        if session.owed is not None:
            session.score({name: baseline[name] for name in objective.models}, "baseline")
        start = session.keys.index(session.key_of(baseline))
        noise = session.remember(lambda: recording.noise)
        for done in range(min(self.budget - len(session.scores), _MOST_CHECKS)):
            session.score(best, "check")
            chance = significance.chance_of_noise(session, start, noise)
            if chance < significance.SHOWN and done >= repeats:
                break
        self._save(session, best, start, chance < significance.SHOWN)
        # The pairing check may have seen a signal that the search's small changes did not reach.
        alive = noise.keys() >= set(objective.names[: objective.served])
        tried = len(set(session.keys)) >= significance.ENOUGH_PATTERNS
        if chance > significance.NOISE and tried and not alive:
            raise NoSignal(" + ".join(model.name for model in objective.models.values()))
        session.hold(best)
        if self.keep:
            again = partial(self._searched, search, session, allowed)
            keep(session, best, again, max(round(self.keep / self.every), 1), self.every)

    def _searched(self, search: Search, session: SearchSession, allowed: int) -> Pattern:
        """Empty where the search could measure nothing."""
        session.budget, session.best = session.spent + allowed, {}
        began_s = time.process_time() - session.measuring_s
        try:
            found = search(session, allowed)
        except BudgetSpent:
            found, session.facts["stopped_at_budget"] = session.best, True
        session.facts["computing_s"] = time.process_time() - session.measuring_s - began_s
        session.budget += 1
        try:
            return {} if isinstance(found, dict) and not found else session.one(found)
        except (InputError, ValueError, TypeError) as error:
            cause = "It returned nothing." if found is None else error
            raise InputError(f"{self.method} must return its best pattern. {cause}") from None

    def _save(self, session: SearchSession, best: Pattern, start: int, shown: bool) -> None:
        objective, levels_db = session.objective, np.array(session.levels_db)
        served_db = objective.served_db(levels_db)
        ends_db = served_db[[start, -1]]
        summary = {
            "goal": self.goal,
            "method": self.method,
            "frequencies_hz": objective.frequencies_hz,
            "measurements": len(served_db),
            "level_db": ends_db[1],
            "start": "all off",
            "start_db": ends_db[0],
            # A throughput may be 0, and nothing is a number of decibels above that.
            "change_db": ends_db[1] - ends_db[0] if ends_db.min() > FLOOR_DB else None,
            "above_noise": shown,
            "used_phase": False,
        }
        if len(objective.spectra) > 1 or objective.spectra[0].reading.scalar or self.combine:
            summary |= {
                "score": session.scores[-1],
                "start_score": session.scores[start],
                "readings": objective.as_read(levels_db[-1]),
                "start_readings": objective.as_read(levels_db[start]),
                "units": dict(zip(objective.names, objective.units, strict=True)),
            }
        arrays = {
            "pattern": best[next(iter(objective.models))],
            "powers": power_of(served_db),
            "levels_db": levels_db,
            "scores": session.scores,
            "baseline": start,
        }
        if len(session.bench.models) > 1:
            summary["surfaces"] = list(objective.models)
            arrays |= {f"pattern_{name}": best[name] for name in objective.models}
        session.save("optimise", summary | session.facts, arrays)


def _all_off(model: SurfaceModel) -> np.ndarray:
    """Code 0 everywhere, or as near to that as the board can show."""
    off = np.zeros((1, *model.pattern_shape), model.code_dtype)
    if model.first_problem(off):
        off = model.best_patterns(np.zeros((1, model.element_count, model.state_count)))
    return off[0]
