"""What a search measures through: a session that scores each point and keeps to a budget."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from hil.campaign.points import Batch, GivenPatterns, resting_pattern
from hil.campaign.session import Labels, Session, Tags
from hil.errors import InputError
from hil.files.settings import Place, parse_toml, suggest, validate
from hil.tuning.optimise.objective import Objective, ObjectiveKeys
from hil.tuning.spectrum import spread

_KEPT_VALUES = 16  # of each trace, to tell signal from noise


class BudgetSpent(InputError):
    """A search asked for more than its budget. [optimise] then takes the best that it measured."""


class SearchSession:
    """The `session` of `search(session, budget)`: a `hil.Session`, with these besides.

    Attributes:
        seed: The campaign's, for the search's random numbers, so that the run can resume.
        spent: Measurements so far that count against the budget.
        best: The best pattern so far, by the name of each surface.
        scores: Of every point so far.
    """

    def __init__(self, session: Session, objective: Objective, budget: int) -> None:
        self._session, self.objective, self.budget = session, objective, budget
        self.seed = objective.keys.seed
        self.spent = 0
        self.best: dict[str, np.ndarray] = {}
        self.scores: list[float] = []
        self.levels_db: list[np.ndarray] = []
        self.sizes: list[list[np.ndarray]] = [[] for _ in objective.spectra]  # a few amplitudes
        self.keys: list[int] = []  # alike where the patterns were
        self.owed: int | None = None  # the key of a pattern that the caller would measure anyway
        self.facts: dict[str, Any] = {}  # what a search adds to the summary
        self.adjust: Callable[[], Any] | None = None  # a search's cheap way to follow a drift
        self.measuring_s = 0.0  # of processor time
        self._best_score = -np.inf
        self._shown = {name: resting_pattern(m) for name, m in session.bench.models.items()}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def score(self, patterns: GivenPatterns, tag: Tags = "search") -> Any:
        """Measure one pattern or several, and return the campaign's score of each.

        Higher is better. It is a level in dB, or minus that for a null.
        """
        count = len(self.scores)
        single = self._measure(patterns, tag)[1]
        return self.scores[-1] if single else np.array(self.scores[count:])

    def read(
        self, patterns: GivenPatterns, tag: Tags = "search", *others: Any, **keys: Any
    ) -> dict[str, np.ndarray]:
        read, single = self._measure(patterns, tag, *others, **keys)
        return {name: values[0] for name, values in read.items()} if single else read

    def measure(self, *given: Any, **keys: Any) -> np.ndarray:
        return next(iter(self.read(*given, **keys).values()))

    def amplitudes(
        self, patterns: GivenPatterns, tag: Tags = "search", reading: str | None = None
    ) -> np.ndarray:
        readings = self.bench.readings
        if (name := reading or next(iter(readings))) not in readings:
            raise InputError(f'The bench has no reading "{name}". {suggest(name, readings)}')
        return readings[name].amplitude(self.read(patterns, tag)[name])

    def stream(
        self, patterns: GivenPatterns, tag: Tags = "search", *others: Any, **keys: Any
    ) -> Iterator[np.ndarray]:
        return iter(next(iter(self._measure(patterns, tag, *others, **keys)[0].values())))

    def hold(self, pattern: GivenPatterns) -> None:
        self._shown = self.one(pattern)
        self._session.hold(pattern)

    def one(self, pattern: GivenPatterns) -> dict[str, np.ndarray]:
        """A single pattern, checked, with those that the other surfaces hold."""
        if len(batch := Batch(self.bench.models, tuple(self._shown.values()), pattern)) != 1:
            raise InputError(f"A board holds one pattern at a time, not {len(batch)}.")
        return dict(zip(self._shown, next(batch.patterns()), strict=True))

    def _measure(
        self, patterns: GivenPatterns, tag: Tags, stepped: bool = False, labels: Labels = None
    ) -> tuple[dict[str, np.ndarray], bool]:
        batch = Batch(self.bench.models, tuple(self._shown.values()), patterns, tag, labels)
        points = [dict(zip(self._shown, row, strict=True)) for row in batch.patterns()]
        keys = list(map(self.key_of, points))
        free = np.arange(len(keys)) == (keys.index(self.owed) if self.owed in keys else -1)
        count = int((np.cumsum(~free) <= self.budget - self.spent).sum())
        if count < len(keys):
            patterns = dict(zip(self._shown, (s[:count] for s in batch.stacks), strict=True))
            tag, labels = tag if isinstance(tag, str) else tag[:count], None
        began_s = time.process_time()
        read = self._session.read(patterns, tag, stepped, labels)
        self.measuring_s += time.process_time() - began_s
        if count:
            read = {name: v[None] if batch.single else v for name, v in read.items()}
            self.spent += count - int(free[:count].sum())
            self.owed = None if free[:count].any() else self.owed
            self.keys += keys[:count]
            self._record(points[:count], read)
        if count < len(keys):
            raise BudgetSpent("The search asked for more measurements than its budget.")
        return read, batch.single

    def key_of(self, point: Mapping[str, np.ndarray]) -> int:
        return hash(tuple(point[name].tobytes() for name in self.objective.models))

    def _record(self, points: list[dict[str, np.ndarray]], read: dict[str, np.ndarray]) -> None:
        objective = self.objective
        values = objective.values(read)
        levels_db = objective.levels_db(values)
        scores = objective.score(levels_db)
        self.scores += scores.tolist()
        self.levels_db += list(levels_db)
        for kept, each in zip(self.sizes, values, strict=True):
            kept += list(abs(each[:, spread(np.arange(each.shape[1]), _KEPT_VALUES)]))
        self._shown = points[-1]
        if scores[top := int(scores.argmax())] > self._best_score or not self.best:
            self._best_score, self._best_db = scores[top], objective.served_db(levels_db[top])
            self.best = {name: pattern.copy() for name, pattern in points[top].items()}
        body = {"measured": len(self.scores), "budget": self.total, "best_db": float(self._best_db)}
        self.publish("optimise.progress", body, {"pattern": next(iter(self.best.values()))})


def searching(session: Any, budget: int, keys: Mapping[str, Any]) -> SearchSession:
    """For our searches, which [optimise] calls, and so may a user's search or script."""
    if isinstance(session, SearchSession) and not keys:
        return session
    place = Place.of({"optimise": dict(keys)}, "search").within("optimise")
    if budget < 1:
        raise place.error("the budget is at least 1 measurement.")
    table = parse_toml(place)["optimise"]
    objective = Objective(validate(ObjectiveKeys, table, place), session.bench, place)
    return SearchSession(session, objective, budget)
