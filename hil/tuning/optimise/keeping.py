"""Keep a link near its best: read it now and then, adjust it, and search again if it is lost."""

from collections.abc import Callable

import numpy as np

from hil.rf.decibels import power_of
from hil.tuning.optimise.session import SearchSession

# Tuned on the walking receiver of `hil study optimise --only keep`. Scores are in dB.
_CHANGED = 0.5  # since the last adjustment, from which another is due
_LOST = 3.0  # below what the last search found, from which it is repeated
_LOST_UNADJUSTED = 1.0  # the same, for a method that cannot adjust
_MOST_UNCHANGED = 20  # readings between adjustments, since the best may rise while this one stays
_SLICE_S = 0.2  # of waiting, between looks for a pause or stop

Pattern = dict[str, np.ndarray]


def keep(
    session: SearchSession,
    best: Pattern,
    search: Callable[[], Pattern],
    rounds: int,
    every_s: float,
) -> None:
    """The session's last point is the check of `best`."""
    session.scene_moves()
    clock, began = session.bench.clock, len(session.scores)
    found = adjusted = session.scores[-1]
    held, searches, unchanged, due_s = [], 0, 0, clock.now()
    for _ in range(rounds):
        due_s = clock.now() if session.replaying else max(due_s + every_s, clock.now())
        while clock.now() < due_s - 1e-6:
            clock.sleep(min(_SLICE_S, due_s - clock.now()))
            session.checkpoint()
        session.budget = session.spent + 1_000_000
        score, unchanged = session.score(best, "watch"), unchanged + 1
        held.append(len(session.scores) - 1)
        if session.adjust and (abs(score - adjusted) > _CHANGED or unchanged > _MOST_UNCHANGED):
            trial = session.one(session.adjust())
            if (after := session.score(trial, "probe")) >= score:
                best, score = trial, after
            adjusted, unchanged = score, 0
        if score < found - (_LOST if session.adjust else _LOST_UNADJUSTED):
            trial, searches = search() or best, searches + 1
            if (after := session.score(trial, "check")) >= score:
                best, score = trial, after
            found = adjusted = score
        found = max(found, score)
        session.hold(best)
    levels_db = session.objective.served_db(np.array(session.levels_db)[held])
    summary = {
        "readings": rounds,
        "probes": len(session.scores) - began - rounds,
        "searches": searches,
        "median_db": np.median(levels_db),
        "lowest_db": levels_db.min(),
    }
    arrays = {"points": held, "powers": power_of(levels_db)}
    session.save("keep", summary, arrays | {f"pattern_{name}": v for name, v in best.items()})
