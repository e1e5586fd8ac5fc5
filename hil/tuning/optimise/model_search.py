"""Optimise a link by learning it: random patterns first, then those that the model points to."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hil.tuning.optimise.baselines import one_at_a_time
from hil.tuning.optimise.history import History
from hil.tuning.optimise.nulling import descend
from hil.tuning.optimise.posterior import Belief
from hil.tuning.readings import spread
from hil.tuning.wavefronts.fit import Fitter, Wavefronts
from hil.tuning.wavefronts.probes import Probes

MOST_PATTERNS = 2048  # the belief's cost grows as the cube of this
_MOST_WAVEFRONTS = 5
_MOST_FITTED = 384  # patterns in a wavefront fit, which has few unknowns
_RICH_BELOW = 0.75  # share of the signal that wavefronts explain
_SURE = 0.9  # the same share, from which the wavefronts are beyond doubt
_FEW_LINES = 32  # so few that trying each is cheap, and that the belief's statistics are weak
_SETTLED = 10 ** (0.02 / 10)


class ModelSearch:
    def __init__(self, history: History, seed: int) -> None:
        self.history, self.lines = history, history.lines
        self._rng = np.random.default_rng(seed)
        self._fitter = Fitter(self.lines, _MOST_WAVEFRONTS)
        self._fit: Wavefronts | None = None
        self._scale = 0.0
        self._explained = 0.0
        self.random_count = 0  # patterns at the start

    def summary(self) -> dict[str, Any]:
        return {
            "wavefronts": len(self._fit or ()),
            "explained": self._explained,
            "rich_scattering": self._rich,
        }

    @property
    def _rich(self) -> bool:
        return self._explained < _RICH_BELOW

    def __iter__(self) -> Iterator[np.ndarray]:
        """Batches of choices. Each is in the history by the time the next is asked for."""
        history, windows = self.history, self.lines.windows()
        changes = self.lines.count * (self.lines.model.state_count - 1)
        hard = not history.coherent or history.budget < 2 * changes
        if changes <= _FEW_LINES and changes < history.budget and hard and not history.null:
            yield from one_at_a_time(history, by_columns=False, once=True)
            self._refit(windows[-1])
        else:
            resting = self._rng.normal(size=(self.lines.count, self.lines.model.state_count))
            for window, count in zip(windows, self._random_counts(len(windows)), strict=True):
                merit = self._rng.normal(size=(count, *resting.shape))
                yield self.lines.best(np.where(window[:, None], merit, resting))
                self._refit(window)
            self.random_count = len(history)
        if history.null:
            yield from descend(history, self._belief(), self._scale, self._rng)
        else:
            yield from self._climb(windows[-1])

    def _random_counts(self, windows: int) -> list[int]:
        history = self.history
        budget = min(history.budget, MOST_PATTERNS)
        if history.coherent:
            wanted = np.clip(0.3 * budget, 24, 64)
        elif windows > 1 or history.null:
            wanted = np.clip(0.3 * budget, 48, 64)
        else:  # amplitudes teach more near a strong pattern, and a few draws find one
            wanted = 8
        shares = np.array([1] + [0.5] * (windows - 1))
        counts = shares * min(wanted, 2 * self.lines.count + 8, 0.85 * budget / shares.sum())
        if history.null:  # its steps lie too near one another to teach much
            more = min(0.6 * budget - counts[:-1].sum(), 4 * self.lines.count, _MOST_FITTED)
            counts[-1] = max(counts[-1], more)
        return [max(1, int(count)) for count in counts]

    def _climb(self, whole: np.ndarray) -> Iterator[np.ndarray]:
        history = self.history
        while (left := min(history.left, MOST_PATTERNS - len(history))) > 0:
            belief = self._belief()
            best = belief.strongest()
            last = [best]  # the final measurements are kept for these
            if self._rich and not history.coherent:
                # Amplitudes near one strong pattern hardly show which way the static path points.
                last.append(belief.opposite(best))
            if left <= len(last):
                count, first = left, last
            else:
                count, first = min(max(4, len(history) // 4), left - len(last)), [best]
            others = belief.plausible(best, count, self._rng)
            batch = history.unseen(np.vstack([*first, others]))[:count]
            if not len(batch) and self.lines.count <= _FEW_LINES:
                batch = history.unseen(self._nearby())[:count]
            if not len(batch):
                return
            yield batch
            if not history.left or self._settled():
                return
            self._refit(whole)

    def _nearby(self) -> np.ndarray:
        """The best so far with about two lines drawn anew, then wholly random choices."""
        shape = (4 * _FEW_LINES, self.lines.count, self.lines.model.state_count)
        kept = self._rng.random(shape[:2]) > 2 / self.lines.count
        kept[-_FEW_LINES:] = False
        best = np.eye(shape[2])[self.history.best_choice]
        return self.lines.best(np.where(kept[..., None], best, self._rng.random(shape)))

    def _settled(self) -> bool:
        """Whether doubling the measurements has brought nothing, in a room that is understood."""
        powers = self.history.powers
        understood = self._explained >= _SURE or len(powers) > 2 * self.lines.count
        earlier = max(powers[: len(powers) // 2 + 1])
        return understood and len(powers) > 64 and max(powers) < _SETTLED * earlier

    def _refit(self, window: np.ndarray) -> None:
        history = self.history
        values = history.values
        if not self._scale:
            self._scale = float(values.std(axis=1).mean()) or 1.0
        most = min(_MOST_FITTED, max(2**20 // self.lines.count, 128))
        kept = spread(np.arange(len(history)), most)
        values = values[:, kept] / self._scale
        probes = Probes(self.lines, history.choices[kept], values, history.coherent)
        starts = [self._fit]
        if not history.coherent and _RICH_BELOW <= self._explained < _SURE:
            starts.append(None)  # a few amplitudes can suggest a wrong wavefront, which then stays
        fits = [self._fitter.fit(probes, window, start) for start in starts]
        self._fit = min(fits, key=lambda fit: fit.power)
        self._explained = max(0.0, 1 - self._fit.power / self._fitter.none(probes).power)

    def _belief(self) -> Belief:
        assert self._fit is not None
        values = self.history.values / self._scale
        belief = Belief(self.history, values, self._fitter, self._fit, self._rich)
        if not self.history.coherent:  # amplitudes can flatter a wavefront that only sets phases
            self._explained = min(self._explained, belief.explained)
        return belief
