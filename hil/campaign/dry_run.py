"""Check a campaign against its bench and predict its time and size, with RF off throughout."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hil.bench.bench import Bench, opened
from hil.campaign.engine import Engine
from hil.campaign.job import Campaign, Plan, Stepping
from hil.campaign.runner import PathLike, check_room, run_size_bytes
from hil.campaign.stale_traces import LEAST_COMPARED
from hil.control import Control
from hil.devices import RecordedReceiver
from hil.files.settings import FileOrDict

_TIMING_BUDGET_S = 1.0


def _median_s(bench: Bench, *steps: Callable[[], object]) -> list[float]:
    """The time that each step takes, with all of them repeated in turn."""
    rounds: list[np.ndarray] = []
    while len(rounds) < 15 and np.sum(rounds) < _TIMING_BUDGET_S:
        marks_s = [bench.clock.now()]
        for step in steps:
            step()
            marks_s.append(bench.clock.now())
        rounds.append(np.diff(marks_s))
    return np.median(rounds, axis=0).tolist()


def time_receiver(bench: Bench) -> list[float]:
    """Seconds to take a trace and to read it out, on the instrument itself."""
    receiver = bench.receiver
    if isinstance(receiver, RecordedReceiver) or receiver.sweep_time_s > 5 * _TIMING_BUDGET_S:
        return [receiver.sweep_time_s, 0.0]
    return _median_s(bench, receiver.acquire, receiver.fetch)


def _stepped_point_s(bench: Bench, stepping: Stepping) -> float:
    """From real passes, since arming and reading out can take as long as the stepping does."""
    surface: Any = bench.surface
    receiver: Any = bench.receiver
    entry_s = receiver.trigger_interval_s + surface.entry_time_s
    if count := min(stepping.entries, int(_TIMING_BUDGET_S / entry_s)):
        patterns = bench.model.random_patterns(count, np.random.default_rng(0))
        engine = Engine(bench, Control(), lambda kind, text: None)
        rehearse = partial(engine.rehearse_block, patterns)
        rehearse()  # uploads the table
        entry_s = _median_s(bench, rehearse)[0] / count
    return float(entry_s * stepping.passes + surface.upload_time_s * stepping.uploads)


def _point_time_s(bench: Bench, plan: Plan) -> float:
    if not bench.has_receiver:
        return 0.0
    if plan.stepping and plan.stepping.entries >= LEAST_COMPARED:
        return _stepped_point_s(bench, plan.stepping)
    taking_s, reading_s = time_receiver(bench)
    return taking_s + max(reading_s, bench.surface.switch_time_s)


def dry_run(
    campaign: FileOrDict, bench: Bench | FileOrDict, out: PathLike | None = None
) -> dict[str, Any]:
    loaded = Campaign.load(campaign)
    with opened(bench) as bench:
        plan = loaded.job.prepare(bench, loaded.place)
        size_bytes = run_size_bytes(bench, plan)
        if out is not None:
            check_room(Path(out), size_bytes)
        point_s = _point_time_s(bench, plan)
        estimate = {"time_s": (plan.points or 0) * point_s + plan.other_time_s, "bytes": size_bytes}
    return {
        "job": loaded.name,
        "points": plan.points,
        "point_time_s": point_s,
        **(estimate if plan.points is not None or plan.other_time_s else {}),
        **plan.facts,
    }
