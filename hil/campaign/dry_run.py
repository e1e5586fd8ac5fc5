"""Check a campaign against its bench and predict its time and size, with RF off throughout."""

import statistics
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hil.bench.bench import Bench
from hil.campaign.job import Campaign
from hil.campaign.runner import PathLike, check_room, opened, run_size_bytes
from hil.devices import RecordedReceiver

_TIMING_BUDGET_S = 1.0


def time_receiver(bench: Bench) -> tuple[float, float]:
    """Median seconds to take a trace and to read it out, on the instrument itself."""
    receiver, now = bench.receiver, bench.clock.now
    if isinstance(receiver, RecordedReceiver) or receiver.sweep_time_s > 5 * _TIMING_BUDGET_S:
        return receiver.sweep_time_s, 0.0
    taking: list[float] = []
    reading, began_s = [], now()
    while len(taking) < 15 and now() - began_s < _TIMING_BUDGET_S:
        start_s = now()
        receiver.acquire()
        taken_s = now()
        receiver.fetch()
        taking.append(taken_s - start_s)
        reading.append(now() - taken_s)
    return statistics.median(taking), statistics.median(reading)


def _point_time_s(bench: Bench, table_uses: int) -> float:
    if table_uses:
        surface: Any = bench.surface
        receiver: Any = bench.receiver
        return float(
            receiver.trigger_interval_s + surface.entry_time_s + surface.upload_time_s / table_uses
        )
    taking_s, reading_s = time_receiver(bench)
    return taking_s + max(reading_s, bench.surface.switch_time_s)


def dry_run(
    campaign: PathLike, bench: Bench | PathLike, out: PathLike | None = None
) -> dict[str, Any]:
    loaded = Campaign.load(Path(campaign))
    with ExitStack() as cleanup:
        bench = opened(bench, cleanup)
        plan = loaded.job.prepare(bench, loaded.place)
        size_bytes = run_size_bytes(bench, plan)
        if out is not None:
            check_room(Path(out), size_bytes)
        point_s = _point_time_s(bench, plan.table_uses) if bench.has_receiver else 0.0
        estimate = {"time_s": (plan.points or 0) * point_s + plan.other_time_s, "bytes": size_bytes}
    return {
        "job": loaded.name,
        "points": plan.points,
        "point_time_s": point_s,
        **(estimate if plan.points is not None or plan.other_time_s else {}),
        **plan.facts,
    }
