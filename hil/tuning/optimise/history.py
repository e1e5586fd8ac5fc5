"""Our searches' view of a session: choices of states for the control lines, and what each gave."""

from typing import Any

import numpy as np

from hil.tuning.control_lines import Lines
from hil.tuning.optimise.session import SearchSession

LISTED_STATES = 16  # of an element with more codes; rounding to them costs 0.06 dB


class History:
    def __init__(self, session: SearchSession, budget: int) -> None:
        self.session, self.objective = session, session.objective
        self.budget = min(budget, session.budget - session.spent)
        self._end = session.spent + self.budget
        coarse = [model.coarse(LISTED_STATES) for model in self.objective.models.values()]
        self._codes = [codes for _, codes in coarse]
        self.lines = Lines([model for model, _ in coarse], np.array(self.objective.frequencies_hz))
        self.scores: list[float] = []
        self.best = 0  # its number among the measurements
        self._choices: list[np.ndarray] = []
        self._seen: set[bytes] = set()

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def left(self) -> int:
        return self._end - self.session.spent

    @property
    def choices(self) -> np.ndarray:
        """(K, G)."""
        return np.array(self._choices)

    @property
    def best_choice(self) -> np.ndarray:
        return self._choices[self.best].copy()

    def patterns(self, choices: np.ndarray) -> dict[str, np.ndarray]:
        parts = zip(
            self.objective.models.items(), self._codes, self.lines.patterns(choices), strict=True
        )
        return {name: model.patterns(codes[states]) for (name, model), codes, states in parts}

    def answer(self, choice: np.ndarray) -> Any:
        """As a search returns it: a pattern, or one for each name where surfaces are several."""
        patterns = {name: each[0] for name, each in self.patterns(choice[None]).items()}
        return patterns if len(self.session.bench.models) > 1 else patterns.popitem()[1]

    def measure(self, choices: np.ndarray, tag: str = "search") -> list[np.ndarray]:
        """(K, F) amplitudes of each of the objective's readings."""
        read = self.session.read(self.patterns(choices), tag)
        for choice, score in zip(choices, self.session.scores[-len(choices) :], strict=True):
            self._choices.append(choice)
            self._seen.add(choice.tobytes())
            self.scores.append(score)
            if score > self.scores[self.best]:
                self.best = len(self) - 1
        return self.objective.values(read)

    def unseen(self, choices: np.ndarray) -> np.ndarray:
        """Those of (K, G) choices that are neither measured nor repeats of an earlier row."""
        first = {row.tobytes(): row for row in choices}
        fresh = [row for key, row in first.items() if key not in self._seen]
        return np.array(fresh, np.uint8).reshape(-1, self.lines.count)
