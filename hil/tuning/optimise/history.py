"""What a search has measured so far, and how good each pattern was."""

import numpy as np

from hil.tuning.control_lines import Lines


class History:
    """Values are kept at the lines' frequencies, of which the first `aimed` are the goal's."""

    def __init__(self, lines: Lines, aimed: int, coherent: bool, null: bool, budget: int) -> None:
        self.lines, self.aimed, self.coherent, self.null = lines, aimed, coherent, null
        self.budget = budget
        self.powers: list[float] = []  # mean over the goal's frequencies
        self.best = 0  # its number among the measurements
        self._choices: list[np.ndarray] = []
        self._values: list[np.ndarray] = []
        self._seen: set[bytes] = set()

    def __len__(self) -> int:
        return len(self.powers)

    @property
    def left(self) -> int:
        return self.budget - len(self)

    @property
    def choices(self) -> np.ndarray:
        """(K, G)."""
        return np.array(self._choices)

    @property
    def values(self) -> np.ndarray:
        """(F, K): complex, or amplitudes where the phase means nothing."""
        values = np.array(self._values, np.complex64).T
        return values if self.coherent else abs(values)

    @property
    def best_choice(self) -> np.ndarray:
        return self._choices[self.best].copy()

    def add(self, choice: np.ndarray, values: np.ndarray, power: float) -> None:
        self._choices.append(choice)
        self._values.append(values)
        self._seen.add(choice.tobytes())
        self.powers.append(power)
        if power < self.powers[self.best] if self.null else power > self.powers[self.best]:
            self.best = len(self) - 1

    def unseen(self, choices: np.ndarray) -> np.ndarray:
        """Those of (K, G) choices that are neither measured nor repeats of an earlier row."""
        first = {row.tobytes(): row for row in choices}
        fresh = [row for key, row in first.items() if key not in self._seen]
        return np.array(fresh, np.uint8).reshape(-1, self.lines.count)
