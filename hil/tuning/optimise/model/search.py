"""Optimise a link by learning it: random patterns first, then those that the model points to."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hil.errors import InputError
from hil.tuning.optimise.history import LISTED_STATES, History
from hil.tuning.optimise.model import constants as tuned
from hil.tuning.optimise.model.acquisition import Acquisition
from hil.tuning.optimise.model.dither import dither
from hil.tuning.optimise.model.nulling import descend
from hil.tuning.optimise.model.posterior import Posterior
from hil.tuning.optimise.objective import Objective
from hil.tuning.optimise.one_at_a_time import changes
from hil.tuning.optimise.session import searching


def search(session: Any, budget: int, **keys: Any) -> Any:
    """The best pattern of at most `budget`. `keys` are those of [optimise], such as `frequency`."""
    history = History(searching(session, budget, keys), budget)
    _check(history.objective)
    # The matrices are small, and threads would only wait for one another.
    with threadpool_limits(1):
        return ModelSearch(history).run() if history.left else {}


def _check(objective: Objective) -> None:
    if sum(model.group_of.max() + 1 for model in objective.models.values()) > tuned.MAX_LINES:
        raise InputError(f"the model search takes at most {tuned.MAX_LINES:,} control lines.")
    for model in objective.models.values():
        model.coarse(LISTED_STATES)  # refuses a board that takes only its own beams
        for spectrum, target in zip(objective.spectra, objective.targets, strict=True):
            model.check_band(spectrum.frequencies_hz[target])


vars(search)["check"] = _check


class ModelSearch:
    def __init__(self, history: History) -> None:
        self.history, self.lines, objective = history, history.lines, history.objective
        self._rng = np.random.default_rng(history.session.seed)
        aims = zip(objective.spectra, objective.targets, strict=True)
        self.posteriors = [Posterior(self.lines, spectrum, target) for spectrum, target in aims]
        self.acquisition = Acquisition(self.posteriors, objective)
        self._coherent = all(posterior.coherent for posterior in self.posteriors)
        self._null = objective.keys.goal == "null"
        self._following = False

    def run(self) -> Any:
        history, session = self.history, self.history.session
        batches = self._batches()
        while history.left:
            choices = next(batches, np.zeros((0, self.lines.count), np.uint8))
            # Another machine's last bit must not stop a run from resuming.
            choices = session.remember(partial(dict, choices=choices))["choices"][: history.left]
            if not len(choices):
                break
            for posterior, values in zip(self.posteriors, history.measure(choices), strict=True):
                posterior.add(values)
        if any(posterior.wavefronts is None for posterior in self.posteriors):
            self._refit()
        session.facts["used_phase"] = self._coherent
        # Rounding, or a rate's curve against power, spoils the fit as echoes would.
        if history.objective.reads_true_levels:
            session.facts |= {
                "wavefronts": max(len(posterior.wavefronts or ()) for posterior in self.posteriors),
                "explained": self._explained,
                "rich_scattering": self._explained < tuned.RICH_BELOW,
            }
        session.adjust = None if self._null else self._adjust
        return history.answer(session.remember(lambda: {"choices": self._final()})["choices"])

    def _adjust(self) -> Any:
        with threadpool_limits(1):
            if not self._following:
                self._refit()
                self._refit_remainders()
                self._following = True
            return dither(self.history, self.acquisition, self._rng)

    def _final(self) -> np.ndarray:
        """The best that was measured. Between equal readings of a coarse receiver, the model's."""
        history = self.history
        tied = history.choices[np.array(history.scores) == history.scores[history.best]]
        if len(tied) == 1 or len(tied) == len(history) or self._null:
            return history.best_choice
        self._refit()
        self._refit_remainders()
        return tied[self.acquisition.scores(tied).argmax()]

    @property
    def _explained(self) -> float:
        return min(posterior.explained for posterior in self.posteriors)

    def _batches(self) -> Iterator[np.ndarray]:
        """Each is in the history by the time the next is asked for."""
        history, lines, windows = self.history, self.lines, self.lines.windows()
        count = int((lines.state_counts - 1).sum())
        hard = not self._coherent or history.budget < 2 * count
        if count <= tuned.FEW_LINES and count < history.budget and hard and not self._null:
            yield from changes(history, np.arange(lines.count), once=True)
            self._refit()
        else:
            resting = self._rng.normal(size=lines.states.shape[1:])
            for window, count in zip(windows, self._random_counts(len(windows)), strict=True):
                merit = self._rng.normal(size=(count, *resting.shape))
                yield lines.best(np.where(window[:, None], merit, resting))
                self._refit(window)
        if self._null:
            self._refit_remainders()
            yield from descend(history, self.posteriors, self._rng)
        else:
            yield from self._sweep_beams()
            yield from self._climb()

    def _random_counts(self, windows: int) -> list[int]:
        budget = min(self.history.budget, tuned.MOST_PATTERNS)
        if self._coherent:
            wanted = np.clip(0.3 * budget, 24 * len(self.lines.models), 64)
        elif windows > 1 or self._null:
            wanted = np.clip(0.3 * budget, 48, 64)
        else:  # amplitudes teach more near a strong pattern, and a few draws find one
            wanted = 8
        shares = np.array([1] + [0.5] * (windows - 1))
        counts = shares * min(wanted, 2 * self.lines.count + 8, 0.85 * budget / shares.sum())
        if self._null:  # its steps lie too near one another to teach much
            more = min(0.6 * budget - counts[:-1].sum(), 4 * self.lines.count, tuned.MOST_FITTED)
            counts[-1] = max(counts[-1], more)
        return [max(1, int(count)) for count in counts]

    def _sweep_beams(self) -> Iterator[np.ndarray]:
        """While a reading has never changed, as a throughput of 0, try one beam after another."""
        lines, began = self.posteriors[0].lines, len(self.history)
        served = self.posteriors[: self.history.objective.served]
        x, y = lines.wavenumbers[0] * lines.xy_m.T
        while any(not np.ptp(np.abs(posterior.values)) for posterior in served):
            # The plastic number's additive recurrence fills the directions evenly at any count.
            steps = len(self.history) - began + np.arange(4)[:, None]
            across, up = (0.5 + steps * [[[0.7548777]], [[0.5698403]]]) % 1 * 2 - 1
            paths = np.exp(1j * (across * x + tuned.BEAM_ELEVATION * up * y))
            yield lines.best((paths[..., None] * lines.states[0]).real)
        if len(self.history) > began:
            self._refit()

    def _climb(self) -> Iterator[np.ndarray]:
        history, acquisition = self.history, self.acquisition
        while (left := min(history.left, tuned.MOST_PATTERNS - len(history))) > 0:
            self._refit_remainders()
            best = acquisition.best(self._rng, history.best_choice)
            last = [best]  # the final measurements are kept for these
            if self._explained < tuned.RICH_BELOW and not self._coherent:
                # Amplitudes near one strong pattern hardly show which way the static path points.
                last.append(acquisition.opposite(best))
            if left <= len(last):
                count, first = left, last
            else:
                count, first = min(max(4, len(history) // 4), left - len(last)), [best]
            others = acquisition.rivals(best, count, self._rng)
            batch = history.unseen(np.vstack([*first, others]))[:count]
            if not len(batch) and self.lines.count <= tuned.FEW_LINES:
                batch = history.unseen(self._nearby())[:count]
            if not len(batch):
                return
            yield batch
            if self._settled():
                return
            self._refit()

    def _nearby(self) -> np.ndarray:
        """The best so far with about two lines drawn anew, then wholly random choices."""
        shape = (4 * tuned.FEW_LINES, *self.lines.states.shape[1:])
        kept = self._rng.random(shape[:2]) > 2 / self.lines.count
        kept[-tuned.FEW_LINES :] = False
        best = np.eye(shape[2])[self.history.best_choice]
        return self.lines.best(np.where(kept[..., None], best, self._rng.random(shape)))

    def _settled(self) -> bool:
        """Whether doubling the measurements has brought nothing, in a room that is understood."""
        scores, objective = self.history.scores, self.history.objective
        understood = self._explained >= tuned.SURE or len(scores) > 2 * self.lines.count
        # A gain can hide within one step of a coarse reading, and a user's score has no decibels.
        plain = objective.is_level and not any(each.reading.step for each in objective.spectra)
        gain_db = max(scores) - max(scores[: len(scores) // 2 + 1])
        return understood and plain and len(scores) > 64 and gain_db < tuned.SETTLED_DB

    def _refit(self, window: np.ndarray | None = None) -> None:
        window = np.ones(self.lines.count, bool) if window is None else window
        for posterior in self.posteriors:
            posterior.fit_wavefronts(self.history.choices, window)

    def _refit_remainders(self) -> None:
        for posterior in self.posteriors:
            posterior.fit_remainder(self.history.choices)
