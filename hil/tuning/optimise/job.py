"""The [optimise] job: maximise or null a link, and leave the best pattern on the board."""

import time
from collections.abc import Iterable
from functools import partial
from itertools import chain, repeat
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from threadpoolctl import threadpool_limits

from hil.bench.bench import Bench
from hil.campaign.job import Job, Plan
from hil.campaign.session import Session
from hil.files.settings import Place
from hil.files.units import Hertz
from hil.tuning.control_lines import Lines
from hil.tuning.optimise.baselines import one_at_a_time
from hil.tuning.optimise.history import History
from hil.tuning.optimise.model_search import ModelSearch
from hil.tuning.readings import Readings, central_first, decibels, spread

MAX_LINES = 16_384
_MOST_AIMED = 13  # frequencies of a band that the model follows; all of them count in the score
_HELPERS = 5  # frequencies beside a single one, where echoes and the static path add up otherwise
_HELPER_SPAN = 0.015


class Optimise(Job):
    frequency: Hertz | None = None
    band: tuple[Hertz, Hertz] | None = None
    budget: int = Field(ge=2, le=100_000)  # measurements, the final check included
    goal: Literal["max", "null"] = "max"
    method: Literal["model", "elements", "columns"] = "model"
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if (self.frequency is None) == (self.band is None):
            raise ValueError('give either frequency = "5.53 GHz" or band = ["5.5 GHz", "5.6 GHz"]')
        return self

    def prepare(self, bench: Bench, place: Place) -> Plan:
        readings, model = Readings(bench.receiver), bench.model
        target = self._target(readings, place)
        if self.method == "model" and model.group_of.max() >= MAX_LINES:
            raise place.error(f"the model search takes at most {MAX_LINES:,} control lines.")
        if self.method == "columns":
            columns = model.group_of.reshape(model.shape)
            if np.intersect1d(columns[:, 0], columns[:, -1]).size and model.shape[1] > 1:
                raise place.within("method").error(f"{model.name} switches whole rows.")
        facts = {"frequencies_hz": np.unique(readings.frequencies_hz[target[[0, -1]]]).tolist()}
        return Plan(partial(self._run, readings, target), self.budget, facts=facts)

    def _target(self, readings: Readings, place: Place) -> np.ndarray:
        """Numbers of the measured frequencies that count."""
        asked_hz = sorted(self.band or [self.frequency or 0.0])
        swept_hz, slack_hz = readings.frequencies_hz, readings.slack_hz
        if asked_hz[0] < swept_hz[0] - slack_hz or asked_hz[-1] > swept_hz[-1] + slack_hz:
            asked, swept = (
                " to ".join(f"{hz / 1e9:.9g}" for hz in sorted({ends[0], ends[-1]}))
                for ends in (asked_hz, swept_hz)
            )
            raise place.within("band" if self.band else "frequency").error(
                f"{asked} GHz is outside what the receiver measures, {swept} GHz. "
                "Change this, or the bench's [receiver]."
            )
        inside = (swept_hz >= asked_hz[0] - slack_hz) & (swept_hz <= asked_hz[-1] + slack_hz)
        inside[abs(swept_hz - np.mean(asked_hz)).argmin()] = True
        return np.flatnonzero(inside)

    def _run(self, readings: Readings, target: np.ndarray, session: Session) -> None:
        swept_hz = readings.frequencies_hz
        aimed = central_first(spread(target, _MOST_AIMED))
        beside = np.flatnonzero(abs(swept_hz / swept_hz[aimed[0]] - 1) <= _HELPER_SPAN)
        helpers = np.setdiff1d(spread(beside, max(_HELPERS + 1 - len(aimed), 0)), aimed)
        used = np.r_[aimed, helpers]
        lines = Lines(session.bench.model, swept_hz[used])
        # References for a drifting phase would cost more of the budget than the phase is worth.
        coherent = readings.phase == "coherent"
        history = History(lines, len(aimed), coherent, self.goal == "null", self.budget - 1)

        def measure(choices: np.ndarray, tag: str) -> tuple[np.ndarray, np.ndarray]:
            values = readings.values(session.measure(lines.patterns(choices), tag))
            return values[:, used], np.mean(abs(values[:, target]).astype(float) ** 2, axis=1)

        search = ModelSearch(history, self.seed) if self.method == "model" else None
        batches: Iterable[np.ndarray] = search or one_at_a_time(history, self.method == "columns")
        proposals = chain(batches, repeat(np.zeros((0, lines.count), np.uint8)))
        computing_s = 0.0
        # The matrices are small, and threads would only wait for one another.
        with threadpool_limits(1):
            while True:
                began_s = time.process_time()
                choices = next(proposals)[: history.left]
                computing_s += time.process_time() - began_s
                if search:  # another machine's last bit must not stop a run from resuming
                    choices = session.remember(partial(dict, choices=choices))["choices"]
                if not len(choices):
                    break
                for point in zip(choices, *measure(choices, "search"), strict=True):
                    history.add(*point)
                best_db = decibels(history.powers[history.best])
                session.publish(
                    "optimise.progress",
                    {"measured": len(history), "budget": self.budget, "best_db": best_db},
                    {"pattern": lines.patterns(history.best_choice[None])[0]},
                )
        (power,) = measure(history.best_choice[None], "check")[1]
        (pattern,) = lines.patterns(history.best_choice[None])
        session.hold(pattern)
        random_count = search.random_count if search else 0
        start = np.mean(history.powers[: random_count or 1])
        summary = {
            "goal": self.goal,
            "method": self.method,
            "frequencies_hz": np.unique(swept_hz[target[[0, -1]]]).tolist(),
            "measurements": len(history) + 1,
            "level_db": decibels(power),
            "start": "a random pattern" if random_count else "all off",
            "start_db": decibels(start),
            "change_db": decibels(power) - decibels(start),
            "used_phase": coherent and bool(search),
            "computing_s": computing_s,
        }
        arrays = {"pattern": pattern, "powers": np.r_[history.powers, power]}
        session.save("optimise", summary | (search.summary() if search else {}), arrays)
