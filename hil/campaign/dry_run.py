"""Check a campaign against its bench and predict its time and size, with RF off throughout."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hil.bench.bench import Bench, opened
from hil.campaign.engine import Engine, acquiring_order, preloads
from hil.campaign.job import Campaign, Plan, Stepping
from hil.campaign.pairing.thresholds import LAST_RECHECKS, QUICK_SWEEPS, ROWS_PER_SWEEP
from hil.campaign.runner import PathLike, check_room, run_size_bytes
from hil.campaign.stepping import LEAST_COMPARED, Stepper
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


def time_receivers(bench: Bench, receivers: Sequence[Any]) -> list[float]:
    """Seconds to take their traces together and to read them out, on the instruments themselves."""
    slowest_s = max(receiver.sweep_time_s for receiver in receivers)
    if slowest_s > 5 * _TIMING_BUDGET_S or isinstance(receivers[0], RecordedReceiver):
        return [slowest_s, 0.0]
    together, in_turn = acquiring_order(receivers)

    def take() -> None:
        for receiver in together:
            receiver.begin()
        for receiver in in_turn:
            receiver.acquire()

    return _median_s(bench, take, lambda: [receiver.fetch() for receiver in receivers])


def _stepped_point_s(bench: Bench, stepping: Stepping) -> float:
    """From real passes, since arming and reading out can take as long as the stepping does."""
    surface: Any = bench.surface
    receiver: Any = bench.receiver
    entry_s = receiver.trigger_interval_s + surface.entry_time_s
    if count := min(stepping.entries, int(_TIMING_BUDGET_S / entry_s)):
        patterns = bench.model.random_patterns(count, np.random.default_rng(0))
        stepper = Stepper(Engine(bench, Control(), lambda kind, text: None))
        rehearse = partial(stepper.one_pass, patterns, transmit=False)
        rehearse()  # uploads the table
        entry_s = _median_s(bench, rehearse)[0] / count
    return float(entry_s * stepping.passes + surface.upload_time_s * stepping.uploads)


def _times_s(bench: Bench, plan: Plan) -> tuple[float, float]:
    """For each point, and for the pairing checks of the whole run."""
    if not bench.has_receiver:
        return 0.0, 0.0
    taking_s, reading_s = time_receivers(bench, list(bench.receivers.values()))
    switch_s = max(surface.switch_time_s for surface in bench.surfaces.values())
    check_s = taking_s + reading_s + 2 * switch_s  # nothing overlaps in those
    if plan.stepping and plan.stepping.entries >= LEAST_COMPARED:
        point_s = _stepped_point_s(bench, plan.stepping)
        return point_s, QUICK_SWEEPS * check_s
    latch_s = max(
        surface.switch_time_s - getattr(surface, "preload_time_s", 0.0) * preloads(surface)
        for surface in bench.surfaces.values()
    )
    checks = QUICK_SWEEPS + LAST_RECHECKS + (plan.points or 0) / ROWS_PER_SWEEP
    return max(taking_s + max(reading_s, latch_s), switch_s), checks * check_s


def dry_run(
    campaign: FileOrDict, bench: Bench | FileOrDict, out: PathLike | None = None
) -> dict[str, Any]:
    """The points, seconds and bytes that a campaign would take, found with RF off.

    Args:
        campaign: A campaign file, or its table as a dict.
        bench: A bench, its file, or its tables as a dict.
        out: The run file to be, whose disk is checked for room.
    """
    loaded = Campaign.load(campaign)
    with opened(bench) as bench:
        plan = loaded.job.prepare(bench, loaded.place)
        size_bytes = run_size_bytes(bench, plan)
        if out is not None:
            check_room(Path(out), size_bytes)
        point_s, checks_s = _times_s(bench, plan)
        time_s = (plan.points or 0) * point_s + checks_s + plan.other_time_s
        estimate = {"time_s": time_s, "bytes": size_bytes}
        surveyed = plan.survey()
    return {
        "job": loaded.name,
        "points": plan.points,
        "point_time_s": point_s,
        **(estimate if plan.points is not None or plan.other_time_s else {}),
        **plan.facts,
        **surveyed,
    }
