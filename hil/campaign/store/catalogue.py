"""Find runs in a folder, and say what one holds."""

import os
from collections import Counter
from datetime import date, datetime
from pathlib import Path
from typing import Any

from hil.campaign.store.journal import run_path
from hil.campaign.store.records import DAMAGE
from hil.campaign.store.runfile import NotARun, Run, open_run
from hil.errors import HilError, InputError

_SUFFIXES = (".h5", ".hdf5", ".journal")


def summary_of(run: Run) -> dict[str, Any]:
    """What a command prints when a run ends."""
    events = run.events
    summary = {
        "run": str(run.path),
        "job": run.job,
        "status": run.status,
        "points": len(run),
        "data": (run.header["stand_in"] or {"kind": "devices"})["kind"],
        "faults": Counter(event["kind"] for event in events)["fault"],
        "results": run.summaries,
    }
    warnings = [event["text"] for event in events if event["kind"] == DAMAGE] + run.warnings
    return summary | ({"warnings": warnings} if warnings else {})


def _entry(run: Run) -> dict[str, Any]:
    started = datetime.fromisoformat(run.header["started"]).astimezone()
    return {
        "run": str(run.path),
        "started": started.isoformat(" ", "seconds"),
        "job": run.job,
        "status": run.status,
        "points": len(run),
        "boards": [surface["name"] for surface in run.header["surfaces"].values()],
        "note": run.header.get("note") or None,
    }


def run_info(run: str | os.PathLike[str]) -> dict[str, Any]:
    """What `hil info` prints: when and on what a run was made, what it found, and its arrays."""
    with open_run(run) as opened:
        header = opened.header
        facts = {
            "cause": opened.cause or None,
            "points_planned": header["total"] if opened.status != "finished" else None,
            "duration_s": float(opened.time_s[-1] - opened.time_s[0]) if len(opened) else None,
            "software": header["software"],
            "devices": {name: device["identity"] for name, device in header["devices"].items()},
            "arrays": {name: opened.file[name].shape for name in opened.names},
        }
        return _entry(opened) | facts | summary_of(opened)


def list_runs(
    folder: str | os.PathLike[str] = ".",
    *,
    job: str = "",
    board: str = "",
    note: str = "",
    since: date | None = None,
    until: date | None = None,
) -> dict[str, Any]:
    """The `runs` in a folder and below it, oldest first, and why any were `unreadable`.

    Args:
        folder: Hidden folders in it are passed over.
        job: Only runs of this job.
        board: Only runs with this text in a board's name, in any case.
        note: Likewise, in the operator's note.
        since: Only runs that began on this day or later, in local time.
        until: Only runs that began on this day or earlier.
    """
    if not Path(folder).is_dir():
        raise InputError(f"{folder}: no such folder.")
    entries, unreadable = [], []
    for path in _run_paths(Path(folder)):
        try:
            with open_run(path) as run:
                entries.append((run.header["started_unix_s"], _entry(run)))
        except NotARun:
            continue
        except (HilError, OSError) as error:
            unreadable.append(str(error))
    runs = [
        entry
        for started_s, entry in sorted(entries, key=lambda pair: pair[0])
        if job.casefold() in ("", entry["job"].casefold())
        and board.casefold() in " ".join(entry["boards"]).casefold()
        and note.casefold() in (entry["note"] or "").casefold()
        and (since or date.min) <= date.fromtimestamp(started_s) <= (until or date.max)
    ]
    return {"runs": runs, "unreadable": unreadable}


def _run_paths(folder: Path) -> list[Path]:
    found = set()
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        wanted = (n for n in names if n.lower().endswith(_SUFFIXES) and not n.startswith("."))
        found |= {run_path(Path(parent, name)) for name in wanted}
    return sorted(found)
